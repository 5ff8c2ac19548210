package embedded

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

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
	if _, err := usagi.Start(usagi.Config{DataDir: dir, AMQPAddr: anyPort}); err == nil || !strings.Contains(err.Error(), dir+" is in use") {
		t.Errorf("the same directory: %v", err)
	}
	_, err := usagi.Start(usagi.Config{DataDir: other, AMQPAddr: first.AMQPAddr()})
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

		_, err = usagi.Start(usagi.Config{DataDir: dir, AMQPAddr: anyPort})
		if newer, ok := errors.AsType[*record.NewerFormatError](err); !ok || newer.Path != paths[0] {
			t.Errorf("%s: %v", pattern, err)
		}
	}
}

func TestAFailedSyncConfirmsNothingAndStopsTheBroker(t *testing.T) {
	disk := crashfs.New()
	b := startNode(t, "/data", disk)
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
			b := startNodeIn(t, t.TempDir())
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
	b := startNodeIn(t, t.TempDir())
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
	b := startNode(t, "/data", disk)
	b.Broker().Alarms().SetDiskFreeLimit(1 << 20)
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
	b := startNode(t, "/data", disk)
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
	b := startNodeIn(t, t.TempDir())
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
