package simulation

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"

	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/protocol/amqp091"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A server is a broker with its AMQP listener.
type server struct {
	broker *broker.Broker
	amqp   *amqp091.Server
	// power ends, and every connection with it, when the machine is switched off.
	power   context.Context
	closing atomic.Bool
}

func serve(power context.Context, b *broker.Broker) *server {
	return &server{broker: b, amqp: amqp091.NewServer(b, amqp091.DefaultOptions(b.Options().Logger, "simulated")), power: power}
}

// close stops in the order that a node does, unless the power has failed.
func (s *server) close() error {
	s.closing.Store(true)
	if s.power.Err() != nil {
		return errors.Join(s.broker.Close(), s.amqp.Close())
	}
	s.broker.Drain()
	return errors.Join(s.amqp.Close(), s.broker.Close())
}

// A client is an AMQP connection with one channel, and ends with either. One goroutine uses it.
//
// It is not amqp091-go's, which holds a mutex while it writes: virtual time would stand still whenever it was blocked.
type client struct {
	broker *broker.Broker // for what AMQP cannot ask
	socket net.Conn

	unsent     []byte
	writes     chan []byte // stands in for the kernel's buffer
	replies    chan amqpwire.Method
	progress   chan struct{} // of the confirms
	ended      chan struct{}
	transacted bool
	published  uint64 // in confirm mode

	mu                sync.Mutex
	err               error // why it has ended
	answered          uint64
	refused, returned int
	blocked           string // the reason, while it is
	inboxes           map[string]*inbox
}

// A closure is the broker's reason for closing a channel or a connection.
type closure struct {
	code amqpwire.Code
	text string
}

func (c closure) Error() string { return c.text }

func closedWith(err error, code amqpwire.Code) bool {
	c, is := errors.AsType[closure](err)
	return is && c.code == code
}

var (
	errLost   = errors.New("the connection was lost")
	errClosed = errors.New("the client has closed the connection")
)

const channel = 1

func connect(s *server) (*client, error) {
	return connectAs(s, catalog.InternalUser(broker.DefaultUser))
}

func connectAs(s *server, user catalog.Principal) (*client, error) {
	if s == nil {
		return nil, errLost
	}
	ours, theirs := net.Pipe()
	c := &client{
		broker: s.broker, socket: ours, inboxes: map[string]*inbox{}, unsent: []byte(amqpwire.ProtocolHeader),
		writes: make(chan []byte, 64), replies: make(chan amqpwire.Method, 1), progress: make(chan struct{}, 1), ended: make(chan struct{}),
	}
	s.amqp.Adopt(theirs, user)
	go c.write()
	go func() {
		defer context.AfterFunc(s.power, func() { c.end(errLost) })()
		c.end(c.read())
	}()
	_, err := c.reply()
	if err == nil {
		capabilities := arguments("consumer_cancel_notify", true, "connection.blocked", true)
		c.send(&amqpwire.ConnectionStartOk{Mechanism: auth.External, ClientProperties: fieldtable.Table(nil).With("capabilities", fieldtable.Nested(capabilities))})
		_, err = c.reply()
	}
	if err == nil {
		c.send(&amqpwire.ConnectionTuneOk{})
		err = c.call(&amqpwire.ConnectionOpen{VirtualHost: broker.DefaultVhost})
	}
	if err == nil {
		err = c.call(&amqpwire.ChannelOpen{})
	}
	return c, err
}

// send buffers a method for the next flush.
func (c *client) send(m amqpwire.Method) {
	if m.ID().Class() == amqpwire.IDConnectionOpen.Class() {
		c.unsent = m.Append(c.unsent, 0)
	} else {
		c.unsent = m.Append(c.unsent, channel)
	}
}

func (c *client) flush() {
	if len(c.unsent) > 0 {
		select {
		case c.writes <- c.unsent:
		case <-c.ended:
		}
		c.unsent = nil
	}
}

func (c *client) reply() (amqpwire.Method, error) {
	c.flush()
	select {
	case m := <-c.replies:
		return m, nil
	case <-c.ended:
	}
	if len(c.replies) > 0 {
		return <-c.replies, nil
	}
	return nil, c.failure()
}

func (c *client) call(m amqpwire.Method) error {
	c.send(m)
	_, err := c.reply()
	return err
}

// close closes the connection cleanly, and returns the reason if it had ended otherwise.
func (c *client) close() error {
	defer c.end(errClosed)
	return c.call(&amqpwire.ConnectionClose{})
}

func (c *client) end(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = cause
		c.socket.Close()
		close(c.ended)
	}
}

func (c *client) failure() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func (c *client) blockedBy() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.blocked
}

func (c *client) write() {
	for {
		select {
		case frames := <-c.writes:
			_, _ = c.socket.Write(frames) // the reader says why it has ended
		case <-c.ended:
			return
		}
	}
}

func (c *client) read() error {
	for from := bufio.NewReader(c.socket); ; {
		payload, err := readFrame(from)
		if err != nil {
			return err
		}
		m, err := amqpwire.DecodeMethod(payload)
		if err != nil {
			return err
		}
		var properties, body []byte
		if m.ID() == amqpwire.IDBasicDeliver || m.ID() == amqpwire.IDBasicReturn {
			properties, body, err = readContent(from)
			if err != nil {
				return err
			}
		}
		if err := c.receive(m, properties, body); err != nil {
			return err
		}
	}
}

// readFrame passes over heartbeats.
func readFrame(from *bufio.Reader) (payload []byte, _ error) {
	start, err := from.Peek(amqpwire.FrameOverhead)
	if err != nil {
		return nil, errLost
	}
	whole := make([]byte, amqpwire.FrameOverhead+binary.BigEndian.Uint32(start[3:]))
	if _, err := io.ReadFull(from, whole); err != nil {
		return nil, errLost
	}
	frame, _, err := amqpwire.ParseFrame(whole, amqp091.LargestFrame)
	if frame.Type == amqpwire.FrameHeartbeat {
		return readFrame(from)
	}
	return frame.Payload, err
}

func readContent(from *bufio.Reader) (properties, body []byte, _ error) {
	header, err := readFrame(from)
	if err != nil {
		return nil, nil, err
	}
	size, properties, err := amqpwire.ParseContentHeader(header)
	for err == nil && uint64(len(body)) < size {
		var piece []byte
		piece, err = readFrame(from)
		body = append(body, piece...)
	}
	return properties, body, err
}

func (c *client) receive(m amqpwire.Method, properties, body []byte) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch m := m.(type) {
	case *amqpwire.ConnectionClose:
		return closure{m.ReplyCode, m.ReplyText}
	case *amqpwire.ChannelClose:
		return closure{m.ReplyCode, m.ReplyText}
	case *amqpwire.ConnectionBlocked:
		c.blocked = m.Reason
	case *amqpwire.ConnectionUnblocked:
		c.blocked = ""
	case *amqpwire.BasicReturn:
		c.returned++
	case *amqpwire.BasicAck:
		return c.noteConfirmLocked(m.DeliveryTag, m.Multiple)
	case *amqpwire.BasicNack:
		c.refused++
		return c.noteConfirmLocked(m.DeliveryTag, m.Multiple)
	case *amqpwire.BasicDeliver:
		c.inboxes[m.ConsumerTag].add(newDelivery(m, properties, body))
	case *amqpwire.BasicCancel:
		c.inboxes[m.ConsumerTag].noteCancelled()
	default:
		select {
		case c.replies <- m:
		default:
			return fmt.Errorf("%v came unasked", m.ID())
		}
	}
	return nil
}

// noteConfirmLocked records an ack or a nack of publishes. The caller holds c.mu.
func (c *client) noteConfirmLocked(tag uint64, multiple bool) error {
	if tag <= c.answered || tag > c.answered+1 && !multiple {
		return fmt.Errorf("publish %d was answered after %d", tag, c.answered)
	}
	c.answered = tag
	notify.Signal(c.progress)
	return nil
}
