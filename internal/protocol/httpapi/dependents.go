package httpapi

import (
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

var dependentRoutes = []route{
	{"GET", "/api/usagi/exchanges/{vhost}/{exchange}/dependents", management, listDependents},
}

// listDependents works for an exchange that does not exist too, since queues and exchanges may name one.
func listDependents(r *request) (any, error) {
	var found []apitypes.Dependent
	for _, d := range r.catalog.DependentsOf(r.vhost(), r.exchangeName("exchange")) {
		if r.query.Has("routing_key") && r.query.Get("routing_key") != d.Key {
			continue
		}
		kind, role := apitypes.Queue, "dead-letter-exchange"
		if d.IsExchange {
			kind, role = apitypes.Exchange, "alternate-exchange"
		}
		found = append(found, apitypes.Dependent{Vhost: r.vhost(), Kind: kind, Name: d.Name, As: role, Policy: d.Policy, Key: d.Key})
	}
	return r.list(itemsOf(found))
}
