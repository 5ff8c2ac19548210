package broker

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A transaction's messages are routed as they are published, and their queues may be deleted before the commit.

// routed is what a transaction has for one queue.
type routed struct {
	messages int
	sole     bool // some of them go nowhere else
}

func (b *Batch) noteRoute(queues []*catalog.Queue) {
	if b.routes == nil {
		b.routes = map[*catalog.Queue]*routed{}
	}
	for _, q := range queues {
		r := b.routes[q]
		if r == nil {
			r = new(routed)
			b.routes[q] = r
		}
		r.messages++
		r.sole = r.sole || len(queues) == 1
	}
}

// checkRoutes returns the queues of a transaction that have been deleted. It refuses one that would ack the input of
// some work and lose its output. Queues that are meant to go with their clients, as those for replies are, do not count.
func (c *Client) checkRoutes(batch *Batch) (deleted []*catalog.Queue, _ error) {
	for q, r := range batch.routes {
		if c.broker.catalog.Has(q) {
			continue
		}
		lasting := q.Durable && !q.AutoDelete && q.Owner() == nil
		if r.sole && lasting && slices.ContainsFunc(batch.parts, func(p *part) bool { return p.Removes() }) {
			return nil, refusal.New(refusal.Precondition, "%s has been deleted since a message was published to it, so nothing in the transaction took effect", q)
		}
		deleted = append(deleted, q)
	}
	return deleted, nil
}
