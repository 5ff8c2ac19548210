package broker

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A queue's old shard passes on what still comes for it. To keep its order, a client must see the last of
// its own messages through before it sends any to the new one.

// followRelocations gives a new batch its epoch.
func (c *Client) followRelocations(batch *Batch) error {
	definitions := c.broker.catalog
	if applied := definitions.Applied(); c.remote.epoch == 0 || definitions.LastRelocation() > c.remote.epoch {
		if err := c.awaitArrival(c.relocationsSince(c.remote.epoch)); err != nil {
			return err
		}
		c.remote.epoch = applied
	}
	batch.epoch = c.remote.epoch
	return nil
}

// relocationsSince gives the ways that messages routed in an epoch may have had to go. Zero is no epoch.
func (c *Client) relocationsSince(epoch uint64) (relocations []catalog.Relocation) {
	if epoch == 0 {
		return nil
	}
	for _, p := range c.broker.catalog.RelocationsSince(epoch) {
		if p.From != 0 {
			relocations = append(relocations, p)
			continue
		}
		// The way is not known. Each round of all shards sees a message one step on, after a first that
		// only brings them all under suspicion.
		shards := uint32(len(c.broker.cluster.Layout().Shards) - 1)
		for i := range shards * (shards + 1) {
			relocations = append(relocations, catalog.Relocation{From: 1 + i%shards, To: 1 + (i+1)%shards})
		}
	}
	return relocations
}

// awaitArrival returns once what the client has submitted is in its queues, even that which has gone through
// an outbox, or has followed its queue through some passages.
func (c *Client) awaitArrival(relocations []catalog.Relocation) error {
	if err := c.Await(); err != nil {
		return err
	}
	for i := range c.remote.used {
		if u := &c.remote.used[i]; u.folded {
			if err := u.sender.AwaitOutboxes(); err != nil {
				return err
			}
			u.folded = false
		}
	}
	for _, p := range relocations {
		if slices.ContainsFunc(c.remote.used, func(u shardUse) bool { return u.number == p.From && u.published }) {
			if err := c.use(p.From).sender.AwaitOutboxes(); err != nil {
				return err
			}
			c.use(p.To).published = true
		}
	}
	return nil
}
