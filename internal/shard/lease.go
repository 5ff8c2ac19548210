package shard

import (
	"github.com/usagi-mq/usagi/internal/queue"
	"github.com/usagi-mq/usagi/internal/record"
)

// After a crash, redelivered must not be false on a message that a consumer has seen, and yet a
// delivery should not cost a sync. So the log holds a mark for each queue that runs ahead of its
// deliveries: a persistent message goes out only below the committed mark, the queue's lease, and
// recovery flags everything below it. The mark moves in strides and is renewed in the background
// when half used. A stride doubles whenever a delivery had to wait, so it settles near the number
// of messages that go out during one sync, and few are flagged without cause.
const (
	maxStride = 1 << 16
	// openWindow stands in for the prefetch of a consumer that has none.
	openWindow = 512
)

// leased says whether an item may go to a consumer now. If not, the queue is woken when it may.
func (s *Shard) leased(q *liveQueue, item *queue.Item, c *Consumer) bool {
	if item.Transient || item.Position < q.lease {
		return true
	}
	if !q.starved {
		window := uint32(c.Prefetch)
		if window == 0 {
			window = openWindow
		}
		q.starved, q.stride = true, min(2*max(q.stride, window), maxStride)
	}
	if !q.marking {
		s.proposeMark(q, max(q.backlog.Taken(), item.Position)+uint64(q.stride))
	}
	s.urgency = awaited
	return false
}

func (s *Shard) renewLease(q *liveQueue) {
	if taken := q.backlog.Taken(); q.stride > 0 && !q.marking && taken+uint64(q.stride/2) > q.lease {
		s.proposeMark(q, taken+uint64(q.stride))
	}
}

// returnLease pulls the mark back when the last consumer leaves, so that a crash does not flag
// the messages that then pile up.
func (s *Shard) returnLease(q *liveQueue) {
	if q.stride, q.starved = 0, false; !q.marking && q.backlog.Taken() < q.lease {
		q.lease = q.backlog.Taken()
		s.proposeMark(q, q.lease)
	}
}

// proposeMark is for a queue with no other mark under way: were there two, a lower one could
// commit after deliveries had been made under a higher.
func (s *Shard) proposeMark(q *liveQueue, mark uint64) {
	q.marking = true
	s.propose(record.AppendNumbers(s.scratch[:0], kindMark, q.backlog.ID, mark), background)
}

func (s *Shard) applyMark(q *liveQueue, mark uint64) {
	q.backlog.Mark, q.lease, q.marking, q.starved = mark, mark, false, false
	s.wake(q)
}

// Quiesce makes every mark exact, for the checkpoint that ends a clean stop. Nothing may be
// delivered or committed afterwards.
func (s *Shard) Quiesce() {
	s.lock()
	defer s.unlock()
	for _, q := range s.queues {
		q.backlog.Mark = q.backlog.Taken()
	}
	s.saved.Index = 0
}
