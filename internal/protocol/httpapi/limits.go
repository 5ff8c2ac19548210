package httpapi

import (
	"net/http"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func listVhostLimits(r *request) (any, error) {
	var found []apitypes.LimitsInfo
	for _, l := range r.scopedDefinitions().VhostLimits {
		if r.pathAllows("vhost", l.Name) && r.mayWatch(l.Name) {
			found = append(found, apitypes.LimitsInfo{Vhost: l.Name, Limits: l.Limits})
		}
	}
	return r.list(itemsOf(found))
}

func listUserLimits(r *request) (any, error) {
	if r.hasWildcard("user") && !r.mayHandle(r.PathValue("user")) {
		return nil, r.refuse(notYours)
	}
	var found []apitypes.LimitsInfo
	for _, l := range r.catalog.Accounts(r.PathValue("user")).UserLimits {
		if r.pathAllows("user", l.Name) && r.mayHandle(l.Name) {
			found = append(found, apitypes.LimitsInfo{User: l.Name, Limits: l.Limits})
		}
	}
	return r.listOfUser(itemsOf(found))
}

// changeLimit sets a limit of the path's {vhost} or {user} on a PUT, and removes it on a DELETE.
func changeLimit(r *request) (any, error) {
	body, err := r.body()
	if err != nil {
		return nil, err
	}
	limits := catalog.Limits{r.PathValue("name"): catalog.Unset}
	if r.Method == http.MethodPut {
		body.Require("value")
		limits[r.PathValue("name")] = body.Int("value")
	}
	if r.hasWildcard("vhost") {
		return noContent, validated(r.define(body, catalog.Definitions{VhostLimits: []catalog.LimitsOf{{Name: r.vhost(), Limits: limits}}}))
	}
	err = r.define(body, catalog.Definitions{UserLimits: []catalog.LimitsOf{{Name: r.PathValue("user"), Limits: limits}}})
	if refusal.Is(err, refusal.NotFound) && r.Method == http.MethodPut {
		err = badRequest("%v", err)
	}
	return noContent, err
}
