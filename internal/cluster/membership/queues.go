package membership

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"golang.org/x/time/rate"

	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// queues is the part of a Node that keeps its shards in step with the catalog: see [catalog.Queues].
type queues struct {
	local     *shard.Shard
	directory shard.Directory

	placingMu sync.Mutex
	placing   map[uint32]int // for each shard, the queues that this node has placed there and that do not exist yet
	dealt     uint64         // counts the queues that this node has dealt out in turn

	diskWarnings rate.Sometimes

	relocatingMu sync.Mutex
	relocating   map[uint64]*catalog.Queue // by id
}

// LocalShard is the number of the shard that holds this node's non-durable queues.
func (n *Node) LocalShard() uint32 { return catalog.LocalShardOf(n.id) }

// Place chooses the shard of a new queue. Durable ones that are made together, such as a topic's partitions, go to the shards in
// turn. One alone goes to a shard that this node leads, which spares its client a hop, unless that shard has over a quarter more
// queues than the emptiest. Then it goes to that one.
func (n *Node) Place(durable, oneOfSeveral bool) (number uint32, done func()) {
	if !durable {
		return n.LocalShard(), func() {}
	}
	usable, own := n.shardsForNewQueues()
	n.placingMu.Lock()
	defer n.placingMu.Unlock()
	load := func(number uint32) int { return n.directory.Count(number) + n.placing[number] }
	byLoad := func(a, b uint32) int { return cmp.Compare(load(a), load(b)) }
	number = slices.MinFunc(usable, byLoad)
	if oneOfSeveral {
		n.dealt++
		number = usable[(n.dealt+n.id)%uint64(len(usable))]
	} else if least := load(number); len(own) > 0 && load(slices.MinFunc(own, byLoad)) <= least+least/4 {
		number = slices.MinFunc(own, byLoad)
	}
	n.placing[number]++
	return number, func() {
		n.placingMu.Lock()
		defer n.placingMu.Unlock()
		n.placing[number]--
	}
}

// shardsForNewQueues lists the data shards that have a leader, or all if none has, and those that this node leads.
func (n *Node) shardsForNewQueues() (usable, own []uint32) {
	var all []uint32
	view := n.View()
	for number := uint32(1); int(number) < len(n.Layout().Shards); number++ {
		all = append(all, number)
		if leader, ok := view.Leader(number); ok {
			usable = append(usable, number)
			if leader.Self.Node() == n.id {
				own = append(own, number)
			}
		}
	}
	if len(usable) == 0 {
		return all, nil
	}
	return usable, own
}

// Create tells the shards of a new queue. With Update and Drop it implements [catalog.Queues].
func (n *Node) Create(q *catalog.Queue) {
	if q.Durable {
		n.register(q, n.options.Define(q))
	} else if q.Shard() == n.LocalShard() && !n.catalog.Orphaned(q) {
		n.local.CreateQueue(q.ID, n.options.Define(q))
	}
}

// Update passes on a queue's new settings or placement.
func (n *Node) Update(q *catalog.Queue) {
	if q.Durable {
		n.register(q, shard.Definition{Settings: *q.Settings(), Owner: n.directory.Owner(q.ID)})
	} else {
		n.local.Redefine(q.ID, *q.Settings())
	}
}

// Drop removes a deleted queue's backlog.
func (n *Node) Drop(q *catalog.Queue) {
	if q.Durable {
		n.directory.Delete(q.ID)
		n.notifyShards(q, false)
	} else {
		n.local.DropQueue(q.ID)
	}
}

func (n *Node) register(q *catalog.Queue, definition shard.Definition) {
	n.directory.Put(q.ID, q.Shard(), definition)
	n.notifyShards(q, q.Placement().To != 0)
}

// notifyShards tells every shard that a queue has changed, since any may have had it, and notes whether it is being relocated.
func (n *Node) notifyShards(q *catalog.Queue, relocating bool) {
	for _, s := range n.Shards() {
		s.Reconcile(q.ID)
	}
	n.relocatingMu.Lock()
	defer n.relocatingMu.Unlock()
	delete(n.relocating, q.ID)
	if relocating {
		n.relocating[q.ID] = q
		notify.Signal(n.wakeRelocator)
	}
}

// Relocating lists the queues that are on their way to another shard.
func (n *Node) Relocating() []*catalog.Queue {
	n.relocatingMu.Lock()
	defer n.relocatingMu.Unlock()
	return slices.Collect(maps.Values(n.relocating))
}
