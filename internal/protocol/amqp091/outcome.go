package amqp091

import (
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/protocol/sockio"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A delivery that comes back counts towards its limit, and starts a retry, only if the application failed it.

// countReturnsProperty is false among the client properties of a tool or a bridge, which only passes messages on.
const countReturnsProperty = "x-count-returns"

func countsReturns(clientProperties fieldtable.Table) bool {
	value, _ := clientProperties.Get(countReturnsProperty)
	counts, isBool := value.Bool()
	return counts || !isBool
}

// requeued is the outcome of a delivery that the client returns to its queue.
func (c *connection) requeued(outcome shard.Outcome) shard.Outcome {
	if !c.countsReturns {
		return shard.Released
	}
	return outcome
}

// declined is the outcome of a nack or a reject.
func (c *connection) declined(requeue bool, outcome shard.Outcome) shard.Outcome {
	if requeue {
		return c.requeued(outcome)
	}
	return shard.Rejected
}

// abandoned is the outcome of the deliveries that a channel still holds when it ends, or its connection does, for a reason.
func (c *connection) abandoned(reason error) shard.Outcome {
	if sockio.IsHangup(reason) {
		if c.session.HeldUpLately() { // the client may have timed out waiting for the broker
			return shard.Released
		}
	} else if asException(reason).blameless() {
		return shard.Released
	}
	return c.requeued(shard.Failed)
}

// blameless reports that the broker or an operator is the cause, and not the client.
func (e *exception) blameless() bool {
	return e.imposed || e.code == amqpwire.ConnectionForced || e.code == amqpwire.ResourceError || e.code == amqpwire.InternalError
}

// imposed is the exception for an error that the client could not have avoided.
func imposed(err error) *exception {
	e := *asException(err)
	e.imposed = true
	return &e
}
