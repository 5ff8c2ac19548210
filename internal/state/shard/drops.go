package shard

import (
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// CauseOf returns the drop cause for a message that dies in a queue with no dead-letter exchange.
func CauseOf(reason message.DeathReason) drops.Cause {
	return [...]drops.Cause{
		message.Rejected: drops.Rejected, message.Expired: drops.Expired,
		message.Overflowed: drops.Overflow, message.OverDelivered: drops.DeliveryLimit,
	}[reason]
}

// dropped reports n messages that a queue has discarded. sample is one of them, or nil.
func (s *Shard) dropped(q *liveQueue, cause drops.Cause, n int, sample message.Stored) {
	if s.options.Dropped != nil && q.Owner != nil {
		s.options.Dropped(q.Owner, cause, n, sample, s.now())
	}
}
