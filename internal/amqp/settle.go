package amqp

import "github.com/usagi-mq/usagi/internal/wire"

// settle takes an ack, a nack or a reject.
func (ch *channel) settle(tag uint64, multiple, requeue bool) error {
	ch.out.Lock()
	defer ch.out.Unlock()
	known := ch.unsettled.take(tag, multiple, ch.tx != nil, func(u *unsettled) {
		if ch.tx == nil {
			ch.finishDelivery(u, requeue)
		} else {
			ch.client.Settle(&ch.tx.batch, u.receipt, requeue)
		}
	})
	if !known {
		return raise(wire.PreconditionFailed, "unknown delivery tag %d", tag)
	}
	return nil
}

func (ch *channel) finishDelivery(u *unsettled, requeue bool) {
	ch.client.Settle(&ch.batch, u.receipt, requeue)
	ch.relieve(u)
}

func (ch *channel) recover(requeue bool) error {
	if !requeue {
		return raise(wire.NotImplemented, "requeue=false")
	}
	ch.requeueAll()
	return nil
}

func (ch *channel) requeueAll() {
	ch.out.Lock()
	defer ch.out.Unlock()
	ch.unsettled.take(0, true, false, func(u *unsettled) { ch.finishDelivery(u, true) })
}
