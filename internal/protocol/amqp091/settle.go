package amqp091

import (
	"time"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/protocol/session"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// settle takes an ack, a nack or a reject.
func (ch *channel) settle(tag uint64, multiple bool, outcome shard.Outcome) error {
	if !ch.deliveries.Settle(tag, multiple, outcome, ch.tx) {
		return raise(amqpwire.PreconditionFailed, "unknown delivery tag %d", tag)
	}
	return nil
}

func (ch *channel) recover(requeue bool) error {
	if !requeue {
		return raise(amqpwire.NotImplemented, "requeue=false")
	}
	ch.deliveries.Settle(0, true, ch.requeued(shard.Returned), nil)
	return nil
}

func (c *connection) TimedOut(d *session.Deliveries, timeout time.Duration) error {
	return c.channels[d.Number()].fail(raise(amqpwire.PreconditionFailed,
		"delivery acknowledgement on channel %d timed out. Timeout value used: %d ms. "+
			"This timeout value can be configured, see consumers doc guide to learn more", d.Number(), timeout.Milliseconds()))
}
