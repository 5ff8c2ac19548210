package catalog

import (
	"errors"
	"math/rand/v2"
)

// This file takes a plan to the log, in the same way on a lone node and in a cluster. Clients' changes run concurrently, and
// the few that conflict are planned again. A broad change takes the turn, which holds all others back, so that it is not
// starved. Only the Sequencer decides what is safe: nothing depends on the turn, which another node can lose.

// A committer takes proposals to the Sequencer, and its entries through the log.
type committer interface {
	// AwaitCatalog returns once this node has every change that has been finished, or an error if it is cut off.
	AwaitCatalog() error
	// Reserve takes the turn, and returns once this node has applied every change that went before. release must be
	// called even after an error, since the node may have been given its turn before it failed.
	Reserve() (release func(), err error)
	// Propose does not block. wait, which must be called, returns once this node has applied the proposal or what it
	// conflicts with, and no node can act on an older revision. Reserve and Propose are called under the mutation mutex.
	Propose(*Proposal) (wait func() error)
}

// concurrentAttempts is how often a plan may conflict before it takes the turn.
const concurrentAttempts = 2

var errConflict = errors.New("another change of the catalog came first")

// A planRunner is one of the mutate methods, or a Preview's dry run of it.
type planRunner func(prepare func(*plan) error) error

func (c *Catalog) plan(prepare func(*plan) error) (p *plan, err error) {
	p = new(plan)
	c.read(func() { err = prepare(p) })
	return p, err
}

// mutate carries out what prepare plans, as a broad change. It plans once without the turn, so that a request that is refused
// or changes nothing waits for nobody's disk sync, and then again with it.
func (c *Catalog) mutate(prepare func(*plan) error) error {
	if p, err := c.plan(prepare); err != nil || p.empty() {
		return err
	}
	return c.exclusively(func() error {
		p, err := c.plan(prepare)
		if err != nil {
			return err
		}
		return c.commit(p)
	})
}

// mutateConcurrently is mutate for a plan that depends on nothing beyond its footprint. It returns what concurrently does.
func (c *Catalog) mutateConcurrently(prepare func(*plan) error) (applied []change, _ error) {
	return c.concurrently(func() (*plan, error) { return c.plan(prepare) })
}

// mutate carries out a client's plan concurrently with others.
func (a *Access) mutate(prepare func(*plan) error) error {
	return a.countCommit(a.catalog.mutateConcurrently(signed(&a.who, prepare)))
}

func (a *Access) countCommit(applied []change, err error) error {
	if applied != nil {
		a.commits++
	}
	return err
}

// Commits counts the client's changes of queues, exchanges and bindings. Each has reached every node when its method returns,
// along with all that it found. A request that adds none may have found the unfinished work of another.
func (a *Access) Commits() uint64 { return a.commits }

// concurrently commits a plan that depends on nothing beyond its footprint, and returns its changes as they were applied, or
// nil if it had none. makePlan may run more than once.
func (c *Catalog) concurrently(makePlan func() (*plan, error)) (applied []change, err error) {
	for range concurrentAttempts {
		base := c.Applied()
		p, err := makePlan()
		if err != nil || p.empty() {
			return nil, err
		}
		if err := c.committer.AwaitCatalog(); err != nil {
			return nil, err
		}
		c.describe(p)
		c.mutation <- struct{}{}
		wait := c.propose(p, base, p.footprint())
		<-c.mutation
		if applied, err := wait(); !errors.Is(err, errConflict) {
			return applied, err
		}
	}
	err = c.exclusively(func() error {
		p, err := makePlan()
		if err == nil && !p.empty() {
			c.describe(p)
			applied, err = c.propose(p, c.turnBase, p.footprint())()
		}
		return err
	})
	return applied, err
}

// exclusively runs a step that plans and commits, with the mutation mutex and the turn. It repeats the step if another node's
// change came first all the same.
func (c *Catalog) exclusively(step func() error) error {
	c.mutation <- struct{}{}
	defer func() { <-c.mutation }()
	for {
		release, err := c.committer.Reserve()
		if err == nil {
			c.turnBase = c.Applied()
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

// commit carries out a plan as a broad change, within exclusively.
func (c *Catalog) commit(p *plan) error {
	if p.empty() {
		return nil
	}
	c.describe(p)
	_, err := c.propose(p, c.turnBase, footprint{broad: true})()
	return err
}

// propose sends a plan on its way. The caller holds the mutation mutex, and must call wait.
func (c *Catalog) propose(p *plan, base uint64, f footprint) (wait func() (applied []change, _ error)) {
	own := &Proposal{
		base: base, nonce: rand.Uint64(), maxQueueID: p.maxQueueID, footprint: f,
		changes: append(p.durable[:len(p.durable):len(p.durable)], p.local...), durable: len(p.durable),
	}
	forget := c.track(own, p.created)
	decided := c.committer.Propose(own)
	return func() ([]change, error) {
		defer forget()
		if err := decided(); err != nil {
			return nil, err
		}
		o := own.outcome.Load()
		if o == nil {
			return nil, errConflict
		}
		if o.err == nil {
			c.activity.count(p) // here alone, so that a sum over the nodes is right
			c.report(p)
		}
		return o.applied, o.err
	}
}
