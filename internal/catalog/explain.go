package catalog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/refusal"
	"github.com/usagi-mq/usagi/internal/route"
	"github.com/usagi-mq/usagi/internal/wire"
)

// nearMisses is how many an explanation gives.
const nearMisses = 5

// Probe is a message that is routed, but not published.
type Probe struct {
	Vhost, Exchange, Key string
	Headers              wire.Table
	Properties           []byte // as on the wire
}

// A visit is an exchange as a probe found it.
type visit struct {
	*exchange
	keys      [][]byte
	headers   wire.Table
	delay     int64
	bindings  []*binding
	alternate string
	stranded  bool // there is no such alternate
}

// follow takes a probe through a Router, as it would a message, and at once through any delay.
func (c *Catalog) follow(p Probe, witness func(x *exchange, keys [][]byte, headers wire.Table, delay int64)) (queues []*Queue, err error) {
	var leg func(exchange string, headers wire.Table, delay int64) error
	leg = func(name string, headers wire.Table, delay int64) error {
		r := c.brokersRouter(p.Vhost) // its counts are never added to the exchange's
		r.witness = func(x *exchange, keys [][]byte) {
			witness(x, keys, headers, delay)
			delay = 0
		}
		reached, err := r.Route([]byte(name), []byte(p.Key), headers, p.Properties)
		for _, q := range reached {
			if !q.Delays {
				queues = append(queues, q)
			} else if err == nil {
				err = leg(q.Name, AfterDelay(headers), Delay(headers))
			}
		}
		return err
	}
	err = leg(p.Exchange, p.Headers, 0)
	return queues, err
}

// Reaches says whether a message with a key would reach a queue. If that may depend on its headers
// or properties, it is not sure.
func (c *Catalog) Reaches(vhost, exchangeName, key string) (reaches, sure bool) {
	sure = true
	queues, _ := c.follow(Probe{Vhost: vhost, Exchange: exchangeName, Key: key}, func(x *exchange, _ [][]byte, _ wire.Table, _ int64) {
		sure = sure && (!x.kind.ReadsProperties || len(x.outgoing) == 0)
	})
	return len(queues) > 0, sure
}

// Explain says where a message would go, and if nowhere, what comes closest. It asks for no permission.
func (c *Catalog) Explain(p Probe) (*answer.Explanation, error) {
	var visits []visit
	queues, err := c.follow(p, func(x *exchange, keys [][]byte, headers wire.Table, delay int64) {
		v := visit{exchange: x, headers: headers, delay: delay, bindings: slices.Collect(maps.Values(x.outgoing)), alternate: x.alternate}
		for _, key := range keys {
			v.keys = append(v.keys, bytes.Clone(key))
		}
		if home := c.state.vhosts[p.Vhost]; home != nil { // the router has the state lock
			v.stranded = home.exchanges[x.alternate] == nil
		}
		visits = append(visits, v)
	})
	if refusal.Is(err, refusal.NotFound) {
		if meant := c.ExchangeLike(p.Vhost, p.Exchange); meant != "" {
			err = refusal.New(refusal.NotFound, "%v; did you mean '%s'?", err, meant)
		}
	}
	if err != nil {
		return nil, err
	}
	e := &answer.Explanation{Vhost: p.Vhost, Exchange: p.Exchange, Key: p.Key, Queues: []string{}, Nearest: []answer.NearMiss{}}
	for _, q := range queues {
		e.Queues = append(e.Queues, q.Name)
	}
	slices.Sort(e.Queues)
	e.Queues = slices.Compact(e.Queues)

	var misses []miss
	if p.Exchange == "" {
		misses = c.explainByName(e)
	}
	for _, v := range visits {
		hop, unmatched := v.match()
		if e.Hops = append(e.Hops, hop); len(queues) == 0 && v.kind.Miss != nil {
			for _, b := range unmatched {
				misses = append(misses, miss{b.spec(), v.kind.Miss(b.Key, b.Arguments, p.Key, v.headers)})
			}
		}
	}
	slices.SortFunc(misses, func(a, b miss) int {
		return cmp.Or(cmp.Compare(a.Distance, b.Distance), cmp.Compare(b.Word, a.Word), compareBindings(a.Binding, b.Binding))
	})
	for _, m := range misses[:min(len(misses), nearMisses)] {
		e.Nearest = append(e.Nearest, answer.NearMiss{Binding: m.describe(), Word: m.Word, BindingWord: m.BindingWord, Reason: m.Reason})
	}
	e.Summary = summarise(e)
	return e, nil
}

type miss struct {
	Binding
	route.Miss
}

// explainByName is for the default exchange, which is bound to each queue by its name.
func (c *Catalog) explainByName(e *answer.Explanation) (misses []miss) {
	queues := c.QueuesIn(e.Vhost)
	hop := answer.Hop{Type: "direct", Bindings: len(queues), Matches: []answer.Binding{}}
	for _, name := range e.Queues {
		hop.Matches = append(hop.Matches, Binding{Destination: name, Key: name}.describe())
	}
	if e.Hops = append(e.Hops, hop); len(e.Queues) == 0 {
		for _, q := range queues {
			misses = append(misses, miss{Binding{Destination: q.Name, Key: q.Name}, route.MissByName(q.Name, e.Key)})
		}
	}
	return misses
}

// match finds out which bindings led the router on. An exchange's own matcher gives only their
// destinations, so it asks another of the same type, whose destinations are the bindings.
func (v visit) match() (hop answer.Hop, unmatched []*binding) {
	kind, _ := route.TypeOf[*binding](v.Type, v.Arguments) // it was checked when it was declared
	matcher := kind.New()
	for _, b := range v.bindings {
		matcher.Bind(&route.Binding[*binding]{Key: b.Key, Arguments: b.Arguments, Seed: b.Seed, Destination: b})
	}
	matched := map[*binding]bool{}
	for _, key := range v.keys {
		for _, b := range matcher.Match(nil, key, v.headers, new(route.Scratch[*binding])) {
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
	hop = answer.Hop{Exchange: v.Name, Type: v.Type, Internal: v.Internal, Delay: v.delay, Bindings: len(v.bindings), Matches: []answer.Binding{}}
	for _, spec := range specs {
		hop.Matches = append(hop.Matches, spec.describe())
	}
	if len(specs) == 0 && v.alternate != "" {
		hop.Alternate, hop.AlternateMissing = v.alternate, v.stranded
	}
	return hop, unmatched
}

func (b Binding) describe() answer.Binding {
	described := answer.Binding{Source: b.Source, Destination: b.Destination, DestinationType: answer.Queue, Key: b.Key}
	if b.ToExchange {
		described.DestinationType = answer.Exchange
	}
	if len(b.Arguments) > 0 {
		described.Arguments, _ = json.Marshal(b.Arguments) // every table has a form in JSON
	}
	return described
}

func summarise(e *answer.Explanation) string {
	outcome := fmt.Sprintf("would reach %d queues", len(e.Queues))
	switch len(e.Queues) {
	case 0:
		outcome = "would reach no queue: " + deadEnds(e)
	case 1:
		outcome = fmt.Sprintf("would reach the queue '%s'", e.Queues[0])
	}
	if len(e.Hops) > 0 && e.Hops[0].Internal && e.Hops[0].Exchange == e.Exchange {
		return fmt.Sprintf("No client may publish to '%s', which is internal. A message that came through it %s.", e.Exchange, outcome)
	}
	return "The message " + outcome + "."
}

// deadEnds says where a message that reaches no queue stops.
func deadEnds(e *answer.Explanation) string {
	if e.Exchange == "" {
		return fmt.Sprintf("the default exchange takes the key for a queue's name, and there is no queue '%s'", e.Key)
	}
	const mostNamed = 3
	var ends []string
	for _, hop := range e.Hops {
		end := fmt.Sprintf("no binding of '%s' matches", hop.Exchange)
		if hop.Bindings == 0 {
			end = fmt.Sprintf("nothing is bound to '%s'", hop.Exchange)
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
