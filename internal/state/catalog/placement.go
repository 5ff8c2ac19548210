package catalog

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

// NodeOf is the reverse, if the shard is such a one.
func NodeOf(shard uint32) (node uint64, local bool) {
	return uint64(shard &^ firstLocalShard), shard >= firstLocalShard
}

// Placement says which shard holds a queue.
type Placement struct {
	Shard uint32
	// To, unless it is zero, is where it is being taken. Move is higher for each of its moves.
	To         uint32
	Relocation uint64

	since  uint64 // the revision
	before *Placement
}

// Placement is the present one.
func (q *Queue) Placement() Placement {
	if p := q.placement.Load(); p != nil {
		return *p
	}
	return Placement{Shard: q.shard}
}

// Shard is that of the present Placement.
func (q *Queue) Shard() uint32 {
	if p := q.placement.Load(); p != nil {
		return p.Shard
	}
	return q.shard
}

// ShardAt is the shard that held the queue at a revision, or that first did.
func (q *Queue) ShardAt(revision uint64) uint32 {
	for p := q.placement.Load(); p != nil; p = p.before {
		if p.since <= revision {
			return p.Shard
		}
	}
	return q.shard
}

// LastRelocation is the revision at which any queue's Placement last changed, if this node saw that.
func (c *Catalog) LastRelocation() uint64 { return c.lastMove.Load() }

// Place changes the placements of some durable queues, in a cluster. revise may be called more than
// once for each, and must not use the catalog. A move that it begins is given its number.
func (c *Catalog) Place(queues []*Queue, revise func(*Queue, Placement) Placement) error {
	return c.mutate(func(p *plan) error {
		for _, q := range queues {
			old := q.Placement()
			if next := revise(q, old); next != old && c.state.has(q) {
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
	return &placeQueue{vhost: q.Vhost, name: q.Name, id: q.ID, Placement: Placement{Shard: p.Shard, To: p.To, Relocation: p.Relocation}}
}

func (s *state) has(q *Queue) bool { return s.queue(q.Vhost, q.Name, q.ID) != nil }

// queue finds an exchange's hidden one too.
func (s *state) queue(vhost, name string, id uint64) *Queue {
	v := s.vhosts[vhost]
	if v == nil {
		return nil
	}
	if q := v.queues[name]; q != nil && q.ID == id {
		return q
	}
	if x := v.exchanges[name]; x != nil && x.delayed != nil && x.delayed.ID == id {
		return x.delayed
	}
	return nil
}

func (ch *placeQueue) apply(s *state) {
	q := s.queue(ch.vhost, ch.name, ch.id)
	if q == nil {
		return
	}
	if next, old := ch.Placement, q.Placement(); next.Shard != old.Shard || next.To != old.To || next.Relocation != old.Relocation {
		next.since, next.before, ch.moved, ch.from = s.revision, q.placement.Load(), q, old.Shard
		q.placement.Store(&next)
	}
}

// Closing says that this node has begun to delete the queue.
func (q *Queue) Closing() bool { return q.closing.Load() }

// Has says whether a queue has not been deleted.
func (c *Catalog) Has(q *Queue) (has bool) {
	c.read(func() { has = c.state.has(q) })
	return has
}
