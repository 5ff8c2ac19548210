package membership

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// queues keeps the node's shards in step with the catalog: see [catalog.Queues].
type queues struct {
	local     *shard.Shard
	directory shard.Directory
	placed    uint64 // counts the durable queues that this node has placed; guarded by the catalog

	roomComplaints rate.Sometimes

	transits sync.Mutex
	moving   map[uint64]*catalog.Queue // by id
}

// LocalShard is the number of the one that holds this node's non-durable queues.
func (n *Node) LocalShard() uint32 { return catalog.LocalShardOf(n.id) }

// Place deals new queues out in turn, over the shards that have a leader.
func (n *Node) Place(durable bool) uint32 {
	if !durable {
		return n.LocalShard()
	}
	var all, led []uint32
	seen := n.View()
	for number := uint32(1); int(number) < len(n.Layout().Shards); number++ {
		if _, ok := seen.Leader(number); ok {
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

// Create is for the catalog, like Update and Drop.
func (n *Node) Create(q *catalog.Queue) {
	if q.Durable {
		n.list(q, n.options.Define(q))
	} else if q.Shard() == n.LocalShard() && !n.catalog.Orphaned(q) {
		n.local.CreateQueue(q.ID, n.options.Define(q))
	}
}

// Update passes on a queue's new settings or placement.
func (n *Node) Update(q *catalog.Queue) {
	if q.Durable {
		n.list(q, shard.Definition{Settings: *q.Settings(), Owner: n.directory.Owner(q.ID)})
	} else {
		n.local.Redefine(q.ID, *q.Settings())
	}
}

// Drop removes a deleted queue's backlog.
func (n *Node) Drop(q *catalog.Queue) {
	if q.Durable {
		n.directory.Delete(q.ID)
		n.reconcile(q, false)
	} else {
		n.local.DropQueue(q.ID)
	}
}

func (n *Node) list(q *catalog.Queue, definition shard.Definition) {
	n.directory.Put(q.ID, q.Shard(), definition)
	n.reconcile(q, q.Placement().To != 0)
}

// reconcile tells every shard, since any may have had the queue.
func (n *Node) reconcile(q *catalog.Queue, moving bool) {
	for _, s := range n.Shards() {
		s.Reconcile(q.ID)
	}
	n.transits.Lock()
	defer n.transits.Unlock()
	delete(n.moving, q.ID)
	if moving {
		if n.moving == nil {
			n.moving = map[uint64]*catalog.Queue{}
		}
		n.moving[q.ID] = q
		notify.Signal(n.moves)
	}
}

// Relocating lists the queues that are on their way to another shard.
func (n *Node) Relocating() []*catalog.Queue {
	n.transits.Lock()
	defer n.transits.Unlock()
	return slices.Collect(maps.Values(n.moving))
}

// moveQueues takes the moving queues of the shards that this node leads to their new ones, and then
// switches the catalog over.
func (n *Node) moveQueues() {
	n.roomComplaints.Interval = n.complaints.Interval
	for n.await(n.moves) {
		var left sync.Map // the number of each finished move, by queue
		var movers sync.WaitGroup
		var ours []*catalog.Queue
		var noRoom atomic.Bool
		spare, _ := n.options.Headroom()
		for _, q := range n.Relocating() {
			p := q.Placement()
			if s := n.Shard(p.Shard); p.To != 0 && s != nil && s.Leading() {
				ours = append(ours, q)
				size := s.Uncopied(q.ID)
				fits := diskForCopy(size) <= spare
				if fits {
					spare -= diskForCopy(size)
				}
				movers.Go(func() {
					switch err := n.leave(s, q, p, size, fits); {
					case err == nil:
						left.Store(q, p.Relocation)
					case errors.Is(err, errNoRoom):
						noRoom.Store(true)
					}
				})
			}
		}
		movers.Wait()
		if len(ours) == 0 {
			continue
		}
		_ = n.catalog.Place(ours, func(q *catalog.Queue, p catalog.Placement) catalog.Placement { // what fails is still moving
			if move, _ := left.Load(q); move == p.Relocation && p.To != 0 {
				return catalog.Placement{Shard: p.To, Relocation: p.Relocation}
			}
			return p
		})
		if noRoom.Load() {
			awaitRoom(n.life)
		}
		if clock.Pause(n.life, pollEvery) {
			notify.Signal(n.moves)
		}
	}
}
