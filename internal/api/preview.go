package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/definitions"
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
	{"PATCH", "/api/usagi/preview/usagi/users/{name}", administrator, previewOf(amendUser)},
	{"DELETE", "/api/usagi/preview/vhosts/{vhost}", administrator, previewOf(deleteVhost)},
	{"DELETE", "/api/usagi/preview/queues/{vhost}/{queue}", management, previewOf(deleteQueue)},
	{"DELETE", "/api/usagi/preview/exchanges/{vhost}/{exchange}", management, previewOf(deleteExchange)},
	{"DELETE", "/api/usagi/preview/bindings/{vhost}/e/{source}/q/{queue}/{properties}", management, previewOf(deleteBinding)},
	{"DELETE", "/api/usagi/preview/bindings/{vhost}/e/{source}/e/{exchange}/{properties}", management, previewOf(deleteBinding)},
}

// A changer is what the handlers of those routes act on.
type changer interface {
	Define(catalog.Definitions) error
	DeletePolicy(vhost, name string, operator bool) error
	DeleteShovel(vhost, name string) error
	DeleteVhost(name string) error
	deleteQueue(by *broker.Client, name string) (messages int, err error)
	deleteExchange(by *broker.Client, name string) error
	unbind(by *broker.Client, b catalog.Binding) error
}

func (r *request) changer() changer {
	if r.preview != nil {
		return dryRun{r.preview, r}
	}
	return realRun{r.catalog, r}
}

type realRun struct {
	*catalog.Catalog
	r *request
}

func (run realRun) deleteQueue(by *broker.Client, name string) (int, error) {
	return by.DeleteQueue(name, run.r.flag("if-unused"), run.r.flag("if-empty"))
}

func (run realRun) deleteExchange(by *broker.Client, name string) error {
	return by.DeleteExchange(name, run.r.flag("if-unused"))
}

func (realRun) unbind(by *broker.Client, b catalog.Binding) error { return by.Unbind(b) }

// A dryRun adds to the catalog's preview what that does not know of shovels.
type dryRun struct {
	*catalog.Preview
	r *request
}

func (run dryRun) deleteQueue(by *broker.Client, name string) (int, error) {
	return 0, run.DeleteQueue(by.Client, name)
}

func (run dryRun) deleteExchange(by *broker.Client, name string) error {
	return run.DeleteExchange(by.Client, name, run.r.flag("if-unused"))
}

func (run dryRun) unbind(by *broker.Client, b catalog.Binding) error { return run.Unbind(by.Client, b) }

func (run dryRun) Define(d catalog.Definitions) error {
	if err := run.Preview.Define(d); err != nil {
		return err
	}
	given := map[[2]string]catalog.Shovel{}
	for _, s := range d.Shovels {
		given[[2]string{s.Vhost, s.Name}] = s
	}
	for i := range run.Effects {
		if e := &run.Effects[i]; e.Kind == answer.Shovel {
			run.describeShovel(&e.Change, given[[2]string{e.Vhost, e.Name}])
		}
	}
	return nil
}

func (run dryRun) describeShovel(change *answer.Change, s catalog.Shovel) {
	fields := func(s catalog.Shovel) (masked map[string]json.RawMessage) {
		_ = json.Unmarshal([]byte(definitions.MaskShovel(s.Value)), &masked) // that is always an object
		return masked
	}
	var before map[string]json.RawMessage
	if old, found := run.r.catalog.Shovel(s.Vhost, s.Name); found {
		before = fields(old)
	}
	change.Fields = append(catalog.CompareFields(before, fields(s)), change.Fields...)
	spec, _ := definitions.ParseShovel(s.Value) // it has been checked
	if uri := spec.Source.URIs[0]; uri.Local() && change.Action == answer.Add {
		if q := run.r.catalog.Queue(uri.Vhost, spec.Source.Queue); q != nil && q.Type() != catalog.Stream {
			change.Notes = append(change.Notes, fmt.Sprintf("It starts at once to take the messages out of the queue '%s'.", q.Name))
		}
	}
	if spec.DropUnroutable {
		change.Notes = append(change.Notes, "With this ack-mode, it drops a message that reaches no queue at its destination.")
	}
}

func (run dryRun) DeleteShovel(vhost, name string) error {
	s, found := run.r.catalog.Shovel(vhost, name)
	if !found {
		return errNotFound
	}
	change := answer.Change{Action: answer.Remove, Kind: answer.Shovel, Vhost: vhost, Name: name}
	if spec, _ := definitions.ParseShovel(s.Value); spec.Source.Exchange == nil {
		change.Notes = []string{"What it has not moved stays in its source. Its place in a stream is forgotten."}
	} else {
		change.Notes = []string{"Its queue goes with it, which has what it has yet to move from its exchange."}
		if backlog, known := run.r.exactBacklog(); known {
			change.Discarded = backlog
		} else {
			change.Uncounted = 1
		}
	}
	run.Effects = append(run.Effects, catalog.Effect{Change: change})
	return nil
}

// addShovelsLeftBehind names those that have a local end at a queue or an exchange which is deleted.
func (run dryRun) addShovelsLeftBehind() {
	deleted := map[[3]string]bool{}
	for _, e := range run.Effects {
		deleted[[3]string{e.Kind, e.Vhost, e.Name}] = e.Action == answer.Remove
	}
	shovels := run.r.catalog.Shovels()
	slices.SortFunc(shovels, func(a, b catalog.Shovel) int { return cmp.Compare(a.String(), b.String()) })
	for _, s := range shovels {
		spec, err := definitions.ParseShovel(s.Value)
		if err != nil || !run.r.mayWatch(s.Vhost) || deleted[[3]string{"vhost", "", s.Vhost}] {
			continue
		}
		for i, end := range spec.Ends() {
			kind, name := answer.Queue, end.Queue
			if end.Exchange != nil {
				kind, name = answer.Exchange, *end.Exchange
			}
			if uri := end.URIs[0]; uri.Local() && deleted[[3]string{kind, uri.Vhost, name}] {
				note := fmt.Sprintf("Its %s is the %s '%s'.", [...]string{"source", "destination"}[i], kind, name)
				run.Effects = append(run.Effects, catalog.Effect{Change: answer.Change{Action: answer.Affect, Kind: answer.Shovel, Vhost: s.Vhost, Name: s.Name, Notes: []string{note}}})
			}
		}
	}
}

func previewOf(handle func(*request) (any, error)) func(*request) (any, error) {
	return func(r *request) (any, error) {
		r.preview = r.catalog.Preview()
		if _, err := handle(r); err != nil {
			return nil, err
		}
		if r.caller.seesShovels() {
			dryRun{r.preview, r}.addShovelsLeftBehind()
		}
		found := answer.Preview{Changes: r.broker.CountLosses(r.preview.Effects), Remarks: append([]answer.Remark{}, r.preview.Remarks...)}
		for _, change := range found.Changes {
			found.Loss = found.Plus(change.Loss)
		}
		slices.SortStableFunc(found.Changes, func(a, b answer.Change) int {
			return cmp.Or(b.Discarded-a.Discarded, b.DeadLettered-a.DeadLettered, b.Uncounted-a.Uncounted)
		})
		found.Summary = found.Sentence()
		return found, nil
	}
}
