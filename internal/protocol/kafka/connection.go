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
	// maxPendingProduces is how many produce requests of one connection may be on their way to the disk.
	maxPendingProduces = 32
	// closeTimeout is how long a connection that is ending may take over its last responses.
	closeTimeout = 2 * time.Second
)

var errShutdown = errors.New("the node is stopping")

type connection struct {
	server   *Server
	broker   *broker.Broker
	socket   net.Conn
	in       *bufio.Reader
	endpoint Endpoint
	opened   time.Time

	// ctx ends, with the reason, when the connection must. hungUp ends with it, or once the client has
	// sent all that it will: that ends any waiting, but what it sent is still carried out.
	ctx    context.Context
	cancel context.CancelCauseFunc
	hungUp context.Context
	hangUp context.CancelFunc

	// These belong to the handler.
	login
	client      *broker.Client // nil until it has logged in
	publisher   *session.Publisher
	justDeleted map[string]bool // the topics of its last DeleteTopics, until it has asked for them
	// fetchSession is nil before its first fetch, and may since have left the cache.
	fetchSession *fetchSession
	untilHung    context.Context // see takePrompt
	prompted     bool            // see hangUpToPrompt

	// served says that the client has had a response other than ApiVersions.
	served atomic.Bool
	// retryExpected says that a batch has been refused which the client will send again.
	retryExpected atomic.Bool
	pending       chan pendingProduce
	responding    sync.WaitGroup // counts the pending produces
	committed     chan struct{}
	abandoned     chan struct{} // closed when there is no more time for their responses

	blocked atomic.Bool // a produce request is waiting for admission
	mu      sync.Mutex
	info    clientInfo
	traffic counters.Counts
}

func newConnection(s *Server, socket net.Conn, endpoint Endpoint) *connection {
	c := &connection{
		server: s, broker: s.broker, socket: socket, in: bufio.NewReader(socket), endpoint: endpoint, opened: time.Now(),
		pending: make(chan pendingProduce, maxPendingProduces), committed: make(chan struct{}, 1), abandoned: make(chan struct{}),
	}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	c.hungUp, c.hangUp = context.WithCancel(c.ctx)
	c.untilHung = s.hung.next()
	c.resetOnClose(true)
	return c
}

func (c *connection) Shutdown() { c.cancel(errShutdown) }

func (c *connection) Serve() {
	over := make(chan struct{})
	defer close(over)
	context.AfterFunc(c.ctx, func() {
		_ = c.socket.SetReadDeadline(time.Now()) // it fails only on a closed socket
		select {
		case <-over:
		case <-time.After(closeTimeout):
			close(c.abandoned)
			c.socket.Close()
		}
	})
	err := c.awaitLogin()
	if err == nil {
		err = c.run()
	}
	c.cancel(err)
	cause := context.Cause(c.ctx)
	if !c.served.Load() && (errors.Is(cause, errShutdown) || errors.Is(cause, shard.ErrStopped) || refusal.Is(cause, refusal.Unavailable)) {
		c.bareSocket().Close()
	} else {
		c.resetOnClose(false)
	}
	c.socket.Close()
	if c.client != nil {
		_ = c.client.Close() // it fails only for exclusive queues
	}
	if !c.prompted && !errors.Is(cause, io.EOF) && !errors.Is(cause, errShutdown) && !errors.Is(cause, syscall.ECONNRESET) && !errors.Is(cause, syscall.EPIPE) {
		c.server.options.Logger.Warn("Kafka connection closed", "peer", c.socket.RemoteAddr().String(), "cause", cause.Error())
	}
}

// resetOnClose is on until the client has been served, so that one who is turned away by a node that stops or is
// cut off tries again. franz-go takes an orderly close at that stage to mean that TLS or SASL is missing, and fails its records.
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

// run serves a client that has logged in, and returns the error that ended its reading.
func (c *connection) run() error {
	var others sync.WaitGroup
	var unread error
	frames := make(chan rawRequest)
	others.Go(func() {
		defer close(frames)
		defer c.hangUp()
		for unread == nil {
			var raw rawRequest
			raw, unread = c.read()
			if unread == nil {
				frames <- raw
			}
		}
	})
	others.Go(c.respondToProduces)
	for raw := range frames {
		if c.ctx.Err() == nil && !c.prompted {
			if err := c.handle(raw); err != nil {
				c.cancel(err)
			}
		}
		raw.reservation.Release()
	}
	c.endFetchSession()
	close(c.pending)
	others.Wait()
	return unread
}

func (c *connection) handle(raw rawRequest) error {
	r, err := decode(raw.frame)
	if err != nil {
		return err
	}
	c.recordClientInfo(r)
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
		defer release(raw.frame)
		err := c.produce(r.correlation, produce)
		if err == nil && produce.Acks != 0 && c.takePrompt() { // one that wants no acks would not send anything again
			c.hangUpToPrompt()
		}
		return err
	}
	if r.kind == kinds[kmsg.JoinGroup] || r.kind == kinds[kmsg.SyncGroup] {
		raw.reservation.Release() // these wait for the other members, who may need the room; groups have a limit of their own
	}
	c.responding.Wait()
	return c.send(r.correlation, r.kind.handle(c, r.Request))
}

func (c *connection) count(kind counters.Kind, n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.traffic[kind] += uint64(n)
}
