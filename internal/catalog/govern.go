package catalog

import (
	"bytes"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/queue"
	"github.com/usagi-mq/usagi/internal/wire"
)

// Which policies govern what is derived, not stored. It is worked out under the mutation mutex, but
// outside Apply and the state lock, since a pattern may be slow.

// Governance says which policies govern a queue or an exchange, and what they come to together.
type Governance struct {
	Policy, OperatorPolicy string
	Definition             wire.Table
}

func (g Governance) equal(other Governance) bool {
	return g.Policy == other.Policy && g.OperatorPolicy == other.OperatorPolicy && bytes.Equal(g.Definition, other.Definition)
}

// regime is what a queue is run by. A change of policy replaces it.
type regime struct {
	settings   queue.Settings
	governance Governance
}

type policy struct {
	Policy
	pattern pattern
	failed  bool // its pattern ran out of time, and is not tried again; guarded by the mutation mutex
}

func (c *Catalog) policiesOf(name string) (policies []*policy) {
	c.inVhost(name, func(v *vhost) { policies = v.policies })
	return policies
}

// govern finds the policies for a name. kind is a type of queue, or toExchanges.
func (c *Catalog) govern(policies []*policy, name, kind string) (g Governance) {
	if p := c.firstMatch(policies, name, kind, false); p != nil {
		g.Policy, g.Definition = p.Name, p.Definition
	}
	if p := c.firstMatch(policies, name, kind, true); p != nil && kind != toExchanges {
		g.OperatorPolicy = p.Name
		for key, value := range p.Definition.All() {
			own, _ := g.Definition.Get(string(key))
			if _, isLimit := own.Int(); isLimit {
				value = lower(own, value)
			}
			g.Definition = g.Definition.With(string(key), value)
		}
	}
	return g
}

func (c *Catalog) firstMatch(policies []*policy, name, kind string, operator bool) *policy {
	for _, p := range policies {
		if p.Operator != operator || p.failed || !slices.Contains(scopes[p.ApplyTo], kind) {
			continue
		}
		matches, err := p.pattern.matches(name)
		if p.failed = err != nil; p.failed {
			c.logger.Error("a policy is set aside because its pattern failed; simplify the pattern",
				"vhost", p.Vhost, "policy", p.Name, "pattern", p.Pattern, "name", name, "error", err)
		}
		if matches {
			return p
		}
	}
	return nil
}

func (c *Catalog) governQueue(q *Queue, policies []*policy) (changed bool) {
	var g Governance
	if !q.Delays {
		g = c.govern(policies, q.Name, q.Type())
	}
	if old := q.regime.Load(); old != nil && old.governance.equal(g) {
		return false
	}
	q.regime.Store(&regime{settingsOf(q.Arguments, g.Definition, c.options.ConsumerTimeout), g})
	return true
}

// A revision is the names of the policies that have been set or deleted in a vhost.
type revision map[string]bool

// governVhost brings a vhost into line with its policies, and returns the queues that changed. With
// a revision it looks only at what those policies governed or match, so that one policy among a
// thousand does not cost a thousand matches for every queue.
func (c *Catalog) governVhost(name string, revised revision) (changed []*Queue) {
	var queues []*Queue
	var exchanges []*exchange
	c.inVhost(name, func(v *vhost) { queues, exchanges = v.appendQueues(nil), slices.Collect(maps.Values(v.exchanges)) })
	policies := c.policiesOf(name)
	fresh := slices.DeleteFunc(slices.Clone(policies), func(p *policy) bool { return !revised[p.Name] })
	touches := func(g Governance, name, kind string) bool {
		return revised[g.Policy] || revised[g.OperatorPolicy] ||
			c.firstMatch(fresh, name, kind, false) != nil || c.firstMatch(fresh, name, kind, true) != nil
	}
	if revised != nil {
		exchanges = slices.DeleteFunc(exchanges, func(x *exchange) bool { return !touches(x.governance, x.Name, toExchanges) })
		queues = slices.DeleteFunc(queues, func(q *Queue) bool { return !touches(q.Governance(), q.Name, q.Type()) })
	}
	governance := make([]Governance, len(exchanges))
	for i, x := range exchanges {
		governance[i] = c.govern(policies, x.Name, toExchanges)
	}
	c.lock.lockAll()
	for i, x := range exchanges {
		x.setGovernance(governance[i])
	}
	c.version.Add(1)
	c.lock.unlockAll()
	return slices.DeleteFunc(queues, func(q *Queue) bool { return !c.governQueue(q, policies) })
}
