package routing

import "github.com/usagi-mq/usagi/internal/format/fieldtable"

// Binding leads the messages that match its key or arguments to a destination. The pointer is its
// identity: it belongs to one matcher, and must not change between Bind and Unbind.
type Binding[D any] struct {
	Key         string
	Arguments   fieldtable.Table
	Destination D
	// Seed stands for the destination in a consistent hash. It is the Hash of something that
	// outlasts a restart, such as a name.
	Seed uint64
	// Name is the destination's, by which a modulus hash puts its bindings in order.
	Name string

	slot int // its index in the list that holds it
}

// Matcher holds the bindings of one exchange.
type Matcher[D any] interface {
	// Bind adds a binding that is not bound.
	Bind(*Binding[D])
	// Unbind removes a binding that is bound.
	Unbind(*Binding[D])
	// Match appends to found the destination of each binding that matches, once per binding.
	Match(found []D, key []byte, headers fieldtable.Table, scratch *Scratch[D]) []D
}

// Scratch is the working space of one goroutine's matches. The zero value is ready to use.
type Scratch[D any] struct {
	// Nearness, unless it is nil, is what a LocalRandom exchange chooses by.
	Nearness func(D) Nearness
	// AllCandidates makes a type that chooses at random match all the bindings that it might choose.
	AllCandidates bool

	reached, next []*node[D] // the nodes that the words so far lead to, other than # nodes
	hashes        []*node[D] // the # nodes reached so far, which match every further word too
	entered       Set
	digits        [20]byte // what a SoleKey returns, if that is no part of the message
}

// list holds a value for each of some bindings. The values lie side by side, so that a match reads
// them without visiting the bindings.
type list[D, V any] struct {
	values   []V
	bindings []*Binding[D]
}

func (l *list[D, V]) add(b *Binding[D], value V) {
	b.slot = len(l.values)
	l.values, l.bindings = append(l.values, value), append(l.bindings, b)
}

// remove fills the gap with the last entry.
func (l *list[D, V]) remove(b *Binding[D]) {
	last := len(l.values) - 1
	l.values[b.slot], l.bindings[b.slot] = l.values[last], l.bindings[last]
	l.bindings[b.slot].slot = b.slot
	clear(l.values[last:])
	clear(l.bindings[last:])
	l.values, l.bindings = l.values[:last], l.bindings[:last]
}

func (l *list[D, V]) empty() bool { return len(l.values) == 0 }

// fanout matches every binding.
type fanout[D any] struct{ bound list[D, D] }

func newFanout[D any]() Matcher[D] { return new(fanout[D]) }

func (f *fanout[D]) Bind(b *Binding[D]) { f.bound.add(b, b.Destination) }

func (f *fanout[D]) Unbind(b *Binding[D]) { f.bound.remove(b) }

func (f *fanout[D]) Match(found []D, _ []byte, _ fieldtable.Table, _ *Scratch[D]) []D {
	return append(found, f.bound.values...)
}

// direct matches the bindings whose key is the message's.
type direct[D any] map[string]*list[D, D]

func newDirect[D any]() Matcher[D] { return direct[D]{} }

func (d direct[D]) Bind(b *Binding[D]) {
	bound := d[b.Key]
	if bound == nil {
		bound = new(list[D, D])
		d[b.Key] = bound
	}
	bound.add(b, b.Destination)
}

func (d direct[D]) Unbind(b *Binding[D]) {
	bound := d[b.Key]
	bound.remove(b)
	if bound.empty() {
		delete(d, b.Key)
	}
}

func (d direct[D]) Match(found []D, key []byte, _ fieldtable.Table, _ *Scratch[D]) []D {
	if bound := d[string(key)]; bound != nil {
		return append(found, bound.values...)
	}
	return found
}
