package catalog

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
)

// What this file returns is read-only and sorted by name. It checks no permissions. An unknown vhost is empty.

// Exchange describes an exchange as it is now.
type Exchange struct {
	Vhost string
	ExchangeSpec
	EffectivePolicy EffectivePolicy
	Traffic         *ExchangeTraffic
	Delayed         *Queue // where its messages wait, if it delays them
	Alternate       string // where unmatched messages go, if such an exchange exists
	Bindings        int    // that lead from it
}

// ExchangeTraffic counts the messages published to an exchange since the node started, and the
// copies of them that reached queues.
type ExchangeTraffic struct{ In, Out atomic.Uint64 }

func (x *exchange) public() Exchange {
	return Exchange{x.vhost, x.ExchangeSpec, x.effective, x.traffic, x.delayQueue(), x.alternate, len(x.outgoing)}
}

func (v *vhost) defaultExchange() Exchange {
	return Exchange{Vhost: v.name, ExchangeSpec: ExchangeSpec{Type: "direct", Durable: true}, Traffic: &v.traffic}
}

func (v *vhost) public() Vhost { return Vhost{Name: v.name, Metadata: new(v.metadata)} }

// inVhost runs look under the state lock, if there is such a vhost.
func (c *Catalog) inVhost(name string, look func(*vhost)) {
	c.read(func() {
		if v := c.state.vhosts[name]; v != nil {
			look(v)
		}
	})
}

func sortedValues[V any](m map[string]V) []V {
	values := make([]V, 0, len(m))
	for _, name := range slices.Sorted(maps.Keys(m)) {
		values = append(values, m[name])
	}
	return values
}

// Vhosts lists the vhosts.
func (c *Catalog) Vhosts() (vhosts []Vhost) {
	c.read(func() {
		for _, v := range sortedValues(c.state.vhosts) {
			vhosts = append(vhosts, v.public())
		}
	})
	return vhosts
}

// Vhost looks up a vhost.
func (c *Catalog) Vhost(name string) (found Vhost, ok bool) {
	c.inVhost(name, func(v *vhost) { found, ok = v.public(), true })
	return found, ok
}

// MayEnter says whether a principal has permissions in a vhost, however narrow.
func (c *Catalog) MayEnter(who Principal, name string) (may bool) {
	c.inVhost(name, func(v *vhost) { may = v.grantOf(who) != nil })
	return may
}

// Parameter looks up a global parameter.
func (c *Catalog) Parameter(name string) (_ json.RawMessage, found bool) {
	var value string
	c.read(func() { value, found = c.state.parameters[name] })
	return json.RawMessage(value), found
}

// QueuesIn lists a vhost's queues.
func (c *Catalog) QueuesIn(name string) (queues []*Queue) {
	c.inVhost(name, func(v *vhost) { queues = slices.AppendSeq(make([]*Queue, 0, len(v.queues)), maps.Values(v.queues)) })
	slices.SortFunc(queues, func(a, b *Queue) int { return strings.Compare(a.Name, b.Name) })
	return queues
}

// Queue looks up a queue, and returns nil if there is none.
func (c *Catalog) Queue(vhostName, name string) (q *Queue) {
	c.inVhost(vhostName, func(v *vhost) { q = v.queues[name] })
	return q
}

// ExchangesIn lists a vhost's exchanges, with the default one first.
func (c *Catalog) ExchangesIn(name string) (exchanges []Exchange) {
	c.inVhost(name, func(v *vhost) {
		exchanges = append(exchanges, v.defaultExchange())
		for _, x := range v.exchanges {
			exchanges = append(exchanges, x.public())
		}
	})
	slices.SortFunc(exchanges, func(a, b Exchange) int { return strings.Compare(a.Name, b.Name) })
	return exchanges
}

// Exchange looks up an exchange. The default one has the empty name.
func (c *Catalog) Exchange(vhostName, name string) (found Exchange, ok bool) {
	c.inVhost(vhostName, func(v *vhost) {
		if x := v.exchanges[name]; x != nil {
			found, ok = x.public(), true
		} else if name == "" {
			found, ok = v.defaultExchange(), true
		}
	})
	return found, ok
}

// BindingsIn lists a vhost's bindings. The default exchange has none.
func (c *Catalog) BindingsIn(name string) []Binding {
	return c.bindings(name, func(v *vhost) (all []*binding) {
		for _, x := range v.exchanges {
			all = slices.AppendSeq(all, maps.Values(x.outgoing))
		}
		return all
	})
}

// BindingsFrom lists the bindings that lead from an exchange.
func (c *Catalog) BindingsFrom(vhostName, source string) []Binding {
	return c.bindings(vhostName, func(v *vhost) []*binding {
		if x := v.exchanges[source]; x != nil {
			return slices.Collect(maps.Values(x.outgoing))
		}
		return nil
	})
}

// BindingsTo lists the bindings that lead to a queue, or to an exchange.
func (c *Catalog) BindingsTo(vhostName, name string, toExchange bool) []Binding {
	return c.bindings(vhostName, func(v *vhost) []*binding {
		if x := v.exchanges[name]; toExchange && x != nil {
			return x.incoming
		}
		if q := v.queues[name]; !toExchange && q != nil {
			return q.incoming
		}
		return nil
	})
}

func (c *Catalog) bindings(name string, pick func(*vhost) []*binding) (specs []Binding) {
	c.inVhost(name, func(v *vhost) {
		for _, b := range pick(v) {
			specs = append(specs, b.spec())
		}
	})
	slices.SortFunc(specs, compareBindings)
	return specs
}

func compareBindings(a, b Binding) int {
	return cmp.Or(strings.Compare(a.Source, b.Source), strings.Compare(a.Destination, b.Destination),
		strings.Compare(a.Key, b.Key), bytes.Compare(a.Arguments, b.Arguments), queueFirst(a, b))
}

// queueFirst orders the bindings to a queue and to an exchange of one name.
func queueFirst(a, b Binding) int {
	switch {
	case a.ToExchange == b.ToExchange:
		return 0
	case b.ToExchange:
		return -1
	}
	return 1
}

// Activity counts what has happened since the node started. Its counts never fall, not even when an object is deleted.
type Activity struct {
	QueuesDeclared               atomic.Uint64 // by clients, whether or not they existed, but not passively
	QueuesCreated, QueuesDeleted atomic.Uint64
	Routed                       atomic.Uint64 // a message counts once for each queue that it reaches
}

// Activity returns the live counts.
func (c *Catalog) Activity() *Activity { return &c.activity }

func (a *Activity) count(p *plan) {
	a.QueuesCreated.Add(countVisible(p.created))
	a.QueuesDeleted.Add(countVisible(p.dropped))
}

func countVisible(queues []*Queue) (n uint64) {
	for _, q := range queues {
		if !q.Hidden {
			n++
		}
	}
	return n
}
