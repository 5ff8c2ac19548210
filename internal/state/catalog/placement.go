package catalog

import (
	"slices"
	"sort"
)

const (
	// LocalShard holds the queues that are never logged: the non-durable and the exclusive.
	LocalShard = 0
	// DataShard holds all the others, outside a cluster.
	DataShard = 1
	// In a cluster each node's local shard has a number of its own.
	firstLocalShard = 1 << 31
)

func shardFor(durable bool) uint32 {
	if durable {
		return DataShard
	}
	return LocalShard
}

// LocalShardOf is the number of a node's local shard, in a cluster.
func LocalShardOf(node uint64) uint32 { return firstLocalShard | uint32(node) }

// NodeOf returns the node whose local shard this is, if it is one.
func NodeOf(shard uint32) (node uint64, local bool) {
	return uint64(shard &^ firstLocalShard), shard >= firstLocalShard
}

// Placement says which shard holds a queue.
type Placement struct {
	Shard uint32
	// To, unless it is zero, is the shard that it is being relocated to. Relocation is higher for each of its relocations.
	To         uint32
	Relocation uint64
	// Moves counts the times that it has come to another shard, by a relocation or a restore.
	Moves uint64

	since  uint64 // the revision at which it took effect
	before *Placement
}

// Placement returns the queue's present placement.
func (q *Queue) Placement() Placement {
	if p := q.placement.Load(); p != nil {
		return *p
	}
	return Placement{Shard: q.shard}
}

// Shard returns the shard that holds the queue now.
func (q *Queue) Shard() uint32 {
	if p := q.placement.Load(); p != nil {
		return p.Shard
	}
	return q.shard
}

// ShardAt returns the shard that held the queue at a revision, or the first that did if the queue is newer.
func (q *Queue) ShardAt(revision uint64) uint32 {
	for p := q.placement.Load(); p != nil; p = p.before {
		if p.since <= revision {
			return p.Shard
		}
	}
	return q.shard
}

// LastRelocation is the revision at which any queue's Placement last changed, if this node saw that.
func (c *Catalog) LastRelocation() uint64 { return c.lastRelocation.Load() }

// Place changes the placements of some durable queues, in a cluster. revise runs under the state lock, so it must not use the
// catalog, and may be called more than once for each queue. Place numbers the relocations that it begins, and counts the moves.
func (c *Catalog) Place(queues []*Queue, revise func(*Queue, Placement) Placement) error {
	return c.mutate(func(p *plan) error {
		for _, q := range queues {
			old := q.Placement()
			next := revise(q, old)
			next.Moves = old.Moves
			if next != old && c.state.has(q) {
				if next.Shard != old.Shard {
					next.Moves++
				}
				if next.To != old.To && next.To != 0 {
					next.Relocation = c.state.revision + 1
				}
				p.add(true, placementOf(q, next))
			}
		}
		return nil
	})
}

func placementOf(q *Queue, p Placement) *placeQueue {
	return &placeQueue{vhost: q.Vhost, name: q.Name, id: q.ID, Placement: Placement{Shard: p.Shard, To: p.To, Relocation: p.Relocation, Moves: p.Moves}}
}

func (s *state) has(q *Queue) bool { return s.queue(q.Vhost, q.Name, q.ID) != nil }

// queue finds a queue by name and id, even an exchange's hidden one.
func (s *state) queue(vhost, name string, id uint64) *Queue {
	v := s.vhosts[vhost]
	if v == nil {
		return nil
	}
	if q := v.queues[name]; q != nil && q.ID == id {
		return q
	}
	if x := v.exchanges[name]; x != nil && x.hidden != nil && x.hidden.ID == id {
		return x.hidden
	}
	return nil
}

// Closing says that this node has begun to delete the queue.
func (q *Queue) Closing() bool { return q.closing.Load() }

// Has reports whether a queue still exists.
func (c *Catalog) Has(q *Queue) (has bool) {
	c.read(func() { has = c.state.has(q) })
	return has
}

// A Relocation says that some queues went from one shard to another. The old shard forwards what still comes for them. Both
// numbers are zero if this node learnt of relocations from a snapshot, and so does not know between which shards.
type Relocation struct {
	From, To uint32
	revision uint64 // of the last queue that went
}

// RelocationsSince lists, in order, the relocations that this node has seen after a revision.
func (c *Catalog) RelocationsSince(revision uint64) []Relocation {
	all := c.relocations.Load()
	if all == nil {
		return nil
	}
	return (*all)[sort.Search(len(*all), func(i int) bool { return (*all)[i].revision > revision }):]
}

// noteRelocation merges consecutive relocations between the same two shards, such as those of a rebalance.
func (c *Catalog) noteRelocation(p Relocation) {
	earlier := c.RelocationsSince(0)
	if n := len(earlier); n > 0 && earlier[n-1].From == p.From && earlier[n-1].To == p.To {
		earlier = earlier[:n-1]
	}
	c.relocations.Store(new(append(slices.Clip(earlier), p)))
}
