package kafka

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/protocol/session"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

const (
	// maxUnanswered is how many produce requests of one connection may be on their way to the disk.
	maxUnanswered = 32
	// goodbye is how long a connection that is ending may take over its last answers.
	goodbye = 2 * time.Second
)

var errShutdown = errors.New("the node is stopping")

type connection struct {
	server     *Server
	broker     *broker.Broker
	socket     net.Conn
	in         *bufio.Reader
	advertised string
	opened     time.Time

	// life ends, with the reason, when the connection must. hungUp ends with it, or once the client has
	// sent all that it will: that ends any waiting, but what it sent is still carried out.
	life   context.Context
	end    context.CancelCauseFunc
	hungUp context.Context
	hangUp context.CancelFunc

	// The handler's own.
	login
	client    *broker.Client // nil until it has logged in
	publisher *session.Publisher

	// served says that it has been told more than the versions.
	served atomic.Bool
	// owed says that a batch has been refused which the client will send again.
	owed       atomic.Bool
	unanswered chan produced
	answering  sync.WaitGroup // counts those
	committed  chan struct{}
	abandoned  chan struct{} // closed when there is no more time for them

	mu      sync.Mutex
	about   about
	blocked bool
	traffic counters.Counts
}

func newConnection(s *Server, socket net.Conn, advertised string) *connection {
	c := &connection{
		server: s, broker: s.broker, socket: socket, in: bufio.NewReader(socket), advertised: advertised, opened: time.Now(),
		unanswered: make(chan produced, maxUnanswered), committed: make(chan struct{}, 1), abandoned: make(chan struct{}),
	}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.hungUp, c.hangUp = context.WithCancel(c.life)
	c.resetOnClose(true)
	return c
}

func (c *connection) Shutdown() { c.end(errShutdown) }

func (c *connection) Serve() {
	over := make(chan struct{})
	defer close(over)
	context.AfterFunc(c.life, func() {
		_ = c.socket.SetReadDeadline(time.Now()) // it fails only on a closed socket
		select {
		case <-over:
		case <-time.After(goodbye):
			close(c.abandoned)
			c.socket.Close()
		}
	})
	err := c.greet()
	if err == nil {
		err = c.run()
	}
	c.end(err)
	cause := context.Cause(c.life)
	if !c.served.Load() && (errors.Is(cause, errShutdown) || errors.Is(cause, shard.ErrStopped) || refusal.Is(cause, refusal.Unavailable)) {
		c.bareSocket().Close()
	} else {
		c.resetOnClose(false)
	}
	c.socket.Close()
	if c.client != nil {
		_ = c.client.Close() // it fails only for exclusive queues
	}
	if !errors.Is(cause, io.EOF) && !errors.Is(cause, errShutdown) && !errors.Is(cause, syscall.ECONNRESET) && !errors.Is(cause, syscall.EPIPE) {
		c.server.options.Logger.Warn("Kafka connection closed", "peer", c.socket.RemoteAddr().String(), "cause", cause.Error())
	}
}

// resetOnClose is on until the client has been served, so that one who is turned away by a node that stops or is
// cut off tries again. franz-go takes an orderly close at that stage for a want of TLS or SASL, and fails its records.
func (c *connection) resetOnClose(on bool) {
	linger := -1
	if on {
		linger = 0
	}
	if tcp, ok := c.bareSocket().(*net.TCPConn); ok {
		_ = tcp.SetLinger(linger) // it fails only on a closed socket
	}
}

func (c *connection) bareSocket() net.Conn {
	if secure, ok := c.socket.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return c.socket
}

// run serves a client that has logged in, and says why that is over.
func (c *connection) run() error {
	var others sync.WaitGroup
	var unread error
	frames := make(chan arrival)
	others.Go(func() {
		defer close(frames)
		defer c.hangUp()
		for unread == nil {
			var a arrival
			a, unread = c.read()
			if unread == nil {
				frames <- a
			}
		}
	})
	others.Go(c.answerProduced)
	for a := range frames {
		if c.life.Err() == nil {
			if err := c.handle(a); err != nil {
				c.end(err)
			}
		}
		a.claim.Release()
	}
	close(c.unanswered)
	others.Wait()
	return unread
}

func (c *connection) handle(a arrival) error {
	r, err := decode(a.frame)
	if err != nil {
		return err
	}
	c.introduce(r)
	// A node that is cut off has nothing true to say but its versions. Hanging up sends the client to another.
	if r.kind != kinds[kmsg.ApiVersions] {
		if err := c.broker.AwaitCatalogBriefly(); err != nil {
			return err
		}
	}
	if c.isLoginNeeded() {
		return errLoginNeeded
	}
	if produce, ok := r.Request.(*kmsg.ProduceRequest); ok {
		defer release(a.frame)
		return c.produce(r.correlation, produce)
	}
	if r.kind == kinds[kmsg.JoinGroup] || r.kind == kinds[kmsg.SyncGroup] {
		a.claim.Release() // these wait for the other members, who may need the room; groups have a limit of their own
	}
	c.answering.Wait()
	return c.send(r.correlation, r.kind.handle(c, r.Request))
}

func (c *connection) count(kind counters.Kind, n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.traffic[kind] += uint64(n)
}
