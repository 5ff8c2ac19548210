package catalog

import (
	"fmt"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// This file adds to a preview the queues and exchanges that depend on one that is deleted.

// addDependents adds the dependents of an exchange that will route no more messages.
func (v *Preview) addDependents(x *exchange, outcome string) {
	for _, d := range v.catalog.DependentsOf(x.vhost, x.Name) {
		kind, note := apitypes.Queue, "Its dead-letter exchange '%s' %s, so its dead letters can reach no queue."
		if d.IsExchange {
			kind, note = apitypes.Exchange, "Its alternate exchange '%s' %s, so what it cannot route is dropped or returned."
		}
		v.AddAffected(kind, x.vhost, d.Name, fmt.Sprintf(note, x.Name, outcome))
	}
}

// addDeadLetterSources adds the queues whose dead letters go by the default exchange to a queue that is deleted.
func (v *Preview) addDeadLetterSources(p *plan) {
	for _, ch := range slices.Concat(p.durable, p.local) {
		gone, deletes := ch.(*deleteQueue)
		if !deletes {
			continue
		}
		if v.byDefaultExchange[gone.vhost] == nil {
			v.byDefaultExchange[gone.vhost] = v.catalog.deadLetterSources(gone.vhost)
		}
		for _, source := range v.byDefaultExchange[gone.vhost][gone.name] {
			v.AddAffected(apitypes.Queue, gone.vhost, source, fmt.Sprintf("Its dead letters go to the queue '%s', so they can reach none.", gone.name))
		}
	}
}

// deadLetterSources lists the queues that dead-letter to the default exchange, by the queue that their dead letters go to.
func (c *Catalog) deadLetterSources(vhost string) map[string][]string {
	sources := map[string][]string{}
	for _, d := range c.DependentsOf(vhost, "") {
		if d.Key != "" && d.Key != d.Name {
			sources[d.Key] = append(sources[d.Key], d.Name)
		}
	}
	return sources
}

// AddAffected adds an object that is not changed itself, with a note on what the change means for it.
func (v *Preview) AddAffected(kind, vhost, name, note string) {
	v.Effects = append(v.Effects, Effect{Change: apitypes.Change{Action: apitypes.Affect, Kind: kind, Vhost: vhost, Name: name, Notes: []string{note}}})
}
