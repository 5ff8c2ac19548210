package catalog

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
)

// In a cluster every node has the whole catalog, so all changes are logged, the non-durable too. A node
// plans as it would alone, while the cluster lets no other do so, and stamps the batch with the revision
// that it makes. A batch whose revision has been taken does nothing, so one may safely be proposed
// twice, and nothing depends on the cluster's lock but how seldom a plan must be made again. Whatever
// follows from a change is worked out on each node, as it is applied.

// Cluster takes the place of a Log.
type Cluster interface {
	// Reserve returns once this node may plan, and has applied every change that went before. release must be
	// called even after an error, since the node may have been given its turn before it failed.
	Reserve() (release func(), err error)
	// Propose returns once this batch or another has made a revision, and no node can act on an older one.
	Propose(batch []byte, revision uint64) error
	// Place chooses the shard of a new queue.
	Place(durable bool) uint32
	// Boot tells this run of the node from any other.
	Boot() uint64
}

var errOvertaken = errors.New("another node changed the catalog first")

type shared struct {
	started bool
	basis   uint64 // the revision on which a plan is being made; guarded by mutation
	// begun is the revision being applied, or the last that was; applied follows once it has all its effects.
	begun, applied, lastMove atomic.Uint64
	passages                 atomic.Pointer[[]Relocation]

	owners   sync.Map // the clients of this node that may have exclusive queues, by token
	stranger *Access  // stands in for any other
}

// Revision is no less than that of anything which has been read from the catalog. It is zero outside a
// cluster.
func (c *Catalog) Revision() uint64 { return c.begun.Load() }

// Applied is the revision up to which all changes have had all their effects on this node.
func (c *Catalog) Applied() uint64 { return c.applied.Load() }

// exclusively runs a step that plans and commits, as often as that takes.
func (c *Catalog) exclusively(step func() error) error {
	c.mutation <- struct{}{}
	defer func() { <-c.mutation }()
	if c.options.Cluster == nil {
		return step()
	}
	for {
		release, err := c.options.Cluster.Reserve()
		if err == nil {
			c.basis = c.Applied()
			err = step()
		}
		release()
		if !errors.Is(err, errOvertaken) {
			return err
		}
	}
}

// WithChangesPaused holds back changes while it does something brief. In a cluster those of other nodes wait
// only for as long as a node may keep its turn.
func (c *Catalog) WithChangesPaused(do func() error) error { return c.exclusively(do) }

func (c *Catalog) commitShared(p *plan) error {
	if p.empty() {
		return nil
	}
	cluster := c.options.Cluster
	var id uint64
	c.read(func() { id = c.state.lastQueueID })
	for _, q := range p.created {
		id++
		q.Durable = q.Durable || q.Delays // its exchange is on every node
		q.ID, q.shard = id, cluster.Place(q.Durable)
		if !q.Durable {
			q.boot = cluster.Boot()
		}
		if q.owner != nil {
			q.ownerToken = q.owner.token
			c.owners.Store(q.ownerToken, q.owner)
		}
	}
	changes := slices.Concat([]change{&stamp{c.basis + 1, rand.Uint64()}}, p.durable, p.local)
	own := &proposal{batch: encode(changes), changes: changes}
	c.proposed.Store(own)
	defer c.proposed.Store(nil)
	err := cluster.Propose(own.batch, c.basis+1)
	if err == nil && !own.applied.Load() {
		return errOvertaken
	} else if err == nil {
		c.activity.count(p) // here alone, so that a sum over the nodes is right
	}
	return err
}

// enact applies a cluster's changes, with their effects.
func (c *Catalog) enact(changes []change, revision uint64) {
	c.begun.Store(revision)
	defer c.applied.Store(revision)
	var p plan
	c.read(func() {
		for _, ch := range changes {
			c.foresee(ch, &p)
		}
	})
	if !c.started {
		c.apply(changes)
		return
	}
	slices.SortFunc(p.created, byID)
	c.prepare(&p, changes)
	c.apply(changes)
	for _, ch := range changes {
		if placed, is := ch.(*placeQueue); is && placed.moved != nil {
			if revision > c.Applied()+1 {
				c.notePassage(Relocation{revision: revision})
			} else if placed.from != placed.Shard {
				c.notePassage(Relocation{placed.from, placed.Shard, revision})
			}
			c.lastMove.Store(revision)
			c.queues.Update(placed.moved)
		}
	}
	c.conclude(&p)
}

// foresee adds to a plan what its maker knew of a change. It needs the state lock.
func (c *Catalog) foresee(ch change, p *plan) {
	find := func(name string) *vhost {
		if v := c.state.vhosts[name]; v != nil {
			return v
		}
		return new(vhost)
	}
	switch ch := ch.(type) {
	case *addQueue:
		q := ch.queue
		if owner, ours := c.owners.Load(q.ownerToken); ours && q.owner == nil {
			q.owner = owner.(*Access)
		} else if q.ownerToken != 0 && q.owner == nil {
			q.owner = c.stranger
		}
		p.created = append(p.created, q)
	case *addExchange:
		if ch.delayed != nil {
			p.created = append(p.created, ch.delayed)
		}
	case *deleteQueue:
		if q := find(ch.vhost).queues[ch.name]; q != nil {
			p.dropped = append(p.dropped, q)
		}
	case *deleteExchange:
		if x := find(ch.vhost).exchanges[ch.name]; x != nil && x.delayed != nil {
			p.dropped = append(p.dropped, x.delayed)
		}
	case *deleteVhost:
		p.dropped, p.access = find(ch.name).appendQueues(p.dropped), true
	case *putPolicy:
		p.revise(ch.policy.Vhost, ch.policy.Name)
	case *deletePolicy:
		p.revise(ch.vhost, ch.name)
	case *deleteUser, *putUser, *setPermissions, *clearPermissions:
		p.access = true
	}
}

// Layout is how the cluster has described itself, or nil.
func (c *Catalog) Layout() (layout []byte) {
	c.read(func() { layout = c.state.layout })
	return layout
}

// ChangeLayout replaces the Layout, unless revise gives nil. revise may be called more than once.
func (c *Catalog) ChangeLayout(revise func(old []byte) ([]byte, error)) error {
	return c.exclusively(func() error {
		layout, err := revise(c.Layout())
		if err != nil || layout == nil {
			return err
		}
		return c.commit(&plan{durable: []change{&putLayout{string(layout)}}})
	})
}

// Orphaned says that one of this node's non-durable queues should have gone, with an earlier run of the
// node or with its client.
func (c *Catalog) Orphaned(q *Queue) bool {
	_, owned := c.owners.Load(q.ownerToken)
	return q.boot != c.options.Cluster.Boot() || q.ownerToken != 0 && !owned
}

// DeleteQueues deletes those of some queues that are still there, on the broker's own account, and says which they were.
func (c *Catalog) DeleteQueues(queues []*Queue) (deleted []*Queue, err error) {
	err = c.mutate(func(p *plan) error {
		deleted = nil
		for _, q := range queues {
			if c.state.has(q) {
				p.deleteQueue(q)
				deleted = append(deleted, q)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return deleted, nil
}
