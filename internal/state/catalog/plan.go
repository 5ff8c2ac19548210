package catalog

import (
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/state/routing"
)

// plan is what one operation is going to change. Making a plan only reads the state.
type plan struct {
	durable, local  []change
	created         []*Queue // which get their ids when the plan is committed
	dropped         []*Queue
	remnant         *Queue                 // takes over from the queue that is deleted; see remnant.go
	changedPolicies map[string]policyNames // by vhost
	accessChanged   bool                   // somebody may lose a permission

	// These two follow a cascade of auto-deletions through a state that has not changed yet.
	deleted map[*exchange]bool
	unbound map[*exchange]int // how many of its bindings an exchange loses
}

func (p *plan) add(durable bool, changes ...change) {
	if durable {
		p.durable = append(p.durable, changes...)
	} else {
		p.local = append(p.local, changes...)
	}
}

func (p *plan) empty() bool { return len(p.durable)+len(p.local) == 0 }

func (p *plan) notePolicy(vhost, policy string) {
	if p.changedPolicies == nil {
		p.changedPolicies = map[string]policyNames{}
	}
	if p.changedPolicies[vhost] == nil {
		p.changedPolicies[vhost] = policyNames{}
	}
	p.changedPolicies[vhost][policy] = true
}

func (p *plan) addQueue(q *Queue) {
	p.add(q.Durable, &addQueue{q})
	p.created = append(p.created, q)
}

func (p *plan) addExchange(vhost string, spec ExchangeSpec) {
	spec.Arguments = cloneTable(spec.Arguments)
	ch := &addExchange{vhost: vhost, ExchangeSpec: spec}
	if spec.Type == routing.Delayed {
		ch.delayed = newDelayQueue(vhost, spec)
		p.created = append(p.created, ch.delayed)
	}
	p.add(spec.Durable, ch)
}

func (p *plan) deleteQueue(q *Queue) {
	p.add(q.Durable, &deleteQueue{q.Vhost, q.Name})
	p.dropped = append(p.dropped, q)
	for _, b := range q.incoming {
		p.loseBinding(b.source)
	}
}

func (p *plan) deleteExchange(x *exchange) {
	if p.deleted == nil {
		p.deleted = map[*exchange]bool{}
	}
	p.deleted[x] = true
	p.add(x.Durable, &deleteExchange{x.vhost, x.Name})
	if x.delayed != nil {
		p.dropped = append(p.dropped, x.delayed)
	}
	for _, b := range x.incoming {
		p.loseBinding(b.source)
	}
}

// loseBinding deletes an auto-delete exchange along with the last binding that it is the source of.
func (p *plan) loseBinding(source *exchange) {
	if p.deleted[source] {
		return
	}
	if p.unbound == nil {
		p.unbound = map[*exchange]int{}
	}
	p.unbound[source]++
	if source.AutoDelete && p.unbound[source] == len(source.outgoing) {
		p.deleteExchange(source)
	}
}

// A planRunner is mutate, or a Preview's dry run of it.
type planRunner func(prepare func(*plan) error) error

// mutate carries out what prepare plans. It plans once without the mutation mutex, so that a
// request that is refused or changes nothing waits for nobody's disk sync, and then again with it.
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

func (c *Catalog) plan(prepare func(*plan) error) (p *plan, err error) {
	p = new(plan)
	c.read(func() { err = prepare(p) })
	return p, err
}

// commit carries out a plan. The durable changes go first, since only they can fail. The caller holds the mutation mutex.
func (c *Catalog) commit(p *plan) error {
	if c.options.Cluster != nil {
		return c.commitInCluster(p)
	}
	for _, q := range p.created {
		c.read(func() { q.ID = max(c.issuedID, c.state.lastQueueID) + 1 })
		c.issuedID = q.ID
	}
	if p.remnant != nil {
		c.applyPoliciesTo(p.remnant)
	}
	c.prepare(p, slices.Concat(p.durable, p.local))
	if err := c.commitDurable(p.durable); err != nil {
		c.drop(p.created)
		return err
	}
	c.apply(p.local)
	c.finish(p)
	c.activity.count(p)
	return nil
}

// prepare works out the policies of the queues and exchanges that a plan adds, and creates the backlogs, before anybody can
// see them.
func (c *Catalog) prepare(p *plan, changes []change) {
	for _, q := range p.created {
		c.applyPoliciesTo(q)
		c.queues.Create(q)
	}
	for _, ch := range changes {
		if x, adds := ch.(*addExchange); adds {
			x.effective = c.effectivePolicy(x.vhost, x.Name, toExchanges)
		}
	}
}

// finish runs the effects of a plan that has been applied: it drops backlogs, applies changed policies and reports changed
// permissions.
func (c *Catalog) finish(p *plan) {
	if p.remnant != nil {
		c.queues.Create(p.remnant)
	}
	p.spareRemnants()
	c.drop(p.dropped)
	for _, vhost := range slices.Sorted(maps.Keys(p.changedPolicies)) {
		for _, q := range c.applyPolicies(vhost, p.changedPolicies[vhost]) {
			c.queues.Update(q)
		}
	}
	if p.accessChanged && c.options.AccessChanged != nil {
		c.options.AccessChanged()
	}
}

func (c *Catalog) commitDurable(changes []change) error {
	if len(changes) == 0 {
		return nil
	}
	batch := encode(changes)
	c.proposed.Store(&proposal{batch: batch, changes: changes})
	defer c.proposed.Store(nil)
	return c.log.Commit(batch)
}

func (c *Catalog) drop(queues []*Queue) {
	for _, q := range queues {
		c.queues.Drop(q)
	}
}
