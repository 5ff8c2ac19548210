package shard

import (
	"bytes"

	"github.com/usagi-mq/usagi/internal/pack"
	"github.com/usagi-mq/usagi/internal/queue"
	"github.com/usagi-mq/usagi/internal/record"
	"github.com/usagi-mq/usagi/internal/replica"
	"github.com/usagi-mq/usagi/internal/vfs"
)

// A message is copied into its queue's block, where it costs the collector nothing and pins no
// batch, unless it is large, or goes to several queues and is large enough to be worth sharing.
const (
	// LargeMessage is the size from which a delivered message is immutable, and may be kept.
	LargeMessage  = 64 << 10
	sharedMessage = 512
)

type target struct {
	queue     *liveQueue
	transient bool
}

// Restore loads a checkpoint.
func (s *Shard) Restore(image []byte) error {
	s.lock()
	defer s.unlock()
	if err := s.store.Restore(image); err != nil {
		return err
	}
	for backlog := range s.store.Queues() {
		s.ensure(backlog.ID)
	}
	return nil
}

// Apply takes a committed entry.
func (s *Shard) Apply(entry replica.Entry) error {
	s.lock()
	err := s.apply(entry.Data, true)
	s.applied = entry.Position
	if p, ours := entry.Context.(*proposal); ours && err == nil {
		s.complete(p)
	}
	recovering := !s.started
	s.unlock()
	if err == nil && recovering && s.options.Budget.Exhausted() {
		// No publisher can be held back during replay, so it spills in line.
		if err = s.Flush(); vfs.IsTransient(err) {
			return nil
		}
	}
	return err
}

// apply takes a batch of records. If it is immutable, messages may go on pointing into it.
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
		fields := record.NewReader(payload)
		if kind == kindEnqueue {
			err = s.applyEnqueue(&fields, keepFrom)
		} else {
			err = s.applyToQueue(kind, &fields)
		}
		if err != nil {
			return err
		}
		batch = rest
	}
	return nil
}

func (s *Shard) applyEnqueue(fields *record.Reader, keepFrom int) error {
	s.targets = s.targets[:0]
	for range fields.Count() {
		t := Target(fields.Uint())
		if q := s.lookup(t.queue()); q != nil {
			s.targets = append(s.targets, target{q, t.transient()})
		}
	}
	stored := fields.Take(fields.Len())
	if len(stored) == 0 {
		return record.ErrMalformed
	}
	var shared *pack.Shared
	if len(stored) >= LargeMessage || len(stored) >= sharedMessage && len(s.targets) > 1 {
		if len(stored) < keepFrom {
			stored = bytes.Clone(stored)
		}
		shared = &pack.Shared{Data: stored}
	}
	for _, t := range s.targets {
		if backlog := t.queue.backlog; t.transient && !s.started {
			backlog.Advance(backlog.Next() + 1) // it did not survive the restart
		} else {
			backlog.Append(stored, shared, t.transient)
			s.wake(t.queue)
		}
	}
	return nil
}

func (s *Shard) applyToQueue(kind record.Kind, fields *record.Reader) error {
	id := fields.Uint()
	q := s.lookup(id)
	switch kind {
	case kindCreate:
		s.ensure(id)
	case kindDrop:
		if q != nil {
			s.applyDrop(q)
		}
	case kindSettle:
		for fields.Len() > 0 {
			from, count := fields.Uint(), fields.Uint()
			if from+count <= from {
				return record.ErrMalformed
			}
			if q != nil {
				q.backlog.Settle(queue.Range{From: from, To: from + count})
			}
		}
	case kindAdvance:
		if next := fields.Uint(); q != nil {
			q.backlog.Advance(next)
		}
	case kindMark:
		if mark := fields.Uint(); q != nil {
			s.applyMark(q, mark)
		}
	default:
		return record.UnknownKind(kind)
	}
	return fields.Done()
}

func (s *Shard) applyDrop(q *liveQueue) {
	s.store.Drop(q.backlog)
	delete(s.queues, q.backlog.ID)
	s.recent = nil
}
