package shovel

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/definitions"
)

const (
	// settleTime is how long a shovel that stops waits for its last confirms, and partingTime how long for everything.
	settleTime  = time.Second
	partingTime = 2 * time.Second

	defaultTimeout = 10 * time.Second
)

// A link is a connection to one of a shovel's ends.
type link struct {
	*amqp091.Connection
	socket *socket
	role   string
	uri    definitions.URI
	disarm func() bool
}

// connect tries each of an end's URIs in turn. Soon after the context ends, so does the link, whatever it waits for.
func (r *runner) connect(ctx context.Context, end definitions.End, role string) (*link, error) {
	var failures []string
	for _, uri := range end.URIs {
		l := &link{role: role, uri: uri}
		err := r.open(ctx, l)
		if err == nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.uris[end.Prefix+"uri"] = uri.String()
			return l, nil
		}
		failures = append(failures, l.blame(err).Error())
	}
	return nil, errors.New(strings.Join(failures, "; "))
}

func (r *runner) open(ctx context.Context, l *link) error {
	timeout := cmp.Or(l.uri.Timeout, defaultTimeout)
	opening, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := r.dial(opening, l.uri)
	if err != nil {
		return err
	}
	l.socket = newSocket(conn)
	abort := func() { l.socket.Close() }
	inTime := context.AfterFunc(opening, abort)
	l.Connection, err = amqp091.Open(l.socket, amqp091.Config{
		SASL: logins(l.uri), Vhost: l.uri.Vhost, Heartbeat: l.uri.Heartbeat, Locale: "en_US",
		Properties: amqp091.Table{"product": "usagi", "version": r.crew.options.Version, "connection_name": "Shovel " + r.shovel.Name},
	})
	if !inTime() {
		err = fmt.Errorf("no AMQP connection was open after %v", timeout)
	} else if err != nil && l.socket.foreign.Load() {
		err = errors.New("it answers with something other than AMQP 0-9-1: is that the right port, and does it need amqps?")
	}
	if err != nil {
		abort()
		return err
	}
	l.socket.expectHeartbeats(l.Config.Heartbeat)
	l.disarm = context.AfterFunc(ctx, func() { time.AfterFunc(partingTime, abort) })
	return nil
}

func (r *runner) dial(ctx context.Context, uri definitions.URI) (_ net.Conn, err error) {
	if uri.Local() {
		return r.dialLocal()
	}
	var settings *tls.Config
	if uri.TLS != nil {
		if settings, err = r.tlsConfig(uri.TLS); err != nil {
			return nil, err
		}
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", uri.Address)
	if err != nil {
		return nil, err
	}
	// Only the socket knows where a name has led.
	if isLoopback(conn.LocalAddr()) || isLoopback(conn.RemoteAddr()) {
		err = checkLoopback(r.crew.broker, r.shovel.Definer, uri)
	}
	if err == nil && settings != nil {
		secure := tls.Client(conn, settings)
		if err = secure.HandshakeContext(ctx); err == nil {
			return secure, nil
		}
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// dialLocal takes a pair of sockets and not a net.Pipe, whose lack of a buffer would cost the door its batches.
func (r *runner) dialLocal() (net.Conn, error) {
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	near, far := os.NewFile(uintptr(pair[0]), "shovel"), os.NewFile(uintptr(pair[1]), "door")
	defer near.Close()
	defer far.Close()
	door, err := net.FileConn(far)
	if err != nil {
		return nil, err
	}
	r.crew.options.Adopt(door, r.shovel.Definer.Name)
	return net.FileConn(near)
}

func logins(uri definitions.URI) (ways []amqp091.Authentication) {
	if uri.Local() {
		return []amqp091.Authentication{&amqp091.ExternalAuth{}}
	}
	for _, name := range uri.Mechanisms {
		ways = append(ways, map[string]amqp091.Authentication{
			definitions.Plain:    &amqp091.PlainAuth{Username: uri.User, Password: uri.Password},
			definitions.AMQPlain: &amqp091.AMQPlainAuth{Username: uri.User, Password: uri.Password},
			definitions.External: &amqp091.ExternalAuth{},
		}[name])
	}
	return ways
}

func (l *link) isUsagi() bool { return l.Properties["usagi_version"] != nil }

// blame says which end has failed, and how.
func (l *link) blame(err error) error {
	if exception, ok := errors.AsType[*amqp091.Error](err); ok {
		err = errors.New(exception.Reason)
		if lost := l.socket.failure(); lost != nil && (exception == amqp091.ErrClosed || exception.Code == amqp091.FrameError) && !exception.Server {
			err = lost
		}
	}
	return fmt.Errorf("%s %s: %w", l.role, l.uri, err)
}

// awaitClose gives the reason that a channel has announced, or soon will.
func awaitClose(closed <-chan *amqp091.Error) error {
	return cmp.Or(<-closed, amqp091.ErrClosed)
}

// close lets the other broker take in the last acks.
func (l *link) close() {
	l.disarm()
	l.socket.unbar()
	defer time.AfterFunc(partingTime-settleTime, func() { l.socket.Close() }).Stop()
	_ = l.Close() // it may well have failed already
	l.socket.Close()
}

// try runs a request on a channel of its own, since a refusal ends that.
func (l *link) try(request func(*amqp091.Channel) error) error {
	ch, err := l.Channel()
	if err != nil {
		return err
	}
	defer ch.Close()
	return request(ch)
}

func refusedWith(err error, code int) bool {
	exception, ok := errors.AsType[*amqp091.Error](err)
	return ok && exception.Code == code
}

func (l *link) inspect(name string) (q amqp091.Queue, err error) {
	err = l.try(func(ch *amqp091.Channel) (err error) {
		q, err = ch.QueueDeclarePassive(name, false, false, false, false, nil)
		return err
	})
	return q, err
}

func (l *link) declare(name string, arguments amqp091.Table) (q amqp091.Queue, err error) {
	err = l.try(func(ch *amqp091.Channel) (err error) {
		q, err = ch.QueueDeclare(name, name != "", false, name == "", false, arguments) // one with no name is exclusive
		return err
	})
	return q, err
}

// ensureQueue takes an end's queue as it is, or else declares it.
func (l *link) ensureQueue(end definitions.End) (q amqp091.Queue, created bool, err error) {
	if q, err = l.inspect(end.Queue); !refusedWith(err, amqp091.NotFound) || end.Predeclared {
		return q, false, err
	}
	q, err = l.declare(end.Queue, tableOf(end.QueueArgs))
	return q, true, err
}
