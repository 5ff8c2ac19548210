package kafka

import (
	"errors"
	"io"
	"net"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestANodeThatStopsResetsOnlyThoseWhomItHasNotServed(t *testing.T) {
	s := start(t)
	served, greeted := s.dial(), s.dial()
	served.call(&kmsg.MetadataRequest{})
	greeted.call(&kmsg.ApiVersionsRequest{})
	s.stop()
	if _, err := served.frame(); !errors.Is(err, io.EOF) {
		t.Errorf("a client that was served gets %v", err)
	}
	if _, err := greeted.frame(); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a client that has only the versions gets %v", err)
	}
}

func TestAClientThatIsAcceptedAsTheListenerClosesIsReset(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	must(t, err)
	defer client.Close()
	socket, err := listener.Accept()
	must(t, err)
	server := NewServer(start(t).broker, Options{})
	must(t, server.Close())
	server.acceptor.Admit(socket, newConnection(server, socket, Endpoint{}))
	if _, err := client.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the client gets %v", err)
	}
}
