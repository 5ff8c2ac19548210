package shard

import (
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// After a crash, redelivered must not be false on a message that a consumer has seen, and yet a
// delivery should not cost a sync. So the log holds a mark for each lane that runs ahead of its
// deliveries: a persistent message goes out only below the committed mark, the lane's lease, and
// recovery flags everything below it. The mark moves in strides and is renewed in the background
// when half used. A stride doubles whenever a delivery had to wait, so it settles near the number
// of messages that go out during one sync, and few are flagged without cause.
const (
	maxStride = 1 << 16
	// assumedPrefetch stands in for the prefetch of a consumer that has none.
	assumedPrefetch = 512
)

// mayDeliver says whether an item may go to a consumer now. If not, its queue is woken when it may.
func (s *Shard) mayDeliver(l *lane, item *backlog.Item, c *Consumer) bool {
	if item.Transient || item.Position < l.deliveryMark {
		return true
	}
	if !l.awaitsMark {
		window := uint32(c.Prefetch)
		if window == 0 {
			window = assumedPrefetch
		}
		l.awaitsMark, l.stride = true, min(2*max(l.stride, window), maxStride)
	}
	if !l.markPending {
		s.proposeMark(l, max(l.Taken(), item.Position)+uint64(l.stride))
	}
	s.urgency = awaited
	return false
}

func (s *Shard) renewMark(l *lane) {
	if taken := l.Taken(); l.stride > 0 && !l.markPending && taken+uint64(l.stride/2) > l.deliveryMark {
		s.proposeMark(l, taken+uint64(l.stride))
	}
}

// retractMark pulls the mark back when the last consumer leaves, so that a crash does not flag
// the messages that then pile up.
func (s *Shard) retractMark(l *lane) {
	l.stride, l.awaitsMark = 0, false
	if !l.markPending && l.Taken() < l.deliveryMark {
		l.deliveryMark = l.Taken()
		s.proposeMark(l, l.deliveryMark)
	}
}

// proposeMark is for a lane with no other mark under way: were there two, a lower one could
// commit after deliveries had been made under a higher.
func (s *Shard) proposeMark(l *lane, mark uint64) {
	l.markPending = true
	s.records = record.AppendNumbers(s.records, kindMark, l.Key.Queue, l.Lane, mark)
}

func (s *Shard) applyMark(l *lane, mark uint64) {
	l.Mark, l.deliveryMark, l.markPending, l.awaitsMark = mark, mark, false, false
	s.wake(l.owner)
}

// Quiesce makes every mark exact, for the checkpoint that ends a clean stop. Nothing may be
// delivered or committed afterwards.
func (s *Shard) Quiesce() {
	s.lock()
	defer s.unlock()
	for _, q := range s.queues {
		for _, l := range q.lanes {
			l.Mark = l.Taken()
		}
	}
	s.saved.Index = 0
}
