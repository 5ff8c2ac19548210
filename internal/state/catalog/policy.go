package catalog

import (
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// Policy sets arguments on the queues and exchanges whose names its pattern matches. Only the one of
// the highest priority counts, and beside it one operator policy. Of equals, the first by name,
// unless their Reach says otherwise.
type Policy struct {
	Vhost, Name, Pattern string
	ApplyTo              string // all, exchanges, queues, classic_queues, quorum_queues or streams
	Priority             int64
	Definition           fieldtable.Table
	Operator             bool
	// Reach may be nil in a policy that is to be set. It then follows from its keys, and from the policy that it replaces.
	Reach *Reach
}

const toExchanges = "exchanges"

// scopes has, for each value of ApplyTo, the kinds of object that it covers: types of queue, and exchanges.
var scopes = map[string][]string{
	"all": {Classic, Quorum, Stream, toExchanges}, toExchanges: {toExchanges}, "queues": {Classic, Quorum, Stream},
	"classic_queues": {Classic}, "quorum_queues": {Quorum}, "streams": {Stream},
}

// retiredKeys are about mirrors and replicas. Any value is accepted, since old definitions are full
// of them.
var retiredKeys = []string{
	"ha-mode", "ha-params", "ha-sync-mode", "ha-sync-batch-size", "ha-promote-on-shutdown", "ha-promote-on-failure", "target-group-size",
}

var policyVocabulary = func() vocabulary {
	names := append(vocabulary{alternateExchange}, retiredKeys...)
	for _, a := range queueArguments {
		if a.policy != noPolicy {
			names = append(names, a.policyKey())
		}
	}
	return names
}()

func argumentFor(policyKey string) *queueArgument {
	i := slices.IndexFunc(queueArguments, func(a queueArgument) bool { return a.policy != noPolicy && a.policyKey() == policyKey })
	if i < 0 {
		return nil
	}
	return &queueArguments[i]
}

// InertKeys lists the keys of the definition that are accepted, but have no effect.
func (p Policy) InertKeys() []string {
	return namesWhere(p.Definition, func(key string) bool {
		a := argumentFor(key)
		return a != nil && a.set == nil || slices.Contains(retiredKeys, key)
	})
}

func (p Policy) kind() string {
	if p.Operator {
		return "operator policy"
	}
	return "policy"
}

func (p Policy) check() error {
	if err := cmp.Or(checkName(p.kind(), p.Name), newPattern(p.Pattern).check("pattern"), p.Reach.check()); err != nil {
		return err
	}
	switch {
	case p.Operator && (p.ApplyTo == toExchanges || scopes[p.ApplyTo] == nil):
		return refusal.New(refusal.Precondition, "apply-to is '%.32s', but it must be all, queues, classic_queues, quorum_queues or streams", p.ApplyTo)
	case scopes[p.ApplyTo] == nil:
		return refusal.New(refusal.Precondition,
			"apply-to is '%.32s', but it must be all, exchanges, queues, classic_queues, quorum_queues or streams", p.ApplyTo)
	case len(p.Definition) == 0:
		return refusal.New(refusal.Precondition, "no policy provided: the definition is empty")
	}
	// The queue may bring its own dead-letter exchange for the policy's routing key.
	arguments := fieldtable.Table(nil).With(deadLetterExchange, fieldtable.Text(""))
	for key, value := range p.Definition.All() {
		if err := p.checkKey(string(key)); err != nil {
			return err
		}
		arguments = arguments.With("x-"+string(key), value)
	}
	for key, value := range p.Definition.All() {
		var problem string
		if a := argumentFor(string(key)); a != nil && a.check != nil {
			problem = a.check(value, arguments)
		} else if string(key) == alternateExchange {
			problem = checkShortText(value, nil)
		}
		if problem != "" {
			return refusal.New(refusal.Precondition, "invalid policy setting '%s': %s", key, problem)
		}
	}
	return nil
}

func (p Policy) checkKey(key string) error {
	if !slices.Contains(policyVocabulary, key) {
		var hint string
		if meant := policyVocabulary.correct(key); meant != "" {
			hint = "; did you mean '" + meant + "'?"
		}
		return refusal.New(refusal.Precondition, "'%s' is not a recognised policy setting%s", key, hint)
	}
	if a := argumentFor(key); p.Operator && (a == nil || !a.operator) && !slices.Contains(retiredKeys, key) {
		return refusal.New(refusal.Precondition, "'%s' is not a recognised policy setting for an operator policy", key)
	}
	return nil
}

// DeletePolicy deletes a policy, or an operator policy. What it had set is lifted at once.
func (e *Editor) DeletePolicy(vhost, name string, operator bool) error {
	_, err := e.catalog.commitPolicies(false, func() (*plan, error) {
		p := &plan{by: &e.by}
		return p, e.catalog.planDeletePolicy(p, vhost, name, operator)
	})
	return err
}

func (c *Catalog) planDeletePolicy(p *plan, vhost, name string, operator bool) error {
	v := c.state.vhosts[vhost]
	if v == nil {
		return noVhost(refusal.NotFound, vhost)
	}
	if v.policies.named[policyName{name, operator}] == nil {
		return resource{Policy{Operator: operator}.kind(), vhost, name}.notFound()
	}
	p.add(true, &deletePolicy{vhost, name, operator})
	p.changedPolicies.add(vhost, name)
	return nil
}
