package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

type place struct{ vhost, kind, name string }

// readDrops fetches the samples only of the causes that routing explains, and that have occurred recently.
func (e *exam) readDrops() {
	for cause := range drops.Causes {
		e.drops[cause] = map[place]*drops.Tally{}
	}
	wanted := inspect.DropFilter{Vhosts: e.Vhosts, Kind: e.Kind, Name: e.Name, Named: e.Kind != "", NoSamples: true}
	e.fetchDrops(wanted)
	for _, cause := range []drops.Cause{drops.Unroutable, drops.TargetMissing, drops.Cycle} {
		if len(e.recentDrops(cause)) > 0 {
			wanted.Cause, wanted.NoSamples = cause.String(), false
			e.fetchDrops(wanted)
		}
	}
}

func (e *exam) fetchDrops(wanted inspect.DropFilter) {
	tallies, silent := inspect.Discards(e.broker, wanted)
	for i := range tallies {
		t := &tallies[i]
		e.drops[t.Cause][place{t.Vhost, inspect.KindOf(t), t.Name}] = t
	}
	e.silent = slices.Compact(slices.Sorted(slices.Values(append(e.silent, silent...))))
}

// dropsOf returns nil if the queue has dropped no message for that cause.
func (e *exam) dropsOf(q *queue, cause drops.Cause) *drops.Tally {
	return e.drops[cause][place{q.Vhost, apitypes.Queue, q.Name}]
}

func (e *exam) recent(t *drops.Tally) bool { return t != nil && e.within(recently, t.Last) }

// recentDrops are in the order of their names, which stays the same from one examination to the next.
func (e *exam) recentDrops(cause drops.Cause) []*drops.Tally {
	tallies := slices.DeleteFunc(slices.Collect(maps.Values(e.drops[cause])), func(t *drops.Tally) bool { return !e.recent(t) })
	slices.SortFunc(tallies, func(a, b *drops.Tally) int {
		return cmp.Or(strings.Compare(a.Vhost, b.Vhost), strings.Compare(a.Name, b.Name))
	})
	return tallies
}

// discardedLately has every cause, so that none is passed over in silence for lack of a check, or because its place is gone.
func (e *exam) discardedLately() []apitypes.Discarded {
	all := []apitypes.Discarded{}
	for cause := range drops.Causes {
		tallies, names, last := e.recentDrops(cause), map[string][]string{}, int64(0)
		if len(tallies) == 0 {
			continue
		}
		for _, t := range tallies {
			names[inspect.KindOf(t)], last = append(names[inspect.KindOf(t)], cmp.Or(t.Name, catalog.DefaultExchangeAlias)), max(last, t.Last)
		}
		var places []string
		for _, kind := range []string{apitypes.Queue, apitypes.Exchange} {
			if len(names[kind]) > 0 {
				places = append(places, "the "+apitypes.Named(kind, names[kind]))
			}
		}
		if len(names[""]) > 0 {
			places = append(places, "places that have been forgotten")
		}
		text := fmt.Sprintf("At %s, %s: %s.", strings.Join(places, ", and at "), e.ago(last), cause.Meaning())
		all = append(all, apitypes.Discarded{Cause: cause.String(), Last: last, Text: text})
	}
	return all
}

func (e *exam) ago(millis int64) string { return apitypes.Span(time.UnixMilli(millis), e.now) + " ago" }

// countAndTime is a count of drops, and when the last was.
func (e *exam) countAndTime(t *drops.Tally) string {
	return fmt.Sprintf("%s, the last %s", messages(t.Count), e.ago(t.Last))
}

// severityOfLoss is a notice for a queue that ends with its client, whose messages nobody expects to last.
func (q *queue) severityOfLoss() string {
	if q.AutoDelete || q.IsExclusive() {
		return apitypes.Notice
	}
	return apitypes.Warning
}

func (e *exam) rejectedMessages() {
	for _, q := range e.queues {
		if t := e.dropsOf(q, drops.Rejected); e.recent(t) && q.Settings().DeadLetter == nil {
			e.reportQueue(q.severityOfLoss(), q, func() (string, string) {
				e.offerDeadLetterQueue(q)
				e.offerDrops(t)
				return fmt.Sprintf("Queue '%s' loses what its consumers reject, since it has no dead-letter exchange: %s.", q.Name, e.countAndTime(t)),
					"Give it a dead-letter-exchange by a policy, so that such messages are kept. If they are meant to go, have the consumer ack them."
			})
		}
	}
}

// overflows takes an explicit overflow of drop-head as a sign that the loss is intended.
func (e *exam) overflows() {
	for _, q := range e.queues {
		t, s := e.dropsOf(q, drops.Overflow), q.Settings()
		limited := s.MaxLength != backlog.Unlimited || s.MaxBytes != backlog.Unlimited
		if kept := s.DeadLetter != nil && (!s.RejectPublish || s.DeadLetterRejected); kept || !limited || !e.recent(t) {
			continue
		}
		severity := q.severityOfLoss()
		if !s.RejectPublish && q.hasSetting("overflow") {
			severity = apitypes.Notice
		}
		e.reportQueue(severity, q, func() (string, string) {
			if s.RejectPublish {
				e.offerEditOfPolicy(q.EffectivePolicy().Policy, false)
				e.offerDrops(t)
				return fmt.Sprintf("Queue '%s' refuses what comes while it is full: %s. Only a publisher that uses confirms is told.", q.Name, e.countAndTime(t)),
					"Add consumers, or raise its limit. With the overflow reject-publish-dlx and a dead-letter-exchange, such messages are kept."
			}
			e.offerDeadLetterQueue(q)
			e.offerDrops(t)
			fix := "Add consumers, raise its limit, or give it a dead-letter-exchange by a policy, so that such messages are kept."
			if severity != apitypes.Notice {
				fix += " If they are meant to go, set its overflow to drop-head, and this is only a notice."
			}
			return fmt.Sprintf("Queue '%s' loses its oldest messages while it is full, since it has no dead-letter exchange: %s.", q.Name, e.countAndTime(t)), fix
		})
	}
	for _, t := range e.recentDrops(drops.Overflow) {
		if t.Name == broker.ReplyQueue {
			e.report(apitypes.Warning, t.Vhost, apitypes.Queue, t.Name, func() (string, string) {
				e.offerDrops(t)
				return fmt.Sprintf("Replies by way of '%s' are lost, since they come faster than they can be sent on: %s.", t.Name, e.countAndTime(t)),
					"Have each caller read its replies as they come, or give it a reply queue of its own."
			})
		}
	}
}

// hasSetting reports whether an argument or a policy gives the queue a value for a policy's key.
func (q *queue) hasSetting(key string) bool {
	_, own := q.Arguments.Get("x-" + key)
	_, imposed := q.EffectivePolicy().Definition.Get(key)
	return own || imposed
}

// lostWithNodes gives only a notice for a queue that is not known to have held anything, or that was a client's own.
func (e *exam) lostWithNodes() {
	for _, t := range e.recentDrops(drops.NodeLost) {
		if t.Forgotten {
			continue
		}
		severity, held := apitypes.Warning, "It held "+messages(t.Count)+"."
		if t.Estimated {
			held = "When it was last seen, it held " + messages(t.Count) + "."
		}
		if t.Count == 0 {
			held = "It was not seen to hold any message, but some may have come since."
		}
		if t.Count == 0 || strings.HasPrefix(t.Name, catalog.ReservedPrefix) {
			severity = apitypes.Notice
		}
		kind := inspect.KindOf(t)
		e.report(severity, t.Vhost, kind, t.Name, func() (string, string) {
			e.offerDrops(t)
			return fmt.Sprintf("The %s '%s' was not durable, and ended with its node %s. %s", kind, t.Name, e.ago(t.Last), held),
				"Have its publishers send again what is missing. If its messages matter, declare it as durable, and it outlives any one node."
		})
	}
}
