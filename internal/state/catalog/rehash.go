package catalog

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// Rehash takes messages that another broker routed to its queue of the same name as q, and gives for each the
// queues in which it would have to wait here to stay ahead of its key's later messages. That is q alone, unless it
// came through a consistent-hash exchange that chooses otherwise here. There are several if that choice is an exchange
// that leads to several. It reads no bodies.
func (c *Catalog) Rehash(q *Queue, messages []message.Portable) [][]*Queue {
	var upstream map[*exchange]bool
	c.read(func() { upstream = q.upstream() })
	homes := make([][]*Queue, len(messages))
	for i, m := range messages {
		probe := Probe{Vhost: q.Vhost, Exchange: string(m.Exchange), Key: string(m.Key), Headers: message.Headers(m.Properties), Properties: m.Properties}
		homes[i] = c.divert(probe, q, upstream)
		if len(homes[i]) == 0 {
			homes[i] = []*Queue{q}
		}
	}
	return homes
}

// divert gives the queues to which a consistent hash that leads to q sends a probe instead, if one does. A probe
// that cannot be routed, as when its exchange is gone, passes no hash.
func (c *Catalog) divert(p Probe, q *Queue, upstream map[*exchange]bool) []*Queue {
	var nearest *exchange
	reached, _, _ := c.follow(p, func(x *exchange, _ [][]byte, _ fieldtable.Table, _ int64) {
		if upstream[x] && x.kind.Name == routing.ConsistentHash {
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

// upstream gives the exchanges from which bindings lead to the queue. It needs the state lock.
func (q *Queue) upstream() map[*exchange]bool {
	found := map[*exchange]bool{}
	for next := slices.Clone(q.incoming); len(next) > 0; next = next[1:] {
		if x := next[0].source; !found[x] {
			found[x], next = true, append(next, x.incoming...)
		}
	}
	return found
}
