package httpapi

import (
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/admin/preview"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// previewRoutes are dry runs of the routes that have the same path without usagi/preview, and have the same handlers.
// They are routes of their own, and no parameter, so that a node which lacks one cannot take it for the real thing.
var previewRoutes = []route{
	{"PUT", "/api/usagi/preview/policies/{vhost}/{name}", policymaker, previewOf(putPolicy)},
	{"DELETE", "/api/usagi/preview/policies/{vhost}/{name}", policymaker, previewOf(deletePolicy)},
	{"PUT", "/api/usagi/preview/operator-policies/{vhost}/{name}", administrator, previewOf(putPolicy)},
	{"DELETE", "/api/usagi/preview/operator-policies/{vhost}/{name}", administrator, previewOf(deletePolicy)},
	{"PUT", "/api/usagi/preview/parameters/{component}/{vhost}/{name}", policymaker, previewOf(putParameter)},
	{"DELETE", "/api/usagi/preview/parameters/{component}/{vhost}/{name}", policymaker, previewOf(deleteParameter)},
	{"DELETE", "/api/usagi/preview/shovels/vhost/{vhost}/{name}", policymaker, previewOf(deleteShovel)},
	{"POST", "/api/usagi/preview/definitions", administrator, previewOf(importDefinitions)},
	{"POST", "/api/usagi/preview/definitions/{vhost}", administrator, previewOf(importDefinitions)},
	{"PUT", "/api/usagi/preview/permissions/{place}/{user}", administrator, previewOf(putPermissions)},
	{"PUT", "/api/usagi/preview/topic-permissions/{place}/{user}", administrator, previewOf(putTopicPermissions)},
	{"POST", "/api/usagi/preview/usagi/users/{name}", administrator, previewOf(addUser)},
	{"PATCH", "/api/usagi/preview/usagi/users/{name}", administrator, previewOf(patchUser)},
	{"DELETE", "/api/usagi/preview/users/{name}", administrator, previewOf(deleteUser)},
	{"DELETE", "/api/usagi/preview/permissions/{vhost}/{user}", administrator, previewOf(deletePermissions)},
	{"DELETE", "/api/usagi/preview/connections/{connection}", management, previewOf(closeConnections)},
	{"DELETE", "/api/usagi/preview/vhosts/{vhost}", administrator, previewOf(deleteVhost)},
	{"PATCH", "/api/usagi/preview/usagi/topics/{vhost}/{topic}/configs", management, previewOf(alterTopic)},
	{"DELETE", "/api/usagi/preview/queues/{vhost}/{queue}", management, previewOf(deleteQueue)},
	{"DELETE", "/api/usagi/preview/exchanges/{vhost}/{exchange}", management, previewOf(deleteExchange)},
	{"DELETE", "/api/usagi/preview/bindings/{vhost}/e/{source}/q/{queue}/{properties}", management, previewOf(deleteBinding)},
	{"DELETE", "/api/usagi/preview/bindings/{vhost}/e/{source}/e/{exchange}/{properties}", management, previewOf(deleteBinding)},
}

// A changer is what the handlers of those routes act on: a realRun or a dryRun.
type changer interface {
	Define(catalog.Definitions) error
	DeletePolicy(vhost, name string, operator bool) error
	DeleteShovel(vhost, name string) error
	DeleteVhost(name string) error
	DeleteUsers(names []string, keepAdministrator bool) error
	ClearPermissions(user, vhost string) error
	disconnect([]*connection)
	deleteQueue(by *broker.Client, name string) (messages int, err error)
	deleteExchange(by *broker.Client, name string) error
	unbind(by *broker.Client, b catalog.Binding) error
}

func (r *request) changer() changer {
	if r.preview != nil {
		return dryRun{r.preview, r}
	}
	return realRun{r.editor(), r}
}

type realRun struct {
	*catalog.Editor
	r *request
}

func (run realRun) deleteQueue(by *broker.Client, name string) (int, error) {
	return by.DeleteQueue(name, run.r.flag("if-unused"), run.r.flag("if-empty"))
}

func (run realRun) deleteExchange(by *broker.Client, name string) error {
	return by.DeleteExchange(name, run.r.flag("if-unused"))
}

func (run realRun) disconnect(connections []*connection) {
	tokens := map[uint64]bool{}
	for _, c := range connections {
		tokens[c.Token] = true
	}
	if len(connections) > 0 {
		first := connections[0] // any others are the same user's
		entry := audit.Entry{Kind: audit.Definitions, Action: "connection.closed", Details: audit.Details("user", first.User, "connections", len(connections))}
		if len(connections) == 1 {
			entry.Vhost, entry.Name = first.Vhost, first.Name
		}
		run.r.broker.RecordLater(run.r.caller.Principal, entry)
	}
	inspect.CloseConnections(run.r.broker, tokens, cmp.Or(run.r.Header.Get("X-Reason"), "Closed via management plugin"))
}

func (realRun) unbind(by *broker.Client, b catalog.Binding) error { return by.Unbind(b) }

// A dryRun adds to the catalog's preview what the catalog does not know of: shovels and clients.
type dryRun struct {
	*catalog.Preview
	r *request
}

func (run dryRun) deleteQueue(by *broker.Client, name string) (int, error) {
	if run.r.flag("if-unused") || run.r.flag("if-empty") {
		return 0, badRequest("a dry run takes neither if-unused nor if-empty")
	}
	return 0, run.DeleteQueue(by.Access, name)
}

func (run dryRun) deleteExchange(by *broker.Client, name string) error {
	return run.DeleteExchange(by.Access, name, run.r.flag("if-unused"))
}

func (run dryRun) unbind(by *broker.Client, b catalog.Binding) error { return run.Unbind(by.Access, b) }

func previewOf(handle func(*request) (any, error)) func(*request) (any, error) {
	return func(r *request) (any, error) {
		r.preview = r.catalog.Preview()
		if _, err := handle(r); err != nil {
			return nil, err
		}
		if r.preview.ChangesPermissions() {
			dryRun{r.preview, r}.addRevokedConsumers()
		}
		if r.caller.seesShovels() {
			dryRun{r.preview, r}.addShovelsLeftBehind()
		}
		found := apitypes.Preview{Changes: preview.CountLosses(r.broker, r.preview), Remarks: append([]apitypes.Remark{}, r.preview.Remarks...)}
		for _, change := range found.Changes {
			found.Loss = found.Plus(change.Loss)
		}
		slices.SortStableFunc(found.Changes, func(a, b apitypes.Change) int {
			return cmp.Or(b.Discarded-a.Discarded, b.AtRisk-a.AtRisk, b.DeadLettered-a.DeadLettered, b.Uncounted-a.Uncounted)
		})
		found.Summary = found.Sentence()
		if r.w.Header().Get(apitypes.UnansweredHeader) != "" {
			found.Summary += " Some node did not answer, so the queues that end with its clients are not counted."
		}
		return found, nil
	}
}
