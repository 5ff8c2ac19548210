package broker

import (
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A shardSet is a lone node's shards by number. The catalog keeps their queues in step with its own.
type shardSet [shardCount]*shard.Shard

// Create gives a new queue its backlog.
func (set *shardSet) Create(q *catalog.Queue) { set[q.Shard()].CreateQueue(q.ID, definitionOf(q)) }

// Update passes on what a policy has changed.
func (set *shardSet) Update(q *catalog.Queue) { set[q.Shard()].Redefine(q.ID, *q.Settings()) }

// Drop removes a deleted queue's backlog.
func (set *shardSet) Drop(q *catalog.Queue) { set[q.Shard()].DropQueue(q.ID) }

func (set *shardSet) start(queues []*catalog.Queue) {
	for number, s := range set {
		wanted := map[uint64]shard.Definition{}
		for _, q := range queues {
			if q.Shard() == uint32(number) {
				wanted[q.ID] = definitionOf(q)
			}
		}
		s.Start(wanted)
	}
}

func definitionOf(q *catalog.Queue) shard.Definition {
	return shard.Definition{Settings: *q.Settings(), Owner: &shardQueue{Queue: q}}
}

// allShards gives the local shard, and then this node's replicas of the others.
func (b *Broker) allShards() []*shard.Shard {
	if b.cluster == nil {
		return b.shards[:]
	}
	return slices.AppendSeq([]*shard.Shard{b.local}, maps.Values(b.cluster.Shards()))
}

// Serving gives a queue's shard, if this node leads that, and else nil.
func (b *Broker) Serving(q *catalog.Queue) *shard.Shard {
	if b.cluster == nil {
		return b.shards[q.Shard()]
	}
	if s := b.cluster.Shard(q.Shard()); s != nil && s.Leading() {
		return s
	}
	return nil
}
