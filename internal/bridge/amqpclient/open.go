package amqpclient

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// Client properties that usagi understands.
const (
	// CountReturns, if false, keeps a requeued delivery from counting towards the queue's delivery limit.
	CountReturns = "x-count-returns"
	// GrownProperties, if true, has usagi accept properties that have outgrown one frame on their way.
	GrownProperties = "x-grown-properties"
)

// NoHeartbeat is the Options.Heartbeat of a connection that has no heartbeats, and so no goroutine.
const NoHeartbeat time.Duration = -1

const (
	frameMax          = 128 << 10
	defaultReadBuffer = 64 << 10
)

// Options say how to open a connection.
type Options struct {
	// Peer is what errors call the broker, such as "the source".
	Peer           string
	Vhost          string
	User, Password string
	// Mechanisms are some of PLAIN, AMQPLAIN and EXTERNAL. The first that the broker offers is used.
	Mechanisms []string
	// Properties are the client's. Open adds its capabilities, and the product "usagi" if they name none.
	Properties fieldtable.Table
	// Heartbeat is in whole seconds. Zero accepts the broker's proposal.
	Heartbeat time.Duration
	// WriteTimeout is zero for none, since a broker with an alarm does not read until that clears.
	WriteTimeout time.Duration
	// ReadBuffer is in bytes, or zero for 64 KiB. A larger frame costs an allocation.
	ReadBuffer int
	// ManyChannels negotiates as many channels as the broker allows, and not just one.
	ManyChannels bool
	// NoAlarmNotices keeps the broker from sending connection.blocked and connection.unblocked.
	NoAlarmNotices bool
}

// Errors that Open wraps, along with their cause.
var (
	ErrNotAMQP      = errors.New("it does not answer as a port for AMQP 0-9-1 would")
	ErrLoginRefused = errors.New("the login was refused")
)

// Open logs in over a socket, and closes the socket if that fails. ctx bounds only the handshake.
func Open(ctx context.Context, socket net.Conn, o Options) (*Conn, error) {
	aborted := make(chan struct{})
	c := &Conn{
		peer: o.Peer, socket: socket, writeTimeout: o.WriteTimeout,
		closing: make(chan struct{}), stopHeartbeats: sync.OnceFunc(func() { close(aborted) }),
	}
	c.in = bufio.NewReaderSize(timedReader{c}, cmp.Or(o.ReadBuffer, defaultReadBuffer))
	stopWatching := context.AfterFunc(ctx, c.Abort)
	err := c.handshake(o)
	if !stopWatching() {
		err = cmp.Or(err, context.Cause(ctx))
	}
	if err != nil {
		c.Abort()
		return nil, err
	}
	if c.Heartbeat > 0 {
		go c.sendHeartbeats(aborted)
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
	proposed, err := Expect[*amqpwire.ConnectionTune](c)
	if errors.As(err, new(*Exception)) {
		return fmt.Errorf("%w: %w", ErrLoginRefused, err)
	} else if err != nil {
		return err
	}
	tuned := o.tune(proposed)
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
	for _, name := range []string{"authentication_failure_close", "consumer_cancel_notify", "basic.nack", "publisher_confirms"} {
		capabilities = capabilities.With(name, fieldtable.Bool(true))
	}
	if !o.NoAlarmNotices {
		capabilities = capabilities.With("connection.blocked", fieldtable.Bool(true))
	}
	properties := o.Properties.With("capabilities", fieldtable.Nested(capabilities))
	if _, named := properties.Get("product"); !named {
		properties = properties.With("product", fieldtable.Text("usagi"))
	}
	login := &amqpwire.ConnectionStartOk{ClientProperties: properties, Mechanism: o.Mechanisms[chosen], Locale: "en_US"}
	switch login.Mechanism {
	case "PLAIN":
		login.Response = "\x00" + o.User + "\x00" + o.Password
	case "AMQPLAIN":
		login.Response = string(fieldtable.Table{}.With("LOGIN", fieldtable.Text(o.User)).With("PASSWORD", fieldtable.Text(o.Password)))
	}
	return login, nil
}

func (o *Options) tune(proposed *amqpwire.ConnectionTune) *amqpwire.ConnectionTuneOk {
	tuned := &amqpwire.ConnectionTuneOk{ChannelMax: mainChannel, FrameMax: min(cmp.Or(proposed.FrameMax, frameMax), frameMax)}
	if o.ManyChannels {
		tuned.ChannelMax = proposed.ChannelMax
	}
	if o.Heartbeat != NoHeartbeat {
		tuned.Heartbeat = cmp.Or(uint16(o.Heartbeat.Seconds()), proposed.Heartbeat)
	}
	return tuned
}

func (c *Conn) sendHeartbeats(aborted <-chan struct{}) {
	for ticks := time.Tick(c.Heartbeat / 3); ; {
		select {
		case <-ticks:
			_ = c.Write(amqpwire.AppendHeartbeat(nil)) // if it fails, so does the next read
		case <-aborted:
			return
		}
	}
}
