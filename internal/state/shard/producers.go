package shard

import (
	"errors"
	"math"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// An idempotent Kafka producer numbers its batches, so that a resent one is recognised. That is decided as the batch is
// applied, from replicated state alone, so the outcome is the same in a replay and after a crash.

// The reasons for which a batch is not appended.
var (
	ErrSequence = errors.New("the batch does not follow its producer's last")
	ErrFenced   = errors.New("the batch's producer has moved on to a later epoch")
)

const (
	// recentBatches is how many batches a producer may have in flight.
	recentBatches = 5
	// A stream forgets a producer that has been silent for producerLife milliseconds, and beyond maxProducers the one
	// that has been silent longest. It then accepts whatever that producer sends next.
	producerLife = 24 * 60 * 60 * 1000
	maxProducers = 1000
)

// Appended is the result of appending a batch of Kafka records. It is set before the submission is reported done.
type Appended struct {
	// Offset is the offset of its first record. For a repeat it is the original's.
	Offset uint64
	// First is the offset of the stream's oldest record.
	First uint64
	Err   error
}

type producer struct {
	epoch  int16
	seen   int64
	recent []producerBatch // oldest first; none if it has just been fenced
}

type producerBatch struct {
	sequence, count int32
	offset          uint64
}

// Append adds a copy of a message in the format [message.KafkaBatch], whose body has been checked, for a stream.
func (b *Batch) Append(m *message.Message, stream uint64, outcome *Appended) {
	start := len(b.records)
	b.Enqueue(m, []Target{{Key: backlog.Key{Queue: stream}, Persistent: true}}, Check{})
	b.records[start] = byte(kindAppend)
	b.appends = append(b.appends, outcome)
}

// KnowsProducer says whether a stream remembers a producer. It fails unless the stream is served here.
func (s *Shard) KnowsProducer(stream uint64, producer int64) (bool, error) {
	s.lock()
	defer s.unlock()
	q, err := s.find(stream)
	return err == nil && q.producers[producer] != nil, err
}

func (s *Shard) applyAppend(fields *record.Reader, keepFrom int) error {
	stored, shared, _, err := s.readEnqueue(fields, keepFrom)
	if err != nil {
		return err
	}
	if !kafkabatch.WellFormed(stored) || !stored.IsBatch() {
		return record.ErrMalformed
	}
	outcome := Appended{Err: ErrNoQueue}
	if len(s.targets) > 0 && !s.targets[0].lane.owner.relocation.servesHere() {
		outcome.Err = ErrElsewhere
	} else if len(s.targets) > 0 {
		l, batch := s.targets[0].lane, kafkabatch.Of(stored)
		q := l.owner
		var isNew bool
		open, err := s.enlistmentFor(q, batch)
		if err == nil {
			outcome.Offset, isNew, err = q.checkSequence(batch, stored.Time())
		}
		if isNew && open != nil {
			q.appendInTransaction(open, stored, shared)
			s.wake(q)
		} else if isNew {
			l.appendToStream(stored, shared)
			s.wake(q)
		}
		outcome.First, outcome.Err = l.First(), err
		if isNew && q.serving {
			q.traffic[counters.Publish] += uint64(batch.Count())
		}
	}
	if len(s.appends) > 0 {
		*s.appends[0], s.appends = outcome, s.appends[1:]
	}
	return nil
}

// checkSequence checks a batch against its producer's earlier ones, records it if it is new, and returns its offset.
func (q *liveQueue) checkSequence(batch kafkabatch.Batch, now int64) (offset uint64, isNew bool, err error) {
	id, epoch, sequence := batch.Producer()
	next := producerBatch{sequence, int32(batch.Count()), q.streamLane().End().Offset}
	if id < 0 {
		return next.offset, true, nil
	}
	p := q.producers[id]
	switch {
	case p == nil:
		q.forgetProducers(now)
		p = q.addProducer(id)
	case epoch < p.epoch:
		return 0, false, ErrFenced
	case (epoch > p.epoch || len(p.recent) == 0) && sequence != 0:
		return 0, false, ErrSequence
	case epoch > p.epoch || len(p.recent) == 0:
		p.recent = p.recent[:0]
	default:
		for _, earlier := range p.recent {
			if earlier.sequence == sequence && earlier.count == next.count {
				return earlier.offset, false, nil
			}
		}
		if last := p.recent[len(p.recent)-1]; sequence != (last.sequence+last.count)&math.MaxInt32 {
			return 0, false, ErrSequence
		}
	}
	if len(p.recent) == recentBatches {
		p.recent = append(p.recent[:0], p.recent[1:]...)
	}
	p.epoch, p.seen, p.recent = epoch, now, append(p.recent, next)
	return next.offset, true, nil
}

func (q *streamState) addProducer(id int64) *producer {
	if q.producers == nil {
		q.producers = map[int64]*producer{}
	}
	q.producers[id] = new(producer)
	return q.producers[id]
}

// forgetProducers makes room for another, but keeps those that have a transaction open. It picks the stalest by offset and
// id, since times can tie and replicas must agree.
func (q *streamState) forgetProducers(now int64) {
	stalest, lowest := int64(-1), uint64(math.MaxUint64)
	for id, p := range q.producers {
		var offset uint64
		if len(p.recent) > 0 {
			offset = p.recent[len(p.recent)-1].offset
		}
		switch {
		case q.enlisted[id] != nil:
		case now-p.seen > producerLife:
			delete(q.producers, id)
		case offset < lowest || offset == lowest && id < stalest:
			stalest, lowest = id, offset
		}
	}
	if len(q.producers) >= maxProducers {
		delete(q.producers, stalest)
	}
}

// A ProducerState is what a stream knows of a producer.
type ProducerState struct {
	Producer
	LastSequence int32 // -1 if it has sent nothing in its epoch
	Seen         int64
	// OpenFrom is the first offset of its open transaction, or -1.
	OpenFrom int64
}

// Producers lists the producers that a stream remembers, in no order.
func (s *Shard) Producers(stream uint64) (states []ProducerState, _ error) {
	s.lock()
	defer s.unlock()
	q, err := s.find(stream)
	if err != nil {
		return nil, err
	}
	for id, p := range q.producers {
		state := ProducerState{Producer{id, p.epoch}, -1, p.seen, -1}
		if n := len(p.recent); n > 0 {
			state.LastSequence = (p.recent[n-1].sequence + p.recent[n-1].count - 1) & math.MaxInt32
		}
		if open := q.enlisted[id]; open != nil && open.hasRecords() {
			state.OpenFrom = int64(open.records.From)
		}
		states = append(states, state)
	}
	return states, nil
}

func (q *liveQueue) appendProducers(image []byte) []byte {
	for id, p := range q.producers {
		start := len(image)
		image = record.AppendNumbers(image, kindProducer, q.id, uint64(id), uint64(p.epoch), uint64(p.seen))
		for _, batch := range p.recent {
			image = record.AppendUints(image, uint64(batch.sequence), uint64(batch.count), batch.offset)
		}
		image = record.End(image, start)
	}
	return image
}

func (q *streamState) restoreProducer(fields *record.Reader) error {
	p := q.addProducer(int64(fields.Uint()))
	p.epoch, p.seen = int16(fields.UpTo(math.MaxInt16)), int64(fields.Uint())
	for fields.Len() > 0 {
		p.recent = append(p.recent, producerBatch{int32(fields.UpTo(math.MaxInt32)), int32(fields.UpTo(math.MaxInt32)), fields.Uint()})
	}
	return fields.Done()
}
