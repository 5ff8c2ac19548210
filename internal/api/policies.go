package api

import (
	"strings"

	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/definitions"
)

// The same handlers serve policies and operator policies.
func (r *request) byOperator() bool { return strings.HasPrefix(r.Pattern, "/api/operator-policies") }

func (r *request) policies() []view {
	return r.matching(definitions.Policies(r.administration(), r.byOperator()))
}

func listPolicies(r *request) (any, error) { return r.list(r.policies()) }

func showPolicy(r *request) (any, error) { return r.showFirst(r.policies()) }

func putPolicy(r *request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	policy, existed := body.Policy(r.vhost(), r.PathValue("name"), r.byOperator()), r.policies() != nil
	return afterPut(existed), validated(r.define(body, catalog.Definitions{Policies: []catalog.Policy{policy}}))
}

func deletePolicy(r *request) (any, error) {
	return afterDelete(r.catalog.DeletePolicy(r.vhost(), r.PathValue("name"), r.byOperator()))
}
