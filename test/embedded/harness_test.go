package embedded

import (
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/usagi-mq/usagi"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/node"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

func TestMain(m *testing.M) {
	// The clock of regexp2's time limit stops by itself, a second after its last use.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"))
}

const anyPort = "127.0.0.1:0"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startIn(t *testing.T, dir string) *usagi.Broker {
	t.Helper()
	b, err := usagi.Start(usagi.Config{DataDir: dir, AMQPAddr: anyPort})
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

// An openNode is a node whose disk a test may choose, and whose broker it may reach into.
type openNode struct{ *node.Node }

func startNode(t *testing.T, dir string, disk vfs.FS) openNode {
	t.Helper()
	settings := config.Config{DataDir: dir, Listeners: []config.Listener{{Protocol: config.AMQP, Addr: anyPort}}}
	n, err := node.Start(settings, node.Options{FS: disk, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	return openNode{n}
}

func startNodeIn(t *testing.T, dir string) openNode {
	t.Helper()
	n := startNode(t, dir, vfs.OS)
	t.Cleanup(func() { must(t, n.Close()) })
	return n
}

func (n openNode) AMQPAddr() string {
	address, _ := n.Addr(config.AMQP)
	return address.String()
}

func (n openNode) AMQPURL() string { return "amqp://guest:guest@" + n.AMQPAddr() }

func setLimits(b openNode, memory, disk int64) {
	b.Broker().Alarms().SetMemoryWatermark(memory)
	b.Broker().Alarms().SetDiskFreeLimit(disk)
}

// A session is a connection with one channel, in confirm mode.
type session struct {
	*amqp.Channel
	conn *amqp.Connection
	t    *testing.T
}

func dial(t *testing.T, url string) *session {
	t.Helper()
	conn, err := amqp.Dial(url)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	ch, err := conn.Channel()
	must(t, err)
	must(t, ch.Confirm(false))
	return &session{ch, conn, t}
}

func (s *session) declare(name string, durable bool, arguments amqp.Table) {
	s.t.Helper()
	_, err := s.QueueDeclare(name, durable, false, false, false, arguments)
	must(s.t, err)
}

func (s *session) send(exchange, key, body string, mode uint8) *amqp.DeferredConfirmation {
	s.t.Helper()
	confirm, err := s.PublishWithDeferredConfirm(exchange, key, false, false, amqp.Publishing{Body: []byte(body), DeliveryMode: mode})
	must(s.t, err)
	return confirm
}

func (s *session) put(exchange, key, body string, mode uint8) {
	s.t.Helper()
	if !s.send(exchange, key, body, mode).Wait() {
		s.t.Fatalf("%q was not confirmed", body)
	}
}

func (s *session) expect(queue string, want ...string) {
	s.t.Helper()
	var got []string
	for {
		d, ok, err := s.Get(queue, true)
		must(s.t, err)
		if !ok {
			break
		}
		got = append(got, string(d.Body))
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("%s held %q, want %q", queue, got, want)
	}
}

func receive[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case v := <-from:
		return v
	case <-time.After(30 * time.Second):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

func expectCode(t *testing.T, err error, code int, text string) {
	t.Helper()
	if e, ok := errors.AsType[*amqp.Error](err); !ok || e == nil || e.Code != code || !strings.Contains(e.Reason, text) {
		t.Errorf("got %v, want %d with %q", err, code, text)
	}
}
