package shard

import (
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// A shard recovers in three steps: Restore loads what capture saved, Apply replays the log from there,
// and Start works out what neither of them keeps.

// capture returns the shard's replicated state, for a manifest.
func (s *Shard) capture() *backlog.Image {
	var own []byte
	for _, q := range s.queues {
		q.expireDedup(s.now())
		own = q.appendOwnState(own)
	}
	for name, state := range s.groupMembers.applied {
		own = appendGroupMembers(own, name, state)
	}
	for _, t := range s.transactions {
		own = appendTransaction(own, t)
	}
	return s.store.Capture(s.appendSources(s.appendRelocations(own)))
}

// appendOwnState encodes what a queue has besides its backlogs: de-duplication ids, and its streamState.
func (q *liveQueue) appendOwnState(image []byte) []byte {
	for entry := range q.dedup.logged {
		image = appendDedup(image, q.id, entry)
	}
	image = q.appendProducers(image)
	for _, b := range q.offsets {
		image = appendOffset(image, b)
	}
	if l := q.streamLane(); l.IsStream() && l.First() > 0 {
		image = record.AppendNumbers(image, kindFirstOffset, q.id, l.First())
	}
	return q.appendCleaning(q.appendAborted(q.appendEnlistments(image)))
}

// Restore loads a checkpoint.
func (s *Shard) Restore(at raftgroup.EntryID, image []byte) error {
	s.lock()
	defer s.unlock()
	s.applied, s.saved = at, at
	err := record.Each(image, func(kind record.Kind, fields *record.Reader) error {
		switch kind {
		case kindDedup:
			return s.applyDedup(s.ensure(fields.Uint()), fields)
		case kindGroupMembers:
			return s.applyGroupMembers(fields)
		case kindOffset, kindNegativeOffset:
			return s.applyOffset(kind, s.ensure(fields.Uint()), fields)
		case kindProducer:
			return s.ensure(fields.Uint()).restoreProducer(fields)
		case kindFirstOffset, kindCleaning, kindEnlist, kindPendingOffset, kindAborted:
			return s.applyToStream(kind, s.ensure(fields.Uint()), fields)
		case kindTransaction:
			return s.applyTransaction(fields)
		case kindSource:
			return s.applySource(fields)
		case kindRelocation:
			q := s.ensure(fields.Uint())
			q.relocation = readRelocation(fields)
			return fields.Done()
		case kindCopied:
			return s.applyToLane(kind, fields)
		}
		return s.store.Restore(kind, fields)
	})
	s.findLanes()
	return err
}

// findLanes creates a queue and a lane for each backlog in the store.
func (s *Shard) findLanes() {
	for backlog := range s.store.Queues() {
		s.ensure(backlog.Queue)
		s.lane(backlog.Key)
	}
}

// Start ends recovery on a lone node. wanted has the queues that should exist. A crash may have come between the
// catalog's record of a queue and the shard's, in which case the catalog is right.
func (s *Shard) Start(wanted map[uint64]Definition) {
	s.lock()
	defer s.unlock()
	s.started = true
	for id, q := range s.queues {
		if definition, ok := wanted[id]; ok {
			q.Definition = &definition
			s.rewind(q)
		} else {
			s.dropQueue(q)
		}
	}
	for id, definition := range wanted {
		s.createQueue(id, definition)
	}
}

// rewind derives a recovered queue's leaderState: it works out the counts, and resumes the moves that were under way.
func (s *Shard) rewind(q *liveQueue) {
	q.ready, q.parked, q.serving = tally{}, tally{}, true
	if q.schedule != nil {
		q.schedule.total = tally{}
		q.schedule.filled.Clear(false)
	}
	for _, l := range q.allLanes() {
		if l.IsStream() {
			continue
		}
		leaving := l.Rewind()
		if l.Lane == refusedLane {
			s.moveRefused(l)
			s.retire(l)
			continue
		}
		l.deliveryMark, l.waitedBelow = l.Taken(), l.Next()
		l.bytes.persistent, l.bytes.transient = l.Bytes, 0
		for _, note := range leaving {
			r, reason := Receipt{lane: l, position: note.Position, size: uint32(note.Size), returns: note.Returns}, message.DeathReason(note.DeathReason)
			switch {
			case reason != message.Prepared:
				s.queueMove(&r, reason)
			case s.replicated():
				s.keepPrepared(r)
			default: // it is from a cluster's backup, which has no commit for it
				l.Requeue(r.position, r.returns)
				continue
			}
			l.bytes.persistent -= int64(note.Size)
		}
		l.total.add(l.Ready(), l.bytes.persistent)
		if l.held() && l.Ready() > 0 {
			q.schedule.filled.ReplaceOrInsert(l)
		}
		s.retire(l)
	}
}
