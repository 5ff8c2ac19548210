package shard

import (
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// CauseOf is why a message is dropped that meets a fate in a queue with no dead-letter exchange.
func CauseOf(reason message.DeathReason) drops.Cause {
	return [...]drops.Cause{
		message.Rejected: drops.Rejected, message.Expired: drops.Expired,
		message.Overflowed: drops.Overflow, message.OverDelivered: drops.DeliveryLimit,
	}[reason]
}

// dropped reports n messages that a queue has discarded, with one of them unless it is nil.
func (s *Shard) dropped(q *liveQueue, cause drops.Cause, n int, sample message.Stored) {
	if s.options.Dropped != nil && q.Owner != nil {
		s.options.Dropped(q.Owner, cause, n, sample, s.now())
	}
}
