package catalog

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// Rehash is for a migration. It takes messages from another broker's queue of the same name as q, and returns for each the
// queues in which it must wait here to stay ahead of later messages with its key. That is q alone, unless it came through an
// exchange that hashes, and chooses otherwise here. There are several if that choice is an exchange that leads to several.
// It reads no bodies.
func (c *Catalog) Rehash(q *Queue, messages []message.Portable) [][]*Queue {
	upstream := map[*exchange]bool{}
	c.read(func() {
		for _, b := range q.incoming {
			b.source.addUpstream(upstream)
		}
	})
	targets := make([][]*Queue, len(messages))
	for i, m := range messages {
		probe := Probe{Vhost: q.Vhost, Exchange: string(m.Exchange), Key: string(m.Key), Headers: message.Headers(m.Properties), Properties: m.Properties}
		targets[i] = c.divert(probe, q, upstream)
		if len(targets[i]) == 0 {
			targets[i] = []*Queue{q}
		}
	}
	return targets
}

// divert returns the queues that a probe reaches instead of q, if a hashing exchange on its way to q chooses
// otherwise. It returns nil for a probe that cannot be routed, as when its exchange is gone.
func (c *Catalog) divert(p Probe, q *Queue, upstream map[*exchange]bool) []*Queue {
	var nearest *exchange
	reached, _, _ := c.follow(p, func(x *exchange, _ [][]byte, _ fieldtable.Table, _ int64) {
		if upstream[x] && (x.kind.Name == routing.ConsistentHash || x.kind.Name == routing.ModulusHash) {
			nearest = x
		}
	})
	if nearest == nil || slices.Contains(reached, q) {
		return nil
	}
	p.Exchange = nearest.Name
	reached, _, _ = c.follow(p, func(*exchange, [][]byte, fieldtable.Table, int64) {})
	slices.SortFunc(reached, byID)
	return slices.Compact(reached)
}
