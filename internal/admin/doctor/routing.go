package doctor

import (
	"fmt"
	"iter"
	"slices"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

func (e *exam) exists(vhost, exchange string) bool {
	_, found := e.catalog.Exchange(vhost, exchange)
	return found || exchange == catalog.DefaultExchangeAlias
}

// A reference is where an object names an exchange: in an argument, or else in its policy.
type reference struct {
	vhost, exchange string
	argument        string
	arguments       fieldtable.Table
	governance      catalog.EffectivePolicy
}

// declareOrCorrect is the fix for an exchange that does not exist, and offers its remedies. An exchange cannot have
// meant itself, so own is its name if the reference is an exchange's.
func (e *exam) declareOrCorrect(r reference, own string) string {
	e.offerExchange(r.vhost, r.exchange)
	setting := "the argument " + r.argument
	if _, has := r.arguments.Get(r.argument); !has {
		setting = fmt.Sprintf("the policy '%s'", r.governance.Policy)
		e.offerEditOfPolicy(r.governance.Policy, false)
	}
	var guess string
	if meant := e.catalog.ExchangeLike(r.vhost, r.exchange); meant != "" && meant != own {
		guess = fmt.Sprintf("Did you mean '%s'? ", meant)
	}
	switch {
	case !catalog.IsDeclarable(r.exchange):
		return fmt.Sprintf("%sCorrect %s: no exchange can be declared by that name.", guess, setting)
	case guess != "":
		return fmt.Sprintf("%sCorrect %s, or declare '%s' and bind a queue to it.", guess, setting, r.exchange)
	}
	return fmt.Sprintf("Declare the exchange '%s' and bind a queue to it, or correct %s.", r.exchange, setting)
}

func (e *exam) missingAlternates() {
	for _, x := range e.exchanges {
		if to, found := e.catalog.Exchange(x.Vhost, x.Alternate); found && to.Name != "" && to.Bindings == 0 && to.Alternate == "" {
			e.report(apitypes.Warning, x.Vhost, apitypes.Exchange, x.Name, func() (string, string) {
				e.offerRoute(x.Vhost, to.Name, "")
				return fmt.Sprintf("Exchange '%s' has the alternate exchange '%s', to which nothing is bound, so a message that matches no binding is lost.", x.Name, to.Name),
					fmt.Sprintf("Bind a queue to '%s'.", to.Name)
			})
		}
		if x.Alternate == "" || e.exists(x.Vhost, x.Alternate) {
			continue
		}
		e.report(apitypes.Warning, x.Vhost, apitypes.Exchange, x.Name, func() (string, string) {
			return fmt.Sprintf("Exchange '%s' has the alternate exchange '%s', which does not exist, so a message that matches no binding is lost.", x.Name, x.Alternate),
				e.declareOrCorrect(reference{x.Vhost, x.Alternate, "alternate-exchange", x.Arguments, x.EffectivePolicy}, x.Name)
		})
	}
}

func (e *exam) unroutableTraffic() {
	for _, x := range e.exchanges {
		t := e.drops[drops.Unroutable][place{x.Vhost, apitypes.Exchange, x.Name}]
		if !e.recent(t) {
			continue
		}
		if x.Name == "" {
			e.setLateRepliesAside(t)
		}
		if latest := e.firstLost(t); latest != nil {
			e.report(apitypes.Critical, x.Vhost, apitypes.Exchange, x.Name, func() (string, string) { return e.describeUnroutable(x, t, latest) })
		}
	}
}

func (e *exam) describeUnroutable(x catalog.Exchange, t *drops.Tally, latest *drops.Sample) (problem, fix string) {
	key := string(latest.Key)
	keys, otherwise := e.lostKeys(t), "give the exchange an alternate-exchange"
	if x.Alternate != "" {
		otherwise = fmt.Sprintf("have its alternate exchange '%s' take them", x.Alternate)
	}
	problem = fmt.Sprintf("%s published to %s reached no queue, lately with the %s.", messages(t.Count), exchangeNamed(x.Name), apitypes.Named("key", keys))
	fix = "Bind a queue with that key, correct the publisher, or " + otherwise + "."
	switch {
	case x.Name == "" && !catalog.IsDeclarable(key):
		fix = "Correct the publisher: the default exchange takes the key for the name of a queue."
	case x.Name == "":
		fix = "Declare a queue of that name, or correct the publisher."
	case matchesByHeaders(x):
		problem, key = fmt.Sprintf("%s published to %s reached no queue: no binding matches the headers.", messages(t.Count), exchangeNamed(x.Name)), ""
		fix = "Bind a queue with arguments that match their headers, correct the publisher, or " + otherwise + "."
	case e.traceOf(t, latest).ReadsProperties:
		fix = "On the way is an exchange that matches by headers. Add a binding there or here, or correct the publisher."
	}
	e.offerExplanation(t, latest)
	e.offerRoute(x.Vhost, x.Name, key)
	e.offerDrops(t)
	if len(keys) > 1 && key != "" {
		return problem, fmt.Sprintf("The latest is '%s'. %s%s", key, e.nearest(t, latest), fix)
	}
	return problem, e.nearest(t, latest) + fix
}

func matchesByHeaders(x catalog.Exchange) bool {
	inner, _ := x.Arguments.Get(routing.DelayedType)
	return x.Type == "headers" || x.Type == routing.Delayed && string(inner.Data) == "headers"
}

func (e *exam) lostKeys(t *drops.Tally) (keys []string) {
	for s := range e.stillLost(t) {
		if !slices.Contains(keys, string(s.Key)) {
			keys = append(keys, string(s.Key))
		}
	}
	return keys
}

// setLateRepliesAside takes the replies to clients that have gone out of the default exchange's samples. A caller that
// gives up and leaves is no fault.
func (e *exam) setLateRepliesAside(t *drops.Tally) {
	isReply := func(s drops.Sample) bool { return s.IsReply() }
	if i := slices.IndexFunc(t.Recent, isReply); i >= 0 && e.within(recently, t.Recent[i].Time) {
		key := t.Recent[i].Key
		e.report(apitypes.Notice, t.Vhost, apitypes.Exchange, "", func() (string, string) {
			return fmt.Sprintf("A reply to '%s' reached no queue: the client that asked had gone.", key),
				"If that is not rare, have callers wait longer, or answer them sooner."
		})
	}
	t.Recent = slices.DeleteFunc(t.Recent, isReply)
}

// nearest is a sentence about the binding that comes closest to a sample, unless that would tell of headers that the
// user may not read.
func (e *exam) nearest(t *drops.Tally, s *drops.Sample) string {
	if shown, _ := inspect.DescribeProbe(e.broker, t, s, e.rights); shown == nil {
		return ""
	}
	probe, _ := inspect.ProbeOf(e.broker, t, s)
	explained, err := e.catalog.Explain(probe)
	if err != nil || len(explained.Nearest) == 0 {
		return ""
	}
	near := explained.Nearest[0]
	switch {
	case near.Source == "":
		return fmt.Sprintf("The nearest queue is '%s': %s. ", near.Key, near.Reason)
	case near.Word == 0:
		return fmt.Sprintf("The nearest binding is to the %s '%s': %s. ", near.DestinationType, near.Destination, near.Reason)
	}
	return fmt.Sprintf("The nearest binding is '%s': %s. ", near.Key, near.Reason)
}

func (e *exam) traceOf(t *drops.Tally, s *drops.Sample) catalog.Trace {
	if probe, found := inspect.ProbeOf(e.broker, t, s); found {
		return e.catalog.Trace(probe)
	}
	return catalog.Trace{}
}

// stillLost yields the recent samples that would reach no queue even now. So a finding goes as soon as its cause is fixed.
// The tally may be nil.
func (e *exam) stillLost(t *drops.Tally) iter.Seq[*drops.Sample] {
	return func(yield func(*drops.Sample) bool) {
		for i := 0; t != nil && i < len(t.Recent); i++ {
			if s := &t.Recent[i]; e.within(recently, s.Time) && !e.traceOf(t, s).Reaches && !yield(s) {
				return
			}
		}
	}
}

// firstLost returns the first of stillLost, or nil. That saves tracing the other samples of the thousands of findings
// that are not shown.
func (e *exam) firstLost(t *drops.Tally) *drops.Sample {
	for s := range e.stillLost(t) {
		return s
	}
	return nil
}
