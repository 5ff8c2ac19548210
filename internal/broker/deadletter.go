package broker

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// deadLetter moves a message to its queue's dead-letter exchange. If that cannot take it, it is
// dropped or parked, or under at-least-once held for another try.
func (c *mover) deadLetter(m *move, reason message.DeathReason) {
	to := m.Settings.DeadLetter
	if to == nil && m.parks(reason) {
		c.park(m, drops.DeliveryLimit)
		return
	}
	if to == nil && m.atLeastOnce() {
		c.tryLater(m, reason, drops.TargetMissing) // a policy has taken it away
		return
	}
	if to == nil {
		c.broker.reportDropped(m.from, drops.DeliveryLimit)
		c.discard(m, shard.CauseOf(reason))
		return
	}
	dead := m.asDeadLetter(reason, to, c.now)
	queues, cause := c.route(dead, dead.message.Exchange, m.extras.DeathReason != 0)
	c.reached = slices.DeleteFunc(append(c.reached[:0], queues...), func(q *catalog.Queue) bool {
		return !q.Delays && message.Cycles(dead.properties.Headers, q.Name)
	})
	if len(c.reached) == 0 && len(queues) > 0 && m.parks(reason) {
		c.park(m, drops.Cycle)
		return
	}
	if len(c.reached) < len(queues) {
		c.broker.reportDropped(m.from, drops.Cycle)
		if len(c.reached) == 0 {
			c.recordDiscard(m, drops.Cycle)
		}
	}
	if len(queues) > 0 {
		// A retry loop brings a message back to a queue that has seen it, so it is no duplicate.
		how := placement{persistent: m.Persistent() || m.properties.Persistent, token: m.token}
		mayWait := (m.atLeastOnce() || m.parks(reason)) && slices.ContainsFunc(c.reached, func(q *catalog.Queue) bool { return q.Settings().RejectPublish })
		if mayWait {
			c.submit() // so that this move can be refused alone
		}
		c.publishAndAck(dead, c.reached, how)
		if !mayWait {
			return
		}
		if taken, _ := c.submitter.submitWhole(&c.batch); taken { // a queue that cannot be asked counts as full
			c.submitAndThrottle()
			return
		}
		c.batch.Reset()
		c.acks.cancel(m.token)
		cause = drops.Overflow
	}
	if !m.atLeastOnce() && m.parks(reason) {
		c.park(m, cause)
		return
	}
	if !m.atLeastOnce() {
		c.broker.reportDropped(m.from, cause)
		c.discard(m, drops.TargetMissing)
		return
	}
	c.tryLater(m, reason, cause)
}

// atLeastOnce reports whether a dead letter must wait for its target rather than be dropped. One that has begun to
// wait goes on, whatever policy comes next.
func (m *move) atLeastOnce() bool {
	return m.extras.DeathReason != 0 || m.Settings.DeadLetter != nil && m.Settings.DeadLetter.AtLeastOnce
}

// tryLater holds a dead letter. Each try rewrites it, so the wait grows with the number that are held, to keep to
// 10,000 tries a second.
func (c *mover) tryLater(m *move, reason message.DeathReason, cause drops.Cause) {
	c.broker.reportWaiting(m.from, cause)
	m.extras.DeathReason = reason
	c.hold(m, 1000+int64(m.Held)/10)
}

// parks reports whether a message that dies for a reason is kept in its queue if it has nowhere to go.
func (m *move) parks(reason message.DeathReason) bool {
	return reason == message.OverDelivered && m.Settings.Parks
}

// park keeps a message in its queue, out of the reach of consumers.
func (c *mover) park(m *move, cause drops.Cause) {
	m.extras.Returns, m.extras.Due, m.extras.DeathReason = max(m.Returns, m.extras.Returns), 0, 0
	c.broker.reportParked(m.from, cause)
	c.changeLane(m, shard.ParkedLane)
}

// asDeadLetter returns the move of the dead letter that a message becomes.
func (m *move) asDeadLetter(reason message.DeathReason, to *backlog.DeadLetter, now int64) *move {
	dead := *m
	dead.setHeaders(message.Death{Queue: m.from.FormerName(), DeathReason: reason, Time: now}.Record(&m.message, &m.properties, &m.extras))
	if m.properties.Expiration != nil {
		dead.message.Properties = message.WithoutExpiration(dead.message.Properties)
	}
	dead.extras = message.Extras{Died: true, SoleKey: m.extras.SoleKey, BCC: m.extras.BCC}
	dead.message.Time, dead.message.Exchange, dead.message.Extras = now, []byte(to.Exchange), &dead.extras
	if to.HasKey {
		dead.message.Key, dead.extras.SoleKey, dead.extras.BCC = []byte(to.Key), true, nil
	}
	return &dead
}
