package amqpclient

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

const (
	// Patience is how long a broker may leave a request unanswered.
	Patience = 2 * time.Minute
	// CountReturns is the client property that, if false, keeps usagi from counting what goes back as failed.
	CountReturns = "x-count-returns"
	// GrownProperties is the one that, if true, has usagi take properties that have outgrown a frame on their way.
	GrownProperties = "x-grown-properties"

	theChannel = 1
	frameMax   = 128 << 10
)

// Options say how to open a connection.
type Options struct {
	// Peer is what errors call the broker, such as "the source".
	Peer           string
	Vhost          string
	User, Password string
	// Mechanisms are some of PLAIN, AMQPLAIN and EXTERNAL. The first that the broker offers is used.
	Mechanisms []string
	// Properties are the client's, to which its capabilities are added.
	Properties fieldtable.Table
	// Heartbeat is in whole seconds. Zero leaves it to the broker.
	Heartbeat time.Duration
}

// What Open wraps, beside the cause.
var (
	ErrNotAMQP      = errors.New("it does not answer as a port for AMQP 0-9-1 would")
	ErrLoginRefused = errors.New("the login was refused")
)

// Conn is a connection with one channel, which can be opened again once it has closed.
type Conn struct {
	// Server has the broker's properties.
	Server fieldtable.Table
	// Heartbeat is the interval that was agreed, or zero.
	Heartbeat time.Duration

	peer     string
	socket   net.Conn
	frameMax int
	open     atomic.Bool // the channel

	in    *bufio.Reader
	until time.Time // when reading gives up, or zero

	writing     sync.Mutex
	stopBeating func()
}

// Open logs in over a socket, and closes that if it fails. To interrupt it, close the socket.
func Open(socket net.Conn, o Options) (*Conn, error) {
	closed := make(chan struct{})
	c := &Conn{peer: o.Peer, socket: socket, stopBeating: sync.OnceFunc(func() { close(closed) })}
	c.in = bufio.NewReaderSize(timedReader{c}, readBuffer)
	if err := c.handshake(o); err != nil {
		socket.Close()
		return nil, err
	}
	if c.Heartbeat > 0 {
		go c.beat(closed)
	}
	return c, nil
}

func (c *Conn) handshake(o Options) error {
	if err := c.Write([]byte(amqpwire.ProtocolHeader)); err != nil {
		return err
	}
	start, err := Expect[*amqpwire.ConnectionStart](c)
	if err != nil {
		return fmt.Errorf("%w; does it need amqps, or a certificate? %w", ErrNotAMQP, err)
	}
	c.Server = start.ServerProperties
	login, err := o.login(strings.Fields(start.Mechanisms))
	if err == nil {
		err = c.Write(login.Append(nil, 0))
	}
	if err != nil {
		return err
	}
	tune, err := Expect[*amqpwire.ConnectionTune](c)
	if errors.As(err, new(*Exception)) {
		return fmt.Errorf("%w: %w", ErrLoginRefused, err)
	} else if err != nil {
		return err
	}
	tuned := amqpwire.ConnectionTuneOk{
		ChannelMax: theChannel, FrameMax: min(cmp.Or(tune.FrameMax, frameMax), frameMax), Heartbeat: cmp.Or(uint16(o.Heartbeat.Seconds()), tune.Heartbeat),
	}
	c.frameMax, c.Heartbeat = int(tuned.FrameMax), time.Duration(tuned.Heartbeat)*time.Second
	if err := c.Write((&amqpwire.ConnectionOpen{VirtualHost: o.Vhost}).Append(tuned.Append(nil, 0), 0)); err != nil {
		return err
	}
	_, err = Expect[*amqpwire.ConnectionOpenOk](c)
	return err
}

func (o *Options) login(offered []string) (*amqpwire.ConnectionStartOk, error) {
	chosen := slices.IndexFunc(o.Mechanisms, func(name string) bool { return slices.Contains(offered, name) })
	if chosen < 0 {
		return nil, fmt.Errorf("%s offers to log in by %q, and not by %s", o.Peer, strings.Join(offered, " "), strings.Join(o.Mechanisms, " or "))
	}
	var capabilities fieldtable.Table
	for _, name := range []string{"authentication_failure_close", "consumer_cancel_notify", "connection.blocked", "basic.nack", "publisher_confirms"} {
		capabilities = capabilities.With(name, fieldtable.Bool(true))
	}
	login := &amqpwire.ConnectionStartOk{
		ClientProperties: o.Properties.With("product", fieldtable.Text("usagi")).With("capabilities", fieldtable.Nested(capabilities)),
		Mechanism:        o.Mechanisms[chosen], Locale: "en_US",
	}
	switch login.Mechanism {
	case "PLAIN":
		login.Response = "\x00" + o.User + "\x00" + o.Password
	case "AMQPLAIN":
		login.Response = string(fieldtable.Table{}.With("LOGIN", fieldtable.Text(o.User)).With("PASSWORD", fieldtable.Text(o.Password)))
	}
	return login, nil
}

func (c *Conn) beat(closed <-chan struct{}) {
	for ticks := time.Tick(c.Heartbeat / 3); ; {
		select {
		case <-ticks:
			_ = c.Write(amqpwire.AppendHeartbeat(nil)) // the next read fails too
		case <-closed:
			return
		}
	}
}

// Close gives the broker some time to take in what has been sent, such as the last acks.
func (c *Conn) Close(within time.Duration) {
	defer c.Abort()
	defer time.AfterFunc(within, c.Abort).Stop()
	if c.CloseChannel() == nil && c.Write((&amqpwire.ConnectionClose{ReplyCode: amqpwire.ReplySuccess}).Append(nil, 0)) == nil {
		_, _ = Expect[*amqpwire.ConnectionCloseOk](c) // nothing depends on it
	}
}

// Abort closes the socket, which ends whatever any goroutine is waiting for.
func (c *Conn) Abort() {
	c.stopBeating()
	c.socket.Close()
}

// ChannelIsOpen is true until either side closes the channel.
func (c *Conn) ChannelIsOpen() bool { return c.open.Load() }

// OpenChannel does nothing if it is open.
func (c *Conn) OpenChannel() error {
	if c.open.Load() {
		return nil
	}
	_, err := Call[*amqpwire.ChannelOpenOk](c, &amqpwire.ChannelOpen{})
	c.open.Store(err == nil)
	return err
}

// CloseChannel gives back whatever has not been acked, and passes over what is still on its way.
func (c *Conn) CloseChannel() error {
	if !c.open.Load() {
		return nil
	}
	err := c.BeginClosingChannel()
	for closed := false; !closed && (err == nil || EndsChannel(err)); { // the broker may be closing it too
		var m amqpwire.Method
		m, err = c.Next(Patience)
		_, closed = m.(*amqpwire.ChannelCloseOk)
	}
	return err
}

// BeginClosingChannel leaves the answer to the goroutine that is reading.
func (c *Conn) BeginClosingChannel() error {
	if !c.open.Swap(false) {
		return nil
	}
	return c.Send(&amqpwire.ChannelClose{ReplyCode: amqpwire.ReplySuccess})
}

// Call sends a request on the channel, and reads its answer.
func Call[Reply amqpwire.Method](c *Conn, request amqpwire.Method) (reply Reply, _ error) {
	if err := c.Send(request); err != nil {
		return reply, err
	}
	return Expect[Reply](c)
}

// Expect reads the next method, which must be of one type. It passes over news of an alarm.
func Expect[Reply amqpwire.Method](c *Conn) (Reply, error) {
	for {
		m, err := c.Next(Patience)
		if reply, ok := m.(Reply); ok || err != nil {
			return reply, err
		}
		if id := m.ID(); id != amqpwire.IDConnectionBlocked && id != amqpwire.IDConnectionUnblocked {
			return *new(Reply), c.OutOfTurn(m)
		}
	}
}

// OutOfTurn is the error for a method that should not have come.
func (c *Conn) OutOfTurn(m amqpwire.Method) error {
	return fmt.Errorf("%s sent %v out of turn", c.peer, m.ID())
}

// Send writes methods on the channel, all at once.
func (c *Conn) Send(methods ...amqpwire.Method) error {
	var frames []byte
	for _, m := range methods {
		frames = m.Append(frames, theChannel)
	}
	return c.Write(frames)
}

// AppendPublish appends the frames that publish a message, for Write.
func (c *Conn) AppendPublish(frames []byte, m *message.Portable, mandatory bool) []byte {
	publish := amqpwire.BasicPublish{Exchange: string(m.Exchange), RoutingKey: string(m.Key), Mandatory: mandatory}
	frames = amqpwire.AppendContentHeader(publish.Append(frames, theChannel), theChannel, len(m.Body), m.Properties)
	return amqpwire.AppendBody(frames, theChannel, m.Body, c.frameMax)
}

// Write has no time limit, since a broker with an alarm does not read until that ends.
func (c *Conn) Write(frames []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if _, err := c.socket.Write(frames); err != nil {
		return c.lost(err)
	}
	return nil
}

func (c *Conn) lost(cause error) error {
	return fmt.Errorf("the connection to %s was lost: %w", c.peer, cause)
}
