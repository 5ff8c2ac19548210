package httpapi

import (
	"cmp"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// parameters includes the policies only if the path asks for their component.
func (r *request) parameters() items {
	components := []string{definitions.OperatorPolicyComponent, definitions.LimitsComponent, definitions.ShovelComponent}
	if r.hasWildcard("component") {
		components = []string{r.PathValue("component")}
	}
	return itemsOf(matching(r, definitions.Parameters(r.maskShovels(r.scopedDefinitions()), components...)))
}

func listParameters(r *request) (any, error) { return r.list(r.parameters()) }

func showParameter(r *request) (any, error) { return r.showFirst(r.parameters()) }

// checkComponent keeps a policymaker from changing, as a parameter, what only an administrator may set.
func (r *request) checkComponent() error {
	switch r.PathValue("component") {
	case definitions.OperatorPolicyComponent, definitions.LimitsComponent:
		return r.authorise(administrator)
	}
	return nil
}

func putParameter(r *request) (any, error) {
	body, err := r.body()
	if err := cmp.Or(r.checkComponent(), err); err != nil {
		return nil, err
	}
	var d catalog.Definitions
	body.AddParameter(&d, r.PathValue("component"), r.vhost(), r.PathValue("name"))
	r.setDefiner(&d)
	if body.Err() == nil {
		if err := r.checkShovels(d); err != nil {
			return nil, validated(err)
		}
	}
	existed := r.parameters().count > 0
	return afterPut(existed), validated(r.define(body, d))
}

// validated prefixes the refusal of a parameter's value as RabbitMQ does, since clients match on that text.
func validated(err error) error {
	if refusal.Is(err, refusal.Precondition) {
		return badRequest("Validation failed\n\n%v\n", err)
	}
	return err
}

func deleteParameter(r *request) (any, error) {
	if err := r.checkComponent(); err != nil {
		return nil, err
	}
	switch component := r.PathValue("component"); {
	case r.parameters().count == 0:
		return nil, errNotFound
	case component == definitions.ShovelComponent:
		return deleteShovel(r)
	case component == definitions.LimitsComponent:
		return afterDelete(r.changer().Define(catalog.Definitions{VhostLimits: []catalog.LimitsOf{{Name: r.vhost(), Limits: definitions.NoVhostLimits()}}}))
	default:
		return afterDelete(r.changer().DeletePolicy(r.vhost(), r.PathValue("name"), component == definitions.OperatorPolicyComponent))
	}
}

func (r *request) globalParameters() items {
	return itemsOf(matching(r, definitions.Each(r.scopedDefinitions().Parameters, definitions.GlobalParameter)))
}

func listGlobalParameters(r *request) (any, error) { return r.list(r.globalParameters()) }

func showGlobalParameter(r *request) (any, error) { return r.showFirst(r.globalParameters()) }

// checkGlobal lets only administrators change the cluster's name, as /api/cluster-name does.
func (r *request) checkGlobal() error {
	if r.PathValue("name") == broker.ClusterNameParameter {
		return r.authorise(administrator)
	}
	return nil
}

func putGlobalParameter(r *request) (any, error) {
	body, err := r.body()
	if err := cmp.Or(r.checkGlobal(), err); err != nil {
		return nil, err
	}
	_, existed := r.catalog.Parameter(r.PathValue("name"))
	return afterPut(existed), r.define(body, catalog.Definitions{Parameters: []catalog.Parameter{body.GlobalParameter(r.PathValue("name"))}})
}

func deleteGlobalParameter(r *request) (any, error) {
	if err := r.checkGlobal(); err != nil {
		return nil, err
	}
	return afterDelete(r.editor().DeleteParameter(r.PathValue("name")))
}

func showClusterName(r *request) (any, error) { return object{"name": r.broker.ClusterName()}, nil }

func putClusterName(r *request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	if body.Text("name") == "" {
		body.Fail("name", "is missing")
	}
	return noContent, r.define(body, catalog.Definitions{Parameters: []catalog.Parameter{{Name: broker.ClusterNameParameter, Value: body.Raw("name")}}})
}
