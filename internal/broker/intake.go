package broker

import (
	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// The alarms look at what is already used. This file looks at what is about to be, where a single
// step is large enough to overshoot them.

// CheckSize refuses a body that is too large.
func (c *Client) CheckSize(bytes uint64) error {
	if limit := c.broker.options.MaxMessageSize; bytes > uint64(limit) {
		return refusal.New(refusal.Precondition, "message size %d is larger than configured max size %d", bytes, limit)
	}
	return nil
}

// BufferQuota has the room for large requests and answers.
func (b *Broker) BufferQuota() *bufferquota.Quota { return b.bufferQuota }

// MeanSize is a guess at what a get from a queue will bring. It is zero for one that another node leads.
func (c *Client) MeanSize(queue string) int {
	if q, err := c.ReadQueue(queue); err == nil {
		if s := c.broker.Serving(q); s != nil {
			return s.MeanSize(q.ID)
		}
	}
	return 0
}

// Hold accounts for memory that a client ties up in something unfinished, such as a transaction.
// Only that client can free it, so all of them together may have only half of the watermark: they
// can then never keep the alarm up against everybody else. A refused Hold counts too, until it is
// undone with a negative one. total is what the client then holds: with a mebibyte at most it may go
// a little further, so that it does not suffer for those that hoard.
func (c *Client) Hold(bytes, total int) error {
	limit, leeway := c.broker.alarms.watermark.Load()/2, int64(0)
	if total <= mib {
		leeway = limit / 4
	}
	if c.broker.held.Add(int64(bytes)) > limit+leeway && bytes > 0 {
		return refusal.New(refusal.Precondition,
			"open transactions and unfinished messages would take more than %d bytes, half of the memory watermark", limit)
	}
	return nil
}

// reserveDisk sets aside the space for so many bytes of messages, in the log and in a pack, unless
// that would pass the free-space limit. An entry that did not fit would hold up the log, and with
// it the acks that could free the disk. Call release once the messages are submitted.
func (b *Broker) reserveDisk(bytes int) (release func(), ok bool) {
	a, needed := b.alarms, 2*int64(bytes)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.checkDisk()
	if a.spareDisk.Load() < needed {
		return nil, false
	}
	a.promised.Add(needed)
	return func() { a.promised.Add(-needed) }, true
}

// spendDisk notes bytes on their way to the disk, so that a crowd of publishers meets the alarm
// without waiting for its next check.
func (a *alarms) spendDisk(bytes int) {
	if spent := 2 * int64(bytes); a.spareDisk.Add(-spent) < 0 && a.current.Load() == nil {
		a.check()
	}
}
