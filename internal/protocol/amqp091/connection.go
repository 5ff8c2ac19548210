package amqp091

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

type connection struct {
	server *Server
	socket net.Conn
	client *broker.Client // nil until the handshake is over
	name   string
	// adoptedAs is set if the client has logged in already, by another protocol.
	adoptedAs *catalog.Principal

	// life is cancelled, with the reason, by whoever wants the reader to stop.
	life    context.Context
	end     context.CancelCauseFunc
	pulse   pulse
	nudged  atomic.Bool
	doubted atomic.Bool // its consumers' permissions are to be checked again
	blocked atomic.Bool
	opened  time.Time

	in           input
	hasDeadline  bool
	leaseChecked bool // since the last read

	greeted                   bool
	hearsCancel, hearsBlocked bool
	countsReturns             bool // see returns.go, for these two
	unblocked                 time.Time
	frameMax, channelMax      int
	growth                    int // by which a frame that it sends may pass frameMax
	heartbeat                 time.Duration
	mechanism                 string
	clientProperties          fieldtable.Table

	channels map[uint16]*channel // changed only under the output's lock, so that others can read it
	recent   *channel            // the one last used

	batch      broker.Batch
	published  bool       // since the last submit
	publishing []*channel // those with publishes in batch
	relieved   []*channel // those whose shared prefetch has room again
	delivered  bool       // to a channel that has been shut down
	held       int        // bytes of unfinished messages and open transactions

	out output
	// Guarded by out.
	confirms   []confirm
	bulk       bulk
	past       counters.Counts // of its closed channels
	heartbeats *time.Timer
	check      *time.Timer // for the consumer timeout
	nextCheck  time.Duration
}

func newConnection(s *Server, socket net.Conn) *connection {
	c := &connection{server: s, socket: socket, opened: time.Now(), frameMax: handshakeFrameMax, channels: map[uint16]*channel{}}
	c.name = socket.RemoteAddr().String() + " -> " + socket.LocalAddr().String()
	c.life, c.end = context.WithCancelCause(context.Background())
	c.out.socket, c.out.pulse, c.out.failed = socket, &c.pulse, c.interrupt
	c.out.short.open(socket, &s.shortcuts)
	return c
}

func (c *connection) peer() string { return apitypes.PeerOf(c.name) }

// interrupt makes the reader end the connection, whatever it is waiting for.
func (c *connection) interrupt(cause error) {
	c.end(cause)
	c.nudge()
}

// nudge brings the reader back from waiting for the client, to look at its deadlines.
func (c *connection) nudge() {
	c.nudged.Store(true)
	_ = c.socket.SetReadDeadline(time.Unix(1, 0)) // it fails only on a closed socket
}

func (c *connection) Shutdown() { c.interrupt(errShutdown) }

func (c *connection) Serve() {
	err := c.handshake()
	if err == nil {
		err = c.run()
	}
	c.close(err)
}

// run handles frames until the connection must end, and says why.
func (c *connection) run() error {
	for {
		frame, ok, err := c.in.next(c.frameMax + c.growth)
		if ok {
			err = c.handle(frame)
		} else if err == nil {
			err = c.awaitFrames()
		}
		if err != nil {
			return err
		}
	}
}

func (c *connection) awaitFrames() error {
	if c.nudged.Swap(false) {
		if err := errors.Join(c.closeOverdue(), c.closeForbidden()); err != nil {
			return err
		}
	}
	if err := c.catchUp(); err != nil {
		return err
	}
	c.leaseChecked = false
	return c.fill()
}

func (c *connection) handle(frame amqpwire.Frame) error {
	ch := c.recent
	if ch == nil || ch.id != frame.Channel {
		ch = c.channels[frame.Channel]
		if ch == nil {
			return c.handleUnowned(frame)
		}
		c.recent = ch
	}
	err := ch.handle(frame)
	if e, ok := err.(*exception); ok && e.closesChannelOnly() { //nolint:errorlint // exceptions are never wrapped
		return ch.fail(e)
	}
	return err
}

// handleUnowned takes a frame for the connection itself, or for a channel that is not open.
func (c *connection) handleUnowned(frame amqpwire.Frame) error {
	switch {
	case frame.Channel != 0 && frame.Type == amqpwire.FrameMethod:
		return c.openChannel(frame)
	case frame.Channel != 0:
		return errNotMethod
	case frame.Type == amqpwire.FrameHeartbeat && len(frame.Payload) > 0:
		return raise(amqpwire.FrameError, "a heartbeat frame has no payload, but this one has %d bytes", len(frame.Payload))
	case frame.Type == amqpwire.FrameHeartbeat:
		return nil
	}
	m, err := connectionMethod(frame)
	if err != nil {
		return err
	}
	switch m.(type) {
	case *amqpwire.ConnectionClose:
		return errGoodbye
	case *amqpwire.ConnectionUpdateSecret:
		// Secrets that expire are for token backends. A password holds for the connection's life.
		return c.reply(0, &amqpwire.ConnectionUpdateSecretOk{})
	}
	return unexpected(m, "running")
}

func connectionMethod(frame amqpwire.Frame) (amqpwire.Method, error) {
	if frame.Channel != 0 || frame.Type != amqpwire.FrameMethod {
		return nil, raise(amqpwire.UnexpectedFrame, "expected a method on channel 0, got a frame of type %d on channel %d",
			frame.Type, frame.Channel)
	}
	return decode(frame.Payload)
}

func decode(payload []byte) (amqpwire.Method, error) {
	m, err := amqpwire.DecodeMethod(payload)
	if err == nil {
		return m, nil
	}
	code := amqpwire.FrameError
	if errors.Is(err, amqpwire.ErrUnknownMethod) {
		code = amqpwire.CommandInvalid
	}
	id, _ := amqpwire.PeekMethod(payload)
	return nil, during(id, raise(code, "%v", err))
}

func unexpected(m amqpwire.Method, state string) error {
	return during(m.ID(), raise(amqpwire.ChannelError, "unexpected method in connection state %s", state))
}

func (c *connection) openChannel(frame amqpwire.Frame) error {
	m, err := decode(frame.Payload)
	switch {
	case err != nil:
		return err
	case m.ID() != amqpwire.IDChannelOpen:
		return during(m.ID(), raise(amqpwire.ChannelError, "expected 'channel.open'"))
	case len(c.channels) >= c.channelMax:
		return raise(amqpwire.NotAllowed, "number of channels opened (%d) has reached the negotiated channel_max (%d)",
			len(c.channels), c.channelMax)
	}
	if err := c.client.OpenChannel(); err != nil {
		return during(m.ID(), err)
	}
	c.out.Lock()
	c.channels[frame.Channel] = &channel{connection: c, id: frame.Channel}
	c.out.Unlock()
	return c.reply(frame.Channel, &amqpwire.ChannelOpenOk{})
}
