package broker

import (
	"maps"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/shard"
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
	return shard.Definition{Settings: *q.Settings(), Owner: &tenant{Queue: q}}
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

// A backlog is a queue's messages and consumers, on this node or through the relay.
type backlog interface {
	Counts() (shard.Counts, error)
	Purge() (int, error)
	FinishMoves() error
	Close(ifUnused, ifEmpty bool) (int, error)
	Get(autoAck bool, deliver func(d *shard.Delivery, remaining int)) (found bool, err error)
	Consume(shard.Subscription, shard.Sink) (cancel func() (last bool), err error)
}

func (b *Broker) backlogOf(q *catalog.Queue) backlog {
	switch {
	case b.cluster == nil:
		return nearby{b.shards[q.Shard()], q.ID}
	case q.Shard() == b.cluster.LocalShard():
		return nearby{b.local, q.ID}
	}
	return b.relay.Queue(q)
}

type nearby struct {
	shard *shard.Shard
	id    uint64
}

func (n nearby) Counts() (shard.Counts, error) { return n.shard.Counts(n.id) }
func (n nearby) Purge() (int, error)           { return n.shard.Purge(n.id) }
func (n nearby) FinishMoves() error            { return n.shard.FinishMoves(n.id) }

func (n nearby) Close(ifUnused, ifEmpty bool) (int, error) {
	return n.shard.CloseQueue(n.id, ifUnused, ifEmpty)
}

func (n nearby) Get(autoAck bool, deliver func(*shard.Delivery, int)) (bool, error) {
	return n.shard.Get(n.id, autoAck, deliver)
}

func (n nearby) Consume(subscription shard.Subscription, sink shard.Sink) (func() bool, error) {
	consumer, err := n.shard.Consume(n.id, subscription, sink)
	return consumer.Cancel, err
}

// finishMoves sees a queue's dead letters off before it is deleted. That may take long, so it is
// done before the catalog is locked. Whatever makes it fail, the deletion meets as well.
func (b *Broker) finishMoves(q *catalog.Queue) { _ = b.backlogOf(q).FinishMoves() }

// deleteUnused deletes an auto-delete queue, unless another consumer has come meanwhile.
func (b *Broker) deleteUnused(q *catalog.Queue) error {
	b.finishMoves(q)
	return b.catalog.DeleteQueueIf(q, func(*catalog.Queue) bool {
		_, err := b.backlogOf(q).Close(true, false)
		return err == nil
	})
}

// deleteIdle deletes the queues that x-expires has caught up with, until the broker stops.
func (b *Broker) deleteIdle() {
	for {
		select {
		case <-b.idle:
		case <-b.life.Done():
			return
		}
		for _, s := range b.allShards() {
			for _, owner := range s.Idle() {
				closeIdle := func(q *catalog.Queue) bool { return s.CloseIdle(q.ID) }
				q := owner.(*tenant).Queue
				for b.finishMoves(q); b.catalog.DeleteQueueIf(q, closeIdle) != nil; { // the catalog has no leader
					if !b.pause(b.options.Sizes.Tick) {
						return
					}
				}
			}
		}
	}
}

// pause says whether the broker outlasted it.
func (b *Broker) pause(length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-b.life.Done():
		return false
	}
}
