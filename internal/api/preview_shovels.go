package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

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
		if e := run.Effects[i]; e.Kind == answer.Shovel {
			change := run.describeShovel(e, given[[2]string{e.Vhost, e.Name}]) // which may add effects
			run.Effects[i].Change = change
		}
	}
	return nil
}

func (run dryRun) describeShovel(e catalog.Effect, s catalog.Shovel) answer.Change {
	fields := func(s catalog.Shovel) (masked map[string]json.RawMessage) {
		_ = json.Unmarshal([]byte(definitions.MaskShovel(s.Value)), &masked) // that is always an object
		return masked
	}
	var before map[string]json.RawMessage
	old, replaces := run.r.catalog.Shovel(s.Vhost, s.Name)
	if replaces {
		before = fields(old)
	}
	change := e.Change
	change.Fields = append(catalog.CompareFields(before, fields(s)), change.Fields...)
	if e.NewSource {
		change.Notes = append(change.Notes, run.describeOldSource(old))
	}
	spec, _ := definitions.ParseShovel(s.Value) // it has been checked
	waiting := cmp.Or(spec.Source.Queue, old.OwnQueue())
	if uri := spec.Source.URIs[0]; uri.Local() && (spec.Source.Queue != "" || replaces && !e.NewSource) {
		if q := run.r.catalog.Queue(uri.Vhost, waiting); q != nil && q.Type() != catalog.Stream {
			state, _ := run.r.broker.InspectNow(q)
			count := state.Ready
			if replaces && !e.NewSource { // it holds some itself
				count += state.Unacked
			}
			if spec.DeleteAfter >= 0 {
				count = min(count, int(spec.DeleteAfter))
			}
			change.Notes = append(change.Notes, fmt.Sprintf("It takes %s out of the queue '%s' at once.", english.Plural(count, "message", ""), q.Name))
			for _, target := range run.targetsOf(spec.Destination) {
				run.Feed(target, catalog.Arrivals{Count: count, From: q})
			}
		}
	}
	if spec.DropUnroutable {
		change.Notes = append(change.Notes, "With this ack-mode, it drops a message that reaches no queue at its destination.")
	}
	return change
}

func (run dryRun) describeOldSource(old catalog.Shovel) string {
	if spec, _ := definitions.ParseShovel(old.Value); spec.Source.Exchange == nil {
		return "It has another source, so it forgets its place in the old one."
	}
	waiting := "Whatever waits for it now"
	if backlog, known := run.r.exactBacklog(old); known && backlog == 0 {
		return "It has another source. No message waits for it from the old one."
	} else if known {
		waiting = "What waits for it now, " + english.Plural(backlog, "message", "") + ","
	}
	return fmt.Sprintf("It has another source. %s is not forwarded, and stays in the queue '%s'.", waiting, old.OwnQueue())
}

// targetsOf gives the queues of this broker that a destination leads to, as far as that does not depend on the message.
func (run dryRun) targetsOf(to definitions.End) []*catalog.Queue {
	probe := catalog.Probe{Vhost: to.URIs[0].Vhost, Key: to.Queue}
	if to.Exchange != nil {
		probe.Exchange = *to.Exchange
	}
	if to.Key != nil && to.Queue == "" {
		probe.Key = *to.Key
	}
	if !to.URIs[0].Local() || to.Queue == "" && to.Exchange == nil {
		return nil
	}
	targets, _ := run.r.catalog.Targets(probe, nil)
	return targets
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
		if backlog, known := run.r.exactBacklog(s); known {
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
