package broker

import (
	"cmp"

	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A dead letter or a delayed message whose queues are deleted under it is held for a moment, and routed again.

// conclude waits for the verdicts on a batch of moves, and ends the moves that depend on them.
func (c *mover) conclude() error {
	awaitErr := c.Await()
	for range c.acks.takeVerdicts(c.Refused()) {
		c.broker.failedMoves[drops.Overflow].Add(1)
	}
	c.acks.conclude(awaitErr, func(index int, _ shard.Decline) {
		m := c.unpack(&c.current, index)
		m.prepareRetry()
		c.hold(m, declinedPause)
	})
	c.submit()
	return cmp.Or(awaitErr, c.Await())
}

// declinedPause is how many milliseconds a message waits to be routed again, after its queue was deleted under it.
const declinedPause = 100

// prepareRetry makes a move's message one that the mover will take up where it left off, once it has been held.
func (m *move) prepareRetry() {
	m.extras.DeathReason, m.extras.Returns = cmp.Or(m.DeathReason, m.extras.DeathReason), max(m.Returns, m.extras.Returns)
}

// publishAndAck places what a move's message has become, and acks the original unless all its queues prove to be deleted.
func (c *mover) publishAndAck(m *move, queues []*catalog.Queue, how placement) {
	o := conditionalAck{token: m.token, receipt: m.Receipt}
	// The part that commits with the ack is the best to ask, and one without a log the worst.
	rank := func(q *catalog.Queue) int {
		switch to := c.batch.partFor(q); {
		case to.number == m.Receipt.Shard():
			return 3
		case to.durable():
			return 2
		}
		return 1
	}
	best := 0
	for _, q := range queues {
		if r := rank(q); r > best {
			best, how.declinable = r, q
		}
	}
	for _, q := range queues {
		if q != how.declinable {
			o.others = append(o.others, q)
		}
	}
	o.to = c.place(&c.batch, &m.message, &m.properties, queues, how)
	c.acks.add(o, func() shard.Fallback {
		original := c.unpack(&c.original, indexOf(m.token))
		original.prepareRetry()
		original.extras.Due, original.message.Body = c.now+declinedPause, nil
		return shard.Fallback{To: backlog.Key{Queue: m.from.ID, Lane: shard.HeldLane(original.extras.Due, c.now)}, Head: original.message.Append(nil)}
	})
}
