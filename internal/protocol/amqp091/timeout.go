package amqp091

import (
	"time"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// The consumer timeout. A connection has one timer, for its earliest deadline. When that fires the
// reader looks through the ledgers, since only it may close a channel.

const (
	// minRecheck keeps a client whose acks are all just in time from having its ledgers searched
	// without pause.
	minRecheck = 100 * time.Millisecond
	// A second look that comes later than this after the first shows that the reader was held up again.
	maxRecheck = time.Second
)

// track enters the delivery that was just sent in the ledger. It needs the output's lock.
func (ch *channel) track(d *shard.Delivery, pushed bool) {
	u := unsettled{tag: ch.lastTag, receipt: d.Receipt, sent: d.Time.Sub(ch.opened), timeout: d.Timeout, pushed: pushed, redelivered: d.Redelivered}
	if d.Timeout > 0 {
		ch.checkAt(u.deadline())
	}
	ch.unsettled.add(u)
}

// checkAt has the ledgers looked at by a deadline. It needs the output's lock.
func (c *connection) checkAt(deadline time.Duration) {
	if c.nextCheck != 0 && c.nextCheck <= deadline {
		return
	}
	c.nextCheck = deadline
	if wait := deadline - time.Since(c.opened); c.check == nil {
		c.check = time.AfterFunc(wait, c.nudge)
	} else {
		c.check.Reset(wait)
	}
}

// closeOverdue closes each channel that has held a delivery for too long. It looks twice, since an ack that
// came in time may lie unread, and waits if the broker has itself just held the client up.
func (c *connection) closeOverdue() error {
	now := time.Since(c.opened)
	overdue := map[*channel]time.Duration{}
	c.out.Lock()
	c.nextCheck = 0
	for _, ch := range c.channels {
		switch first := ch.unsettled.firstDue(); {
		case first == nil:
		case first.deadline() <= ch.suspected && now-ch.suspected <= maxRecheck && !c.heldUpLately():
			overdue[ch] = first.timeout
		case first.deadline() <= now:
			ch.suspected = now
			c.checkAt(now + minRecheck)
		default:
			c.checkAt(max(first.deadline(), now+minRecheck))
		}
	}
	c.out.Unlock()
	for ch, timeout := range overdue {
		err := ch.fail(raise(amqpwire.PreconditionFailed, "delivery acknowledgement on channel %d timed out. Timeout value used: %d ms. "+
			"This timeout value can be configured, see consumers doc guide to learn more", ch.id, timeout.Milliseconds()))
		if err != nil {
			return err
		}
	}
	return nil
}
