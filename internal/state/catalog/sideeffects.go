package catalog

import (
	"maps"
	"slices"
)

// sideEffects are what must be done around the applying of an entry. Each node works them out for itself.
type sideEffects struct {
	created, dropped []*Queue // a backlog that passes to a remnant is not dropped
	exchanges        []*addExchange
	changedPolicies  policiesByVhost
	configured       []*setConfigs
	accessChanged    bool // somebody may lose a permission
}

// sideEffectsOf is called before the changes are applied.
func (c *Catalog) sideEffectsOf(changes []change) *sideEffects {
	e := new(sideEffects)
	c.read(func() {
		for _, ch := range changes {
			e.add(ch, &c.state)
		}
	})
	slices.SortFunc(e.created, byID)
	for _, q := range e.created {
		if q.isRemnant() {
			e.dropped = slices.DeleteFunc(e.dropped, func(dropped *Queue) bool { return dropped.ID == q.ID })
		}
	}
	return e
}

func (e *sideEffects) add(ch change, s *state) {
	if q := createdBy(ch); q != nil {
		e.created = append(e.created, q)
	}
	switch ch := ch.(type) {
	case *addExchange:
		e.exchanges = append(e.exchanges, ch)
	case *deleteQueue:
		if v := s.vhosts[ch.vhost]; v != nil && v.queues[ch.name] != nil {
			e.dropped = append(e.dropped, v.queues[ch.name])
		}
	case *deleteExchange:
		if x := s.vhostOrEmpty(ch.vhost).exchanges[ch.name]; x != nil && x.hidden != nil {
			e.dropped = append(e.dropped, x.hidden)
		}
	case *deleteVhost:
		e.dropped, e.accessChanged = s.vhostOrEmpty(ch.name).appendQueues(e.dropped), true
	case *setConfigs:
		e.configured = append(e.configured, ch)
	case *putPolicy:
		e.changedPolicies.add(ch.policy.Vhost, ch.policy.Name)
	case *deletePolicy:
		e.changedPolicies.add(ch.vhost, ch.name)
	case *deleteUser, *putUser, *setPermissions, *clearPermissions, *setTopicPermissions, *clearTopicPermissions:
		e.accessChanged = true
	}
}

// takeRemnants takes the remnants out of e.created.
func (e *sideEffects) takeRemnants() (remnants []*Queue) {
	e.created = slices.DeleteFunc(e.created, func(q *Queue) bool {
		if q.isRemnant() {
			remnants = append(remnants, q)
		}
		return q.isRemnant()
	})
	return remnants
}

// prepare works out the policies of new queues and exchanges, and creates the backlogs, before anybody can see them.
func (c *Catalog) prepare(e *sideEffects) {
	for _, q := range e.created {
		c.applyPoliciesTo(q)
		c.queues.Create(q)
	}
	for _, x := range e.exchanges {
		x.effective = c.effectivePolicy(x.vhost, x.Name, toExchanges)
	}
}

// finish comes once the changes have been applied: it drops backlogs, applies changed configs and policies, and reports changed permissions.
func (c *Catalog) finish(e *sideEffects) {
	c.drop(e.dropped)
	for _, ch := range e.configured {
		if q := ch.stream; q != nil && c.Has(q) && c.applyPoliciesTo(q) {
			c.queues.Update(q)
		}
	}
	for _, vhost := range slices.Sorted(maps.Keys(e.changedPolicies)) {
		for _, q := range c.applyPolicies(vhost, e.changedPolicies[vhost]) {
			c.queues.Update(q)
		}
	}
	if e.accessChanged && c.options.AccessChanged != nil {
		c.options.AccessChanged()
	}
}

func (c *Catalog) drop(queues []*Queue) {
	for _, q := range queues {
		c.queues.Drop(q)
	}
}
