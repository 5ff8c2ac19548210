package session_test

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/base/listener"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/protocol/session"
	"github.com/usagi-mq/usagi/internal/protocol/sockio"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// This file is a whole protocol, to start a new one from. A client sends lines of three words:
//
//	LOGIN user password    PUB queue body    SUB queue prefetch    ACK tag -

const (
	maxLine      = 64 << 10
	loginTimeout = 10 * time.Second
)

type server struct {
	broker   *broker.Broker
	acceptor *listener.Acceptor // whose Close shuts every connection down
	warnings rate.Sometimes
}

func (s *server) Serve(l net.Listener) {
	s.acceptor.Listen(l, func(socket net.Conn) listener.Connection {
		return &connection{server: s, conn: sockio.New(socket, []byte("\n"))}
	})
}

type connection struct {
	server *server
	conn   *sockio.Conn

	session    *session.Session // nil until the login
	publishes  *session.Publishes
	deliveries *session.Deliveries
	counts     counters.Counts
}

// Serve and Shutdown implement listener.Connection.

func (c *connection) Shutdown() { c.Disconnect("the node is stopping") }

func (c *connection) Serve() {
	reason := c.run()
	c.conn.Close(reason, func() sockio.CloseHandshake {
		if c.session != nil {
			_ = c.session.Close(shard.Failed) // this protocol promises nothing about the last acks
		}
		if sockio.IsHangup(reason) {
			return sockio.CloseHandshake{}
		}
		return sockio.CloseHandshake{Frames: fmt.Appendf(nil, "ERROR %q\n", reason), Timeout: time.Second}
	})
}

func (c *connection) run() (err error) {
	tooSlow := time.AfterFunc(loginTimeout, func() { c.Disconnect("there was no login") })
	defer tooSlow.Stop()
	for err == nil {
		line, rest, whole := bytes.Cut(c.conn.Unread, []byte("\n"))
		switch {
		case len(line) > maxLine:
			err = errors.New("the line is too long")
		case whole:
			c.conn.Unread = rest
			err = c.handle(strings.SplitN(string(line), " ", 3))
			tooSlow.Stop()
		case c.session == nil:
			err = c.conn.Fill()
		default:
			err = c.session.Read()
		}
	}
	return err
}

func (c *connection) handle(words []string) error {
	switch {
	case len(words) != 3 || (words[0] == "LOGIN") != (c.session == nil):
		return errors.New("the line is not expected")
	case words[0] == "LOGIN":
		return c.logIn(words[1], words[2])
	case words[0] == "PUB":
		m := message.Message{Key: []byte(words[1]), Properties: message.AppendPersistent(nil, nil, -1), Body: []byte(words[2])}
		_, err := c.publishes.Publish(nil, &m)
		return err
	case words[0] == "SUB":
		prefetch, _ := strconv.Atoi(words[2])
		// The queue must be looked up in current definitions, and have the client's earlier messages.
		if err := errors.Join(c.server.broker.AwaitCatalog(), c.session.Barrier()); err != nil {
			return err
		}
		return c.deliveries.Subscribe(&consumer{session.Consumer{Name: words[1], Queue: words[1]}, c}, shard.Subscription{Prefetch: prefetch})
	}
	if tag, _ := strconv.ParseUint(words[1], 10, 64); words[0] != "ACK" || !c.deliveries.Settle(tag, false, shard.Acked, nil) {
		return errors.New("there is no such command or delivery")
	}
	return nil
}

func (c *connection) logIn(user, password string) error {
	b, address := c.server.broker, c.conn.Socket().RemoteAddr().String()
	if err := b.AwaitCatalog(); err != nil {
		return err
	}
	who, err := b.Auth().LogIn(auth.Credentials{User: user, Password: password, Address: address})
	if err != nil {
		return errors.New("the login is refused") // the cause is for the log only
	}
	c.session, err = session.Open(b, c.conn, c, session.Options{
		Principal: who, Vhost: "/", Logger: b.Options().Logger, Peer: address, Warnings: &c.server.warnings,
	})
	if err != nil {
		return err
	}
	c.publishes, c.deliveries = c.session.NewPublishes(1, &c.counts), c.session.NewDeliveries(1, &c.counts)
	c.publishes.StartConfirms(c)
	return c.session.Register(c)
}

func (c *connection) appendLocked(format string, args ...any) {
	c.conn.Output.Extend(fmt.Appendf(c.conn.Output.Reserve(0), format+"\n", args...))
}

// These implement session.Confirmer, session.Protocol and session.Listed.

func (c *connection) AppendAck(_, last uint64) { c.appendLocked("CONFIRMED %d", last) }
func (c *connection) AppendNack(number uint64) { c.appendLocked("REFUSED %d", number) }

func (c *connection) Blocked(string) {}
func (c *connection) Unblocked()     {}

func (c *connection) TimedOut(d *session.Deliveries, timeout time.Duration) error {
	return errors.Join(fmt.Errorf("there was no ack within %v", timeout), d.End(shard.Failed))
}

func (c *connection) Forbidden(d *session.Deliveries, refused error) error {
	return errors.Join(refused, d.End(shard.Released))
}

func (c *connection) Describe(described *connections.Connection) { described.Protocol = "lines" }
func (c *connection) MessageCountsLocked() counters.Counts       { return c.counts }
func (c *connection) Disconnect(reason string)                   { c.conn.Interrupt(errors.New(reason)) }

// consumer implements session.Sink.
type consumer struct {
	session.Consumer
	connection *connection
}

func (c *consumer) AppendStarted()   {}
func (c *consumer) AppendCancelled() { c.connection.appendLocked("CANCELLED %q", c.Name) }

func (c *consumer) Deliver(d *shard.Delivery) bool {
	c.connection.conn.Output.Lock()
	defer c.connection.conn.Output.Unlock()
	tag := c.Accept(d)
	if tag != 0 {
		c.connection.appendLocked("MESSAGE %d %q", tag, d.Body)
	}
	return tag != 0
}

func TestAProtocolIsOnlyACodecAndAStateMachine(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	logger := slog.New(slog.DiscardHandler)
	b, err := broker.Open(broker.Options{FS: crashfs.New(), DataDir: "/data", Logger: logger, DiskFreeLimit: 1, Sizes: broker.Sizes{Segment: 1 << 20, Reserve: 1}})
	must(err)
	defer b.Close()
	must(b.Catalog().Define(catalog.Definitions{Queues: []catalog.In[catalog.QueueSpec]{{Vhost: "/", Spec: catalog.QueueSpec{Name: "jobs", Durable: true}}}}))
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	s := &server{broker: b, acceptor: listener.NewAcceptor(logger, false)}
	defer s.acceptor.Close()
	s.Serve(l)

	client, err := net.Dial("tcp", l.Addr().String())
	must(err)
	defer client.Close()
	must(client.SetDeadline(time.Now().Add(time.Minute)))
	replies := bufio.NewScanner(client)
	exchange := func(send, want string) {
		t.Helper()
		_, err := fmt.Fprint(client, send)
		must(err)
		if !replies.Scan() || replies.Text() != want {
			t.Fatalf("after %q came %q (%v), want %q", send, replies.Text(), replies.Err(), want)
		}
	}
	exchange("LOGIN guest guest\nPUB jobs one\n", "CONFIRMED 1")
	exchange("PUB jobs two\n", "CONFIRMED 2")
	exchange("SUB jobs 1\n", `MESSAGE 1 "one"`)
	exchange("ACK 1 -\n", `MESSAGE 2 "two"`)

	listed := b.Connections().List()[0]
	got := listed.Describe()
	if got.Protocol != "lines" || got.Traffic[counters.Publish] != 2 || len(got.Channels) != 1 ||
		got.Channels[0].Unacked != 1 || len(got.Channels[0].Consumers) != 1 {
		t.Errorf("operators see %+v", got)
	}
	listed.Close("goodbye")
	exchange("", `ERROR "goodbye"`)
}
