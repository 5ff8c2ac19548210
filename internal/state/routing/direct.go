package routing

import "github.com/usagi-mq/usagi/internal/format/fieldtable"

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
