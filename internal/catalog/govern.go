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
	// Hidden is a policy that matches too, but of whose settings some are not in force, because only
	// the first policy counts. It is nil if there is none.
	Hidden *HiddenPolicy
}

// HiddenPolicy is a policy whose Keys are lost to the one that it is hidden By.
type HiddenPolicy struct {
	Name, By string
	Operator bool
	Keys     []string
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

// govern finds the policies for a name. kind is a type of queue, or toExchanges.
func (c *Catalog) govern(vhostName, name, kind string) (g Governance) {
	var policies []*policy
	c.inVhost(vhostName, func(v *vhost) { policies = v.policies.candidates(name) })
	policies = slices.DeleteFunc(policies, func(p *policy) bool { return !c.applies(p, name, kind) })
	slices.SortFunc(policies, byPrecedence)
	if p := firstOf(policies, false); p != nil {
		g.Policy, g.Definition = p.Name, p.Definition
	}
	if p := firstOf(policies, true); p != nil && kind != toExchanges {
		g.OperatorPolicy = p.Name
		for key, value := range p.Definition.All() {
			own, _ := g.Definition.Get(string(key))
			if _, isLimit := own.Int(); isLimit {
				value = lower(own, value)
			}
			g.Definition = g.Definition.With(string(key), value)
		}
	}
	g.Hidden = findHidden(policies, kind, g)
	return g
}

func firstOf(policies []*policy, operator bool) *policy {
	for _, p := range policies {
		if p.Operator == operator {
			return p
		}
	}
	return nil
}

func (c *Catalog) applies(p *policy, name, kind string) bool {
	if p.failed || !slices.Contains(scopes[p.ApplyTo], kind) {
		return false
	}
	matches, err := p.pattern.matches(name)
	if p.failed = err != nil; p.failed {
		c.logger.Error("a policy is set aside because its pattern failed; simplify the pattern",
			"vhost", p.Vhost, "policy", p.Name, "pattern", p.Pattern, "name", name, "error", err)
	}
	return matches
}

// findHidden passes over a policy that is overridden in all that it sets, since that is what
// priorities are for.
func findHidden(applying []*policy, kind string, g Governance) *HiddenPolicy {
	var by [2]string // the policy and the operator policy in force, once they have been passed
	for _, p := range applying {
		rank, inForce := 0, g.Policy
		if p.Operator {
			rank, inForce = 1, g.OperatorPolicy
		}
		if by[rank] == "" {
			if p.Name == inForce {
				by[rank] = inForce
			}
		} else if lost := p.keysBeyond(g.Definition, kind); lost != nil {
			return &HiddenPolicy{Name: p.Name, By: inForce, Operator: p.Operator, Keys: lost}
		}
	}
	return nil
}

// keysBeyond lists what the policy would set on a kind of object, and a definition does not.
func (p *policy) keysBeyond(definition wire.Table, kind string) (keys []string) {
	for key := range p.Definition.All() {
		if _, set := definition.Get(string(key)); set {
			continue
		}
		acts := string(key) == alternateExchange
		if kind != toExchanges {
			a := argumentFor(string(key))
			acts = a != nil && a.set != nil && a.suits.fits(kind == Stream)
		}
		if acts {
			keys = append(keys, string(key))
		}
	}
	return keys
}

func (c *Catalog) governQueue(q *Queue) (changed bool) {
	var g Governance
	if !q.Delays {
		g = c.govern(q.Vhost, q.Name, q.Type())
	}
	old := q.regime.Load()
	if changed = old == nil || !old.governance.equal(g); changed || old.governance.Hidden != g.Hidden {
		q.regime.Store(&regime{settingsOf(q.Arguments, g.Definition, c.options.ConsumerTimeout), g})
	}
	return changed
}

// A revision is the names of the policies that have been set or deleted in a vhost.
type revision map[string]bool

// governVhost brings a vhost into line with its policies, and returns the queues that changed. With
// a revision it looks only at what those policies governed or match, so that one policy among a
// thousand does not cost a thousand matches for every queue.
func (c *Catalog) governVhost(name string, revised revision) (changed []*Queue) {
	var queues []*Queue
	var exchanges []*exchange
	var fresh policySet
	c.inVhost(name, func(v *vhost) {
		queues, exchanges, fresh = v.appendQueues(nil), slices.Collect(maps.Values(v.exchanges)), v.policies.among(revised)
	})
	touches := func(g Governance, name, kind string) bool {
		return revised[g.Policy] || revised[g.OperatorPolicy] || g.Hidden != nil && revised[g.Hidden.Name] ||
			slices.ContainsFunc(fresh.candidates(name), func(p *policy) bool { return c.applies(p, name, kind) })
	}
	if revised != nil {
		exchanges = slices.DeleteFunc(exchanges, func(x *exchange) bool { return !touches(x.governance, x.Name, toExchanges) })
		queues = slices.DeleteFunc(queues, func(q *Queue) bool { return !touches(q.Governance(), q.Name, q.Type()) })
	}
	governance := make([]Governance, len(exchanges))
	for i, x := range exchanges {
		governance[i] = c.govern(name, x.Name, toExchanges)
	}
	c.lock.lockAll()
	for i, x := range exchanges {
		x.setGovernance(governance[i])
	}
	c.version.Add(1)
	c.lock.unlockAll()
	return slices.DeleteFunc(queues, func(q *Queue) bool { return !c.governQueue(q) })
}
