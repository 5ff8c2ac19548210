package httpapi

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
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
		if e := run.Effects[i]; e.Kind == apitypes.Shovel {
			change := run.describeShovel(e, given[[2]string{e.Vhost, e.Name}]) // which may add effects
			run.Effects[i].Change = change
		}
	}
	return nil
}

func (run dryRun) describeShovel(e catalog.Effect, s catalog.Shovel) apitypes.Change {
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
	continues := replaces && !e.NewSource
	arrivals := run.arrivalsOf(spec, old, continues)
	if arrivals.From != nil {
		change.Notes = append(change.Notes, fmt.Sprintf("It takes %s out of the queue '%s' at once.", english.Plural(arrivals.Count, "message", ""), arrivals.From.Name))
	}
	remote := !spec.Source.URIs[0].Local() && (spec.Source.Queue != "" || continues)
	targets := run.targetsOf(spec.Destination)
	for _, target := range targets {
		if remote || arrivals.From != nil {
			run.AddArrivals(target, arrivals)
		}
	}
	if spec.DropUnroutable && spec.Destination.Queue == "" {
		change.Notes = append(change.Notes, "With this ack-mode, it drops a message that reaches no queue at its destination.")
		if sure := spec.Destination.Key != nil && len(targets) > 0; !sure && remote {
			change.Uncounted = 1
		} else if !sure {
			change.AtRisk = arrivals.Count
		}
	}
	return change
}

// arrivalsOf counts what a shovel would take at once from a queue of this broker. If it continues from an old shovel, it also
// gets that one's unacked messages.
func (run dryRun) arrivalsOf(spec definitions.Shovel, old catalog.Shovel, continues bool) (arrivals catalog.Arrivals) {
	uri := spec.Source.URIs[0]
	if !uri.Local() || spec.Source.Queue == "" && !continues {
		return arrivals
	}
	q := run.r.catalog.Queue(uri.Vhost, cmp.Or(spec.Source.Queue, old.OwnQueue()))
	if q == nil || q.Type() == catalog.Stream {
		return arrivals
	}
	state, _ := run.r.broker.InspectNow(q)
	arrivals = catalog.Arrivals{Count: state.Ready, From: q}
	if continues {
		arrivals.Count += state.Unacked
	}
	if spec.DeleteAfter >= 0 {
		arrivals.Count = min(arrivals.Count, int(spec.DeleteAfter))
	}
	return arrivals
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

// targetsOf returns the queues of this broker that a destination leads to, as far as that does not depend on the message.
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
	if len(targets) == 0 && to.Queue != "" && !to.Predeclared {
		return []*catalog.Queue{run.Undeclared(probe.Vhost, to.Queue, to.QueueArgs)}
	}
	return targets
}

func (run dryRun) DeleteShovel(vhost, name string) error {
	s, found := run.r.catalog.Shovel(vhost, name)
	if !found {
		return errNotFound
	}
	change := apitypes.Change{Action: apitypes.Remove, Kind: apitypes.Shovel, Vhost: vhost, Name: name}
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

// DeleteVhost adds the queues that the vhost's shovels have elsewhere.
func (run dryRun) DeleteVhost(name string) error {
	if err := run.Preview.DeleteVhost(name); err != nil {
		return err
	}
	for _, s := range run.r.catalog.Administration(catalog.Scope{Vhost: name}).Shovels {
		spec, err := definitions.ParseShovel(s.Value)
		if err == nil && spec.Source.Exchange != nil && (!spec.Source.URIs[0].Local() || spec.Source.URIs[0].Vhost != name) {
			_ = run.DeleteShovel(name, s.Name) // it fails only for one that has gone meanwhile
		}
	}
	return nil
}

// addShovelsLeftBehind adds the shovels that lose the user who defined them, or the queue or the exchange at a local endpoint.
func (run dryRun) addShovelsLeftBehind() {
	if !slices.ContainsFunc(run.Effects, func(e catalog.Effect) bool { return e.Action == apitypes.Remove }) {
		return
	}
	deleted := map[[3]string]bool{}
	for _, e := range run.Effects {
		deleted[[3]string{e.Kind, e.Vhost, e.Name}] = e.Action == apitypes.Remove
	}
	shovels := run.r.catalog.Shovels()
	slices.SortFunc(shovels, func(a, b catalog.Shovel) int { return cmp.Compare(a.String(), b.String()) })
	for _, s := range shovels {
		spec, err := definitions.ParseShovel(s.Value)
		if err != nil || !run.r.mayWatch(s.Vhost) || deleted[[3]string{"vhost", "", s.Vhost}] {
			continue
		}
		if s.Definer.Exists && deleted[[3]string{apitypes.User, "", s.Definer.Name}] {
			run.AddAffected(apitypes.Shovel, s.Vhost, s.Name, "It stops until somebody else saves it, since it runs as the user who did.")
		}
		for i, end := range spec.Ends() {
			kind, name := apitypes.Queue, end.Queue
			if end.Exchange != nil {
				kind, name = apitypes.Exchange, *end.Exchange
			}
			if end.Topic != "" { // which is an exchange, or else a plain stream
				name = end.Topic
				if t, _ := run.r.catalog.Topic(end.URIs[0].Vhost, name); !t.Plain {
					kind = apitypes.Exchange
				}
			}
			if uri := end.URIs[0]; uri.Local() && deleted[[3]string{kind, uri.Vhost, name}] {
				run.AddAffected(apitypes.Shovel, s.Vhost, s.Name, fmt.Sprintf("Its %s is the %s '%s'.", [...]string{"source", "destination"}[i], kind, name))
			}
		}
	}
}
