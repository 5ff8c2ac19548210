package broker

import (
	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/shard"
)

// A shardSet is the node's shards by number. The catalog keeps their queues in step with its own.
type shardSet [shardCount]*shard.Shard

func (set *shardSet) of(q *catalog.Queue) *shard.Shard { return set[q.Shard] }

// Create gives a new queue its backlog.
func (set *shardSet) Create(q *catalog.Queue) { set.of(q).CreateQueue(q.ID, definitionOf(q)) }

// Update passes on what a policy has changed.
func (set *shardSet) Update(q *catalog.Queue) { set.of(q).Redefine(q.ID, *q.Settings()) }

// Drop removes a deleted queue's backlog.
func (set *shardSet) Drop(q *catalog.Queue) { set.of(q).DropQueue(q.ID) }

// finishMoves sees a queue's dead letters off before it is deleted. That may take long, so it is
// done before the catalog is locked. Whatever makes it fail, the deletion meets as well.
func (set *shardSet) finishMoves(q *catalog.Queue) { _ = set.of(q).FinishMoves(q.ID) }

func (set *shardSet) start(queues []*catalog.Queue) {
	for _, s := range set {
		wanted := map[uint64]shard.Definition{}
		for _, q := range queues {
			if set.of(q) == s {
				wanted[q.ID] = definitionOf(q)
			}
		}
		s.Start(wanted)
	}
}

func definitionOf(q *catalog.Queue) shard.Definition {
	return shard.Definition{Settings: *q.Settings(), Owner: &tenant{Queue: q}}
}

// Inspect describes a queue, unless it has been deleted.
func (b *Broker) Inspect(q *catalog.Queue) (_ shard.State, found bool) {
	return b.shards.of(q).Inspect(q.ID)
}

// deleteIdle deletes the queues that x-expires has caught up with, until the broker stops.
func (b *Broker) deleteIdle() {
	for {
		select {
		case <-b.idle:
		case <-b.life.Done():
			return
		}
		for _, s := range b.shards {
			for _, owner := range s.Idle() {
				closeIdle := func(q *catalog.Queue) bool { return s.CloseIdle(q.ID) }
				q := owner.(*tenant).Queue
				if b.shards.finishMoves(q); b.catalog.DeleteQueueIf(q, closeIdle) != nil {
					return // the log has stopped
				}
			}
		}
	}
}
