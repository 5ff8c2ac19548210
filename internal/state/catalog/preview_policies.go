package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// This file adds to a preview what a change of policy means for queues and exchanges.

// addGoverned adds the queues and exchanges whose policies would change.
func (v *Preview) addGoverned(p *plan, forecasts []forecast) {
	v.AddsRoutes = v.AddsRoutes || slices.ContainsFunc(slices.Concat(p.durable, p.local), func(ch change) bool {
		switch ch.(type) {
		case *addBinding, *addQueue:
			return true
		}
		return false
	})
	for _, f := range forecasts {
		q := f.queue
		if fields := q.EffectivePolicy().compare(f.effective); fields != nil {
			v.Effects = append(v.Effects, Effect{
				Change: apitypes.Change{Action: apitypes.Alter, Kind: apitypes.Queue, Vhost: q.Vhost, Name: q.Name, Fields: fields, Notes: v.notesOn(f)},
				Queue:  q, Loss: OverNewLimits, Settings: &f.settings,
			})
		}
	}
	edits := policyEdits(p.durable)
	for _, vhost := range slices.Sorted(maps.Keys(edits)) {
		for _, x := range v.catalog.ExchangesIn(vhost) {
			after := mergePolicies(v.catalog.matchingAfter(edits[vhost], vhost, x.Name, toExchanges), toExchanges)
			if fields := x.EffectivePolicy.compare(after); fields != nil && x.Name != "" {
				v.Effects = append(v.Effects, Effect{Change: apitypes.Change{Action: apitypes.Alter, Kind: apitypes.Exchange, Vhost: vhost, Name: x.Name, Fields: fields}})
			}
		}
	}
}

// compare lists the differences, or returns nil if there are none.
func (g EffectivePolicy) compare(after EffectivePolicy) []apitypes.Difference {
	names := func(g EffectivePolicy) attributes {
		return attributes{}.withText("policy", g.Policy).withText("operator policy", g.OperatorPolicy)
	}
	return append(CompareFields(names(g), names(after)), CompareFields(attributes{}.withTable(g.Definition), attributes{}.withTable(after.Definition))...)
}

// notesOn describes the losses that a change of policy would cause later, rather than at once.
func (v *Preview) notesOn(f forecast) (notes []string) {
	before, after := f.queue.Settings(), &f.settings
	if uint64(after.MessageTTL) < uint64(before.MessageTTL) { // Unlimited is the highest
		notes = append(notes, "Messages that come from now on expire sooner.")
	}
	if before.DeadLetter != nil && after.DeadLetter == nil {
		notes = append(notes, "It has no dead-letter exchange any more.")
	}
	if to := after.DeadLetter; to != nil && !v.AddsRoutes && v.catalog.isDeadEnd(f.queue, to) {
		outcome := "are lost"
		if to.AtLeastOnce {
			outcome = "wait"
		}
		notes = append(notes, fmt.Sprintf("Its dead letters reach no queue by the exchange '%s', and %s.", cmp.Or(to.Exchange, DefaultExchangeAlias), outcome))
	}
	return notes
}

// isDeadEnd reports whether dead letters are certain to reach no queue, whatever their keys and headers.
func (c *Catalog) isDeadEnd(q *Queue, to *backlog.DeadLetter) (dead bool) {
	if to.HasKey {
		targets, byProperties := c.Targets(Probe{Vhost: q.Vhost, DiesIn: q, DeathReason: message.Rejected}, to)
		return len(targets) == 0 && !byProperties
	}
	c.inVhost(q.Vhost, func(v *vhost) {
		x := v.exchanges[to.Exchange]
		dead = to.Exchange != "" && (x == nil || len(x.outgoing) == 0 && x.alternate == "")
	})
	return dead
}
