package broker

import (
	"cmp"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// An errand is a publish or a get by a client that holds no connection open, as over HTTP.

// Send publishes one message, and says what became of it when it could be confirmed. During an alarm it is refused,
// since there is no connection to block.
func (c *Client) Send(m *message.Message) (nothing apitypes.Publication, _ error) {
	var properties message.Properties
	if err := properties.Parse(m.Properties); err != nil {
		return nothing, refusal.New(refusal.Precondition, "%v", err)
	}
	if err := c.CheckSize(uint64(len(m.Body))); err != nil {
		return nothing, err
	}
	release, err := c.broker.Admit(m.Size(), Refuse)
	if err != nil {
		return nothing, err
	}
	defer release()
	var batch Batch
	routed, err := c.Publish(&batch, m, &properties, shard.Itemized)
	if err != nil {
		return nothing, err
	}
	reached := batch.routes
	_, refused := c.Submit(&batch)
	counts := counters.Counts{counters.Publish: 1}
	if !routed {
		counts[counters.Return]++
	}
	c.count(counts)
	c.Throttle(c.broker.Done())
	if err := c.Await(); err != nil || !routed {
		return nothing, err
	}
	return describePublication(m, reached, append(refused, c.Refused()...))
}

// Fetch takes messages from a queue for as long as there are any and visit asks for more, and then
// settles them all with an outcome, durably. visit runs under a shard's lock: it should only copy.
func (c *Client) Fetch(queue string, outcome shard.Outcome, visit func(d *shard.Delivery, remaining int) (more bool)) (err error) {
	var taken []shard.Receipt
	var counts counters.Counts
	for more, found := true, true; more && found && err == nil; {
		found, err = c.Get(queue, false, func(d *shard.Delivery, remaining int) {
			counts.CountDelivery(false, outcome == shard.Acked, d.Redelivered)
			taken = append(taken, d.Receipt)
			more = visit(d, remaining)
		})
	}
	if err != nil {
		outcome = shard.Released // nobody will see them
	}
	var batch Batch
	for _, receipt := range taken {
		c.Settle(&batch, receipt, outcome)
	}
	c.Submit(&batch)
	c.count(counts)
	return cmp.Or(err, c.Sync())
}

func (c *Client) count(counts counters.Counts) {
	c.broker.sessions.mu.Lock()
	defer c.broker.sessions.mu.Unlock()
	c.broker.sessions.addPast(c.Vhost(), counts)
}
