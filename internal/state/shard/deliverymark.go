package shard

import (
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// After a crash, a message that a consumer has seen must be flagged as redelivered, and yet a delivery should not cost
// a sync. So the log holds a delivery mark for each lane, which runs ahead of the deliveries: a persistent message is
// delivered only from below the committed mark, and recovery flags everything below it. The mark advances by a stride,
// in the background, when half of the last stride is used. The stride doubles whenever a delivery has to wait, so it
// converges on the number of deliveries during one sync, and few messages are flagged without cause.
const (
	maxStride = 1 << 16
	// assumedPrefetch stands in for the prefetch of a consumer that has none.
	assumedPrefetch = 512
)

// mayDeliver says whether an item is below the delivery mark. If not, it proposes a higher one, which wakes the queue.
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

// retractMark pulls the mark back when the last consumer leaves, so that a crash does not flag what then piles up.
func (s *Shard) retractMark(l *lane) {
	l.stride, l.awaitsMark = 0, false
	if !l.markPending && l.Taken() < l.deliveryMark {
		l.deliveryMark = l.Taken()
		s.proposeMark(l, l.deliveryMark)
	}
}

// proposeMark must not be called while another mark is pending: a lower one could then commit after deliveries had been
// made under a higher one.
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
