package amqp091

import (
	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// settle takes an ack, a nack or a reject.
func (ch *channel) settle(tag uint64, multiple bool, outcome shard.Outcome) error {
	ch.out.Lock()
	defer ch.out.Unlock()
	known := ch.unsettled.take(tag, multiple, ch.tx != nil, func(u *unsettled) {
		if outcome == shard.Acked {
			ch.traffic[counters.Ack]++
		}
		if ch.tx == nil {
			ch.finishDelivery(u, outcome)
		} else {
			ch.client.Settle(&ch.tx.batch, u.receipt, outcome)
		}
	})
	if !known {
		return raise(amqpwire.PreconditionFailed, "unknown delivery tag %d", tag)
	}
	return nil
}

func (ch *channel) finishDelivery(u *unsettled, outcome shard.Outcome) {
	ch.client.Settle(&ch.batch, u.receipt, outcome)
	ch.relieve(u)
}

func (ch *channel) recover(requeue bool) error {
	if !requeue {
		return raise(amqpwire.NotImplemented, "requeue=false")
	}
	ch.requeueAll(ch.requeued(shard.Returned))
	return nil
}

func (ch *channel) requeueAll(outcome shard.Outcome) {
	ch.out.Lock()
	defer ch.out.Unlock()
	ch.unsettled.take(0, true, false, func(u *unsettled) { ch.finishDelivery(u, outcome) })
}
