package broker

import (
	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// CheckSize refuses a body that is too large.
func (c *Client) CheckSize(bytes uint64) error {
	if limit := c.broker.options.MaxMessageSize; bytes > uint64(limit) {
		return refusal.New(refusal.Precondition, "message size %d is larger than configured max size %d", bytes, limit)
	}
	return nil
}

// BufferQuota is the memory that large requests and responses must reserve.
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
	limit, leeway := c.broker.alarms.MemoryWatermark()/2, int64(0)
	if total <= mib {
		leeway = limit / 4
	}
	if c.broker.held.Add(int64(bytes)) > limit+leeway && bytes > 0 {
		return refusal.New(refusal.Precondition,
			"open transactions and unfinished messages would take more than %d bytes, half of the memory watermark", limit)
	}
	return nil
}
