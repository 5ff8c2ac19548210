package membership

import (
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
	placed    uint64 // counts the durable queues that this node has placed; guarded by the catalog

	diskWarnings rate.Sometimes

	relocatingMu sync.Mutex
	relocating   map[uint64]*catalog.Queue // by id
}

// LocalShard is the number of the shard that holds this node's non-durable queues.
func (n *Node) LocalShard() uint32 { return catalog.LocalShardOf(n.id) }

// Place chooses the shard of a new queue. Durable ones go in turn to the shards that have a leader.
func (n *Node) Place(durable bool) uint32 {
	if !durable {
		return n.LocalShard()
	}
	var all, led []uint32
	view := n.View()
	for number := uint32(1); int(number) < len(n.Layout().Shards); number++ {
		if _, ok := view.Leader(number); ok {
			led = append(led, number)
		}
		all = append(all, number)
	}
	n.placed++
	if len(led) == 0 {
		led = all
	}
	return led[(n.placed+n.id)%uint64(len(led))]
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
