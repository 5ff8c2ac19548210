package catalog

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// Which policies govern what is derived, not stored. It is worked out outside the state lock, since a
// pattern may be slow.

// EffectivePolicy names the policies that govern a queue or an exchange, and has their merged definition.
type EffectivePolicy struct {
	Policy, OperatorPolicy string
	Definition             fieldtable.Table
	// Hidden is a policy that matches too, but of whose settings some are not in force, because only
	// the first policy counts, or because it passes over this type of queue. It is nil if there is none.
	Hidden *HiddenPolicy

	operatorBytes fieldtable.Value // the operator policy's max-length-bytes, which a topic's config cannot raise
}

// A HiddenPolicy matches an object, but its Keys are not in force. Either the policy named By wins over it, or By is empty and
// its Unsuited keys make it pass over this type of queue.
type HiddenPolicy struct {
	Name, By string
	Operator bool
	Keys     []string
	Unsuited []string
}

func (g EffectivePolicy) equal(other EffectivePolicy) bool {
	return g.Policy == other.Policy && g.OperatorPolicy == other.OperatorPolicy && bytes.Equal(g.Definition, other.Definition) &&
		bytes.Equal(g.operatorBytes.Data, other.operatorBytes.Data)
}

// A queueConfig has a queue's settings and the policies that they come from. A change of policy replaces it whole.
type queueConfig struct {
	rules     *kafkabatch.Rules
	settings  backlog.Settings
	effective EffectivePolicy
	altered   *fieldtable.Table // the queue's alteredConfigs that these come from
}

type policy struct {
	Policy  // its Reach is not nil
	pattern pattern
	failed  atomic.Bool // its pattern ran out of time, and is not tried again
}

// compile returns the same policy each time, so that a pattern which fails in a forecast is known to have failed.
func (ch *putPolicy) compile() *policy {
	if ch.compiled == nil {
		ch.compiled = &policy{Policy: ch.policy, pattern: newPattern(ch.policy.Pattern)}
		ch.compiled.Reach = cmp.Or(ch.policy.Reach, new(Reach))
	}
	return ch.compiled
}

// effectivePolicy finds the policies for a name. kind is a type of queue, or toExchanges.
func (c *Catalog) effectivePolicy(vhostName, name, kind string) EffectivePolicy {
	return mergePolicies(c.matching(c.candidates(vhostName, name), name, kind), kind)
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

func mergePolicies(matching []*policy, kind string) (g EffectivePolicy) {
	if p := firstOf(matching, false, kind); p != nil {
		g.Policy, g.Definition = p.Name, p.definitionFor(kind)
	}
	if p := firstOf(matching, true, kind); p != nil && kind != toExchanges {
		g.OperatorPolicy = p.Name
		g.operatorBytes, _ = p.definitionFor(kind).Get("max-length-bytes")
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

// findHidden finds the first policy that matches but has keys that are not in force. It ignores one that is overridden in all
// that it sets, since that is what priorities are for. It also ignores an imported one that passes over the queue, as it did
// on RabbitMQ.
func findHidden(matching []*policy, kind string, g EffectivePolicy) *HiddenPolicy {
	var by [2]string // the policy and the operator policy in force, once the loop has reached them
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

// keysBeyond lists the keys that the policy would set on a kind of object, and that a definition lacks.
func (p *policy) keysBeyond(definition fieldtable.Table, kind string) []string {
	return namesWhere(p.definitionFor(kind), func(key string) bool {
		if _, set := definition.Get(key); set {
			return false
		}
		if kind == toExchanges {
			return key == alternateExchange
		}
		a := argumentFor(key)
		return a != nil && a.set != nil && a.suits.fits(kind == Stream)
	})
}

// takesPolicies is false for the queues that the broker keeps for itself.
func (q *Queue) takesPolicies() bool { return !q.Hidden && !q.isRemnant() && !q.IsKept() }

func (c *Catalog) applyPoliciesTo(q *Queue) (changed bool) {
	var g EffectivePolicy
	if q.takesPolicies() {
		g = c.effectivePolicy(q.Vhost, q.Name, q.Type())
	}
	old, past, altered := q.config.Load(), q.loggedPastTTLs(), q.alteredConfigs.Load()
	changed = old == nil || !old.effective.equal(g) || !slices.Equal(old.settings.PastTTLs, past) || old.altered != altered
	if changed || old.effective.Hidden != g.Hidden {
		config := configOf(withConfigs(q.Arguments, altered), g, c.options.ConsumerTimeout)
		config.settings.PastTTLs, config.settings.Remnant, config.altered = past, q.isRemnant(), altered
		q.config.Store(&config)
	}
	return changed
}

func (q *Queue) loggedPastTTLs() backlog.PastTTLs {
	if past := q.pastTTLs.Load(); past != nil {
		return *past
	}
	return nil
}

// policyNames are the names of the policies that a plan sets or deletes in one vhost.
type policyNames map[string]bool

type policiesByVhost map[string]policyNames

func (m *policiesByVhost) add(vhost, policy string) {
	if *m == nil {
		*m = policiesByVhost{}
	}
	if (*m)[vhost] == nil {
		(*m)[vhost] = policyNames{}
	}
	(*m)[vhost][policy] = true
}

// touches reports whether a change of policies may change which ones govern an object. fresh has those that were set.
func (c *Catalog) touches(revised policyNames, fresh *policySet, g EffectivePolicy, name, kind string) bool {
	return revised[g.Policy] || revised[g.OperatorPolicy] || g.Hidden != nil && revised[g.Hidden.Name] ||
		slices.ContainsFunc(fresh.candidates(name), func(p *policy) bool { return c.matches(p, name, kind) })
}

// applyPolicies recomputes the policies of a vhost's queues and exchanges, and returns the queues that changed. Unless revised
// is nil, it looks only at what those policies governed or match, so that one policy among a thousand does not cost a thousand
// matches for every queue.
func (c *Catalog) applyPolicies(name string, revised policyNames) (changed []*Queue) {
	var queues []*Queue
	var exchanges []*exchange
	var fresh policySet
	c.inVhost(name, func(v *vhost) {
		queues, exchanges, fresh = v.appendQueues(nil), slices.Collect(maps.Values(v.exchanges)), v.policies.among(revised)
	})
	if revised != nil {
		exchanges = slices.DeleteFunc(exchanges, func(x *exchange) bool { return !c.touches(revised, &fresh, x.effective, x.Name, toExchanges) })
		queues = slices.DeleteFunc(queues, func(q *Queue) bool { return !c.touches(revised, &fresh, q.EffectivePolicy(), q.Name, q.Type()) })
	}
	effective := make([]EffectivePolicy, len(exchanges))
	for i, x := range exchanges {
		effective[i] = c.effectivePolicy(name, x.Name, toExchanges)
	}
	c.lock.lockAll()
	for i, x := range exchanges {
		x.setEffectivePolicy(effective[i])
	}
	c.version.Add(1)
	c.lock.unlockAll()
	return slices.DeleteFunc(queues, func(q *Queue) bool { return !c.applyPoliciesTo(q) })
}
