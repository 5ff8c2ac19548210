package catalog

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// Which policies govern what is derived, not stored. It is worked out outside the state lock, since a
// pattern may be slow.

// EffectivePolicy says which policies govern a queue or an exchange, and what they come to together.
type EffectivePolicy struct {
	Policy, OperatorPolicy string
	Definition             fieldtable.Table
	// Hidden is a policy that matches too, but of whose settings some are not in force, because only
	// the first policy counts, or because it passes over this type of queue. It is nil if there is none.
	Hidden *HiddenPolicy
}

// HiddenPolicy is a policy whose Keys are lost to the one that it is hidden By, or if By is empty because it has
// Unsuited ones.
type HiddenPolicy struct {
	Name, By string
	Operator bool
	Keys     []string
	Unsuited []string
}

func (g EffectivePolicy) equal(other EffectivePolicy) bool {
	return g.Policy == other.Policy && g.OperatorPolicy == other.OperatorPolicy && bytes.Equal(g.Definition, other.Definition)
}

// regime is what a queue is run by. A change of policy replaces it.
type regime struct {
	settings   backlog.Settings
	governance EffectivePolicy
}

type policy struct {
	Policy  // its Reach is not nil
	pattern pattern
	failed  atomic.Bool // its pattern ran out of time, and is not tried again
}

// compile gives the same policy each time, so that a pattern which fails in a forecast is known to have failed.
func (ch *putPolicy) compile() *policy {
	if ch.compiled == nil {
		ch.compiled = &policy{Policy: ch.policy, pattern: newPattern(ch.policy.Pattern)}
		ch.compiled.Reach = cmp.Or(ch.policy.Reach, new(Reach))
	}
	return ch.compiled
}

// govern finds the policies for a name. kind is a type of queue, or toExchanges.
func (c *Catalog) govern(vhostName, name, kind string) EffectivePolicy {
	return governanceOf(c.matching(c.candidates(vhostName, name), name, kind), kind)
}

func (c *Catalog) candidates(vhostName, name string) (policies []*policy) {
	c.inVhost(vhostName, func(v *vhost) { policies = v.policies.candidates(name) })
	return policies
}

// matching keeps the policies whose pattern and apply-to fit, and puts them in order of precedence.
func (c *Catalog) matching(policies []*policy, name, kind string) []*policy {
	policies = slices.DeleteFunc(policies, func(p *policy) bool { return !c.matches(p, name, kind) })
	slices.SortFunc(policies, byPrecedence)
	return policies
}

func governanceOf(matching []*policy, kind string) (g EffectivePolicy) {
	if p := firstOf(matching, false, kind); p != nil {
		g.Policy, g.Definition = p.Name, p.definitionFor(kind)
	}
	if p := firstOf(matching, true, kind); p != nil && kind != toExchanges {
		g.OperatorPolicy = p.Name
		for key, value := range p.definitionFor(kind).All() {
			own, _ := g.Definition.Get(string(key))
			if _, isLimit := own.Int(); isLimit {
				value = lower(own, value)
			}
			g.Definition = g.Definition.With(string(key), value)
		}
	}
	g.Hidden = findHidden(matching, kind, g)
	return g
}

func firstOf(policies []*policy, operator bool, kind string) *policy {
	for _, p := range policies {
		if p.Operator == operator && !p.passesOver(kind) {
			return p
		}
	}
	return nil
}

func (c *Catalog) matches(p *policy, name, kind string) bool {
	if p.failed.Load() || !slices.Contains(scopes[p.ApplyTo], kind) {
		return false
	}
	matches, err := p.pattern.matches(name)
	if err != nil {
		p.failed.Store(true)
		c.logger.Error("a policy is set aside because its pattern failed; simplify the pattern",
			"vhost", p.Vhost, "policy", p.Name, "pattern", p.Pattern, "name", name, "error", err)
	}
	return matches
}

// findHidden leaves out a policy that is overridden in all that it sets, since that is what priorities are for. So it
// does one from RabbitMQ that passes over the queue, which it did there too.
func findHidden(matching []*policy, kind string, g EffectivePolicy) *HiddenPolicy {
	var by [2]string // the policy and the operator policy in force, once they have been passed
	for _, p := range matching {
		rank := 0
		if p.Operator {
			rank = 1
		}
		hidden := HiddenPolicy{Name: p.Name, By: by[rank], Operator: p.Operator}
		switch {
		case p.passesOver(kind) && (by[rank] != "" || p.Reach.TieOrder != 0):
			continue
		case p.passesOver(kind):
			hidden.Unsuited = p.unsuitedKeys(kind)
		case by[rank] == "":
			by[rank] = p.Name
			continue
		}
		hidden.Keys = p.keysBeyond(g.Definition, kind)
		if hidden.Keys != nil {
			return new(hidden)
		}
	}
	return nil
}

// keysBeyond lists what the policy would set on a kind of object, and a definition does not.
func (p *policy) keysBeyond(definition fieldtable.Table, kind string) (keys []string) {
	for key := range p.definitionFor(kind).All() {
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

// takesPolicies is false of the queues in which the broker keeps messages for purposes of its own.
func (q *Queue) takesPolicies() bool { return !q.Delays && !q.isRemnant() && !q.IsKept() }

func (c *Catalog) governQueue(q *Queue) (changed bool) {
	var g EffectivePolicy
	if q.takesPolicies() {
		g = c.govern(q.Vhost, q.Name, q.Type())
	}
	old, past := q.regime.Load(), q.loggedPastTTLs()
	changed = old == nil || !old.governance.equal(g) || !slices.Equal(old.settings.PastTTLs, past)
	if changed || old.governance.Hidden != g.Hidden {
		settings := settingsOf(q.Arguments, g.Definition, c.options.ConsumerTimeout)
		settings.PastTTLs, settings.Remnant = past, q.isRemnant()
		q.regime.Store(&regime{settings, g})
	}
	return changed
}

func (q *Queue) loggedPastTTLs() backlog.PastTTLs {
	if past := q.pastTTLs.Load(); past != nil {
		return *past
	}
	return nil
}

// A revision is the names of the policies that have been set or deleted in a vhost.
type revision map[string]bool

// touches says whether a revision, which sets the fresh policies, may change how an object is governed.
func (c *Catalog) touches(revised revision, fresh *policySet, g EffectivePolicy, name, kind string) bool {
	return revised[g.Policy] || revised[g.OperatorPolicy] || g.Hidden != nil && revised[g.Hidden.Name] ||
		slices.ContainsFunc(fresh.candidates(name), func(p *policy) bool { return c.matches(p, name, kind) })
}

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
	if revised != nil {
		exchanges = slices.DeleteFunc(exchanges, func(x *exchange) bool { return !c.touches(revised, &fresh, x.governance, x.Name, toExchanges) })
		queues = slices.DeleteFunc(queues, func(q *Queue) bool { return !c.touches(revised, &fresh, q.EffectivePolicy(), q.Name, q.Type()) })
	}
	governance := make([]EffectivePolicy, len(exchanges))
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
