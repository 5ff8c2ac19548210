package node

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/pires/go-proxyproto"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/config"
)

const behindProxy = "proxy_protocol = true\ndefault_user = ada\ndefault_pass = secret"

// A prefixed socket sends a header along with its first write, as a proxy may.
type prefixed struct {
	net.Conn
	header []byte
}

func (p *prefixed) Write(b []byte) (int, error) {
	_, err := p.Conn.Write(append(p.header, b...))
	p.header = nil
	return len(b), err
}

func headerFrom(t *testing.T, version byte, client string) []byte {
	remote, err := net.ResolveTCPAddr("tcp", client)
	must(t, err)
	header, err := proxyproto.HeaderProxyFromAddrs(version, remote, &net.TCPAddr{IP: remote.IP, Port: 99}).Format()
	must(t, err)
	return header
}

func (s *site) dialWith(header []byte, secure *tls.Config) (*amqp.Connection, error) {
	return s.dial("ada:secret", "", amqp.Config{TLSClientConfig: secure, Dial: func(network, address string) (net.Conn, error) {
		socket, err := net.Dial(network, address)
		return &prefixed{socket, header}, err
	}})
}

func TestAProxiedClientIsShownByItsOwnAddress(t *testing.T) {
	s, root := secureSite(t)
	s.start(amqps, behindProxy)
	port := 1000
	for _, secure := range []*tls.Config{nil, client(root)} {
		for _, version := range []byte{1, 2} {
			for _, host := range []string{"192.0.2.7", "2001:db8::7"} {
				port++
				conn, err := s.dialWith(headerFrom(t, version, net.JoinHostPort(host, fmt.Sprint(port))), secure)
				must(t, err)
				ch, err := conn.Channel()
				must(t, err)
				q, err := ch.QueueDeclare("", false, true, true, false, nil)
				must(t, err)
				deliveries, err := ch.Consume(q.Name, "", true, false, false, false, nil)
				must(t, err)
				body := strings.Repeat("large", 1e5)
				must(t, ch.Publish("", q.Name, false, false, amqp.Publishing{Body: []byte(body)}))
				if got := <-deliveries; string(got.Body) != body {
					t.Errorf("%d bytes came back", len(got.Body))
				}
				_, listed, err := s.get(config.API, nil, "ada:secret@", "/api/connections?columns=peer_host,peer_port,ssl")
				if want := fmt.Sprintf(`"peer_host":%q,"peer_port":%d,"ssl":%t`, host, port, secure != nil); !strings.Contains(listed, want) {
					t.Errorf("the API has %s, %v; want %s", listed, err, want)
				}
			}
		}
	}
}

func TestAProxiedClientIsNeverOnLoopback(t *testing.T) {
	s, root := secureSite(t)
	s.start(amqps, behindProxy, "loopback_users.ada = true", "log.connection.level = error")
	local, err := (&proxyproto.Header{Version: 2, Command: proxyproto.LOCAL}).Format()
	must(t, err)
	for _, header := range [][]byte{headerFrom(t, 1, "127.0.0.1:1"), headerFrom(t, 2, "[::1]:1"), []byte("PROXY UNKNOWN\r\n"), local} {
		_, err := s.dialWith(header, nil)
		s.refuses(err, "can only connect via localhost")
	}
	_, err = s.dialWith(headerFrom(t, 2, "127.0.0.1:1"), client(root))
	s.refuses(err, "can only connect via localhost")
}

func TestAMissingHeaderIsRefusedAndHoldsUpNobody(t *testing.T) {
	s := newSite(t).start(behindProxy, "handshake_timeout = infinity")
	connect := func(sent string) net.Conn {
		socket, err := net.Dial("tcp", s.address(config.AMQP, false))
		must(t, err)
		t.Cleanup(func() { socket.Close() })
		_, err = io.WriteString(socket, sent)
		must(t, err)
		return socket
	}
	silent, partial := connect(""), connect("\r\n\r\n")
	_, err := s.dialWith(nil, nil)
	s.refuses(err, "it began with no PROXY header")
	_, err = s.dialWith([]byte("PROXY TCP4 here there 1 2\r\n"), nil)
	s.refuses(err, "its PROXY header is not well formed")
	must(t, connect("").Close())
	probe := connect("PROXY UNKNOWN\r\n").(*net.TCPConn) // as HAProxy checks a server
	must(t, probe.SetLinger(0))
	must(t, probe.Close())
	_, err = s.dialWith(headerFrom(t, 1, "192.0.2.7:1"), nil)
	must(t, err)

	s.start(behindProxy, "handshake_timeout = 50") // the stop must not wait for the two
	if s.logged("connection refused")+s.logged("connection lost") > 0 {
		t.Error("a check of the port, or the stop, was logged as a fault")
	}
	for _, socket := range []net.Conn{silent, partial, connect("PRO")} {
		must(t, socket.SetDeadline(time.Now().Add(time.Minute)))
		_, err := io.ReadAll(socket)
		must(t, err)
	}
	s.awaitLog("no whole PROXY header came within 50ms")
}
