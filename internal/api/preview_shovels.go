package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/definitions"
)

// This file adds to a dry run what it means for shovels, whose values the catalog does not interpret.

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

// addShovelsLeftBehind names those whose definer is deleted, or the queue or the exchange at a local end.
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
		affect := func(note string) {
			run.Effects = append(run.Effects, catalog.Effect{Change: answer.Change{Action: answer.Affect, Kind: answer.Shovel, Vhost: s.Vhost, Name: s.Name, Notes: []string{note}}})
		}
		if s.Definer.Exists && deleted[[3]string{answer.User, "", s.Definer.Name}] {
			affect("It stops until somebody else saves it, since it runs as the user who did.")
		}
		for i, end := range spec.Ends() {
			kind, name := answer.Queue, end.Queue
			if end.Exchange != nil {
				kind, name = answer.Exchange, *end.Exchange
			}
			if uri := end.URIs[0]; uri.Local() && deleted[[3]string{kind, uri.Vhost, name}] {
				affect(fmt.Sprintf("Its %s is the %s '%s'.", [...]string{"source", "destination"}[i], kind, name))
			}
		}
	}
}
