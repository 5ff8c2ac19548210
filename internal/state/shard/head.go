package shard

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// headsBudget is how long one call of Heads may go on reading blocks. What it has read is remembered, so the next call
// gets further.
const headsBudget = 500 * time.Millisecond

// A Head describes the front of a queue.
type Head struct {
	// Arrived is when the oldest ready message arrived, in Unix milliseconds, or zero if there is none.
	Arrived int64
	// Timestamp is that property of the first ready message, or of the first unacked one if that is lower. It is zero if
	// neither has one. Of several priorities, the highest that has one counts.
	Timestamp uint64
}

// A sighting is what was read of the message at a position. It is zero if nothing was.
type sighting struct {
	position uint64
	Head
}

// sightings spare a lane from reading a message twice.
type sightings struct{ ready, taken sighting }

// Head describes the front of a queue. It reads a block only for a message that is not in memory, and that no earlier
// call has seen.
func (s *Shard) Head(id uint64) Head { return s.head(id, true) }

// Heads is Head for many queues. It leaves out those that have nothing to tell, and those whose blocks it had no time
// to read.
func (s *Shard) Heads(ids []uint64) map[uint64]Head {
	heads, began := map[uint64]Head{}, time.Now()
	for _, id := range ids {
		if head := s.head(id, time.Since(began) < headsBudget); head != (Head{}) {
			heads[id] = head
		}
	}
	return heads
}

// head takes the lock.
func (s *Shard) head(id uint64, mayRead bool) (head Head) {
	s.lock()
	defer s.unlock()
	q, err := s.find(id)
	if err != nil {
		return Head{}
	}
	for _, l := range slices.Clone(q.lanes) {
		ready, known := s.firstReady(l, mayRead)
		taken, alsoKnown := s.firstTaken(l, mayRead)
		if !known || !alsoKnown {
			return Head{}
		}
		head.Arrived = earliest(head.Arrived, ready.Arrived)
		if head.Timestamp == 0 {
			head.Timestamp = earliest(ready.Timestamp, taken.Timestamp)
		}
	}
	return head
}

// earliest takes zero for no time at all.
func earliest[T int64 | uint64](a, b T) T {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// firstReady may release the lock.
func (s *Shard) firstReady(l *lane, mayRead bool) (_ Head, known bool) {
	item := backlog.Item{Position: l.Front().Position}
	switch {
	case l.owner.closed || l.Empty() || !l.IsStream() && l.Ready() == 0:
		return Head{}, true
	case !l.IsStream():
		l.FirstReady(&item)
	}
	return s.sight(l, &item, false, mayRead)
}

// firstTaken finds a message only if it is the first of its lane. It may release the lock.
func (s *Shard) firstTaken(l *lane, mayRead bool) (_ Head, known bool) {
	var item backlog.Item
	if l.owner.closed || l.IsStream() || l.owner.unacked.count == 0 || !l.FirstIfTaken(&item) {
		return Head{}, true
	}
	return s.sight(l, &item, true, mayRead)
}

// sight describes one of a lane's messages. It releases the lock if it has to read a block.
func (s *Shard) sight(l *lane, item *backlog.Item, taken, mayRead bool) (_ Head, known bool) {
	if l.sightings == nil {
		l.sightings = new(sightings)
	}
	last := &l.sightings.ready
	if taken {
		last = &l.sightings.taken
	}
	switch {
	case item.Message != nil:
		*last = sighting{item.Position, headOf(item.Message)}
	case last.Arrived != 0 && last.position == item.Position:
	case !mayRead:
		return Head{}, false
	default:
		peek := l.PlanPeek(backlog.Range{From: item.Position, To: item.Position + 1}, taken)
		defer peek.Close()
		s.unlock()
		err := peek.Run()
		s.lock()
		if err != nil {
			return Head{}, false // the error is reported when the message is needed
		}
		*last = sighting{item.Position, headOf(peek.Items[0].Message)}
	}
	return last.Head, true
}

func headOf(stored message.Stored) Head {
	head := Head{Arrived: stored.Time()}
	if stored.IsBatch() {
		return head
	}
	_, properties, _ := stored.Parts()
	if timestamp := message.Timestamp(properties); timestamp != nil {
		head.Timestamp = binary.BigEndian.Uint64(timestamp)
	}
	return head
}
