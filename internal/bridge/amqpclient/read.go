package amqpclient

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/message"
)

const (
	readBuffer = 64 << 10
	// largestFrame is more than frameMax, since a broker sends properties in one frame however they have grown.
	largestFrame = 16 << 20
	// largestBody is RabbitMQ's limit, and ours.
	largestBody = 512 << 20
	// farewellTime is how long a broker that has closed the connection is given to read the answer.
	farewellTime = time.Second
)

// ErrSilent is wrapped by Next if nothing has come in time. Next may then be called again.
var ErrSilent = errors.New("has stopped answering")

// An Exception is the broker's reason for closing the channel, or the whole connection.
type Exception struct {
	Code amqpwire.Code
	Text string
	// Connection says that more than the channel is closed.
	Connection bool

	peer string
}

func (e *Exception) Error() string {
	if e.Connection {
		return e.peer + " closed the connection: " + e.Text
	}
	return e.peer + " says " + e.Text
}

// EndsChannel says whether an error is an exception that leaves the connection open.
func EndsChannel(err error) bool {
	e, ok := errors.AsType[*Exception](err)
	return ok && !e.Connection
}

// A Delivery is a method that came with a message: basic.deliver, basic.get-ok or basic.return. Its properties
// are as they came, and unchecked.
type Delivery struct {
	amqpwire.Method
	message.Portable
	Tag         uint64
	Redelivered bool
}

// Next reads a method, which has some time to begin, or for ever if that is zero. One with a message comes as a
// *Delivery, and a close as an *Exception, which has been answered.
func (c *Conn) Next(within time.Duration) (amqpwire.Method, error) {
	var until time.Time
	if within > 0 {
		until = time.Now().Add(within)
	}
	payload, err := c.frame(amqpwire.FrameMethod, until)
	if err != nil {
		return nil, err
	}
	method, err := amqpwire.DecodeMethod(payload)
	if err != nil {
		return nil, err
	}
	switch m := method.(type) {
	case *amqpwire.ConnectionClose:
		_ = c.socket.SetWriteDeadline(time.Now().Add(farewellTime)) // which also ends a write that waits
		_ = c.Write((&amqpwire.ConnectionCloseOk{}).Append(nil, 0)) // the reason matters more
		c.socket.Close()
		return nil, &Exception{Code: m.ReplyCode, Text: m.ReplyText, Connection: true, peer: c.peer}
	case *amqpwire.ChannelClose:
		c.open.Store(false)
		_ = c.Send(&amqpwire.ChannelCloseOk{}) // the next read fails too
		return nil, &Exception{Code: m.ReplyCode, Text: m.ReplyText, peer: c.peer}
	case *amqpwire.BasicDeliver:
		return c.content(&Delivery{Method: m, Tag: m.DeliveryTag, Redelivered: m.Redelivered}, m.Exchange, m.RoutingKey)
	case *amqpwire.BasicGetOk:
		return c.content(&Delivery{Method: m, Tag: m.DeliveryTag, Redelivered: m.Redelivered}, m.Exchange, m.RoutingKey)
	case *amqpwire.BasicReturn:
		return c.content(&Delivery{Method: m}, m.Exchange, m.RoutingKey)
	}
	return method, nil
}

func (c *Conn) content(d *Delivery, exchange, key string) (amqpwire.Method, error) {
	var size uint64
	var properties []byte
	payload, err := c.frame(amqpwire.FrameHeader, time.Time{})
	if err == nil {
		size, properties, err = amqpwire.ParseContentHeader(payload)
	}
	if err == nil && size > largestBody {
		err = fmt.Errorf("it claims %d bytes", size)
	} else if err == nil {
		room := make([]byte, 0, len(exchange)+len(key)+len(properties)+int(size))
		keep := func(part []byte) []byte {
			room = part[len(part):]
			return part[:len(part):len(part)]
		}
		d.Exchange = keep(append(room, exchange...))
		d.Key = keep(append(room, key...))
		d.Properties = keep(append(room, properties...))
		d.Body = room
	}
	for err == nil && uint64(len(d.Body)) < size {
		payload, err = c.frame(amqpwire.FrameBody, time.Time{})
		d.Body = append(d.Body, payload...)
	}
	if err != nil {
		return nil, fmt.Errorf("a message did not come whole: %w", err)
	}
	return d, nil
}

// frame gives a payload that is valid until the next. It passes over heartbeats.
func (c *Conn) frame(kind byte, until time.Time) ([]byte, error) {
	for {
		c.until = until
		start, err := c.in.Peek(amqpwire.FrameOverhead - 1)
		if err != nil {
			return nil, err
		}
		c.until = time.Time{}
		_, size, err := amqpwire.ParseFrame(start, largestFrame)
		if err != nil {
			return nil, err
		}
		whole, err := c.read(size)
		if err != nil {
			return nil, err
		}
		switch frame, _, err := amqpwire.ParseFrame(whole, largestFrame); {
		case err != nil || frame.Type == kind:
			return frame.Payload, err
		case frame.Type != amqpwire.FrameHeartbeat:
			return nil, fmt.Errorf("%s sent a frame of type %d out of turn", c.peer, frame.Type)
		}
	}
}

func (c *Conn) read(size int) ([]byte, error) {
	if size > c.in.Size() {
		whole := make([]byte, size)
		_, err := io.ReadFull(c.in, whole)
		return whole, err
	}
	whole, err := c.in.Peek(size)
	_, _ = c.in.Discard(len(whole)) // they are in the buffer
	return whole, err
}

// A timedReader waits until the connection's deadline, but never for more than two heartbeats.
type timedReader struct{ *Conn }

func (r timedReader) Read(p []byte) (int, error) {
	deadline, silence := r.until, 2*r.Heartbeat
	mayBeDead := silence > 0 && (deadline.IsZero() || time.Until(deadline) > silence)
	if mayBeDead {
		deadline = time.Now().Add(silence)
	}
	_ = r.socket.SetReadDeadline(deadline) // if the socket is closed, the read says so
	n, err := r.socket.Read(p)
	switch late := errors.Is(err, os.ErrDeadlineExceeded); {
	case err == nil:
		return n, nil
	case late && !mayBeDead:
		return n, fmt.Errorf("%s %w", r.peer, ErrSilent)
	case late:
		err = fmt.Errorf("no heartbeat has come for %v", silence)
	case errors.Is(err, io.EOF):
		err = errors.New("the other side has closed it")
	}
	r.socket.Close() // which ends a write that waits
	return n, r.lost(err)
}
