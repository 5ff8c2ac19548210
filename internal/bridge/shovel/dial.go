package shovel

import (
	"context"
	"crypto/tls"
	"net"
	"os"
	"syscall"

	"github.com/usagi-mq/usagi/internal/broker/definitions"
)

func (r *runner) dial(ctx context.Context, uri definitions.URI) (_ net.Conn, err error) {
	if uri.Local() {
		return r.dialLocal()
	}
	var settings *tls.Config
	if uri.TLS != nil {
		settings, err = r.tlsConfig(uri.TLS)
		if err != nil {
			return nil, err
		}
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", uri.Address)
	if err != nil {
		return nil, err
	}
	// Only the socket knows where a name has led.
	if isLoopback(conn.LocalAddr()) || isLoopback(conn.RemoteAddr()) {
		err = checkLoopback(r.supervisor.broker, r.shovel.Definer, uri)
	}
	if err == nil && settings != nil {
		secure := tls.Client(conn, settings)
		err = secure.HandshakeContext(ctx)
		if err == nil {
			return secure, nil
		}
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// dialLocal takes a pair of sockets and not a net.Pipe, whose lack of a buffer would keep the server from batching.
func (r *runner) dialLocal() (net.Conn, error) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), "shovel"), os.NewFile(uintptr(pair[1]), "server")
	defer ours.Close()
	defer theirs.Close()
	server, err := net.FileConn(theirs)
	if err != nil {
		return nil, err
	}
	r.supervisor.options.Adopt(server, r.shovel.Definer.Principal())
	return net.FileConn(ours)
}
