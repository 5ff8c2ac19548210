package listener

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"time"

	"github.com/pires/go-proxyproto"
	"golang.org/x/time/rate"
)

// ProxyOptions configure [BehindProxy].
type ProxyOptions struct {
	Logger  *slog.Logger
	Quota   *DescriptorQuota
	Timeout time.Duration // for the header
}

// BehindProxy returns a listener whose clients must begin with a header of the PROXY protocol, and have the addresses that it
// gives. Each header is awaited on a goroutine of its own, so Accept never waits for a slow one. l must accept TCP, without TLS.
func BehindProxy(l net.Listener, o ProxyOptions) net.Listener {
	p := &proxyListener{
		Listener: l, options: o, accepted: make(chan accepted),
		warnings: rate.Sometimes{First: 10, Interval: time.Second},
	}
	p.open, p.stop = context.WithCancel(context.Background())
	p.running.Go(p.acceptUntilClosed)
	return p
}

type proxyListener struct {
	net.Listener
	options  ProxyOptions
	accepted chan accepted
	warnings rate.Sometimes

	open    context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

type accepted struct {
	socket net.Conn
	err    error
}

func (p *proxyListener) Accept() (net.Conn, error) {
	select {
	case next := <-p.accepted:
		return next.socket, next.err
	case <-p.open.Done():
		return nil, net.ErrClosed
	}
}

// Close also closes the sockets that Accept has yet to return.
func (p *proxyListener) Close() error {
	p.stop()
	defer p.running.Wait()
	return p.Listener.Close()
}

// offer waits for Accept to take a result, and reports whether it has.
func (p *proxyListener) offer(result accepted) bool {
	select {
	case p.accepted <- result:
		return true
	case <-p.open.Done():
		return false
	}
}

func (p *proxyListener) acceptUntilClosed() {
	for p.open.Err() == nil {
		socket, err := p.Listener.Accept()
		switch {
		case err != nil:
			p.offer(accepted{err: err})
		case !p.options.Quota.Enter(socket):
			p.options.Quota.Leave()
			socket.Close()
		default:
			p.running.Go(func() {
				defer p.options.Quota.Leave() // whoever accepts it counts it from then on
				if client := p.awaitHeader(socket.(*net.TCPConn)); client == nil || !p.offer(accepted{socket: client}) {
					socket.Close()
				}
			})
		}
	}
}

// awaitHeader returns nil, and logs why, unless a good header comes in time.
func (p *proxyListener) awaitHeader(socket *net.TCPConn) net.Conn {
	defer context.AfterFunc(p.open, func() { socket.Close() })()
	deadline := time.Now().Add(p.options.Timeout)
	_ = socket.SetReadDeadline(deadline)      // it fails only on a closed socket
	defer socket.SetReadDeadline(time.Time{}) //nolint:errcheck // likewise

	const longestV1Header = 107 // which is parsed only if it is buffered whole
	reader := bufio.NewReaderSize(socket, longestV1Header)
	if _, err := reader.Peek(1); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		return nil // a check that the port is open
	}
	header, err := proxyproto.Read(reader)
	switch {
	case err == nil:
		return newProxied(socket, header, reader)
	case p.open.Err() != nil:
		return nil
	case !time.Now().Before(deadline):
		err = fmt.Errorf("no whole PROXY header came within %v", p.options.Timeout)
	case errors.Is(err, proxyproto.ErrNoProxyProtocol):
		err = errors.New("it began with no PROXY header: connect through the proxy and have that send one, or set proxy_protocol = false")
	default:
		err = fmt.Errorf("its PROXY header is not well formed: %w", err)
	}
	p.warnings.Do(func() {
		p.options.Logger.Warn("connection refused, since proxy_protocol is on", "peer", socket.RemoteAddr().String(), "cause", err.Error())
	})
	return nil
}

// A proxied socket is a client's, by way of a proxy. Writes go straight to the TCP socket, which it embeds so that several
// buffers still take one system call.
type proxied struct {
	*net.TCPConn
	remote, local net.Addr
	unread        []byte // what came with the header
}

// newProxied keeps the socket's own addresses if the header has none of TCP, as that of a proxy's health check has not.
func newProxied(socket *net.TCPConn, header *proxyproto.Header, reader *bufio.Reader) *proxied {
	unread, _ := reader.Peek(reader.Buffered()) // which needs no read
	c := &proxied{TCPConn: socket, remote: socket.RemoteAddr(), local: socket.LocalAddr(), unread: bytes.Clone(unread)}
	if remote, local, ok := header.TCPAddrs(); ok && header.Command.IsProxy() {
		c.remote, c.local = remote, local
	}
	return c
}

func (c *proxied) RemoteAddr() net.Addr { return c.remote }
func (c *proxied) LocalAddr() net.Addr  { return c.local }

func (c *proxied) Read(b []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.TCPConn.Read(b)
	}
	n := copy(b, c.unread)
	c.unread = c.unread[n:]
	return n, nil
}

// WriteTo hides the TCP socket's, which would skip what is unread.
func (c *proxied) WriteTo(w io.Writer) (int64, error) { return io.Copy(w, struct{ io.Reader }{c}) }

// IsProxied reports whether a socket's addresses are only what a proxy has claimed.
func IsProxied(socket net.Conn) bool {
	if secure, ok := socket.(*tls.Conn); ok {
		socket = secure.NetConn()
	}
	_, is := socket.(*proxied)
	return is
}

// PlainTCP returns the TCP socket to which a socket's writes go unchanged, or nil.
func PlainTCP(socket net.Conn) *net.TCPConn {
	if c, ok := socket.(*proxied); ok {
		return c.TCPConn
	}
	tcp, _ := socket.(*net.TCPConn)
	return tcp
}
