package catalog

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
)

// In a cluster every node has the whole catalog, so all changes are logged, the non-durable too. A node reserves its turn with
// the cluster, plans as it would alone, and stamps the batch with the revision that it will create. A batch whose revision has
// been taken does nothing. So one may safely be proposed twice, and correctness does not depend on the turns: they only make
// it rare that a plan must be made again. Each node works out the effects of a change for itself, as it applies it.

// Cluster takes the place of a Log.
type Cluster interface {
	// Reserve returns once this node may plan, and has applied every change that went before. release must be
	// called even after an error, since the node may have been given its turn before it failed.
	Reserve() (release func(), err error)
	// Propose returns once this batch or another has created the revision, and no node can act on an older one.
	Propose(batch []byte, revision uint64) error
	// Place chooses the shard of a new queue.
	Place(durable bool) uint32
	// Boot identifies this run of the node.
	Boot() uint64
}

var errConflict = errors.New("another node changed the catalog first")

type clusterState struct {
	started      bool
	baseRevision uint64 // the revision on which a plan is being made; guarded by the mutation mutex
	// begun is the revision being applied, or the last that was. applied catches up once that has had all its effects.
	begun, applied, lastRelocation atomic.Uint64
	relocations                    atomic.Pointer[[]Relocation]

	owners      sync.Map // the connections of this node that may have exclusive queues, by token
	remoteOwner *Access  // the placeholder for the owner of any other exclusive queue
}

// Revision is at least as new as anything that has been read from the catalog. It is zero outside a cluster.
func (c *Catalog) Revision() uint64 { return c.begun.Load() }

// Applied is the revision up to which all changes have had all their effects on this node.
func (c *Catalog) Applied() uint64 { return c.applied.Load() }

// exclusively runs a step that plans and commits, under the mutation mutex. In a cluster it also holds the node's turn, and
// repeats the step if another node's change came first.
func (c *Catalog) exclusively(step func() error) error {
	c.mutation <- struct{}{}
	defer func() { <-c.mutation }()
	if c.options.Cluster == nil {
		return step()
	}
	for {
		release, err := c.options.Cluster.Reserve()
		if err == nil {
			c.baseRevision = c.Applied()
			err = step()
		}
		release()
		if !errors.Is(err, errConflict) {
			return err
		}
	}
}

// WithChangesPaused holds back changes while do runs, which must be brief. In a cluster the other nodes wait only until this
// node's turn runs out.
func (c *Catalog) WithChangesPaused(do func() error) error { return c.exclusively(do) }

func (c *Catalog) commitInCluster(p *plan) error {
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
	changes := slices.Concat([]change{&stamp{c.baseRevision + 1, rand.Uint64()}}, p.durable, p.local)
	own := &proposal{batch: encode(changes), changes: changes}
	c.proposed.Store(own)
	defer c.proposed.Store(nil)
	err := cluster.Propose(own.batch, c.baseRevision+1)
	if err == nil && !own.applied.Load() {
		return errConflict
	} else if err == nil {
		c.activity.count(p) // here alone, so that a sum over the nodes is right
	}
	return err
}

// applyWithEffects applies a cluster's changes, and runs their effects.
func (c *Catalog) applyWithEffects(changes []change, revision uint64) {
	c.begun.Store(revision)
	defer c.applied.Store(revision)
	var p plan
	c.read(func() {
		for _, ch := range changes {
			c.noteEffects(ch, &p)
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
		if placed, is := ch.(*placeQueue); is && placed.relocated != nil {
			if revision > c.Applied()+1 {
				c.noteRelocation(Relocation{revision: revision})
			} else if placed.from != placed.Shard {
				c.noteRelocation(Relocation{placed.from, placed.Shard, revision})
			}
			c.lastRelocation.Store(revision)
			c.queues.Update(placed.relocated)
		}
	}
	c.finish(&p)
}

// noteEffects rebuilds from a change what the node that planned it put in its plan. The caller holds the state lock.
func (c *Catalog) noteEffects(ch change, p *plan) {
	switch ch := ch.(type) {
	case *addQueue:
		q := ch.queue
		if owner, ours := c.owners.Load(q.ownerToken); ours && q.owner == nil {
			q.owner = owner.(*Access)
		} else if q.ownerToken != 0 && q.owner == nil {
			q.owner = c.remoteOwner
		}
		p.created = append(p.created, q)
	case *addExchange:
		if ch.delayed != nil {
			p.created = append(p.created, ch.delayed)
		}
	case *deleteQueue:
		if q := c.state.vhostOrEmpty(ch.vhost).queues[ch.name]; q != nil {
			p.dropped = append(p.dropped, q)
		}
	case *deleteExchange:
		if x := c.state.vhostOrEmpty(ch.vhost).exchanges[ch.name]; x != nil && x.delayed != nil {
			p.dropped = append(p.dropped, x.delayed)
		}
	case *deleteVhost:
		p.dropped, p.accessChanged = c.state.vhostOrEmpty(ch.name).appendQueues(p.dropped), true
	case *putPolicy:
		p.notePolicy(ch.policy.Vhost, ch.policy.Name)
	case *deletePolicy:
		p.notePolicy(ch.vhost, ch.name)
	case *deleteUser, *putUser, *setPermissions, *clearPermissions:
		p.accessChanged = true
	}
}

// Layout returns the cluster's own description of its nodes and shards, or nil.
func (c *Catalog) Layout() (layout []byte) {
	c.read(func() { layout = c.state.layout })
	return layout
}

// ChangeLayout replaces the Layout, unless revise returns nil. revise may be called more than once.
func (c *Catalog) ChangeLayout(revise func(old []byte) ([]byte, error)) error {
	return c.exclusively(func() error {
		layout, err := revise(c.Layout())
		if err != nil || layout == nil {
			return err
		}
		return c.commit(&plan{durable: []change{&putLayout{string(layout)}}})
	})
}

// Orphaned reports whether one of this node's non-durable queues should have ended, with an earlier run of the node or with
// its connection.
func (c *Catalog) Orphaned(q *Queue) bool {
	_, owned := c.owners.Load(q.ownerToken)
	return q.boot != c.options.Cluster.Boot() || q.ownerToken != 0 && !owned
}

// DeleteQueues deletes, for the broker itself, those of the queues that still exist, and returns them.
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
