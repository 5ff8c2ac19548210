package broker_test

import (
	"bytes"
	"encoding/binary"
	"log/slog"
	"math"
	"sync"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// The names on disk, which must never change.
const dataPath, logDir, catalogDir, shardDir, manifest = "/data", "log", "catalog", "shard-1", "manifest"

// tiny makes a few hundred messages pass through flushes, checkpoints and compactions.
var tiny = broker.Sizes{
	Segment: 8 << 10, Checkpoint: 16 << 10, Flush: 12 << 10, Cache: 8 << 10, Block: 1 << 10, Reserve: 32 << 10,
	Tick: 10 * time.Millisecond,
}

func testOptions(files vfs.FS, sizes broker.Sizes) broker.Options {
	return broker.Options{
		FS: files, DataDir: dataPath, Logger: slog.New(slog.DiscardHandler), Sizes: sizes,
		MemoryWatermark: math.MaxInt64, DiskFreeLimit: 1,
	}
}

// A user drives a broker as a protocol would.
type user struct {
	*broker.Client
	broker *broker.Broker
	batch  broker.Batch
}

func connect(b *broker.Broker) (*user, error) {
	client, err := b.Connect(catalog.InternalUser(broker.DefaultUser), broker.DefaultVhost, func() {})
	return &user{Client: client, broker: b}, err
}

func (u *user) publish(exchange, key string, body []byte, persistent bool) error {
	m := message.Message{Exchange: []byte(exchange), Key: []byte(key), Properties: []byte{0, 0}, Body: body}
	_, err := u.Publish(&u.batch, &m, &message.Properties{Persistent: persistent}, 0)
	return err
}

// flush returns once the batch is confirmed.
func (u *user) flush() error {
	u.Submit(&u.batch)
	u.Throttle(u.broker.Done())
	return u.Await()
}

type delivery struct {
	id          uint64
	intact      bool
	redelivered bool
	earlier     int
	size        int
	offset      uint64
	receipt     shard.Receipt
}

// bodyOf makes a body, of at least 8 bytes, that can be checked from its id alone.
func bodyOf(id uint64, size int) []byte {
	return append(binary.BigEndian.AppendUint64(nil, id), bytes.Repeat([]byte{byte(id) ^ byte(size)}, size-8)...)
}

func received(d *shard.Delivery) delivery {
	body := d.Body
	id := binary.BigEndian.Uint64(body)
	return delivery{id, bytes.Equal(body, bodyOf(id, len(body))), d.Redelivered, d.Earlier, len(body), d.Offset, d.Receipt}
}

func (u *user) get(queue string, autoAck bool) (got delivery, found bool, err error) {
	found, err = u.Get(queue, autoAck, func(d *shard.Delivery, _ int) { got = received(d) })
	return got, found, err
}

// An inbox is a sink with room for so many deliveries.
type inbox struct {
	mu   sync.Mutex
	room int
	got  []delivery
	full chan struct{}
}

func (*inbox) Started(*shard.Consumer) {}
func (*inbox) Cancelled()              {}
func (*inbox) Flush()                  {}

func (in *inbox) Ready() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return len(in.got) < in.room
}

func (in *inbox) Deliver(d *shard.Delivery) bool {
	if !in.Ready() {
		return false
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	in.got = append(in.got, received(d))
	if len(in.got) == in.room {
		close(in.full)
	}
	return true
}

// take consumes n messages, which must be there, or as many as come before the broker dies.
func (u *user) take(queue string, n int, subscription shard.Subscription) ([]delivery, error) {
	if n == 0 {
		return nil, nil
	}
	in := &inbox{room: n, full: make(chan struct{})}
	cancel, err := u.Consume(queue, subscription, in)
	if err != nil {
		return nil, err
	}
	select {
	case <-in.full:
	case <-u.broker.Done():
		err = shard.ErrStopped
	case <-time.After(time.Minute): // of a synctest bubble's time
		panic("a consumer was not served")
	}
	if cancelled := cancel(); err == nil {
		err = cancelled
	}
	return in.got, err
}

// A rig is a broker and a user for a test in which nothing may fail.
type rig struct {
	*user
	t *testing.T
}

func openRig(t *testing.T, options broker.Options) *rig {
	t.Helper()
	b, err := broker.Open(options)
	must(t, err)
	u, err := connect(b)
	must(t, err)
	return &rig{u, t}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) close() { r.t.Helper(); must(r.t, r.broker.Close()) }

func (r *rig) declare(name string, durable bool) shard.Counts {
	r.t.Helper()
	_, counts, err := r.DeclareQueue(catalog.QueueSpec{Name: name, Durable: durable})
	must(r.t, err)
	return counts
}

// fill publishes persistent messages with the ids from first on.
func (r *rig) fill(exchange, key string, first uint64, n, size int) {
	r.t.Helper()
	for i := range uint64(n) {
		must(r.t, r.publish(exchange, key, bodyOf(first+i, size), true))
		if r.batch.Weight() > 4<<10 {
			must(r.t, r.flush())
		}
	}
	must(r.t, r.flush())
}

// drain consumes the messages with the ids from first on.
func (r *rig) drain(queue string, first uint64, n int) {
	r.t.Helper()
	got, err := r.take(queue, n, shard.Subscription{AutoAck: true})
	must(r.t, err)
	for i, d := range got {
		if d.id != first+uint64(i) || !d.intact {
			r.t.Fatalf("delivery %d of %s is message %d (intact: %v), want %d", i, queue, d.id, d.intact, first+uint64(i))
		}
	}
	must(r.t, r.Sync())
}
