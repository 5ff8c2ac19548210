package catalog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// A visit records an exchange as a probe found it. The default exchange is nil.
type visit struct {
	*exchange
	keys             [][]byte
	headers          fieldtable.Table
	delay            int64
	bindings         []*binding
	alternate        string
	alternateMissing bool
}

// Explain says where a message would go, and if nowhere, which bindings come closest. It checks no permissions.
func (c *Catalog) Explain(p Probe) (*apitypes.Explanation, error) {
	if p.DiesIn != nil {
		return c.explainDeadLetter(p)
	}
	e, err := c.explainRoute(p)
	if refusal.Is(err, refusal.NotFound) {
		err = refusal.New(refusal.NotFound, "%v%s", err, c.suggestExchange(p.Vhost, p.Exchange))
	}
	if err != nil {
		return nil, err
	}
	e.Summary = "The message " + outcomeOf(e) + "."
	if e.Hops[0].Internal {
		e.Summary = fmt.Sprintf("No client may publish to '%s', which is internal. A message that came through it %s.", e.Exchange, outcomeOf(e))
	}
	return e, nil
}

// explainDeadLetter is Explain for a probe that is dead-lettered from a queue.
func (c *Catalog) explainDeadLetter(p Probe) (*apitypes.Explanation, error) {
	name, settings := p.DiesIn.Name, p.DiesIn.Settings()
	routeless := func(format string, args ...any) (*apitypes.Explanation, error) {
		e := newExplanation(p)
		e.Summary = fmt.Sprintf(format, args...)
		return e, nil
	}
	lost := "would be discarded"
	if p.DeathReason == message.OverDelivered && settings.Parks {
		lost = "would be parked"
	}
	switch {
	case settings.Stream != nil:
		return routeless("'%s' is a stream, which has no dead letters.", name)
	case p.DeathReason == message.Overflowed && settings.RejectPublish && !settings.DeadLetterRejected:
		return routeless("The message would be refused, and is no dead letter: the queue '%s' has the overflow reject-publish.", name)
	case settings.DeadLetter == nil:
		return routeless("The message %s: the queue '%s' has no dead-letter exchange.", lost, name)
	case settings.DeadLetter.AtLeastOnce:
		lost = "would wait in the queue"
	}
	p = p.deadLetter(settings.DeadLetter)
	e, err := c.explainRoute(p)
	if refusal.Is(err, refusal.NotFound) {
		return routeless("The message %s: the queue '%s' has the dead-letter exchange '%s', which does not exist%s",
			lost, name, p.Exchange, cmp.Or(c.suggestExchange(p.Vhost, p.Exchange), "."))
	}
	if err != nil {
		return nil, err
	}
	e.Summary = fmt.Sprintf("As a dead letter of '%s', with the key '%s', the message %s.", name, p.Key, outcomeOf(e))
	return e, nil
}

// suggestExchange ends a sentence about an exchange that does not exist, if there is one of a similar name.
func (c *Catalog) suggestExchange(vhost, missing string) string {
	if meant := c.ExchangeLike(vhost, missing); meant != "" {
		return fmt.Sprintf("; did you mean '%s'?", meant)
	}
	return ""
}

func newExplanation(p Probe) *apitypes.Explanation {
	e := &apitypes.Explanation{Vhost: p.Vhost, Exchange: p.Exchange, Key: p.Key, Hops: []apitypes.Hop{}, Queues: []string{}, Nearest: []apitypes.NearMiss{}}
	if p.DiesIn != nil {
		e.DeadLetterOf = p.DiesIn.Name
	}
	return e
}

// explainRoute fills in everything but the summary.
func (c *Catalog) explainRoute(p Probe) (*apitypes.Explanation, error) {
	var visits []visit
	queues, cycles, err := c.follow(p, func(x *exchange, keys [][]byte, headers fieldtable.Table, delay int64) {
		v := visit{exchange: x, headers: headers, delay: delay}
		for _, key := range keys {
			v.keys = append(v.keys, bytes.Clone(key))
		}
		if home := c.state.vhosts[p.Vhost]; home != nil && x != nil { // the router holds the state lock
			v.bindings, v.alternate = slices.Collect(maps.Values(x.outgoing)), x.alternate
			v.alternateMissing = home.exchanges[x.alternate] == nil && x.alternate != DefaultExchangeAlias
		}
		visits = append(visits, v)
	})
	if err != nil {
		return nil, err
	}
	e := newExplanation(p)
	e.Queues, e.Cycles = append(e.Queues, sortedNames(queues)...), sortedNames(cycles)

	var misses []miss
	unroutable := len(queues)+len(cycles) == 0
	for _, v := range visits {
		if v.exchange == nil {
			hop, unmatched := c.matchByName(p.Vhost, v.keys)
			e.Hops = append(e.Hops, hop)
			if unroutable {
				misses = append(misses, missesByName(unmatched, p.Key)...)
			}
			continue
		}
		hop, unmatched := v.match(c.nearness())
		e.Hops = append(e.Hops, hop)
		if unroutable {
			misses = append(misses, v.missesOf(unmatched, p.Key)...)
		}
	}
	e.Nearest = nearestOf(misses)
	return e, nil
}

func sortedNames(queues []*Queue) (names []string) {
	for _, q := range queues {
		names = append(names, q.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// matchByName is for the default exchange, which is bound to each queue by its name.
func (c *Catalog) matchByName(vhost string, keys [][]byte) (hop apitypes.Hop, unmatched []*Queue) {
	queues := c.QueuesIn(vhost)
	hop = apitypes.Hop{Type: "direct", Bindings: len(queues), Matches: []apitypes.Binding{}}
	named := map[string]bool{}
	for _, key := range keys {
		named[string(key)] = true
	}
	for _, q := range queues {
		if named[q.Name] {
			hop.Matches = append(hop.Matches, Binding{Destination: q.Name, Key: q.Name}.describe())
		} else {
			unmatched = append(unmatched, q)
		}
	}
	return hop, unmatched
}

// match finds out which of the exchange's bindings matched. Its own matcher returns only their destinations, so this builds
// another of the same type, whose destinations are the bindings.
func (v visit) match(nearness func(destination) routing.Nearness) (hop apitypes.Hop, unmatched []*binding) {
	kind, _ := routing.TypeOf[*binding](v.Type, v.Arguments) // it was checked when it was declared
	matcher := kind.New()
	for _, b := range v.bindings {
		matcher.Bind(&routing.Binding[*binding]{Key: b.Key, Arguments: b.Arguments, Seed: b.Seed, Name: b.Name, Destination: b})
	}
	scratch := routing.Scratch[*binding]{AllCandidates: true}
	if nearness != nil {
		scratch.Nearness = func(b *binding) routing.Nearness { return nearness(b.Destination) }
	}
	matched := map[*binding]bool{}
	for _, key := range v.keys {
		for _, b := range matcher.Match(nil, key, v.headers, &scratch) {
			matched[b] = true
		}
	}
	var specs []Binding
	for _, b := range v.bindings {
		if matched[b] {
			specs = append(specs, b.spec())
		} else {
			unmatched = append(unmatched, b)
		}
	}
	slices.SortFunc(specs, compareBindings)
	hop = apitypes.Hop{Exchange: v.Name, Type: v.Type, Internal: v.Internal, Delay: v.delay, Bindings: len(v.bindings), Matches: []apitypes.Binding{}}
	hop.Random, hop.Keeps = kind.Random && len(specs) > 1, v.history() != nil && routing.EntersHistory(v.headers)
	for _, spec := range specs {
		hop.Matches = append(hop.Matches, spec.describe())
	}
	if len(specs) == 0 && v.alternate != "" {
		hop.Alternate, hop.AlternateMissing = v.alternate, v.alternateMissing
	}
	return hop, unmatched
}

func (b Binding) describe() apitypes.Binding {
	described := apitypes.Binding{Source: b.Source, Destination: b.Destination, DestinationType: apitypes.Queue, Key: b.Key}
	if b.ToExchange {
		described.DestinationType = apitypes.Exchange
	}
	if len(b.Arguments) > 0 {
		described.Arguments, _ = json.Marshal(b.Arguments) // every table can be written as JSON
	}
	return described
}

// outcomeOf ends a sentence whose subject is the message.
func outcomeOf(e *apitypes.Explanation) string {
	if i := slices.IndexFunc(e.Hops, func(hop apitypes.Hop) bool { return hop.Random }); i >= 0 && len(e.Queues) > 0 {
		return fmt.Sprintf("could reach %s, since '%s' follows one binding at random", english.Plural(len(e.Queues), "queue", ""), e.Hops[i].Exchange)
	}
	switch len(e.Queues) {
	case 0:
		return "would reach no queue: " + deadEnds(e)
	case 1:
		return fmt.Sprintf("would reach the queue '%s'", e.Queues[0])
	}
	return fmt.Sprintf("would reach %d queues", len(e.Queues))
}

// deadEnds says where a message that reaches no queue stops.
func deadEnds(e *apitypes.Explanation) string {
	if len(e.Cycles) > 0 {
		return fmt.Sprintf("it leads back to '%s', where it has died with no rejection since, and such a cycle is cut", e.Cycles[0])
	}
	const mostNamed = 3
	var ends []string
	for _, hop := range e.Hops {
		end := fmt.Sprintf("no binding of '%s' matches", hop.Exchange)
		switch {
		case hop.Exchange == "":
			end = fmt.Sprintf("the default exchange takes the key for a queue's name, and there is no queue '%s'", e.Key)
		case hop.Bindings == 0:
			end = fmt.Sprintf("nothing is bound to '%s'", hop.Exchange)
		case hop.Type == routing.LocalRandom:
			end = fmt.Sprintf("no queue that is bound to '%s' is on this node", hop.Exchange)
		}
		if hop.Keeps {
			end += ", which keeps it for queues that are bound later"
		}
		if hop.AlternateMissing {
			end += fmt.Sprintf(", and its alternate exchange '%s' does not exist", hop.Alternate)
		}
		if len(hop.Matches) == 0 && len(ends) < mostNamed {
			ends = append(ends, end)
		}
	}
	return cmp.Or(strings.Join(ends, "; "), "the exchanges that it passes lead only to each other")
}
