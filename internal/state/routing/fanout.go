package routing

import "github.com/usagi-mq/usagi/internal/format/fieldtable"

// fanout matches every binding.
type fanout[D any] struct{ bound list[D, D] }

func newFanout[D any]() Matcher[D] { return new(fanout[D]) }

func (f *fanout[D]) Bind(b *Binding[D]) { f.bound.add(b, b.Destination) }

func (f *fanout[D]) Unbind(b *Binding[D]) { f.bound.remove(b) }

func (f *fanout[D]) Match(found []D, _ []byte, _ fieldtable.Table, _ *Scratch[D]) []D {
	return append(found, f.bound.values...)
}
