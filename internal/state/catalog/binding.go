package catalog

import (
	"cmp"
	"errors"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// Binding leads from an exchange to a queue, or to another exchange. All of its fields make up its
// identity, the arguments by value and in any order.
type Binding struct {
	Source, Destination string
	ToExchange          bool
	Key                 string
	Arguments           fieldtable.Table
}

// destination is a queue or else an exchange.
type destination struct {
	queue    *Queue
	exchange *exchange
}

func (d destination) incoming() *[]*binding {
	if d.queue != nil {
		return &d.queue.incoming
	}
	return &d.exchange.incoming
}

func (d destination) durable() bool {
	if d.queue != nil {
		return d.queue.Durable
	}
	return d.exchange.Durable
}

func (d destination) name() string {
	if d.queue != nil {
		return d.queue.Name
	}
	return d.exchange.Name
}

// seed identifies the destination in a consistent hash. It depends on the name alone, so that a queue that is declared again
// gets its old keys back.
func (d destination) seed() uint64 {
	if d.queue != nil {
		return routing.Hash([]byte("q" + d.queue.Name))
	}
	return routing.Hash([]byte("x" + d.exchange.Name))
}

// binding is known to both of its ends, so that either can be deleted without a search.
type binding struct {
	routing.Binding[destination]
	source *exchange
	index  int // its index in its destination's incoming bindings
}

// bindingKey tells apart the bindings of one source.
type bindingKey struct {
	destination    destination
	key, arguments string
}

func (b *binding) durable() bool { return b.source.Durable && b.Destination.durable() }

func (b *binding) spec() Binding {
	spec := Binding{Source: b.source.Name, Key: b.Key, Arguments: b.Arguments}
	if q := b.Destination.queue; q != nil {
		spec.Destination = q.Name
	} else {
		spec.Destination, spec.ToExchange = b.Destination.exchange.Name, true
	}
	return spec
}

func (v *vhost) destinationOf(b Binding) resource {
	if b.ToExchange {
		return v.exchangeNamed(b.Destination)
	}
	return v.queueNamed(b.Destination)
}

// resolve finds the ends of a binding, which need not exist itself.
func (v *vhost) resolve(b Binding) (source *exchange, key bindingKey, err error) {
	source = v.exchanges[b.Source]
	if source == nil {
		return nil, key, v.exchangeNamed(b.Source).notFound()
	}
	var to destination
	if b.ToExchange {
		to.exchange = v.exchanges[b.Destination]
	} else {
		to.queue = v.queues[b.Destination]
	}
	if to == (destination{}) {
		return nil, key, v.destinationOf(b).notFound()
	}
	return source, bindingKey{to, b.Key, b.Arguments.Canonical()}, nil
}

func (v *vhost) findBinding(b Binding) *binding {
	if source, key, err := v.resolve(b); err == nil {
		return source.outgoing[key]
	}
	return nil
}

// Bind adds a binding, unless it exists.
func (a *Access) Bind(b Binding) error {
	b.Arguments = cloneTable(b.Arguments)
	var history *Queue
	commits := a.commits
	err := a.changeBinding(&b, a.mutate, func(p *plan) error {
		if err := checkLength("binding key", b.Key, maxName); err != nil {
			return err
		}
		source, key, err := a.vhost.resolve(b)
		if err != nil {
			return err
		}
		if source.outgoing[key] == nil {
			p.add(source.Durable && key.destination.durable(), &addBinding{a.vhost.name, b})
		}
		history = source.history()
		return cmp.Or(source.kind.CheckBinding(b.Key, b.Arguments), checkDestination(source.ExchangeSpec, b, key.destination.queue),
			a.checkOwner(key.destination.queue))
	})
	if err != nil || a.commits == commits {
		return err
	}
	return a.catalog.replayHistory(history, b)
}

// checkDestination refuses one that does not suit the source's type. q is nil for an exchange.
func checkDestination(source ExchangeSpec, b Binding, q *Queue) error {
	return cmp.Or(checkPartition(source, b, q), checkLocalRandom(source, q))
}

// Unbind removes a binding, if it exists.
func (a *Access) Unbind(b Binding) error { return a.unbind(b, a.mutate) }

func (a *Access) unbind(b Binding, run planRunner) error {
	return a.changeBinding(&b, run, func(p *plan) error {
		bound := a.vhost.findBinding(b)
		if bound == nil {
			return nil
		}
		if bound.source.Type == routing.Partitioned {
			return checkNotPartition(bound.Destination.queue)
		}
		p.add(bound.durable(), &deleteBinding{a.vhost.name, bound.spec()})
		p.loseBinding(bound.source)
		return a.checkOwner(bound.Destination.queue)
	})
}

var errSourceReplaced = errors.New("the exchange is not the one for which the binding was admitted")

// changeBinding cleans the names in b, checks the client's permissions, and runs the plan. Which permissions are needed
// depends on the source's type, and they cannot be checked under a lock, so it begins again if the source is replaced
// meanwhile.
func (a *Access) changeBinding(b *Binding, run planRunner, prepare func(*plan) error) error {
	b.Source, b.Destination = withoutLineBreaks(b.Source), withoutLineBreaks(b.Destination)
	for {
		var source *exchange
		a.catalog.read(func() { source = a.vhost.exchanges[b.Source] })
		if err := a.admitBinding(*b, source); err != nil {
			return err
		}
		err := run(func(p *plan) error {
			if a.vhost.exchanges[b.Source] != source {
				return errSourceReplaced
			}
			return prepare(p)
		})
		if !errors.Is(err, errSourceReplaced) {
			return err
		}
	}
}

func (a *Access) admitBinding(b Binding, source *exchange) error {
	if err := a.check(write, a.vhost.destinationOf(b)); err != nil {
		return err
	}
	if b.Source == "" || b.ToExchange && b.Destination == "" {
		return checkNotDefault("")
	}
	if err := a.check(read, a.vhost.exchangeNamed(b.Source)); err != nil {
		return err
	}
	if source != nil && source.Type == routing.Partitioned {
		return a.checkAdoption(b.Destination)
	}
	return a.checkTopic(a.topicChecker(source), read, []byte(b.Key))
}
