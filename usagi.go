// Package usagi runs a message broker inside a Go program or test. Clients speak AMQP 0-9-1 to
// it, as they would to RabbitMQ.
//
//	broker, err := usagi.Start(usagi.Config{DataDir: t.TempDir(), AMQPAddr: "127.0.0.1:0"})
//	if err != nil {
//		t.Fatal(err)
//	}
//	defer broker.Close()
//	conn, err := amqp091.Dial(broker.AMQPURL())
package usagi

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"syscall"

	"github.com/usagi-mq/usagi/internal/amqp"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/vfs"
)

// Version is this release of usagi.
const Version = "0.1.0"

// DefaultAMQPAddr is AMQP's port on every interface.
const DefaultAMQPAddr = ":5672"

// Config says where a broker keeps its data and where it listens.
type Config struct {
	// DataDir is required. It is created if need be, and only one broker at a time can use it.
	DataDir string
	// AMQPAddr is a host and port, [DefaultAMQPAddr] if empty. Port 0 picks a free one.
	AMQPAddr string
	// Logger gets the broker's log. If it is nil, there is none.
	Logger *slog.Logger
}

// Broker is a running broker. A new one has the vhost "/" and the user guest, with the password
// guest, who may connect from loopback only.
type Broker struct {
	core *broker.Broker
	addr *net.TCPAddr

	closing chan struct{} // takes one request to stop
	done    chan struct{}
	err     error
}

// Start recovers the data in the directory and returns once clients can connect.
func Start(config Config) (*Broker, error) { return start(config, broker.Options{FS: vfs.OS}) }

func start(config Config, options broker.Options) (*Broker, error) {
	if config.DataDir == "" {
		return nil, errors.New("usagi: Config.DataDir is empty")
	}
	options.DataDir, options.Logger = config.DataDir, cmp.Or(config.Logger, slog.New(slog.DiscardHandler))
	core, err := broker.Open(options)
	if err != nil {
		return nil, err
	}
	listener, err := listen(cmp.Or(config.AMQPAddr, DefaultAMQPAddr))
	if err != nil {
		return nil, errors.Join(err, core.Close())
	}
	b := &Broker{core: core, addr: listener.Addr().(*net.TCPAddr), closing: make(chan struct{}, 1), done: make(chan struct{})}
	door := amqp.NewServer(core, amqp.DefaultOptions(options.Logger, Version))
	door.Serve(listener)
	go func() {
		defer close(b.done)
		select {
		case <-b.closing:
		case <-core.Done():
		}
		core.Drain()
		b.err = errors.Join(door.Close(), core.Close())
	}()
	return b, nil
}

func listen(addr string) (net.Listener, error) {
	listener, err := net.Listen("tcp", addr)
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return nil, fmt.Errorf("cannot listen for AMQP on %s: %w; stop the program that has it, or choose another", addr, syscall.EADDRINUSE)
	case err != nil:
		return nil, fmt.Errorf("cannot listen for AMQP on %s: %w", addr, err)
	}
	return listener, nil
}

// AMQPAddr is the host and port on which the broker listens.
func (b *Broker) AMQPAddr() string { return b.addr.String() }

// AMQPURL is where a client on this machine logs in as guest.
func (b *Broker) AMQPURL() string {
	addr := *b.addr
	if addr.IP.IsUnspecified() {
		addr.IP = net.IPv4(127, 0, 0, 1)
	}
	u := url.URL{Scheme: "amqp", User: url.UserPassword(broker.DefaultUser, broker.DefaultPassword), Host: addr.String(), Path: "/"}
	return u.String()
}

// Done is closed once the broker has stopped. It stops by itself only on a fault that it cannot
// safely outlive, such as a failed sync or a damaged file, and Close then returns that fault.
func (b *Broker) Done() <-chan struct{} { return b.done }

// Close closes every connection with the reply code 320, saves the broker's state and frees its
// directory. It may be called more than once.
func (b *Broker) Close() error {
	select {
	case b.closing <- struct{}{}:
	default:
	}
	<-b.done
	return b.err
}
