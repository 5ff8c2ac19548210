package bench

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const (
	frameMax = 128 << 10

	// patience is how long a broker may leave a read or a write waiting.
	patience = time.Minute
)

var errStalled = errors.New("the broker stalled")

// A refusal is a broker's reason for closing a channel or a connection.
type refusal struct {
	code amqpwire.Code
	text string
}

func (r *refusal) Error() string { return fmt.Sprintf("the broker said %d %q", r.code, r.text) }

// A conn is an AMQP connection with no goroutine of its own, and no heartbeats.
type conn struct {
	socket   net.Conn
	patience time.Duration // for reads; zero waits for ever
	buffer   []byte
	unread   []byte // the part of buffer that is not yet parsed
}

func newConn(socket net.Conn, bufferSize int) *conn {
	return &conn{socket: socket, patience: patience, buffer: make([]byte, bufferSize)}
}

// handshake logs in, and opens the channels from 1 to channels.
func (c *conn) handshake(uri amqp.URI, channels int) error {
	if err := c.write([]byte(amqpwire.ProtocolHeader)); err != nil {
		return err
	}
	if err := c.expect(&amqpwire.ConnectionStart{}); err != nil {
		return err
	}
	capabilities := fieldtable.Table{}.
		With("authentication_failure_close", fieldtable.Bool(true)).
		With("consumer_cancel_notify", fieldtable.Bool(true))
	var tune amqpwire.ConnectionTune
	if err := c.call(0, &amqpwire.ConnectionStartOk{
		ClientProperties: fieldtable.Table{}.With("product", fieldtable.Text("usagi bench")).With("capabilities", fieldtable.Nested(capabilities)),
		Mechanism:        "PLAIN",
		Response:         uri.PlainAuth().Response(),
		Locale:           "en_US",
	}, &tune); err != nil {
		return err
	}
	tuned := amqpwire.ConnectionTuneOk{ChannelMax: tune.ChannelMax, FrameMax: min(cmp.Or(tune.FrameMax, frameMax), frameMax)}
	if err := c.write(tuned.Append(nil, 0)); err != nil {
		return err
	}
	if err := c.call(0, &amqpwire.ConnectionOpen{VirtualHost: uri.Vhost}, &amqpwire.ConnectionOpenOk{}); err != nil {
		return err
	}
	return c.callEach(channels, channels, func(int) amqpwire.Method { return &amqpwire.ChannelOpen{} }, &amqpwire.ChannelOpenOk{})
}

func (c *conn) write(frames []byte) error {
	if err := c.socket.SetWriteDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, err := c.socket.Write(frames)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("%w: it would not read for %v; is an alarm blocking publishers?", errStalled, patience)
	}
	return err
}

// fill reads once, and so invalidates the frames taken before.
func (c *conn) fill() error {
	if len(c.unread) == len(c.buffer) { // bounded, since ParseFrame refuses more than frameMax
		c.buffer = make([]byte, 2*len(c.buffer))
	}
	kept := copy(c.buffer, c.unread)
	if c.patience > 0 {
		if err := c.socket.SetReadDeadline(time.Now().Add(c.patience)); err != nil {
			return err
		}
	}
	n, err := c.socket.Read(c.buffer[kept:])
	c.unread = c.buffer[:kept+n]
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("%w: it sent nothing for %v", errStalled, cmp.Or(c.patience, patience))
	case err != nil:
		return fmt.Errorf("the connection was lost: %w", err)
	}
	return nil
}

// each reads until there is a whole frame, then visits all that there are.
func (c *conn) each(visit func(amqpwire.Frame) error) error {
	for visited := false; ; {
		frame, size, err := amqpwire.ParseFrame(c.unread, frameMax)
		switch {
		case err != nil:
			return fmt.Errorf("the peer does not speak AMQP 0-9-1: %w", err)
		case size <= len(c.unread):
			c.unread, visited = c.unread[size:], true
			if frame.Type != amqpwire.FrameHeartbeat {
				err = visit(frame)
			}
		case visited:
			return nil
		default:
			err = c.fill()
		}
		if err != nil {
			return err
		}
	}
}

// expectAll waits for count methods of one kind, and leaves the last in reply.
func (c *conn) expectAll(count int, reply amqpwire.Method) error {
	for count > 0 {
		if err := c.each(func(frame amqpwire.Frame) error {
			if methodOf(frame) != reply.ID() {
				return unexpected(frame)
			}
			count--
			return reply.Decode(frame.Payload)
		}); err != nil {
			return fmt.Errorf("waiting for %v: %w", reply.ID(), err)
		}
	}
	return nil
}

func (c *conn) expect(reply amqpwire.Method) error { return c.expectAll(1, reply) }

func (c *conn) call(channel uint16, request, reply amqpwire.Method) error {
	if err := c.write(request.Append(nil, channel)); err != nil {
		return err
	}
	return c.expect(reply)
}

// callEach makes count requests, one at a time on each of the first channels, so that a broker
// which syncs before it answers can do so for many at once.
func (c *conn) callEach(channels, count int, request func(i int) amqpwire.Method, reply amqpwire.Method) error {
	for first := 0; first < count; first += channels {
		round := min(channels, count-first)
		var frames []byte
		for i := range round {
			frames = request(first+i).Append(frames, uint16(i+1))
		}
		if err := c.write(frames); err != nil {
			return err
		}
		if err := c.expectAll(round, reply); err != nil {
			return err
		}
	}
	return nil
}

var goodbye = &amqpwire.ConnectionClose{ReplyCode: amqpwire.ReplySuccess}

func (c *conn) close() error {
	defer c.socket.Close()
	return c.call(0, goodbye, &amqpwire.ConnectionCloseOk{})
}

// methodOf is zero for a frame that holds no method.
func methodOf(frame amqpwire.Frame) amqpwire.MethodID {
	if frame.Type != amqpwire.FrameMethod {
		return 0
	}
	id, _ := amqpwire.PeekMethod(frame.Payload)
	return id
}

// unexpected is the error for a frame that a sound run does not bring.
func unexpected(frame amqpwire.Frame) error {
	if frame.Type != amqpwire.FrameMethod {
		return fmt.Errorf("the broker sent a frame of type %d out of turn on channel %d", frame.Type, frame.Channel)
	}
	method, err := amqpwire.DecodeMethod(frame.Payload)
	switch m := method.(type) {
	case nil:
		return err
	case *amqpwire.ConnectionClose:
		return &refusal{m.ReplyCode, m.ReplyText}
	case *amqpwire.ChannelClose:
		return &refusal{m.ReplyCode, m.ReplyText}
	case *amqpwire.BasicNack:
		return nacked(m.DeliveryTag)
	case *amqpwire.BasicReturn:
		return fmt.Errorf("the broker returned a message: %d %q", m.ReplyCode, m.ReplyText)
	default:
		return fmt.Errorf("the broker sent %v out of turn on channel %d", m.ID(), frame.Channel)
	}
}

func nacked(tag uint64) error { return fmt.Errorf("the broker nacked publish %d", tag) }
