package broker

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A queue's old shard passes on what still comes for it. To keep its order, a client must see the last of
// its own messages through before it sends any to the new one.

// followMoves gives a new batch its epoch.
func (c *Client) followMoves(batch *Batch) error {
	definitions := c.broker.catalog
	if applied := definitions.Applied(); c.far.epoch == 0 || definitions.LastRelocation() > c.far.epoch {
		if err := c.awaitArrival(c.passagesSince(c.far.epoch)); err != nil {
			return err
		}
		c.far.epoch = applied
	}
	batch.epoch = c.far.epoch
	return nil
}

// passagesSince gives the ways that messages routed in an epoch may have had to go. Zero is no epoch.
func (c *Client) passagesSince(epoch uint64) (passages []catalog.Relocation) {
	if epoch == 0 {
		return nil
	}
	for _, p := range c.broker.catalog.RelocationsSince(epoch) {
		if p.From != 0 {
			passages = append(passages, p)
			continue
		}
		// The way is not known. Each round of all shards sees a message one step on, after a first that
		// only brings them all under suspicion.
		shards := uint32(len(c.broker.cluster.Layout().Shards) - 1)
		for i := range shards * (shards + 1) {
			passages = append(passages, catalog.Relocation{From: 1 + i%shards, To: 1 + (i+1)%shards})
		}
	}
	return passages
}

// awaitArrival returns once what the client has submitted is in its queues, even that which has gone through
// an outbox, or has followed its queue through some passages.
func (c *Client) awaitArrival(passages []catalog.Relocation) error {
	if err := c.Await(); err != nil {
		return err
	}
	for i := range c.far.used {
		if u := &c.far.used[i]; u.folded {
			if err := u.feed.AwaitOutboxes(); err != nil {
				return err
			}
			u.folded = false
		}
	}
	for _, p := range passages {
		if slices.ContainsFunc(c.far.used, func(u usage) bool { return u.number == p.From && u.published }) {
			if err := c.use(p.From).feed.AwaitOutboxes(); err != nil {
				return err
			}
			c.use(p.To).published = true
		}
	}
	return nil
}
