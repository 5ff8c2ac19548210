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
	// largestFrame is more than frameMax, since a broker sends properties in one frame however they have grown.
	largestFrame = 16 << 20
	// largestBody is RabbitMQ's limit, and ours.
	largestBody = 512 << 20
	// closeOkTimeout is how long a broker that has closed the connection may take to read the close-ok.
	closeOkTimeout = time.Second
)

// ErrSilent is wrapped by the error of a read that has timed out. Next may then be called again.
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

// Next reads a method, which must begin to arrive within the given time, unless that is zero. One with a message is
// returned as a *Delivery. A close is acknowledged, and returned as an *Exception.
func (c *Conn) Next(within time.Duration) (amqpwire.Method, error) {
	var deadline time.Time
	if within > 0 {
		deadline = time.Now().Add(within)
	}
	frame, err := c.frameOfType(amqpwire.FrameMethod, deadline)
	if err != nil {
		return nil, err
	}
	method, err := amqpwire.DecodeMethod(frame.Payload)
	if err != nil {
		return nil, err
	}
	switch m := method.(type) {
	case *amqpwire.ConnectionClose:
		_ = c.socket.SetWriteDeadline(time.Now().Add(closeOkTimeout)) // which also ends a write that waits
		_ = c.Write((&amqpwire.ConnectionCloseOk{}).Append(nil, 0))   // the reason matters more
		c.socket.Close()
		return nil, &Exception{Code: m.ReplyCode, Text: m.ReplyText, Connection: true, peer: c.peer}
	case *amqpwire.ChannelClose:
		if frame.Channel == mainChannel {
			c.channelOpen.Store(false)
		}
		_ = c.Write((&amqpwire.ChannelCloseOk{}).Append(nil, frame.Channel)) // if it fails, so does the next read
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
	frame, err := c.frameOfType(amqpwire.FrameHeader, time.Time{})
	if err == nil {
		size, properties, err = amqpwire.ParseContentHeader(frame.Payload)
	}
	if err == nil && size > largestBody {
		err = fmt.Errorf("it claims %d bytes", size)
	} else if err == nil {
		// One allocation holds all four parts.
		buffer := make([]byte, 0, len(exchange)+len(key)+len(properties)+int(size))
		cut := func(part []byte) []byte {
			buffer = part[len(part):]
			return part[:len(part):len(part)]
		}
		d.Exchange = cut(append(buffer, exchange...))
		d.Key = cut(append(buffer, key...))
		d.Properties = cut(append(buffer, properties...))
		d.Body = buffer
	}
	for err == nil && uint64(len(d.Body)) < size {
		frame, err = c.frameOfType(amqpwire.FrameBody, time.Time{})
		d.Body = append(d.Body, frame.Payload...)
	}
	if err != nil {
		return nil, fmt.Errorf("a message did not come whole: %w", err)
	}
	return d, nil
}

// EachFrame waits for a whole frame, and then visits that and all the others that are already buffered, except
// heartbeats. A payload is valid only during its visit. Unlike Next it decodes and acknowledges nothing, and after a
// timeout the connection cannot be read again.
func (c *Conn) EachFrame(within time.Duration, visit func(amqpwire.Frame) error) error {
	deadline := time.Now().Add(within)
	first, err := c.nextFrame(deadline, deadline)
	if err == nil {
		err = visit(first)
	}
	buffered, _ := c.in.Peek(c.in.Buffered()) // which does not read, and cannot fail
	rest := buffered
	for err == nil {
		frame, size, malformed := amqpwire.ParseFrame(rest, largestFrame)
		if malformed != nil || size > len(rest) { // the next call reports it, or waits for the remainder
			break
		}
		rest = rest[size:]
		if frame.Type != amqpwire.FrameHeartbeat {
			err = visit(frame)
		}
	}
	_, _ = c.in.Discard(len(buffered) - len(rest))
	return err
}

func (c *Conn) frameOfType(frameType byte, beginBy time.Time) (amqpwire.Frame, error) {
	frame, err := c.nextFrame(beginBy, time.Time{})
	if err == nil && frame.Type != frameType {
		err = fmt.Errorf("%s sent a frame of type %d out of turn", c.peer, frame.Type)
	}
	return frame, err
}

// nextFrame skips heartbeats. A zero deadline is none. The payload is valid until the next read.
func (c *Conn) nextFrame(beginBy, endBy time.Time) (amqpwire.Frame, error) {
	for {
		c.readDeadline = beginBy
		start, err := c.in.Peek(amqpwire.FrameOverhead - 1)
		if err != nil {
			return amqpwire.Frame{}, err
		}
		c.readDeadline = endBy
		_, size, err := amqpwire.ParseFrame(start, largestFrame)
		if err != nil {
			return amqpwire.Frame{}, err
		}
		whole, err := c.read(size)
		if err != nil {
			return amqpwire.Frame{}, err
		}
		if frame, _, err := amqpwire.ParseFrame(whole, largestFrame); err != nil || frame.Type != amqpwire.FrameHeartbeat {
			return frame, err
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

// A timedReader waits until the connection's read deadline, but never for more than two heartbeats.
type timedReader struct{ *Conn }

func (r timedReader) Read(p []byte) (int, error) {
	deadline, silence := r.readDeadline, 2*r.Heartbeat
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
