package broker

import (
	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/shard"
)

// A shardSet is the node's shards by number. The catalog keeps their queues in step with its own.
type shardSet [shardCount]*shard.Shard

func (set *shardSet) of(q *catalog.Queue) *shard.Shard { return set[q.Shard] }

// Create gives a new queue its backlog.
func (set *shardSet) Create(q *catalog.Queue) { set.of(q).CreateQueue(q.ID, settingsOf(q)) }

// Drop removes a deleted queue's backlog.
func (set *shardSet) Drop(q *catalog.Queue) { set.of(q).DropQueue(q.ID) }

func (set *shardSet) start(queues []*catalog.Queue) {
	for _, s := range set {
		wanted := map[uint64]shard.Settings{}
		for _, q := range queues {
			if set.of(q) == s {
				wanted[q.ID] = settingsOf(q)
			}
		}
		s.Start(wanted)
	}
}

func settingsOf(q *catalog.Queue) shard.Settings {
	return shard.Settings{
		SingleActive:    q.Settings.SingleActiveConsumer,
		Preempt:         q.Settings.Quorum,
		CountDeliveries: q.Settings.Quorum,
	}
}
