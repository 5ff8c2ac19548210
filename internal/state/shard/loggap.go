package shard

import (
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// A message's position is not logged, but follows from all that came before it. So once an entry has been lost, an
// offline shard gives later messages other positions than its node did, and a record that names a position could hit
// the wrong message. Such records are applied only to the positions that a lane had used before the gap. Acked messages
// may then come back, but none is removed in another's place.

// MarkLogGap records that log entries have been lost at this point. queues are the catalog's.
func (o *Offline) MarkLogGap(queues map[uint64]Definition) {
	first := o.trustedBelow == nil
	o.queues = queues
	if first {
		o.trustedBelow, o.trustedOffsets, o.shard.afterLogGap = map[*lane]uint64{}, map[*lane]uint64{}, true
	}
	for _, q := range o.shard.queues {
		q.producers = nil // or all their later batches would be out of sequence
		for _, open := range q.enlisted {
			open.Number = anyNumber // its end, and the next one's beginning, may be lost
		}
		for _, l := range q.allLanes() {
			if first {
				o.trustedBelow[l], o.trustedOffsets[l] = l.Next(), l.End().Offset
			}
		}
	}
}

// Rebuild fills an empty shard, whose manifest is lost, from its packs. No position in the log is trusted afterwards.
func (o *Offline) Rebuild(queues map[uint64]Definition, damaged func(error) error) error {
	o.MarkLogGap(queues)
	s := o.shard
	err := s.store.Rebuild(backlog.Rebuild{
		ExtentLimits: func(key backlog.Key) (limits backlog.ExtentLimits) {
			if stream := queues[key.Queue].Stream; stream != nil && key.Lane == 0 {
				limits = stream.ExtentLimits()
			}
			return limits
		},
		Measure: func(m message.Stored) (uint64, int64) { return kafkabatch.Span(m), kafkabatch.LatestTimestamp(m) },
		Damaged: damaged,
	})
	s.findLanes()
	s.lock()
	defer s.unlock()
	for _, q := range s.queues {
		if err == nil && q.streamLane().IsStream() {
			err = s.rebuildTransactions(q)
		}
	}
	return err
}

// rebuildTransactions reads a stream, to tell from its markers which transactions were aborted and which are open.
func (s *Shard) rebuildTransactions(q *liveQueue) error {
	l := q.streamLane()
	for at := l.Front(); at.Position < l.Next(); at = l.Align(at) {
		peek := l.PlanCopy(at.Position)
		if err := peek.Run(); err != nil {
			return err
		}
		for _, item := range peek.Items {
			next := at.After(kafkabatch.Span(item.Message))
			if batch := kafkabatch.Of(item.Message); batch != nil && batch.IsTransactional() {
				s.rebuildTransaction(q, batch, backlog.Range{From: at.Offset, To: next.Offset})
			}
			at = next
		}
		peek.Close()
	}
	return nil
}

func (s *Shard) rebuildTransaction(q *liveQueue, batch kafkabatch.Batch, offsets backlog.Range) {
	id, epoch, _ := batch.Producer()
	switch open := q.enlisted[id]; {
	case !batch.IsMarker() && open == nil:
		s.enlist(q, TransactionRef{Producer{id, epoch}, anyNumber}).records = offsets
		q.findOpenFrom()
	case !batch.IsMarker():
		open.records.To = offsets.To
	case open != nil:
		s.discharge(q, open)
		if !batch.Commits() {
			q.addAborted(open, offsets.From)
		}
	}
}

// Apply carries out a log entry, as far as it can be trusted.
func (o *Offline) Apply(entry []byte) error {
	s := o.shard
	if o.trustedBelow == nil {
		return s.Apply(raftgroup.Entry{Data: entry})
	}
	s.lock()
	defer s.unlock()
	for len(entry) > 0 {
		kind, payload, rest, err := record.Next(entry)
		if err == nil {
			fields := record.NewReader(payload)
			err = s.apply(o.trustedPart(entry[:len(entry)-len(rest)], kind, &fields), false)
		}
		entry = rest
		if err != nil {
			return err
		}
	}
	return nil
}

// trustedPart returns the part of a record that is safe to apply after a log gap.
func (o *Offline) trustedPart(whole []byte, kind record.Kind, fields *record.Reader) []byte {
	s := o.shard
	switch kind {
	case kindEnqueue, kindAppend, kindImport:
		for range fields.Count() {
			if key, _ := readTarget(fields); s.queues[key.Queue] == nil { // its creation may have been lost
				s.adopt(key.Queue, o.queues[key.Queue])
			}
		}
	case kindOffset, kindNegativeOffset, kindPendingOffset: // its group could skip messages
		return nil
	case kindFirstOffset:
		if l := s.lane(backlog.Key{Queue: fields.Uint()}); l != nil && fields.Uint() > o.trustedOffsets[l] {
			return nil
		}
	case kindClean:
		return nil
	case kindRemove, kindNote, kindTrim, kindExtentLimits:
		l := s.lane(backlog.Key{Queue: fields.Uint(), Lane: fields.Uint()})
		switch {
		case l == nil:
		case kind == kindRemove:
			return o.trustedRemoval(l, fields)
		case kind == kindExtentLimits && !l.IsStream() && !l.Empty(), kind == kindNote && fields.Uint() >= o.trustedBelow[l], kind == kindTrim && fields.Uint() > o.trustedBelow[l]:
			return nil
		}
	}
	return whole
}

// trustedRemoval cuts a remove record down to the trusted positions. It omits the bytes, which Export counts afresh.
func (o *Offline) trustedRemoval(l *lane, fields *record.Reader) []byte {
	var ranges []backlog.Range
	for fields.Uint(); fields.Len() > 0; {
		if from, count := fields.Uint(), fields.Uint(); from < o.trustedBelow[l] {
			ranges = append(ranges, backlog.Range{From: from, To: min(from+count, o.trustedBelow[l])})
		}
	}
	return appendRemove(nil, l.Key, ranges, 0)
}

// CountInDamagedEntry counts the messages for each queue in an entry that is damaged, as far as that can be read.
func CountInDamagedEntry(entry []byte) map[uint64]int {
	messages := map[uint64]int{}
	_ = record.Each(entry, func(kind record.Kind, fields *record.Reader) error {
		if kind == 0 || kind > lastKind {
			return record.ErrMalformed
		} else if kind != kindEnqueue && kind != kindAppend {
			return nil
		}
		var queues []uint64
		for range fields.Count() {
			if key, flags := readTarget(fields); flags&(flagVoid|flagTransient) == 0 {
				queues = append(queues, key.Queue)
			}
		}
		size, n := fields.UpTo(len(entry)), 1
		if stored := fields.Take(fields.Len()); len(stored)-size < message.MinOverhead {
			return record.ErrMalformed
		} else if kind == kindAppend {
			n = kafkabatch.EstimateCount(stored[len(stored)-size:])
		}
		for _, id := range queues {
			messages[id] += n
		}
		return nil
	})
	return messages
}
