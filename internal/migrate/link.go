package migrate

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/message"
	"github.com/usagi-mq/usagi/internal/wire"
)

const (
	frameMax = 128 << 10
	// largestFrame is more than frameMax, since RabbitMQ sends properties in one frame however they have grown.
	largestFrame = 1 << 20
	// largestBody is RabbitMQ's limit.
	largestBody = 512 << 20

	heartbeat      = 30 * time.Second
	connectTimeout = 15 * time.Second
	// patience is how long the source may leave a question unanswered.
	patience     = 2 * time.Minute
	closeTimeout = 5 * time.Second

	theChannel = 1
)

// An obstacle is in the way of one queue or vhost, and not of the rest.
type obstacle string

func (o obstacle) Error() string { return string(o) }

func isObstacle(err error) bool { return errors.As(err, new(obstacle)) }

// A farewell is the source's reason for closing a connection.
type farewell string

func (f farewell) Error() string { return "the source closed the connection: " + string(f) }

var errSilent = errors.New("the source has stopped answering")

// A link is an AMQP connection with one channel, which is opened again whenever the source has closed it.
type link struct {
	vhost, cluster string

	socket  net.Conn
	in      *bufio.Reader
	writing sync.Mutex
	closing chan struct{}

	open      bool // the channel
	prefetch  int
	consumers int // so far
}

// A delivery is a method that came with a message.
type delivery struct {
	wire.Method
	message.Portable
	tag         uint64
	redelivered bool
}

func dial(ctx context.Context, s *source, vhost string) (*link, error) {
	connect := (&net.Dialer{Timeout: connectTimeout}).DialContext
	if s.tls != nil {
		connect = (&tls.Dialer{NetDialer: &net.Dialer{Timeout: connectTimeout}, Config: s.tls}).DialContext
	}
	socket, err := connect(ctx, "tcp", s.address)
	if errors.As(err, new(*tls.CertificateVerificationError)) {
		return nil, distrust(s.address, err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot connect to the source: %w", err)
	}
	l := &link{vhost: vhost, socket: socket, in: bufio.NewReaderSize(socket, largestFrame), closing: make(chan struct{})}
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	if err := l.handshake(s); err != nil {
		socket.Close()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	go l.beat()
	return l, nil
}

func (l *link) handshake(s *source) error {
	err := l.write([]byte(wire.ProtocolHeader))
	var first wire.Method
	if err == nil {
		first, err = l.next(connectTimeout)
	}
	start, ok := first.(*wire.ConnectionStart)
	if !ok {
		return fmt.Errorf("%s does not answer as a port for AMQP 0-9-1 would; does it need amqps, or a certificate? %w", s.address, cmp.Or(err, outOfTurn(first)))
	}
	cluster, _ := start.ServerProperties.Get("cluster_name")
	l.cluster = string(cluster.Data)

	capabilities := wire.Table{}.With("authentication_failure_close", wire.Bool(true)).With("consumer_cancel_notify", wire.Bool(true))
	tune, err := call[*wire.ConnectionTune](l, 0, &wire.ConnectionStartOk{
		ClientProperties: wire.Table{}.With("product", wire.Text("usagi")).With("connection_name", wire.Text(s.name)).With("capabilities", wire.Nested(capabilities)),
		Mechanism:        s.login.Mechanism(), Response: s.login.Response(), Locale: "en_US",
	})
	if errors.As(err, new(farewell)) {
		return fmt.Errorf("%s refused the login of user %q", s.address, s.login.Username)
	} else if err != nil {
		return err
	}
	tuned := wire.ConnectionTuneOk{ChannelMax: theChannel, FrameMax: min(cmp.Or(tune.FrameMax, frameMax), frameMax), Heartbeat: uint16(heartbeat.Seconds())}
	if err := l.send(0, &tuned); err != nil {
		return err
	}
	_, err = call[*wire.ConnectionOpenOk](l, 0, &wire.ConnectionOpen{VirtualHost: l.vhost})
	if reason, refused := errors.AsType[farewell](err); refused {
		return obstacle("the source says " + reason)
	}
	return err
}

func (l *link) beat() {
	for ticks := time.Tick(heartbeat / 3); ; {
		select {
		case <-ticks:
			_ = l.write(wire.AppendHeartbeat(nil)) // the next read fails too
		case <-l.closing:
			return
		}
	}
}

// close lets the source take the last acks first.
func (l *link) close() {
	close(l.closing)
	defer l.socket.Close()
	defer time.AfterFunc(closeTimeout, func() { l.socket.Close() }).Stop()
	if l.closeChannel() == nil {
		_, _ = call[*wire.ConnectionCloseOk](l, 0, &wire.ConnectionClose{ReplyCode: wire.ReplySuccess}) // nothing depends on it
	}
}

func (l *link) openChannel() (err error) {
	if !l.open {
		_, err = call[*wire.ChannelOpenOk](l, theChannel, &wire.ChannelOpen{})
		l.open, l.prefetch = err == nil, 0
	}
	return err
}

// closeChannel gives back whatever has not been acked.
func (l *link) closeChannel() error {
	if !l.open {
		return nil
	}
	l.open = false
	err := l.send(theChannel, &wire.ChannelClose{ReplyCode: wire.ReplySuccess})
	for closed := false; !closed && (err == nil || isObstacle(err)); { // the source may be closing it too
		var m wire.Method
		m, err = l.next(patience)
		_, closed = m.(*wire.ChannelCloseOk)
	}
	return err
}

func call[Reply wire.Method](l *link, channel uint16, request wire.Method) (reply Reply, _ error) {
	if err := l.send(channel, request); err != nil {
		return reply, err
	}
	return expect[Reply](l)
}

func expect[Reply wire.Method](l *link) (Reply, error) {
	m, err := l.next(patience)
	reply, ok := m.(Reply)
	if !ok && err == nil {
		err = outOfTurn(m)
	}
	return reply, err
}

func outOfTurn(m wire.Method) error {
	if m == nil {
		return nil
	}
	return fmt.Errorf("the source sent %v out of turn", m.ID())
}

func (l *link) send(channel uint16, methods ...wire.Method) error {
	var frames []byte
	for _, m := range methods {
		frames = m.Append(frames, channel)
	}
	return l.write(frames)
}

func (l *link) write(frames []byte) error {
	l.writing.Lock()
	defer l.writing.Unlock()
	_ = l.socket.SetWriteDeadline(time.Now().Add(patience)) // if the socket is closed, the write says so
	_, err := l.socket.Write(frames)
	return lost(err)
}

func lost(err error) error {
	if err != nil {
		return fmt.Errorf("the connection to the source was lost: %w", err)
	}
	return nil
}

// next gives errSilent if no method begins in time, and may then be called again. A closing of the channel
// is an obstacle.
func (l *link) next(within time.Duration) (wire.Method, error) {
	payload, err := l.frame(wire.FrameMethod, within)
	if err != nil {
		return nil, err
	}
	method, err := wire.DecodeMethod(payload)
	switch m := method.(type) {
	case *wire.ConnectionClose:
		_ = l.send(0, &wire.ConnectionCloseOk{}) // the reason matters more
		l.socket.Close()
		return nil, farewell(m.ReplyText)
	case *wire.ChannelClose:
		l.open = false
		return nil, cmp.Or[error](l.send(theChannel, &wire.ChannelCloseOk{}), obstacle("the source says "+m.ReplyText))
	case *wire.BasicDeliver:
		return l.content(&delivery{Method: m, tag: m.DeliveryTag, redelivered: m.Redelivered}, m.Exchange, m.RoutingKey)
	case *wire.BasicGetOk:
		return l.content(&delivery{Method: m, tag: m.DeliveryTag, redelivered: m.Redelivered}, m.Exchange, m.RoutingKey)
	}
	return method, err
}

func (l *link) content(d *delivery, exchange, key string) (wire.Method, error) {
	var size uint64
	var properties []byte
	payload, err := l.frame(wire.FrameHeader, patience)
	if err == nil {
		size, properties, err = wire.ParseContentHeader(payload)
	}
	if err == nil && size > largestBody {
		err = fmt.Errorf("it claims %d bytes", size)
	} else if err == nil {
		d.Exchange, d.Key, d.Properties, d.Body = []byte(exchange), []byte(key), slices.Clone(properties), make([]byte, 0, size)
	}
	for err == nil && uint64(len(d.Body)) < size {
		payload, err = l.frame(wire.FrameBody, patience)
		d.Body = append(d.Body, payload...)
	}
	if err != nil { // not even silence can be waited out now
		return nil, errors.New("a message did not come whole: " + err.Error())
	}
	return d, nil
}

// frame gives a payload that is valid until the next.
func (l *link) frame(kind byte, within time.Duration) ([]byte, error) {
	_ = l.socket.SetReadDeadline(time.Now().Add(within)) // if the socket is closed, the read says so
	for needed := 1; ; {
		if _, err := l.in.Peek(needed); errors.Is(err, os.ErrDeadlineExceeded) {
			return nil, errSilent
		} else if err != nil {
			return nil, lost(err)
		}
		have, _ := l.in.Peek(l.in.Buffered())
		frame, size, err := wire.ParseFrame(have, largestFrame)
		if err != nil {
			return nil, err
		}
		if needed = size; size > len(have) {
			continue
		}
		_, _ = l.in.Discard(size) // they are in the buffer
		if needed = 1; frame.Type == kind {
			return frame.Payload, nil
		} else if frame.Type != wire.FrameHeartbeat {
			return nil, fmt.Errorf("the source sent a frame of type %d out of turn", frame.Type)
		}
	}
}
