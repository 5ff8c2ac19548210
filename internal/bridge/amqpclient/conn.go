package amqpclient

import (
	"bufio"
	"cmp"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// ReplyTimeout is how long a broker may take to reply to a request.
const ReplyTimeout = 2 * time.Minute

// mainChannel is the channel of every method that does not take a number.
const mainChannel = 1

// Conn is a connection. Its channel can be opened again after either side has closed it.
type Conn struct {
	// Server has the broker's properties.
	Server fieldtable.Table
	// Heartbeat is the interval that was agreed, or zero.
	Heartbeat time.Duration

	peer           string
	socket         net.Conn
	frameMax       int
	channelOpen    atomic.Bool
	stopHeartbeats func()

	in           *bufio.Reader
	readDeadline time.Time // zero for none

	writing      sync.Mutex
	writeTimeout time.Duration

	closing      chan struct{} // closed by StopListening
	closingOnce  sync.Once
	listenerDone chan struct{} // nil before Listen
	listenerErr  error         // set before the listener reports it
}

// Close closes the channel and the connection in order, so that the broker takes in what has been sent, such as the
// last acks. It aborts when the time is up.
func (c *Conn) Close(within time.Duration) error {
	defer c.Abort()
	defer time.AfterFunc(within, c.Abort).Stop()
	listenerErr := c.StopListening(within)
	err := c.CloseChannel()
	if err == nil {
		err = c.Write((&amqpwire.ConnectionClose{ReplyCode: amqpwire.ReplySuccess}).Append(nil, 0))
	}
	if err == nil {
		_, err = Expect[*amqpwire.ConnectionCloseOk](c)
	}
	return cmp.Or(listenerErr, err)
}

// Abort closes the socket, which ends every read and write that is waiting.
func (c *Conn) Abort() {
	c.stopHeartbeats()
	c.socket.Close()
}

// ChannelIsOpen is true until either side closes the channel.
func (c *Conn) ChannelIsOpen() bool { return c.channelOpen.Load() }

// OpenChannel opens the channel, unless it is open.
func (c *Conn) OpenChannel() error {
	if c.channelOpen.Load() {
		return nil
	}
	_, err := Call[*amqpwire.ChannelOpenOk](c, &amqpwire.ChannelOpen{})
	c.channelOpen.Store(err == nil)
	return err
}

// CloseChannel requeues whatever has not been acked, and discards the deliveries that are still arriving.
func (c *Conn) CloseChannel() error {
	if !c.channelOpen.Load() {
		return nil
	}
	err := c.beginClosingChannel()
	for closed := false; !closed && (err == nil || EndsChannel(err)); { // the broker may be closing it too
		var m amqpwire.Method
		m, err = c.Next(ReplyTimeout)
		_, closed = m.(*amqpwire.ChannelCloseOk)
	}
	return err
}

// beginClosingChannel sends channel.close, and leaves the reply to the goroutine that is reading.
func (c *Conn) beginClosingChannel() error {
	if !c.channelOpen.Swap(false) {
		return nil
	}
	return c.Send(&amqpwire.ChannelClose{ReplyCode: amqpwire.ReplySuccess})
}

// Call sends a request on the channel, and reads its reply.
func Call[Reply amqpwire.Method](c *Conn, request amqpwire.Method) (reply Reply, _ error) {
	if err := c.Send(request); err != nil {
		return reply, err
	}
	return Expect[Reply](c)
}

// CallEach makes count requests, one at a time on each of the channels from 1 to channels, so that a broker which syncs
// before it replies can do so for many at once. It needs Options.ManyChannels.
func CallEach[Reply amqpwire.Method](c *Conn, channels, count int, request func(i int) amqpwire.Method) error {
	var err error
	for first := 0; first < count && err == nil; first += channels {
		round := min(channels, count-first)
		var frames []byte
		for i := range round {
			frames = request(first+i).Append(frames, uint16(i+1))
		}
		err = c.Write(frames)
		for ; round > 0 && err == nil; round-- {
			_, err = Expect[Reply](c)
		}
	}
	return err
}

// Expect reads the next method, which must be of one type. It skips the notices of an alarm.
func Expect[Reply amqpwire.Method](c *Conn) (Reply, error) {
	for {
		m, err := c.Next(ReplyTimeout)
		if reply, ok := m.(Reply); ok || err != nil {
			return reply, err
		}
		if id := m.ID(); id != amqpwire.IDConnectionBlocked && id != amqpwire.IDConnectionUnblocked {
			return *new(Reply), c.Unexpected(m)
		}
	}
}

// Unexpected is the error for a method that should not have come.
func (c *Conn) Unexpected(m amqpwire.Method) error {
	return fmt.Errorf("%s sent %v out of turn", c.peer, m.ID())
}

// Send writes methods on the channel, all at once.
func (c *Conn) Send(methods ...amqpwire.Method) error {
	var frames []byte
	for _, m := range methods {
		frames = m.Append(frames, mainChannel)
	}
	return c.Write(frames)
}

// AppendPublish appends the frames that publish a message, for Write.
func (c *Conn) AppendPublish(frames []byte, m *message.Portable, mandatory bool) []byte {
	publish := amqpwire.BasicPublish{Exchange: string(m.Exchange), RoutingKey: string(m.Key), Mandatory: mandatory}
	frames = amqpwire.AppendContentHeader(publish.Append(frames, mainChannel), mainChannel, len(m.Body), m.Properties)
	return amqpwire.AppendBody(frames, mainChannel, m.Body, c.frameMax)
}

// Write sends encoded frames, with no others between them.
func (c *Conn) Write(frames []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.writeTimeout > 0 {
		_ = c.socket.SetWriteDeadline(time.Now().Add(c.writeTimeout)) // if the socket is closed, the write says so
	}
	if _, err := c.socket.Write(frames); err != nil {
		return c.lost(err)
	}
	return nil
}

func (c *Conn) lost(cause error) error {
	return fmt.Errorf("the connection to %s was lost: %w", c.peer, cause)
}

// FrameMax is the size of the largest frame that may be sent.
func (c *Conn) FrameMax() int { return c.frameMax }
