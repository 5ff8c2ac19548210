package amqp091

import (
	"errors"
	"net"
	"time"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/protocol/session"
	"github.com/usagi-mq/usagi/internal/protocol/sockio"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

type connection struct {
	server *Server
	socket net.Conn
	conn   *sockio.Conn
	out    *sockio.Output // conn's
	name   string
	opened time.Time
	// adoptedAs is set if the client has logged in already, by another protocol.
	adoptedAs *catalog.Principal

	// These are set by the handshake.
	session                   *session.Session
	client                    *broker.Client // the session's
	greeted                   bool           // the client has sent a protocol header
	hearsCancel, hearsBlocked bool           // it understands basic.cancel and connection.blocked
	countsReturns             bool           // see outcome.go
	frameMax, channelMax      int
	growth                    int // how far the client's frames may exceed frameMax; see grownProperties
	heartbeat                 time.Duration
	mechanism                 string
	clientProperties          fieldtable.Table

	recent *channel // the one last used

	// The reader changes these under the output lock, so that others can read them.
	channels map[uint16]*channel
	past     counters.Counts // the traffic of its closed channels
}

var heartbeatFrame = amqpwire.AppendHeartbeat(nil)

func newConnection(s *Server, socket net.Conn) *connection {
	conn := sockio.New(socket, heartbeatFrame)
	return &connection{
		server: s, socket: socket, conn: conn, out: &conn.Output, name: listener.NameOf(socket), opened: time.Now(),
		frameMax: handshakeFrameMax, channels: map[uint16]*channel{},
	}
}

func (c *connection) peer() string { return apitypes.PeerOf(c.name) }

func (c *connection) Shutdown() { c.conn.Interrupt(errShutdown) }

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
		frame, ok, err := c.nextFrame(c.frameMax + c.growth)
		if ok {
			err = c.handle(frame)
		} else if err == nil {
			err = c.session.Read()
		}
		if err != nil {
			return err
		}
	}
}

// nextFrame returns a frame that has arrived whole, which is valid until the next read.
func (c *connection) nextFrame(limit int) (frame amqpwire.Frame, ok bool, err error) {
	// RabbitMQ tolerates clients that forget to count a frame's overhead, so some do.
	frame, size, err := amqpwire.ParseFrame(c.conn.Unread, limit+amqpwire.FrameOverhead)
	if err != nil {
		return frame, false, raise(amqpwire.FrameError, "%v", err)
	}
	if size > len(c.conn.Unread) {
		return frame, false, nil
	}
	c.conn.Unread = c.conn.Unread[size:]
	return frame, true, nil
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
		return errClosedByClient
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
	if err := c.client.OpenChannel(frame.Channel); err != nil {
		return during(m.ID(), err)
	}
	ch := &channel{connection: c, id: frame.Channel, prefetch: c.server.options.Prefetch}
	ch.publishes, ch.deliveries = c.session.NewPublishes(ch.id, &ch.traffic), c.session.NewDeliveries(ch.id, &ch.traffic)
	if c.server.options.GlobalPrefetch {
		ch.deliveries.SetLimit(ch.prefetch)
	}
	c.out.Lock()
	c.channels[ch.id] = ch
	c.out.Unlock()
	return c.reply(frame.Channel, &amqpwire.ChannelOpenOk{})
}
