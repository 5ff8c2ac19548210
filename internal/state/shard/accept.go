package shard

import (
	"errors"
	"maps"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// Whoever forwards batches to a shard numbers them, and resends those that have had no reply. The number and the
// verdict are logged in the same entry as the batch, so the next leader recognises a repeat and replies the same.
// Batches are accepted only in order.

// The reasons for which a forwarded batch is not accepted, and should be sent again.
var (
	ErrOutOfOrder = errors.New("an earlier batch has not come")
	ErrSealed     = errors.New("a queue is just changing its shard")
)

// sourceLife is how long a silent source is remembered, in milliseconds.
const sourceLife = 30 * 24 * 60 * 60 * 1000

// A BatchSeq identifies a forwarded batch.
type BatchSeq struct {
	Source uint64
	// Number counts up from 1. The source has had replies to all batches up to Answered.
	Number, Answered uint64
}

// A source is what a shard remembers of one sender of forwarded batches.
type source struct {
	applied, proposed uint64
	time              int64
	refusals          map[uint64][]uint64 // refused tokens by batch number, until the source has had the reply
}

func (s *Shard) source(id uint64) *source {
	if s.sources[id] == nil {
		s.sources[id] = new(source)
	}
	return s.sources[id]
}

// Accept is Submit for a forwarded batch, whose spare capacity it may use, so as to log its bytes without a copy.
//
// Unless it returns an error, done is called once, under the lock. For one source these calls come in order. For a
// returnable batch it is given what ReadReply reads.
func (s *Shard) Accept(seq BatchSeq, forwarded ForwardedBatch, done func(refused []uint64, err error)) error {
	b, remote, err := forwarded.unpack()
	if err != nil {
		return err
	}
	s.lock()
	defer s.unlock()
	if s.follows() {
		return ErrElsewhere
	}
	from := s.source(seq.Source)
	reply := func(err error) { done(from.refusals[seq.Number], err) }
	switch next := max(from.proposed, seq.Answered) + 1; {
	case seq.Number > next:
		return ErrOutOfOrder
	case seq.Number < next && from.applied == from.proposed:
		reply(nil)
		return nil
	case seq.Number < next:
		s.await(reply)
		return nil
	case s.meetsSeal(b, remote), from.applied < from.proposed && s.meetsArrival(b, remote):
		return ErrSealed
	}
	from.proposed = seq.Number

	var v verdict
	strict := b.Mode == Strict
	if strict {
		b.Mode = Atomic
	}
	returnable, answer := b.Returnable, Reply{}
	if returnable {
		answer.Returned, answer.Wait = s.returned(b, forwarded.Revision()), s.pace(b)
	}
	switch {
	case b.Mode != Atomic:
		b.giveBack(answer.Returned)
	case !s.canSettleRemote(remote, strict):
		v.refused, answer.Returned = []uint64{NotHeld}, nil
	case answer.Returned == nil && len(b.guards) > 0:
		v.refused = s.wouldRefuse(b)
	}
	if v.refused != nil || b.Mode == Atomic && answer.Returned != nil {
		*b = Batch{}
	} else {
		v = s.checkGuards(b)
		s.settle(s.resolveRemote(s.redirectSettlements(remote)), &v)
	}
	if returnable {
		answer.Refused = v.refused
		v.refused = answer.numbers()
	}
	s.finishRemovals()
	s.listTargetLanes(b)
	sourceRecord := appendSource(nil, seq, s.now(), v.refused)
	if !s.durable() {
		s.enqueueAtOnce(b, v)
		reply(s.apply(sourceRecord, false))
		return nil
	}
	s.records = append(s.records, sourceRecord...)
	var entry []byte
	if b.unpooled {
		entry = b.records
	}
	s.proposeBatch(b, entry, v)
	urgency := s.urgency
	s.await(reply)
	if len(b.records) == 0 && b.Mode != Atomic && v.refused == nil {
		s.urgency = max(urgency, background) // as a rule nobody waits for an ack
	}
	return nil
}

func appendSource(b []byte, seq BatchSeq, time int64, refused []uint64) []byte {
	start := len(b)
	return record.End(record.AppendUints(record.AppendNumbers(b, kindSource, seq.Source, seq.Number, seq.Answered, uint64(time)), refused...), start)
}

func (s *Shard) applySource(fields *record.Reader) error {
	seq, time := BatchSeq{fields.Uint(), fields.Uint(), fields.Uint()}, int64(fields.Uint())
	if seq.Number == 1 {
		maps.DeleteFunc(s.sources, func(_ uint64, old *source) bool { return old.applied == old.proposed && time-old.time > sourceLife })
	}
	from := s.source(seq.Source)
	from.applied, from.proposed, from.time = seq.Number, max(from.proposed, seq.Number), time
	maps.DeleteFunc(from.refusals, func(number uint64, _ []uint64) bool { return number <= seq.Answered })
	for fields.Len() > 0 {
		if from.refusals == nil {
			from.refusals = map[uint64][]uint64{}
		}
		from.refusals[seq.Number] = append(from.refusals[seq.Number], fields.Uint())
	}
	return fields.Done()
}

// appendSources encodes the sources for a manifest.
func (s *Shard) appendSources(image []byte) []byte {
	for id, from := range s.sources {
		for number, refused := range from.refusals {
			image = appendSource(image, BatchSeq{Source: id, Number: number}, from.time, refused)
		}
		if from.applied > 0 {
			image = appendSource(image, BatchSeq{Source: id, Number: from.applied}, from.time, nil)
		}
	}
	return image
}
