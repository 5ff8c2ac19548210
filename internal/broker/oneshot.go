package broker

import (
	"cmp"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// This file serves clients that hold no connection open, as over HTTP.

// SubmitItemized submits a batch of one message, which was published with the token [shard.Itemized], and says
// what became of it when it could be confirmed.
func (c *Client) SubmitItemized(batch *Batch, m *message.Message, routed bool) (apitypes.Publication, error) {
	reached := batch.routes
	_, refused := c.Submit(batch)
	counts := counters.Counts{counters.Publish: 1}
	if !routed {
		counts[counters.Return]++
	}
	c.broker.connections.AddTraffic(c.Vhost(), counts)
	var published counters.Published
	published.Count(len(m.Body))
	c.CountPublished(&published)
	if err := c.Await(); err != nil || !routed {
		return apitypes.Publication{}, err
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
	if len(taken) > 0 && outcome != shard.Released {
		c.recordTaken(queue, len(taken))
	}
	var batch Batch
	for _, receipt := range taken {
		c.Settle(&batch, receipt, outcome)
	}
	c.Submit(&batch)
	c.broker.connections.AddTraffic(c.Vhost(), counts)
	return cmp.Or(err, c.Sync())
}
