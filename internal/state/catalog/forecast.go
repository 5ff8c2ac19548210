package catalog

import (
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// A change of policy must not harm the messages that came before it. So its result for each queue is worked out before it is
// committed. Dead letters that are under way are finished first, and the times to live that it ends go into the same entry.

// A forecast has the policies and settings that one queue will have once a plan has been applied.
type forecast struct {
	queue     *Queue
	matching  []*policy // in order of precedence
	effective EffectivePolicy
	settings  backlog.Settings // without PastTTLs
}

// A policyEdit is what a plan does to the policies of a vhost.
type policyEdit struct {
	replaced map[policyName]bool // or deleted
	fresh    policySet
}

// policyEdits collects the policies that some changes set or delete, by vhost.
func policyEdits(changes []change) map[string]*policyEdit {
	edits := map[string]*policyEdit{}
	replace := func(vhost string, name policyName) *policyEdit {
		if edits[vhost] == nil {
			edits[vhost] = &policyEdit{replaced: map[policyName]bool{}}
		}
		edits[vhost].replaced[name] = true
		return edits[vhost]
	}
	for _, ch := range changes {
		switch ch := ch.(type) {
		case *putPolicy:
			replace(ch.policy.Vhost, policyName{ch.policy.Name, ch.policy.Operator}).fresh.put(ch.compile())
		case *deletePolicy:
			replace(ch.vhost, policyName{ch.name, ch.operator})
		}
	}
	return edits
}

// forecastQueue works out one queue's forecast. edit may be nil.
func (c *Catalog) forecastQueue(q *Queue, edit *policyEdit) forecast {
	f := forecast{queue: q, matching: c.matchingAfter(edit, q.Vhost, q.Name, q.Type())}
	f.effective = mergePolicies(f.matching, q.Type())
	f.settings = configOf(q.CurrentArguments(), f.effective, c.options.ConsumerTimeout).settings
	return f
}

// matchingAfter lists the policies that will match a name after an edit, which may be nil.
func (c *Catalog) matchingAfter(edit *policyEdit, vhost, name, kind string) []*policy {
	candidates := c.candidates(vhost, name)
	if edit != nil {
		candidates = slices.DeleteFunc(candidates, func(p *policy) bool { return edit.replaced[policyName{p.Name, p.Operator}] })
		candidates = append(candidates, edit.fresh.candidates(name)...)
	}
	return c.matching(candidates, name, kind)
}

// forecastExisting returns the forecasts of the existing queues that a plan's policies govern or match.
func (c *Catalog) forecastExisting(p *plan) (forecasts []forecast) {
	edits := policyEdits(p.durable)
	for _, name := range slices.Sorted(maps.Keys(edits)) {
		var queues []*Queue
		c.inVhost(name, func(v *vhost) { queues = slices.Collect(maps.Values(v.queues)) })
		queues = slices.DeleteFunc(queues, func(q *Queue) bool {
			return !c.touches(p.changedPolicies[name], &edits[name].fresh, q.EffectivePolicy(), q.Name, q.Type())
		})
		slices.SortFunc(queues, byID)
		for _, q := range queues {
			forecasts = append(forecasts, c.forecastQueue(q, edits[name]))
		}
	}
	return forecasts
}

// forecastCreated returns the forecasts of the queues that a plan adds.
func (c *Catalog) forecastCreated(p *plan) (forecasts []forecast) {
	edits := policyEdits(p.durable)
	for _, q := range p.created {
		if q.takesPolicies() {
			forecasts = append(forecasts, c.forecastQueue(q, edits[q.Vhost]))
		}
	}
	return forecasts
}

// commitPolicies commits a plan that may set or delete policies, and returns its forecasts for the existing queues. makePlan
// runs under the state lock, and may run more than once. At a node's start the mover is not running yet, so no move is
// awaited.
func (c *Catalog) commitPolicies(atStart bool, makePlan func() (*plan, error)) (forecasts []forecast, err error) {
	var unfinished []*Queue
	finished := atStart || c.options.FinishMoves == nil
	step := func() (err error) {
		var p *plan
		c.read(func() { p, err = makePlan() })
		if err != nil {
			return err
		}
		forecasts, unfinished = c.forecastExisting(p), nil
		if !finished {
			unfinished = losingDeadLetters(forecasts)
		}
		if unfinished != nil {
			return nil
		}
		recordPastTTLs(p, forecasts)
		return c.commit(p)
	}
	if err := c.exclusively(step); err != nil || unfinished == nil {
		return forecasts, err
	}
	for _, q := range unfinished {
		if c.options.FinishMoves(q) != nil && c.Queue(q.Vhost, q.Name) == q {
			break // each unreachable queue would take as long, and the change may be needed to end an outage
		}
	}
	finished = true
	err = c.exclusively(step)
	return forecasts, err
}

// losingDeadLetters lists the queues whose dead-letter exchange or key will change. After a restart, a dead letter that was
// still under way would follow the new settings.
func losingDeadLetters(forecasts []forecast) (queues []*Queue) {
	for _, f := range forecasts {
		before, after := f.queue.Settings().DeadLetter, f.settings.DeadLetter
		if before != nil && (after == nil || *after != *before) {
			queues = append(queues, f.queue)
		}
	}
	return queues
}

// recordPastTTLs adds to a plan the times to live that it ends.
func recordPastTTLs(p *plan, forecasts []forecast) {
	now := clock.Now()
	for _, f := range forecasts {
		if q, before := f.queue, f.queue.Settings().MessageTTL; f.settings.MessageTTL != before {
			p.add(q.Durable, &setPastTTLs{q.Vhost, q.Name, q.ID, q.loggedPastTTLs().With(before, now)})
		}
	}
}
