package usagi

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.uber.org/goleak"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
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

func startIn(t *testing.T, dir string) *Broker {
	t.Helper()
	b, err := Start(Config{DataDir: dir, AMQPAddr: anyPort})
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return b
}

func setLimits(b *Broker, memory, disk int64) {
	b.node.Broker().SetMemoryWatermark(memory)
	b.node.Broker().SetDiskFreeLimit(disk)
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

func TestARestartKeepsWhatIsDurableAndNothingElse(t *testing.T) {
	dir := t.TempDir()
	b := startIn(t, dir)
	s := dial(t, b.AMQPURL())
	must(t, s.ExchangeDeclare("kept", "topic", true, false, false, false, nil))
	must(t, s.ExchangeDeclare("passing", "fanout", false, false, false, false, nil))
	s.declare("classic", true, nil)
	s.declare("quorum", true, amqp.Table{"x-queue-type": "quorum"})
	s.declare("volatile", false, nil)
	_, err := s.QueueDeclare("exclusive", true, false, true, false, nil)
	must(t, err)
	_, err = s.QueueDeclare("auto-delete", true, true, false, false, nil)
	must(t, err)
	_, err = s.Consume("auto-delete", "", false, false, false, false, nil)
	must(t, err)
	for _, queue := range []string{"classic", "quorum", "volatile", "auto-delete"} {
		must(t, s.QueueBind(queue, "order.#", "kept", false, nil))
	}
	s.put("kept", "order.1", "persistent", amqp.Persistent)
	s.put("kept", "order.2", "transient", amqp.Transient)
	closed := s.conn.NotifyClose(make(chan *amqp.Error, 1))
	must(t, b.Close())
	expectCode(t, receive(t, closed), amqp.ConnectionForced, "shutdown")

	url := startIn(t, dir).AMQPURL()
	s = dial(t, url)
	s.put("kept", "order.3", "later", amqp.Transient)
	s.expect("classic", "persistent", "later")
	s.expect("auto-delete", "persistent", "later")
	s.expect("quorum", "persistent", "transient", "later")
	expectCode(t, dial(t, url).ExchangeDeclarePassive("passing", "fanout", false, false, false, false, nil), amqp.NotFound, "passing")
	for _, queue := range []string{"volatile", "exclusive"} {
		_, err := dial(t, url).QueueDeclarePassive(queue, false, false, false, false, nil)
		expectCode(t, err, amqp.NotFound, queue)
	}
}

func TestASecondBrokerIsRefusedTheDirectoryAndThePort(t *testing.T) {
	dir, other := t.TempDir(), t.TempDir()
	first := startIn(t, dir)
	if _, err := Start(Config{DataDir: dir, AMQPAddr: anyPort}); err == nil || !strings.Contains(err.Error(), dir+" is in use") {
		t.Errorf("the same directory: %v", err)
	}
	_, err := Start(Config{DataDir: other, AMQPAddr: first.AMQPAddr()})
	if !errors.Is(err, syscall.EADDRINUSE) || !strings.Contains(err.Error(), first.AMQPAddr()) {
		t.Errorf("the same port: %v", err)
	}
	dial(t, first.AMQPURL()).declare("unharmed", true, nil)
	startIn(t, other) // the refused start let go of its directory
}

func TestANewerFileFormatIsRefused(t *testing.T) {
	for _, pattern := range []string{"catalog/manifest", "shard-1/manifest", "shard-1/*.pack", "log/*.wal"} {
		dir := t.TempDir()
		b := startIn(t, dir)
		s := dial(t, b.AMQPURL())
		s.declare("q", true, nil)
		s.put("", "q", "m", amqp.Persistent)
		must(t, b.Close())

		paths, err := filepath.Glob(filepath.Join(dir, pattern))
		must(t, err)
		data, err := os.ReadFile(paths[0])
		must(t, err)
		record.Format{Magic: string(data[:8]), Version: binary.LittleEndian.Uint32(data[8:]) + 1}.AppendHeader(data[:0])
		must(t, os.WriteFile(paths[0], data, 0o600))

		_, err = Start(Config{DataDir: dir, AMQPAddr: anyPort})
		if newer, ok := errors.AsType[*record.NewerFormatError](err); !ok || newer.Path != paths[0] {
			t.Errorf("%s: %v", pattern, err)
		}
	}
}

func TestAFailedSyncConfirmsNothingAndStopsTheBroker(t *testing.T) {
	disk := crashfs.New()
	b, err := start(Config{DataDir: "/data", AMQPAddr: anyPort}, disk)
	must(t, err)
	s := dial(t, b.AMQPURL())
	s.declare("q", true, nil)
	sent := make(chan struct{})
	disk.SetHook(func(op crashfs.Op) error {
		if op.Kind == crashfs.Sync {
			<-sent // or a sync in the background could stop the broker first
			return syscall.EIO
		}
		return nil
	})
	waiting := s.send("", "q", "m", amqp.Persistent)
	close(sent)
	if waiting.Wait() {
		t.Error("the message was confirmed")
	}
	receive(t, b.Done())
	if err := b.Close(); !errors.Is(err, syscall.EIO) {
		t.Errorf("the broker stopped with %v", err)
	}
}

func TestAlarmsBlockPublishersWhileConsumersGoOn(t *testing.T) {
	const plenty = 1 << 60
	for reason, limits := range map[string][2]int64{"low on memory": {1, 1}, "low on disk": {plenty, plenty}} {
		t.Run(reason, func(t *testing.T) {
			b := startIn(t, t.TempDir())
			publisher, consumer := dial(t, b.AMQPURL()), dial(t, b.AMQPURL())
			notices := publisher.conn.NotifyBlocked(make(chan amqp.Blocking, 2))
			publisher.declare("q", true, nil)
			publisher.put("", "q", "before", amqp.Persistent)

			setLimits(b, limits[0], limits[1])
			waiting := publisher.send("", "q", "during", amqp.Persistent)
			if notice := receive(t, notices); !notice.Active || notice.Reason != reason {
				t.Errorf("the notice is %+v", notice)
			}
			consumer.expect("q", "before")
			dial(t, b.AMQPURL()).declare("new connections are served", true, nil)

			setLimits(b, plenty, 1)
			if notice := receive(t, notices); notice.Active || !waiting.Wait() {
				t.Errorf("after the alarm: %+v, confirmed: %v", notice, waiting.Acked())
			}
			consumer.expect("q", "during")
		})
	}
}

func TestABlockedPublisherDoesNotHoldUpAStop(t *testing.T) {
	b := startIn(t, t.TempDir())
	s := dial(t, b.AMQPURL())
	notices := s.conn.NotifyBlocked(make(chan amqp.Blocking, 1))
	closed := s.conn.NotifyClose(make(chan *amqp.Error, 1))
	setLimits(b, 1, 1)
	s.send("", "nowhere", "m", amqp.Transient)
	receive(t, notices)
	must(t, b.Close())
	expectCode(t, receive(t, closed), amqp.ConnectionForced, "shutdown")
}

func TestAMessageThatDoesNotFitTheDiskBlocksOnlyItsPublisher(t *testing.T) {
	disk := crashfs.New()
	disk.SetCapacity(12 << 20)
	b, err := start(Config{DataDir: "/data", AMQPAddr: anyPort}, disk)
	must(t, err)
	b.node.Broker().SetDiskFreeLimit(1 << 20)
	defer func() { must(t, b.Close()) }()
	large, bystander := dial(t, b.AMQPURL()), dial(t, b.AMQPURL())
	notices := large.conn.NotifyBlocked(make(chan amqp.Blocking, 2))
	large.declare("q", true, nil)
	waiting := large.send("", "q", strings.Repeat("x", 11<<20), amqp.Persistent)
	if notice := receive(t, notices); notice.Reason != "low on disk" {
		t.Errorf("the notice is %+v", notice)
	}
	bystander.put("", "q", "small", amqp.Persistent)
	bystander.expect("q", "small")
	disk.SetCapacity(1 << 30)
	if !waiting.Wait() {
		t.Error("the message was not confirmed once there was room")
	}
}

func TestAStopDoesNotWaitForALogWithNoSpace(t *testing.T) {
	disk := crashfs.New()
	b, err := start(Config{DataDir: "/data", AMQPAddr: anyPort}, disk)
	must(t, err)
	s := dial(t, b.AMQPURL())
	s.declare("q", true, nil)
	stalled := make(chan struct{}, 1)
	disk.SetHook(func(op crashfs.Op) error {
		if op.Kind != crashfs.Write {
			return nil
		}
		select {
		case stalled <- struct{}{}:
		default:
		}
		return syscall.ENOSPC
	})
	waiting := s.send("", "q", "m", amqp.Persistent)
	receive(t, stalled)
	if err := b.Close(); !errors.Is(err, syscall.ENOSPC) || waiting.Wait() {
		t.Errorf("it stopped with %v; confirmed: %v", err, waiting.Acked())
	}
}

func TestATransactionCannotHoldTheMemoryAlarm(t *testing.T) {
	b := startIn(t, t.TempDir())
	ch, err := dial(t, b.AMQPURL()).conn.Channel()
	must(t, err)
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	must(t, ch.Tx())
	m := amqp.Publishing{Body: make([]byte, 100<<10)}
	must(t, ch.Publish("", "nowhere", true, false, m))
	must(t, ch.Qos(1, 0, false)) // a round trip

	// The transaction goes on in spite of the alarm, as far as half of the watermark.
	setLimits(b, 1<<20, 1)
	for range 6 {
		_ = ch.Publish("", "nowhere", true, false, m)
	}
	expectCode(t, receive(t, closed), amqp.PreconditionFailed, "half of the memory watermark")
}

func TestAMQPURLIsLoopbackWhenListeningEverywhere(t *testing.T) {
	if got := reachable(net.TCPAddr{IP: net.IPv6unspecified, Port: 5672}); got != "127.0.0.1:5672" {
		t.Error(got)
	}
}

func Example() {
	dir, _ := os.MkdirTemp("", "usagi")
	defer os.RemoveAll(dir)
	broker, err := Start(Config{DataDir: dir, AMQPAddr: "127.0.0.1:0"})
	if err != nil {
		panic(err)
	}
	defer broker.Close()

	conn, _ := amqp.Dial(broker.AMQPURL())
	defer conn.Close()
	ch, _ := conn.Channel()
	queue, _ := ch.QueueDeclare("orders", true, false, false, false, nil)
	_ = ch.Publish("", queue.Name, false, false, amqp.Publishing{Body: []byte("one rabbit"), DeliveryMode: amqp.Persistent})
	order, _, _ := ch.Get(queue.Name, true)
	fmt.Println(string(order.Body))
	// Output: one rabbit
}
