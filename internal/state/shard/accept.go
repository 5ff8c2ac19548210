package shard

import (
	"errors"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// Whoever ships to a shard numbers the shipments, and sends again those that it has had no answer to.
// The number is logged in the same entry as the batch, with the verdict, so whichever replica leads
// next knows a repeat and gives it the same answer. Nothing is taken out of order.

// The reasons for which a shipment is not accepted, and should be sent again.
var (
	ErrOutOfOrder = errors.New("an earlier shipment has not come")
	ErrSealed     = errors.New("a queue is about to arrive in another shard")
)

// sourceLife is how long a silent source is remembered, in milliseconds.
const sourceLife = 30 * 24 * 60 * 60 * 1000

// BatchSeq names a shipment.
type BatchSeq struct {
	Source uint64
	// Number counts up from 1. The source has had answers to all up to Answered.
	Number, Answered uint64
}

type source struct {
	applied, proposed uint64
	time              int64
	refusals          map[uint64][]uint64 // by number, of those that may not have been answered
}

func (s *Shard) source(id uint64) *source {
	if s.sources[id] == nil {
		s.sources[id] = new(source)
	}
	return s.sources[id]
}

// Accept is Submit for a shipment. Unless it gives an error, done is called once, under the lock. For
// one source such calls come in order.
func (s *Shard) Accept(w BatchSeq, forwarded ForwardedBatch, done func(refused []uint64, err error)) error {
	b, remote, err := forwarded.unpack()
	if err != nil {
		return err
	}
	s.lock()
	defer s.unlock()
	if s.follows() {
		return ErrElsewhere
	}
	from := s.source(w.Source)
	answer := func(err error) { done(from.refusals[w.Number], err) }
	switch next := max(from.proposed, w.Answered) + 1; {
	case w.Number > next:
		return ErrOutOfOrder
	case w.Number < next && from.applied == from.proposed:
		answer(nil)
		return nil
	case w.Number < next:
		s.await(answer)
		return nil
	case s.sealedQueues > 0 && slices.ContainsFunc(b.targets, func(t Target) bool { q := s.lookup(t.Queue); return q != nil && q.sealed }):
		return ErrSealed
	}
	from.proposed = w.Number

	var v verdict
	strict := b.Mode == Strict
	if strict {
		b.Mode = Atomic
	}
	if b.Mode == Atomic && !s.canSettleRemote(remote, strict) {
		v.refused = []uint64{NotHeld}
	} else if b.Mode == Atomic && len(b.guards) > 0 {
		v.refused = s.wouldRefuse(b)
	}
	if v.refused != nil {
		*b = Batch{}
	} else {
		v = s.admit(b)
		s.settle(s.resolveRemote(remote), &v)
	}
	s.finishRemovals()
	s.listTargetLanes(b)
	sourceRecord := appendSource(nil, w, s.now(), v.refused)
	if !s.durable() {
		s.enqueueAtOnce(b, v)
		answer(s.apply(sourceRecord, false))
		return nil
	}
	s.records = append(s.records, sourceRecord...)
	var entry []byte
	if b.unpooled {
		entry = b.records
	}
	s.proposeBatch(b, entry, v)
	urgency := s.urgency
	s.await(answer)
	if len(b.records) == 0 && b.Mode != Atomic && v.refused == nil {
		s.urgency = max(urgency, background) // as a rule nobody waits for an ack
	}
	return nil
}

func appendSource(b []byte, w BatchSeq, time int64, refused []uint64) []byte {
	start := len(b)
	return record.End(record.AppendUints(record.AppendNumbers(b, kindSource, w.Source, w.Number, w.Answered, uint64(time)), refused...), start)
}

func (s *Shard) applySource(fields *record.Reader) error {
	w, time := BatchSeq{fields.Uint(), fields.Uint(), fields.Uint()}, int64(fields.Uint())
	if w.Number == 1 {
		maps.DeleteFunc(s.sources, func(_ uint64, old *source) bool { return old.applied == old.proposed && time-old.time > sourceLife })
	}
	from := s.source(w.Source)
	from.applied, from.proposed, from.time = w.Number, max(from.proposed, w.Number), time
	maps.DeleteFunc(from.refusals, func(number uint64, _ []uint64) bool { return number <= w.Answered })
	for fields.Len() > 0 {
		if from.refusals == nil {
			from.refusals = map[uint64][]uint64{}
		}
		from.refusals[w.Number] = append(from.refusals[w.Number], fields.Uint())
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
