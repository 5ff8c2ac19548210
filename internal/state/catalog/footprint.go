package catalog

import (
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// A footprint says what a plan depends on and what it alters. Two plans conflict if one alters what the other uses or alters.
// Those that do not can be made on the same state, and applied in either order.
//
//	Plan                           Uses            Alters
//	add or delete a queue                          the queue
//	add or delete an exchange                      the exchange
//	add one, while their number has a limit        that number too
//	add or delete a binding        both its ends   the binding
//	take a binding from an                         that exchange too, which goes with the last of them
//	  auto-delete exchange
//	save a shovel's progress                       the shovel
//	store an audit record                          the record
//
// Any other plan is broad, and conflicts with every plan.
type footprint struct {
	broad        bool
	uses, alters []objectKey
}

// An objectKey is the hash of an object's name, the same on every node. A collision only causes a needless conflict.
type objectKey uint64

func keyOf(kind string, names ...string) objectKey {
	text := append(make([]byte, 0, 256), kind...)
	for _, name := range names {
		text = append(append(text, 0), name...)
	}
	return objectKey(routing.Hash(text))
}

func queueKey(vhost, name string) objectKey    { return keyOf("queue", vhost, name) }
func exchangeKey(vhost, name string) objectKey { return keyOf("exchange", vhost, name) }

func (p *plan) footprint() (f footprint) {
	for _, changes := range [][]change{p.durable, p.local} {
		for _, ch := range changes {
			f.add(ch)
		}
	}
	for x := range p.unbound {
		if x.AutoDelete {
			f.alters = append(f.alters, exchangeKey(x.vhost, x.Name))
		}
	}
	if _, bounded := p.room[countedExchanges]; bounded {
		f.alters = append(f.alters, keyOf("number of exchanges"))
	}
	return f
}

func (f *footprint) add(ch change) {
	switch ch := ch.(type) {
	case *addQueue:
		f.alters = append(f.alters, queueKey(ch.queue.Vhost, ch.queue.Name))
	case *deleteQueue:
		f.alters = append(f.alters, queueKey(ch.vhost, ch.name))
	case *addExchange:
		f.alters = append(f.alters, exchangeKey(ch.vhost, ch.Name))
	case *deleteExchange:
		f.alters = append(f.alters, exchangeKey(ch.vhost, ch.name))
	case *addBinding:
		f.addBinding(ch.vhost, ch.Binding)
	case *deleteBinding:
		f.addBinding(ch.vhost, ch.Binding)
	case *advanceShovel:
		f.alters = append(f.alters, keyOf("shovel", ch.vhost, ch.name))
	case *advancePartitions:
		f.alters = append(f.alters, keyOf("shovel", ch.vhost, ch.name))
	case *addAuditEntry:
		if ch.Token != 0 { // any other goes with a change that has a footprint
			f.alters = append(f.alters, objectKey(ch.Token))
		}
	default:
		f.broad = true
	}
}

func (f *footprint) addBinding(vhost string, b Binding) {
	destination := queueKey(vhost, b.Destination)
	if b.ToExchange {
		destination = exchangeKey(vhost, b.Destination)
	}
	f.uses = append(f.uses, exchangeKey(vhost, b.Source), destination)
	f.alters = append(f.alters, keyOf("binding", vhost, b.Source, b.Destination, b.Key, b.Arguments.Canonical()))
}
