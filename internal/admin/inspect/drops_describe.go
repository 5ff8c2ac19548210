package inspect

import (
	"cmp"
	"encoding/json"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// DescribeDrops puts tallies in the API's form, with no more than a user's rights allow.
func DescribeDrops(b *broker.Broker, tallies []drops.Tally, rights *catalog.Rights) []apitypes.Drops {
	var numbers []uint32
	for i := range tallies {
		for _, s := range tallies[i].Recent {
			numbers = append(numbers, s.Publisher)
		}
	}
	publishers, described := identifyPublishers(b, numbers), make([]apitypes.Drops, len(tallies))
	for i := range tallies {
		t := &tallies[i]
		recent := make([]apitypes.Drop, len(t.Recent))
		for j := range t.Recent {
			s := &t.Recent[j]
			recent[j] = apitypes.Drop{
				Time: s.Time, Exchange: string(s.Exchange), Key: string(s.Key), Publisher: publishers.find(t.Vhost, s.Publisher), Count: max(s.Count, 1),
			}
			recent[j].Explain, recent[j].Withheld = DescribeProbe(b, t, s, rights)
		}
		described[i] = apitypes.Drops{
			Vhost: t.Vhost, Kind: KindOf(t), Name: t.Name, Cause: t.Cause.String(), Meaning: t.Cause.Meaning(),
			Count: t.Count, Estimated: t.Estimated, Last: t.Last, Recent: recent,
		}
	}
	return described
}

// ProbeOf returns the probe that repeats the step at which a sample was discarded: from the exchange that had no route
// for it, or out of the queue that it died in. There is none if routing played no part, or the queue is gone.
func ProbeOf(b *broker.Broker, t *drops.Tally, s *drops.Sample) (p catalog.Probe, found bool) {
	p = catalog.Probe{Vhost: t.Vhost, Exchange: t.Name, Key: string(s.Key), Headers: s.Headers(), Properties: s.Properties}
	if t.Cause == drops.Unroutable {
		return p, true
	}
	if s.DeathReason == 0 {
		return p, false
	}
	p.Exchange, p.DiesIn, p.DeathReason = string(s.Exchange), b.Catalog().Queue(t.Vhost, t.Name), s.DeathReason
	return p, p.DiesIn != nil
}

// DescribeProbe returns [ProbeOf] in the API's form, or nil. Headers may hold secrets, so it includes them only where
// an exchange on the way reads them, and is then withheld from a user who may not read the message.
func DescribeProbe(b *broker.Broker, t *drops.Tally, s *drops.Sample, rights *catalog.Rights) (described *apitypes.Probe, withheld bool) {
	p, found := ProbeOf(b, t, s)
	if !found {
		return nil, false
	}
	described = &apitypes.Probe{Exchange: p.Exchange, Key: p.Key, Partial: s.Blind}
	if p.DiesIn != nil {
		described.DeadLetterOf, described.Reason = t.Name, p.DeathReason.String()
	}
	var properties fieldtable.Table
	switch {
	case !b.Catalog().Trace(p).ReadsProperties:
		p.Headers = only(p.Headers, "CC", "x-delay", "x-death")
		if p.DiesIn == nil {
			p.Headers = p.Headers.Without("x-death")
		}
	case p.DiesIn != nil && !rights.MayReadQueue(t.Vhost, t.Name), p.DiesIn == nil && !rights.MayReadExchange(t.Vhost, t.Name, p.Key):
		return nil, true
	default:
		if len(p.Properties) > 0 {
			properties = only(message.Named(p.Properties), "message_id", "correlation_id", "timestamp")
		}
		described.Partial = described.Partial || s.Cut || !survivesJSON(p.Headers.Without("x-death"))
	}
	if len(p.Headers) > 0 {
		properties = properties.With("headers", fieldtable.Nested(p.Headers))
	}
	for name, value := range properties.All() {
		if described.Properties == nil {
			described.Properties = map[string]json.RawMessage{}
		}
		described.Properties[string(name)], _ = json.Marshal(value) // every value has a form in JSON
	}
	return described, false
}

func only(all fieldtable.Table, names ...string) (some fieldtable.Table) {
	for _, name := range names {
		if value, given := all.Get(name); given {
			some = some.With(name, value)
		}
	}
	return some
}

// survivesJSON reports whether some headers would match the same bindings after a trip through JSON.
func survivesJSON(headers fieldtable.Table) bool {
	var back fieldtable.Table
	text, err := json.Marshal(headers)
	if cmp.Or(err, json.Unmarshal(text, &back)) != nil {
		return false
	}
	for name, value := range headers.All() {
		if copied, _ := back.Get(string(name)); !fieldtable.Equal(value, copied) {
			return false
		}
	}
	return true
}
