package session

import (
	"math"

	"github.com/usagi-mq/usagi/internal/protocol/sockio"
)

// credit is the limit on unsettled deliveries that the consumers of one Deliveries share. They may be in
// different shards, so it is kept here, and can change while they are subscribed. A consumer's own limit,
// [shard.Subscription.Prefetch], is fixed and kept by its shard.
type credit struct {
	limit, used int
	waiting     sockio.WaitList
	resumeDue   bool // its Deliveries is in the session's toResume
}

func (c *credit) exhausted() bool { return c.limit > 0 && c.used >= c.limit }

// SetLimit sets how many deliveries the consumers may together have unsettled, or zero for any number. Those
// that have been waiting for credit are resumed at the next submit.
func (d *Deliveries) SetLimit(limit int) {
	d.session.out.Lock()
	changed := d.credit.limit != limit
	d.credit.limit = limit
	d.resumeAfterSubmitLocked()
	d.session.out.Unlock()
	if changed {
		for _, c := range d.queueConsumers() {
			c.handle.CreditChanged()
		}
	}
}

// Limit is what SetLimit has set. Any other goroutine than the reader needs the output lock.
func (d *Deliveries) Limit() int { return d.credit.limit }

// Credit implements [shard.CreditLimited], so that a leader on another node sends no more than the limit allows.
func (c *Consumer) Credit() int {
	c.out.Lock()
	defer c.out.Unlock()
	shared := &c.deliveries.credit
	if c.autoAck || shared.limit == 0 {
		return -1
	}
	if shared.exhausted() && !c.waiter.Waiting() {
		shared.waiting.Join(&c.waiter)
	}
	return max(shared.limit-shared.used, 0)
}

// returnCreditLocked frees the credit that a settled delivery used.
func (d *Deliveries) returnCreditLocked(u *unsettled) {
	if u.pushed {
		d.credit.used--
		d.resumeAfterSubmitLocked()
	}
}

// resumeAfterSubmitLocked has the next submit resume the consumers that wait for credit. Not sooner, because what
// was requeued must first be back in its place.
func (d *Deliveries) resumeAfterSubmitLocked() {
	if d.credit.waiting.Len() > 0 && !d.credit.resumeDue {
		d.credit.resumeDue = true
		d.session.toResume = append(d.session.toResume, d)
	}
}

// resumeWaiting serves waiting consumers in turn, while there is credit.
func (d *Deliveries) resumeWaiting() {
	out := d.session.out
	out.Lock()
	defer out.Unlock()
	d.credit.resumeDue = false
	d.credit.waiting.Resume(out, math.MaxInt, func() bool { return !d.credit.exhausted() })
}
