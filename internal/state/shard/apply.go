package shard

import (
	"bytes"
	"math"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/storage/pack"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// A message is normally copied into its lane's block, where it costs the garbage collector nothing and pins no batch.
// It is held by reference if it is large, or has at least sharedMessage bytes and goes to several queues.
const (
	// LargeMessage is the size from which a delivered message is immutable, and may be kept.
	LargeMessage  = 64 << 10
	sharedMessage = 512
)

type target struct {
	lane      *lane
	transient bool
}

// Apply carries out a committed log entry.
func (s *Shard) Apply(entry raftgroup.Entry) error {
	s.lock()
	p, ours := entry.Context.(*proposal)
	if ours {
		s.appends = p.appends
	}
	err := s.apply(entry.Data, !ours || !p.pooled)
	s.applied, s.appends = entry.EntryID, nil
	s.applies.Broadcast()
	if ours && err == nil {
		s.complete(p)
	}
	// Nothing else bounds memory here: a replay has no publisher to hold back, and a remote one only feels a slow log.
	mustSpill := (!s.started || s.replicated()) && s.options.Budget.OverdrawnBy(s.store.Dirty())
	s.unlock()
	if err == nil && mustSpill {
		err = s.Flush()
		if vfs.IsTransient(err) {
			return nil
		}
	}
	return err
}

// apply carries out a batch of records. If the batch is immutable, messages may keep pointing into it.
func (s *Shard) apply(batch []byte, immutable bool) error {
	keepFrom := len(batch) + 1
	if immutable {
		keepFrom = len(batch) / 2 // a message may pin as much again as its own size
	}
	for len(batch) > 0 {
		kind, payload, rest, err := record.Next(batch)
		if err != nil {
			return err
		}
		switch fields := record.NewReader(payload); kind {
		case kindEnqueue, kindImport:
			err = s.applyEnqueue(&fields, keepFrom, kind == kindImport)
		case kindCreate, kindDrop, kindDropCopy:
			err = s.applyToQueue(kind, &fields)
		case kindRemove, kindAdvance, kindMark, kindNote, kindExtentLimits, kindTrim, kindRetire, kindCopied, kindImportNote, kindStreamStart,
			kindImportAt:
			err = s.applyToLane(kind, &fields)
		case kindDedup:
			err = s.applyDedup(s.lookup(fields.Uint()), &fields)
		case kindSection:
			err = s.applySection(&fields, keepFrom)
		case kindAppend:
			err = s.applyAppend(&fields, keepFrom)
		case kindFirstOffset, kindClean, kindCleaning, kindEnlist, kindEndTransaction, kindPendingOffset, kindAborted:
			err = s.applyToStream(kind, s.lookup(fields.Uint()), &fields)
		case kindTransaction:
			err = s.applyTransaction(&fields)
		case kindGroupMembers:
			err = s.applyGroupMembers(&fields)
		case kindOffset, kindNegativeOffset:
			err = s.applyOffset(kind, s.lookup(fields.Uint()), &fields)
		case kindSource:
			err = s.applySource(&fields)
		case kindRelocateOut:
			err = s.applyRelocateOut(s.lookup(fields.Uint()), &fields)
		case kindRelocateIn:
			err = s.applyRelocateIn(s.ensure(fields.Uint()), &fields)
		case kindLaneStates:
			err = s.applyLaneStates(s.lookup(fields.Uint()), &fields)
		case kindProducer:
			err = s.ensure(fields.Uint()).restoreProducer(&fields)
		default:
			err = record.UnknownKind(kind)
		}
		if err != nil {
			return err
		}
		batch = rest
	}
	return nil
}

// readEnqueue decodes an enqueue record, and leaves the message's lanes in s.targets. size is the length of its body.
func (s *Shard) readEnqueue(fields *record.Reader, keepFrom int) (stored message.Stored, shared *pack.Shared, size int, _ error) {
	s.targets = s.targets[:0]
	for range fields.Count() {
		if key, flags := readTarget(fields); flags&flagVoid == 0 {
			if l := s.lane(key); l != nil {
				s.targets = append(s.targets, target{l, flags&flagTransient != 0})
			}
		}
	}
	size = fields.UpTo(math.MaxInt32)
	stored = fields.Take(fields.Len())
	if len(stored)-size < message.MinOverhead {
		return nil, nil, 0, record.ErrMalformed
	}
	if len(stored) >= LargeMessage || len(stored) >= sharedMessage && len(s.targets) > 1 {
		if len(stored) < keepFrom {
			stored = bytes.Clone(stored)
		}
		shared = &pack.Shared{Data: stored}
	}
	return stored, shared, size, nil
}

func (s *Shard) applyEnqueue(fields *record.Reader, keepFrom int, imported bool) error {
	stored, shared, size, err := s.readEnqueue(fields, keepFrom)
	if err != nil {
		return err
	}
	for _, t := range s.targets {
		l, q := t.lane, t.lane.owner
		switch {
		case q.serving:
		case t.transient && !s.started:
			l.Advance(l.Next() + 1) // it did not survive the restart
			continue
		case q.relocation.stage == relocated && !imported:
			s.applyForward(q.relocation.to, appendCopy(nil, kindEnqueue, l.Key, stored))
			continue
		case q.id >= firstOutbox:
			size = 0 // nobody counts its bytes
			notify.Signal(s.options.Outgoing)
		}
		switch {
		case l.IsStream():
			if !kafkabatch.WellFormed(stored) {
				return record.ErrMalformed
			}
			l.appendToStream(stored, shared)
		case l.Lane == refusedLane:
			l.Append(stored, shared, t.transient)
			if !t.transient {
				l.Bytes += int64(size)
			}
			if q.serving && !q.closed {
				s.moveRefused(l)
			}
		default:
			l.Append(stored, shared, t.transient)
			l.count(1, size, t.transient)
			if !t.transient {
				l.Bytes += int64(size)
			}
			if len(q.selections) > 0 {
				l.noteArrival(stored)
			}
			if l.held() {
				s.noteHeld(l, stored)
				q.recent.Active = s.now()
			}
			if l.held() || stored.HasTTL() {
				l.noteTimed()
			}
		}
		if q.serving && !l.held() && !l.retried() {
			q.traffic[counters.Publish]++
			if arrived := stored.Time(); arrived != q.recent.Arrived {
				q.recent.Arrived, q.recent.DeadLetters, q.recent.Active = arrived, stored.Died(), s.now()
			}
		}
		s.wake(q)
	}
	return nil
}

func (s *Shard) applyToQueue(kind record.Kind, fields *record.Reader) error {
	id := fields.Uint()
	switch q := s.lookup(id); {
	case kind == kindCreate:
		s.ensure(id)
	case q == nil:
	case kind == kindDrop:
		s.applyDrop(q)
	case q.relocation.arriving:
		s.dropCopy(q)
	}
	return fields.Done()
}

func (s *Shard) applyDrop(q *liveQueue) {
	for _, l := range q.allLanes() {
		s.store.Drop(l.Queue)
	}
	s.dropOwnState(q)
	delete(s.queues, q.id)
	s.lastLookup, q.closed = nil, true
}

func (s *Shard) applyToStream(kind record.Kind, q *liveQueue, fields *record.Reader) error {
	if q == nil || !q.streamLane().IsStream() {
		return nil
	}
	switch kind {
	case kindFirstOffset:
		s.applyFirstOffset(q, fields.Uint())
	case kindClean:
		s.applyClean(q, fields)
	case kindCleaning:
		s.restoreCleaning(q, fields)
	case kindEnlist:
		s.applyEnlist(q, fields)
	case kindEndTransaction:
		s.applyEndTransaction(q, fields)
	case kindPendingOffset:
		return q.applyPendingOffset(fields)
	case kindAborted:
		q.restoreAborted(fields)
	}
	return fields.Done()
}

func (s *Shard) applyToLane(kind record.Kind, fields *record.Reader) error {
	l := s.lane(backlog.Key{Queue: fields.Uint(), Lane: fields.Uint()})
	if l == nil {
		return nil
	}
	switch kind {
	case kindRemove:
		l.Bytes -= int64(fields.Uint())
		for fields.Len() > 0 {
			from, count := fields.Uint(), fields.Uint()
			if from+count <= from {
				return record.ErrMalformed
			}
			l.Remove(backlog.Range{From: from, To: from + count})
		}
		s.retire(l)
		if l.Key.Queue >= firstOutbox {
			s.outboxProgress.Broadcast()
		}
	case kindRetire:
		l.retiring = false
		if l.held() && l.Empty() {
			s.dropLane(l)
		}
	case kindCopied:
		l.copied = fields.Uint()
	case kindImportAt:
		s.applyImportAt(l, fields.Uint())
	case kindImportNote:
		l.applyImportNote(fields)
	case kindStreamStart:
		l.Resume(backlog.PlaceAt(fields.Uint(), fields.Uint()))
	case kindAdvance:
		if next := fields.Uint(); !l.IsStream() || l.Empty() { // a stream has no gaps
			l.Advance(next)
			l.owner.wakePullers()
		}
	case kindMark:
		s.applyMark(l, fields.Uint())
	case kindNote:
		l.Annotate(backlog.ReadNote(fields))
	case kindExtentLimits:
		l.ExtentLimits = backlog.ReadExtentLimits(fields)
	case kindTrim:
		s.applyTrim(l, fields)
	}
	return fields.Done()
}
