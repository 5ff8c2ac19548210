package catalog

import (
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// CountConsumer notes that a client of this node has begun (1) or ceased (-1) to consume from the queue.
func (q *Queue) CountConsumer(change int32) { q.consumersHere.Add(change) }

// nearness returns what an x-local-random exchange chooses by, or nil on a lone node, where all queues are local.
//
// On RabbitMQ a classic queue lives on its declarer's node, and only those of the publisher's node are chosen. Here that is so
// only for a non-durable queue. A durable one is on every node, so it is local where it has a consumer. It can also be
// reached from any other, since its consumer may only be reconnecting.
func (c *Catalog) nearness() func(destination) routing.Nearness {
	cluster := c.options.Cluster
	if cluster == nil {
		return nil
	}
	return func(d destination) routing.Nearness {
		switch q := d.queue; {
		case q.consumersHere.Load() > 0, !q.Durable && q.boot == cluster.Boot():
			return routing.Local
		case q.Durable:
			return routing.Remote
		}
		return routing.OutOfReach
	}
}

// checkLocalRandom refuses the destinations that RabbitMQ does. q is nil for an exchange.
func checkLocalRandom(source ExchangeSpec, q *Queue) error {
	switch {
	case source.Type != routing.LocalRandom:
		return nil
	case q == nil:
		return refusal.New(refusal.Precondition, "Destination not found: it must be a classic queue")
	case q.Type() != Classic:
		return refusal.New(refusal.Precondition, "Queue type rabbit_%s_queue not valid for this exchange type", q.Type())
	}
	return nil
}
