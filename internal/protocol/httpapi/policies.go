package httpapi

import (
	"strings"

	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// byOperator says whether the route is for operator policies, which share their handlers with the other policies.
func (r *request) byOperator() bool { return strings.Contains(r.Pattern, "/operator-policies") }

func (r *request) policies() []apitypes.PolicyInfo {
	return matching(r, definitions.Policies(r.scopedDefinitions(), r.byOperator()))
}

// listPolicies also counts the queues and exchanges that each policy applies to, with ?governed=true.
func listPolicies(r *request) (any, error) {
	policies := r.policies()
	if r.flag("governed") {
		queues, exchanges := r.countGoverned()
		for i, p := range policies {
			name := policyID{p.Vhost, p.Name}
			policies[i].Queues, policies[i].Exchanges = new(queues[name]), new(exchanges[name])
		}
	}
	return r.list(itemsOf(policies))
}

type policyID struct{ vhost, policy string }

func (r *request) countGoverned() (queues, exchanges map[policyID]int) {
	queues, exchanges = map[policyID]int{}, map[policyID]int{}
	idOf := func(vhost string, g catalog.EffectivePolicy) policyID {
		if r.byOperator() {
			return policyID{vhost, g.OperatorPolicy}
		}
		return policyID{vhost, g.Policy}
	}
	for _, vhost := range r.vhosts() {
		for _, q := range r.catalog.QueuesIn(vhost) {
			queues[idOf(vhost, q.EffectivePolicy())]++
		}
		for _, x := range r.catalog.ExchangesIn(vhost) {
			exchanges[idOf(vhost, x.EffectivePolicy)]++
		}
	}
	return queues, exchanges
}

func showPolicy(r *request) (any, error) { return r.showFirst(itemsOf(r.policies())) }

func putPolicy(r *request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	policy, existed := body.Policy(r.vhost(), r.PathValue("name"), r.byOperator()), r.policies() != nil
	return afterPut(existed), validated(r.define(body, catalog.Definitions{Policies: []catalog.Policy{policy}}))
}

func deletePolicy(r *request) (any, error) {
	return afterDelete(r.changer().DeletePolicy(r.vhost(), r.PathValue("name"), r.byOperator()))
}

// matchesPolicyFilter applies a list's parameters policy and operator_policy. An empty value asks for what has no such policy.
func (r *request) matchesPolicyFilter(g catalog.EffectivePolicy) bool {
	fits := func(parameter, name string) bool { return !r.query.Has(parameter) || r.query.Get(parameter) == name }
	return fits("policy", g.Policy) && fits("operator_policy", g.OperatorPolicy)
}
