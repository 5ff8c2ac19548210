package broker_test

import (
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A topicModel has an idempotent producer, a publisher and a group on a topic of one partition. It
// learns which message each offset has from answers and from reading, and no offset may ever have
// another.
type topicModel struct {
	t    *testing.T
	rng  *rand.Rand
	user *user

	lastID   uint64
	ids      map[uint64]uint64 // by offset
	offsets  map[uint64]uint64 // by id
	bounds   shard.Bounds      // as last seen
	sequence int32
	// unanswered are sent again after a cut, as a producer would.
	unanswered []*sentBatch
	// The group's offset is one of these: the last that was answered, or one sent since.
	committed []int64
}

type sentBatch struct {
	records kafkabatch.Batch
	firstID uint64
	outcome shard.Appended
}

func newTopicModel(t *testing.T, rng *rand.Rand) workload {
	return &topicModel{t: t, rng: rng, ids: map[uint64]uint64{}, offsets: map[uint64]uint64{}, committed: []int64{-1}}
}

func (m *topicModel) learn(offset, id uint64) {
	knownID, taken := m.ids[offset]
	knownOffset, placed := m.offsets[id]
	if taken && knownID != id || placed && knownOffset != offset {
		m.t.Fatalf("offset %d has message %d; before, it had %d, and that message was at %d", offset, id, knownID, knownOffset)
	}
	m.ids[offset], m.offsets[id] = id, offset
}

func (m *topicModel) resume(u *user) error {
	m.user = u
	spec := catalog.TopicSpec{Name: "t", Partitions: 1, Arguments: args("x-max-length-bytes", 30_000)}
	if err := u.CreateTopic(spec); err != nil && !errors.Is(err, catalog.ErrTopicExists) {
		return err
	}
	for _, b := range m.unanswered {
		m.send(b)
	}
	return m.confirm()
}

func partitionOf(u *user) (catalog.Topic, *catalog.Queue) {
	t, found := u.broker.Catalog().Topic(broker.DefaultVhost, "t")
	if !found {
		return t, nil
	}
	return t, t.Partitions[0]
}

func (m *topicModel) send(b *sentBatch) {
	t, q := partitionOf(m.user)
	m.user.Produce(&m.user.batch, t, q, b.records, &b.outcome)
	m.user.Submit(&m.user.batch)
}

func (m *topicModel) produce() {
	n := int32(1 + m.rng.IntN([]int{1, 4, 40}[m.rng.IntN(3)]))
	batch := kmsg.RecordBatch{Magic: 2, NumRecords: n, LastOffsetDelta: n - 1, ProducerID: 1, FirstSequence: m.sequence}
	sent := &sentBatch{firstID: m.lastID + 1}
	for i := range n {
		m.lastID++
		r := kmsg.Record{OffsetDelta: i, Value: bodyOf(m.lastID, 8+m.rng.IntN(40))}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		batch.Records = r.AppendTo(batch.Records)
	}
	sent.records, m.sequence = batch.AppendTo(nil), m.sequence+n
	m.unanswered = append(m.unanswered, sent)
	m.send(sent)
}

func (m *topicModel) confirm() error {
	if err := m.user.flush(); err != nil {
		return err
	}
	for _, b := range m.unanswered {
		must(m.t, b.outcome.Err)
		for i := range uint64(b.records.Count()) {
			m.learn(b.outcome.Offset+i, b.firstID+i)
			m.bounds.Next = max(m.bounds.Next, b.outcome.Offset+i+1)
		}
	}
	m.unanswered = nil
	return nil
}

func (m *topicModel) step() error {
	_, q := partitionOf(m.user)
	switch roll := m.rng.IntN(100); {
	case len(m.unanswered) == 5 || roll < 10:
		return m.confirm()
	case roll < 50:
		m.produce()
	case roll < 70:
		m.lastID++
		must(m.t, m.user.publish("t", "", bodyOf(m.lastID, 8+m.rng.IntN(300)), false))
		m.user.Submit(&m.user.batch)
	case roll < 80:
		return m.read(m.user, m.bounds.First+m.rng.Uint64N(m.bounds.Next-m.bounds.First+1), 1+m.rng.IntN(80))
	case roll < 86:
		m.committed = append(m.committed, int64(m.bounds.Next))
		if _, err := m.user.broker.Serving(q).CommitOffsets([]shard.CommittedOffset{{Stream: q.ID, Group: "g", Offset: int64(m.bounds.Next)}}); err != nil {
			return err
		}
		m.committed = m.committed[len(m.committed)-1:]
	default:
		time.Sleep(time.Duration(m.rng.IntN(4)) * tiny.Tick)
	}
	return m.user.broker.Context().Err()
}

// read takes some messages from an offset on, through both protocols.
func (m *topicModel) read(u *user, from uint64, room int) error {
	pushed, err := u.read("t-0", shard.Cursor{Start: shard.AtOffset, Offset: from}, room)
	if err != nil {
		return err
	}
	_, q := partitionOf(u)
	bounds, _ := u.broker.Serving(q).Bounds(q.ID)
	if bounds.First < m.bounds.First || bounds.Next < m.bounds.Next {
		m.t.Fatalf("the offsets were %+v, and are %+v", m.bounds, bounds)
	}
	m.bounds.Next = bounds.Next
	next := from
	for _, d := range pushed {
		if d.offset < next || d.offset > max(next, bounds.First) || !d.intact {
			m.t.Fatalf("%+v came when offset %d was due, in %+v", d, next, bounds)
		}
		m.learn(d.offset, d.id)
		next = d.offset + 1
	}
	if len(pushed) < room && max(next, bounds.First) != bounds.Next {
		m.t.Fatalf("a consumer stopped at %d, in %+v", next, bounds)
	}
	if u == m.user { // a witness may trim what the next life has yet to
		m.bounds.First = bounds.First
	}

	next = max(from, bounds.First)
	w := kafkabatch.Writer{Next: next, Limit: math.MaxInt} // in the oldest format, each record is a message
	if _, err := u.broker.Serving(q).Read(q.ID, next, func(offset uint64, stored message.Stored) bool {
		fitted, _ := w.Add(offset, stored)
		return fitted && w.Count < room
	}); err != nil {
		return err
	}
	for set := w.Bytes(); len(set) > 0; next++ {
		var pulled kmsg.MessageV0
		must(m.t, pulled.ReadFrom(set))
		if uint64(pulled.Offset) != next {
			m.t.Fatalf("offset %d was pulled when %d was due", pulled.Offset, next)
		}
		m.learn(next, binary.BigEndian.Uint64(pulled.Value))
		set = set[12+pulled.MessageSize:]
	}
	if w.Count < room && next != bounds.Next {
		m.t.Fatalf("a pull stopped at %d, in %+v", next, bounds)
	}
	return nil
}

func (m *topicModel) inspect(witness *rig, _ bool) {
	_, q := partitionOf(witness.user)
	if q == nil {
		if m.lastID > 0 || len(witness.broker.Catalog().Queues()) > 0 {
			m.t.Fatal("the topic was lost, or is there in part")
		}
		return
	}
	must(m.t, m.read(witness.user, 0, math.MaxInt))
	offset := int64(-1)
	listing, err := witness.broker.Serving(q).ListOffsets([]string{"g"}, nil)
	must(m.t, err)
	for _, b := range listing.Offsets {
		offset = b.Offset
	}
	if !slices.Contains(m.committed, offset) {
		m.t.Fatalf("the group's offset is %d, want one of %v", offset, m.committed)
	}
	m.committed = []int64{offset}
}
