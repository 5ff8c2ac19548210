package catalog

import (
	"sync"
	"sync/atomic"

	"github.com/usagi-mq/usagi/internal/state/audit"
)

// In a cluster every node has the whole catalog, so all changes are logged, the non-durable too. Any node plans, and the
// leader's Sequencer makes the entries. A node knows its own proposals in them by their stamps.

// Cluster takes the place of a Log.
type Cluster interface {
	committer
	// Place chooses the shard of a new queue, which may be one of several that are made together. done is called once the queue
	// exists, or has failed to be made.
	Place(durable, oneOfSeveral bool) (shard uint32, done func())
	// Boot identifies this run of the node.
	Boot() uint64
}

type clusterState struct {
	started bool
	// begun is the revision being applied, or the last that was. applied catches up once that has had all its effects.
	begun, applied, lastRelocation atomic.Uint64
	relocations                    atomic.Pointer[[]Relocation]

	proposals   sync.Map // those of this node that are under way, by nonce
	owners      sync.Map // the connections of this node that may have exclusive queues, by token
	remoteOwner *Access  // the placeholder for the owner of any other exclusive queue
}

// Revision is at least as new as anything that has been read from the catalog. It is zero outside a cluster.
func (c *Catalog) Revision() uint64 { return c.begun.Load() }

// Applied is the revision up to which all changes have had all their effects on this node. A lone node counts from its start.
func (c *Catalog) Applied() uint64 { return c.applied.Load() }

// track places a proposal's new queues, and has Apply look out for the proposal until forget is called.
func (c *Catalog) track(own *Proposal, created []*Queue) (forget func()) {
	cluster := c.options.Cluster
	if cluster == nil {
		return func() {}
	}
	placed := make([]func(), len(created))
	for i, q := range created {
		q.Durable = q.Durable || q.Hidden // its exchange is on every node
		q.shard, placed[i] = cluster.Place(q.Durable, len(created) > 1)
		if !q.Durable {
			q.boot = cluster.Boot()
		}
		if q.owner != nil {
			q.ownerToken = q.owner.token
			c.owners.Store(q.ownerToken, q.owner)
		}
	}
	c.proposals.Store(own.nonce, own)
	return func() {
		c.proposals.Delete(own.nonce)
		for _, done := range placed {
			done()
		}
	}
}

// noteOutcomes gives each of this node's proposals in an entry its part of the changes.
func (c *Catalog) noteOutcomes(changes []change) {
	end := len(changes)
	for i := end - 1; i >= 0; i-- {
		if mark, stamped := changes[i].(*stamp); stamped {
			if own, ours := c.proposals.Load(mark.nonce); ours {
				own.(*Proposal).outcome.Store(&outcome{applied: changes[i+1 : end]})
			}
			end = i
		}
	}
}

// findOwner gives an exclusive queue that has been read from the log its connection, or else the placeholder.
func (c *Catalog) findOwner(q *Queue) {
	if q == nil || q.ownerToken == 0 {
		return
	}
	q.owner = c.remoteOwner
	if owner, ours := c.owners.Load(q.ownerToken); ours {
		q.owner = owner.(*Access)
	}
}

// applyWithEffects applies a cluster's changes, and runs their side effects.
func (c *Catalog) applyWithEffects(changes []change, revision uint64) {
	c.begun.Store(revision)
	defer c.applied.Store(revision)
	for _, ch := range changes {
		c.findOwner(createdBy(ch))
	}
	if !c.started {
		c.apply(changes)
		return
	}
	effects := c.sideEffectsOf(changes)
	c.prepare(effects)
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
	c.finish(effects)
}

// Layout returns the cluster's own description of its nodes and shards, or nil.
func (c *Catalog) Layout() (layout []byte) {
	c.read(func() { layout = c.state.layout })
	return layout
}

// ChangeLayout replaces the Layout, unless revise returns nil, and records the entries with it. revise may be called more than once.
func (c *Catalog) ChangeLayout(revise func(old []byte) ([]byte, []audit.Entry, error)) error {
	return c.exclusively(func() error {
		layout, entries, err := revise(c.Layout())
		if err != nil || layout == nil {
			return err
		}
		p := &plan{durable: []change{&putLayout{string(layout)}}}
		if c.options.Recorded != nil {
			for _, e := range entries {
				p.record(c.sign(e, nil), audit.Addition{})
			}
		}
		return c.commit(p)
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
