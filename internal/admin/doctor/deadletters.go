package doctor

import (
	"cmp"
	"fmt"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

func (e *exam) missingDeadLetterExchanges() {
	for _, q := range e.queues {
		to := q.Settings().DeadLetter
		if to == nil || e.exists(q.Vhost, to.Exchange) {
			continue
		}
		e.reportQueue(apitypes.Critical, q, func() (string, string) {
			return fmt.Sprintf("Queue '%s' sends its dead letters to the exchange '%s', which does not exist. %s", q.Name, to.Exchange, e.describeOutcome(q)),
				e.declareOrCorrect(reference{q.Vhost, to.Exchange, "x-dead-letter-exchange", q.Arguments, q.EffectivePolicy()}, "")
		})
	}
}

func (e *exam) describeOutcome(q *queue) string {
	if q.Settings().DeadLetter.AtLeastOnce {
		return "They wait in the queue meanwhile."
	}
	if t := e.dropsOf(q, drops.TargetMissing); t != nil {
		return fmt.Sprintf("That has lost %s.", messages(t.Count))
	}
	return "They would be lost."
}

// A deadLetterPath is where a key leads from an exchange. Thousands of queues may share one for their dead letters.
type deadLetterPath struct{ vhost, exchange, key string }

// lostDeadLetters finds the dead letters that reach no queue although no exchange is missing.
func (e *exam) lostDeadLetters() {
	paths := map[deadLetterPath]catalog.Trace{}
	for _, q := range e.queues {
		to, overDelivered := q.Settings().DeadLetter, e.dropsOf(q, drops.DeliveryLimit)
		if to == nil && e.recent(overDelivered) {
			e.reportQueue(apitypes.Critical, q, func() (string, string) {
				e.offerDeadLetterQueue(q)
				e.offerDrops(overDelivered)
				return fmt.Sprintf("Queue '%s' has dropped %s that consumers gave back too often: it has a delivery limit, and no dead-letter exchange.",
					q.Name, messages(overDelivered.Count)), "Give it a dead-letter-exchange by a policy, so that such messages are kept."
			})
		}
		if to != nil && e.exists(q.Vhost, to.Exchange) && !e.checkCycle(q) {
			e.checkDeadLetterRoute(q, paths)
		}
	}
}

func (e *exam) checkCycle(q *queue) (found bool) {
	t := e.dropsOf(q, drops.Cycle)
	lost := e.firstLost(t)
	if lost == nil {
		return false
	}
	e.reportQueue(apitypes.Critical, q, func() (string, string) {
		e.offerExplanation(t, lost)
		e.offerEditOfPolicy(q.EffectivePolicy().Policy, false)
		return fmt.Sprintf("Queue '%s' has dropped %s that %s would have sent round in a cycle.", q.Name, messages(t.Count), exchangeNamed(q.Settings().DeadLetter.Exchange)),
			"Send its dead letters to a queue from which they do not come back unless a consumer rejects them."
	})
	return true
}

func (e *exam) checkDeadLetterRoute(q *queue, paths map[deadLetterPath]catalog.Trace) {
	to, t := q.Settings().DeadLetter, e.dropsOf(q, drops.TargetMissing)
	x, _ := e.catalog.Exchange(q.Vhost, to.Exchange)
	unbound, lost := x.Name != "" && x.Bindings == 0 && x.Alternate == "", e.firstLost(t)
	certain := unbound
	if to.HasKey && !certain {
		path := deadLetterPath{q.Vhost, to.Exchange, to.Key}
		trace, known := paths[path]
		if !known {
			trace = e.catalog.Trace(catalog.Probe{Vhost: q.Vhost, Exchange: to.Exchange, Key: to.Key})
			paths[path] = trace
		}
		certain = !trace.Reaches && !trace.DependsOnProperties
	}
	if !certain && lost == nil {
		return
	}
	e.reportQueue(apitypes.Critical, q, func() (string, string) {
		keys := e.lostKeys(t)
		if to.HasKey {
			keys = []string{to.Key}
		}
		key := cmp.Or(keys...)
		why, fix := "which leads to no queue for the "+apitypes.Named("key", keys), fmt.Sprintf("Bind a queue to '%s' with that key.", to.Exchange)
		switch {
		case to.Exchange == "" && catalog.IsDeclarable(key):
			fix = fmt.Sprintf("Declare the queue '%s', or correct the dead-letter routing key.", key)
		case to.Exchange == "":
			fix = "Give it a dead-letter routing key that is the name of a queue."
		case unbound:
			why, fix = "to which nothing is bound", fmt.Sprintf("Bind a queue to '%s'.", to.Exchange)
		case matchesByHeaders(x):
			why, fix = "where no binding matches their headers", fmt.Sprintf("Bind a queue to '%s' with arguments that match them.", to.Exchange)
		}
		if matchesByHeaders(x) {
			key = ""
		}
		e.offerRoute(q.Vhost, to.Exchange, key)
		if lost != nil {
			fix = e.nearest(t, lost) + fix
			e.offerExplanation(t, lost)
		}
		return fmt.Sprintf("Queue '%s' sends its dead letters to %s, %s. %s", q.Name, exchangeNamed(to.Exchange), why, e.describeOutcome(q)), fix
	})
}
