package simnet

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// window is how many bytes may be written to a connection and not yet read.
const window = 256 << 10

// A segment is some bytes, the end of them, or a reset.
type segment struct {
	data       []byte
	end, reset bool
	due        time.Time
}

// A conn is one end of a connection.
type conn struct {
	host    *host
	port    int
	peer    *conn
	changed sync.Cond

	inFlight      []segment // to the peer
	inFlightBytes int
	timer         *time.Timer // for the first of them
	arrived       bytes.Buffer
	ended         bool  // nothing follows what has arrived
	err           error // this end is gone

	readDeadline, writeDeadline time.Time
}

func newConn(h *host, port int) *conn {
	c := &conn{host: h, port: port}
	c.changed.L = &h.net.mu
	h.net.conns[c] = struct{}{}
	return c
}

func (c *conn) route() route         { return route{c.host.name, c.peer.host.name} }
func (c *conn) addr() addr           { return addr{c.host.name, c.port} }
func (c *conn) LocalAddr() net.Addr  { return c.addr() }
func (c *conn) RemoteAddr() net.Addr { return c.peer.addr() }

// usable fails for a deadline that has passed even if bytes are waiting, as a real socket does.
func (c *conn) usable(op string, deadline time.Time) error {
	switch {
	case c.err != nil:
		return failed(op, c.peer.addr(), c.err)
	case !deadline.IsZero() && !time.Now().Before(deadline):
		return failed(op, c.peer.addr(), os.ErrDeadlineExceeded)
	}
	return nil
}

func (c *conn) Read(p []byte) (int, error) {
	n := c.host.net
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		switch err := c.usable("read", c.readDeadline); {
		case err != nil:
			return 0, err
		case c.arrived.Len() > 0:
			c.peer.changed.Broadcast()
			return c.arrived.Read(p)
		case c.ended:
			return 0, io.EOF
		}
		n.waitUntil(&c.changed, c.readDeadline)
	}
}

func (c *conn) Write(p []byte) (written int, err error) {
	n := c.host.net
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		if err := c.usable("write", c.writeDeadline); err != nil {
			return written, err
		}
		if size := min(len(p)-written, window-c.inFlightBytes-c.peer.arrived.Len()); size > 0 {
			c.send(segment{data: bytes.Clone(p[written:][:size])})
			written += size
			n.sentTo[c.peer.host.name] += size
		}
		if written == len(p) {
			return written, nil
		}
		n.waitUntil(&c.changed, c.writeDeadline)
	}
}

// Close ends what the peer reads, after all that was written. Bytes that are unread, or come later,
// reset the connection.
func (c *conn) Close() error {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	if c.err == nil {
		c.send(segment{end: true, reset: c.arrived.Len() > 0})
	}
	c.fail(net.ErrClosed)
	return nil
}

func (c *conn) SetDeadline(t time.Time) error {
	return c.setDeadlines(t, &c.readDeadline, &c.writeDeadline)
}
func (c *conn) SetReadDeadline(t time.Time) error  { return c.setDeadlines(t, &c.readDeadline) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.setDeadlines(t, &c.writeDeadline) }

func (c *conn) setDeadlines(t time.Time, deadlines ...*time.Time) error {
	c.host.net.mu.Lock()
	defer c.host.net.mu.Unlock()
	for _, deadline := range deadlines {
		*deadline = t
	}
	c.changed.Broadcast()
	return nil
}

func (c *conn) send(s segment) {
	if c.peer.err != nil && s.data == nil { // nobody is there to be told
		return
	}
	s.due = time.Now().Add(c.host.net.delay(c.route()))
	c.inFlight = append(c.inFlight, s)
	c.inFlightBytes += len(s.data)
	if len(c.inFlight) == 1 {
		c.pump()
	}
}

// pump delivers what is due, and comes back for the rest.
func (c *conn) pump() {
	n := c.host.net
	for len(c.inFlight) > 0 && n.passable(c.route()) {
		s := c.inFlight[0]
		if wait := time.Until(s.due); wait > 0 {
			if c.timer == nil {
				c.timer = time.AfterFunc(wait, func() {
					n.mu.Lock()
					defer n.mu.Unlock()
					c.timer = nil
					c.pump()
				})
			}
			return
		}
		c.inFlight[0] = segment{}
		c.inFlight = c.inFlight[1:]
		c.inFlightBytes -= len(s.data)
		c.peer.receive(s)
	}
}

func (c *conn) receive(s segment) {
	switch {
	case c.err != nil:
		if s.data != nil {
			c.send(segment{reset: true})
		}
	case s.reset:
		c.vanish(syscall.ECONNRESET)
	default:
		c.arrived.Write(s.data)
		c.ended = s.end
		c.changed.Broadcast()
	}
}

// vanish ends this end like fail, and also loses what it has sent and is still in flight.
func (c *conn) vanish(cause error) {
	c.inFlight, c.inFlightBytes = nil, 0
	c.fail(cause)
}

func (c *conn) fail(cause error) {
	if c.err == nil {
		c.err, c.arrived = cause, bytes.Buffer{}
		c.changed.Broadcast()
	}
	if c.peer.err != nil {
		delete(c.host.net.conns, c)
		delete(c.host.net.conns, c.peer)
	}
}
