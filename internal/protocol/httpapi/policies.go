package httpapi

import (
	"strings"

	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// The same handlers serve policies and operator policies.
func (r *request) byOperator() bool { return strings.Contains(r.Pattern, "/operator-policies") }

func (r *request) policies() []apitypes.PolicyInfo {
	return matching(r, definitions.Policies(r.administration(), r.byOperator()))
}

// listPolicies counts what each one governs, if it is asked to.
func listPolicies(r *request) (any, error) {
	policies := r.policies()
	if r.flag("governed") {
		queues, exchanges := r.countGoverned()
		for i, p := range policies {
			name := governor{p.Vhost, p.Name}
			policies[i].Queues, policies[i].Exchanges = new(queues[name]), new(exchanges[name])
		}
	}
	return r.list(itemsOf(policies))
}

type governor struct{ vhost, policy string }

func (r *request) countGoverned() (queues, exchanges map[governor]int) {
	queues, exchanges = map[governor]int{}, map[governor]int{}
	governorOf := func(vhost string, g catalog.EffectivePolicy) governor {
		if r.byOperator() {
			return governor{vhost, g.OperatorPolicy}
		}
		return governor{vhost, g.Policy}
	}
	for _, vhost := range r.vhosts() {
		for _, q := range r.catalog.QueuesIn(vhost) {
			queues[governorOf(vhost, q.EffectivePolicy())]++
		}
		for _, x := range r.catalog.ExchangesIn(vhost) {
			exchanges[governorOf(vhost, x.EffectivePolicy)]++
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

// asksFor applies the parameters policy and operator_policy of a list. An empty one asks for what has none.
func (r *request) asksFor(g catalog.EffectivePolicy) bool {
	fits := func(parameter, name string) bool { return !r.query.Has(parameter) || r.query.Get(parameter) == name }
	return fits("policy", g.Policy) && fits("operator_policy", g.OperatorPolicy)
}
