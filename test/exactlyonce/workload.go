package exactlyonce

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/kafkatxn"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// The topics, which have Partitions each.
const (
	Journal    = "journal"
	Table      = "table"
	Partitions = 2
)

// Timeout is that of each transaction.
const Timeout = 5 * time.Second

// Nodes returns the nodes that are running.
type Nodes func() []*broker.Broker

// A Workload is some producers, with all that they have been told.
type Workload struct {
	// TombstoneLife is also how long records stay uncompacted.
	TombstoneLife time.Duration

	mu           sync.Mutex
	transactions []*transaction // by number, from 1
}

type outcome uint8

const (
	undecided outcome = iota // its producer has not asked to commit
	unknown                  // it has, and had no answer
	committed
)

type transaction struct {
	producer string
	outcome  outcome
	records  map[string][]record // by stream
}

// A record's offset is known once it has been acknowledged, as all are before a commit.
type record struct {
	offset     uint64
	key, value string // a tombstone has no value
}

func streams() (names []string) {
	for n := range Partitions {
		names = append(names, fmt.Sprint(Journal, "-", n), fmt.Sprint(Table, "-", n))
	}
	return names
}

func owner(b *broker.Broker) (*broker.Client, error) {
	return b.Connect(catalog.Owner, broker.DefaultVhost, func() {})
}

// CreateTopics makes those that are missing.
func (w *Workload) CreateTopics(b *broker.Broker) error {
	client, err := owner(b)
	if err != nil {
		return err
	}
	defer client.Close()
	life := fieldtable.Int64(w.TombstoneLife.Milliseconds())
	compacted := fieldtable.Table(nil).With("x-cleanup-policy", fieldtable.Text("compact")).With("x-segment-ms", life).
		With("x-max-compaction-lag-ms", fieldtable.Int64(4*w.TombstoneLife.Milliseconds())).With("x-delete-retention-ms", life)
	for _, spec := range []catalog.TopicSpec{{Name: Journal, Partitions: Partitions}, {Name: Table, Partitions: Partitions, Arguments: compacted}} {
		if err := client.CreateTopic(spec); err != nil && !errors.Is(err, catalog.ErrTopicExists) {
			return err
		}
	}
	return nil
}

// A Producer has one transactional id, which is also its group's name.
type Producer struct {
	workload  *Workload
	rng       *rand.Rand
	caller    kafkatxn.Caller
	ready     bool
	sequences map[string]int32 // by stream
}

// Producer returns a producer that has yet to start.
func (w *Workload) Producer(id string, seed uint64) *Producer {
	return &Producer{workload: w, rng: rand.New(rand.NewPCG(seed, 0)), caller: kafkatxn.Caller{Name: shard.TransactionName{Vhost: broker.DefaultVhost, ID: id}}}
}

func coordinate(nodes Nodes, request func(context.Context, *kafkatxn.Coordinator) error) error {
	for _, b := range nodes() {
		if _, err := b.Transactions(); err == nil && b.AwaitCatalogBriefly() == nil {
			return b.Coordinate(b.Context(), request)
		}
	}
	return shard.ErrElsewhere
}

// leaderOf returns a stream, and a node that takes itself for its leader.
func leaderOf(nodes Nodes, stream string) (*broker.Broker, *catalog.Queue, error) {
	for _, b := range nodes() {
		if q := b.Catalog().Queue(broker.DefaultVhost, stream); q != nil && b.Serving(q) != nil {
			return b, q, nil
		}
	}
	return nil, nil, shard.ErrElsewhere
}

// Transact runs one transaction, which it may commit, abort or abandon. After an error, or abandoning one, it starts again as
// a new process would. meanwhile is called between its steps.
func (p *Producer) Transact(nodes Nodes, meanwhile func()) (err error) {
	if !p.ready {
		p.caller.Producer, p.sequences = shard.Producer{ID: -1}, map[string]int32{}
		if err := coordinate(nodes, func(ctx context.Context, c *kafkatxn.Coordinator) (err error) {
			p.caller.Producer, err = c.Init(ctx, p.caller, Timeout, nil)
			return err
		}); err != nil {
			return err
		}
	}
	p.ready = false
	w, t := p.workload, &transaction{producer: p.caller.Name.ID, records: map[string][]record{}}
	w.mu.Lock()
	w.transactions = append(w.transactions, t)
	number := len(w.transactions)
	w.mu.Unlock()
	for _, stream := range streams() {
		if err := p.write(nodes, t, number, stream); err != nil {
			return err
		}
		meanwhile()
	}
	b, q, err := leaderOf(nodes, streams()[0])
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(b.Context(), Timeout)
	defer cancel()
	if err := b.CommitOffsetsInTransaction(ctx, p.caller, []shard.CommittedOffset{{Stream: q.ID, Group: t.producer, Offset: int64(number)}})[0]; err != nil {
		return err
	}
	meanwhile()
	roll := p.rng.IntN(10)
	if roll == 0 {
		return nil
	}
	commit := roll > 3
	if commit {
		w.change(func() { t.outcome = unknown })
	}
	err = coordinate(nodes, func(ctx context.Context, c *kafkatxn.Coordinator) error { return c.End(ctx, p.caller, commit) })
	if commit && err == nil {
		w.change(func() { t.outcome = committed })
	}
	p.ready = err == nil
	return err
}

func (w *Workload) change(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

// write adds a stream to the transaction, and sends it a batch, now and then twice.
func (p *Producer) write(nodes Nodes, t *transaction, number int, stream string) error {
	b, q, err := leaderOf(nodes, stream)
	if err != nil {
		return err
	}
	if err := coordinate(nodes, func(ctx context.Context, c *kafkatxn.Coordinator) error {
		refusals, err := c.Add(ctx, p.caller, []uint64{q.ID})
		return errors.Join(append(refusals, err)...)
	}); err != nil {
		return err
	}
	records := make([]record, 1+p.rng.IntN(6))
	for i := range records {
		records[i].key = fmt.Sprint("key ", p.rng.IntN(1+p.rng.IntN(60)))
		if strings.HasPrefix(stream, Journal) || p.rng.IntN(5) > 0 {
			records[i].value = fmt.Sprint(number, " ", i, " ", strings.Repeat("x", 4+p.rng.IntN(40)))
		}
	}
	client, err := owner(b)
	if err != nil {
		return err
	}
	defer client.Close()
	topic, _, _ := b.Catalog().TopicOf(broker.DefaultVhost, q.ID)
	var appended shard.Appended
	for range 1 + p.rng.IntN(5)/4 {
		var batch broker.Batch
		client.Produce(&batch, topic, q, p.encode(records, p.sequences[stream]), &appended)
		client.Submit(&batch)
		if err := client.Await(); err != nil {
			return err
		} else if appended.Err != nil {
			return appended.Err
		}
	}
	p.sequences[stream] += int32(len(records))
	for i := range records {
		records[i].offset = appended.Offset + uint64(i)
	}
	p.workload.change(func() { t.records[stream] = records })
	return nil
}

func (p *Producer) encode(records []record, sequence int32) kafkabatch.Batch {
	const transactional = 1 << 4
	n := int32(len(records))
	batch := kmsg.RecordBatch{
		Magic: 2, Attributes: transactional, NumRecords: n, LastOffsetDelta: n - 1, ProducerID: p.caller.ID, ProducerEpoch: p.caller.Epoch, FirstSequence: sequence,
	}
	for i, r := range records {
		encoded := kmsg.Record{OffsetDelta: int32(i), Key: []byte(r.key)}
		if r.value != "" {
			encoded.Value = []byte(r.value)
		}
		encoded.Length = int32(len(encoded.AppendTo(nil)) - 1)
		batch.Records = encoded.AppendTo(batch.Records)
	}
	return batch.AppendTo(nil)
}
