package simnet

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// firstFreePort is where the ports that a host picks begin.
const firstFreePort = 32768

// A host is one boot of a machine.
type host struct {
	net       *Net
	name      string
	listeners map[int]*listener
	picked    int
}

type addr struct {
	host string
	port int
}

func (addr) Network() string  { return "simnet" }
func (a addr) String() string { return net.JoinHostPort(a.host, strconv.Itoa(a.port)) }

func parse(address string) (a addr, err error) {
	var port string
	a.host, port, err = net.SplitHostPort(address)
	if err == nil {
		a.port, err = strconv.Atoi(port)
	}
	if err != nil {
		err = fmt.Errorf("%q is not name:port: %w", address, err)
	}
	return a, err
}

func failed(op string, at addr, cause error) error {
	return &net.OpError{Op: op, Net: at.Network(), Addr: at, Err: cause}
}

func (h *host) on() bool { return h.net.hosts[h.name] == h }

func (h *host) pickPort() int {
	for {
		h.picked++
		if port := firstFreePort + h.picked; h.listeners[port] == nil {
			return port
		}
	}
}

// LookupHost takes a name that has not been set for a host's own.
func (h *host) LookupHost(_ context.Context, name string) ([]string, error) {
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	switch hosts, set := h.net.names[name]; {
	case !set:
		return []string{name}, nil
	case len(hosts) > 0:
		return hosts, nil
	}
	return nil, &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
}

// Listen takes the host's own name or none, and picks a port for 0.
func (h *host) Listen(address string) (net.Listener, error) {
	at, err := parse(address)
	if err != nil {
		return nil, err
	}
	h.net.mu.Lock()
	defer h.net.mu.Unlock()
	switch {
	case !h.on():
		return nil, failed("listen", at, syscall.ENETDOWN)
	case at.host != "" && at.host != h.name:
		return nil, failed("listen", at, syscall.EADDRNOTAVAIL)
	case h.listeners[at.port] != nil:
		return nil, failed("listen", at, syscall.EADDRINUSE)
	case at.port == 0:
		at.port = h.pickPort()
	}
	l := &listener{host: h, at: addr{h.name, at.port}}
	l.changed.L = &h.net.mu
	h.listeners[at.port] = l
	return l, nil
}

// Dial takes a round trip, and hangs while the other host is off or either direction is cut. Like a
// kernel, it does not wait for Accept.
func (h *host) Dial(ctx context.Context, address string) (net.Conn, error) {
	to, err := parse(address)
	if err != nil {
		return nil, err
	}
	n, out, back := h.net, route{h.name, to.host}, route{to.host, h.name}
	defer context.AfterFunc(ctx, n.wake(&n.changed))()
	n.mu.Lock()
	defer n.mu.Unlock()
	answered := time.Now().Add(n.delay(out) + n.delay(back))
	for {
		switch {
		case !h.on():
			return nil, failed("dial", to, syscall.ENETDOWN)
		case ctx.Err() != nil:
			return nil, failed("dial", to, ctx.Err())
		case time.Now().Before(answered):
			n.waitUntil(&n.changed, answered)
		case !n.passable(out) || !n.passable(back):
			n.changed.Wait()
		default:
			return h.connect(to)
		}
	}
}

func (h *host) connect(to addr) (net.Conn, error) {
	l := h.net.hosts[to.host].listeners[to.port]
	if l == nil {
		return nil, failed("dial", to, syscall.ECONNREFUSED)
	}
	dialed, accepted := newConn(h, h.pickPort()), newConn(l.host, to.port)
	dialed.peer, accepted.peer = accepted, dialed
	l.backlog = append(l.backlog, accepted)
	l.changed.Broadcast()
	return dialed, nil
}

type listener struct {
	host    *host
	at      addr
	changed sync.Cond
	backlog []*conn
	closed  bool
}

func (l *listener) Addr() net.Addr { return l.at }

func (l *listener) Accept() (net.Conn, error) {
	l.host.net.mu.Lock()
	defer l.host.net.mu.Unlock()
	for len(l.backlog) == 0 {
		if l.closed {
			return nil, failed("accept", l.at, net.ErrClosed)
		}
		l.changed.Wait()
	}
	c := l.backlog[0]
	l.backlog = l.backlog[1:]
	return c, nil
}

// Close resets the connections that were never accepted.
func (l *listener) Close() error {
	l.host.net.mu.Lock()
	defer l.host.net.mu.Unlock()
	if l.closed {
		return failed("close", l.at, net.ErrClosed)
	}
	for _, c := range l.backlog {
		c.send(segment{reset: true})
		c.fail(net.ErrClosed)
	}
	l.shut()
	return nil
}

func (l *listener) shut() {
	l.closed, l.backlog = true, nil
	delete(l.host.listeners, l.at.port)
	l.changed.Broadcast()
}
