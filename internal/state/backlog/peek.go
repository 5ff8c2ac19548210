package backlog

import (
	"sort"

	"github.com/usagi-mq/usagi/internal/storage/pack"
)

// A Peek is a private copy of some of an extent's messages. It moves no cursor and fills no cache,
// so consumers cannot tell that it was taken.
type Peek struct {
	// Items are in order of position, and have their Message after Run.
	Items []Item
	// Next is the position at which the next peek would begin.
	Next uint64

	load BlockLoad // for a dirty extent, PlanPeek has copied the block already
}

// PlanPeek plans to read the ready messages, or else the taken ones, of the first extent in a range that may have any.
// It returns nil if there is no such extent.
func (q *Queue) PlanPeek(r Range, taken bool) *Peek {
	if taken {
		r.To = min(r.To, q.cursor)
	} else {
		r.From = q.firstReady(r.From)
	}
	return q.planPeek(r, func(ready bool) bool { return ready != taken })
}

// PlanCopy plans to read all the messages, ready or taken, of the first extent that has any from a position on. It returns nil
// if there is no such extent.
func (q *Queue) PlanCopy(from uint64) *Peek {
	for {
		peek := q.planPeek(Range{from, q.next}, func(bool) bool { return true })
		if peek == nil || len(peek.Items) > 0 {
			return peek
		}
		from = peek.Next
	}
}

func (q *Queue) planPeek(r Range, wanted func(ready bool) bool) *Peek {
	i := q.search(r.From)
	if i == len(q.extents) || max(r.From, q.extents[i].first) >= r.To {
		return nil
	}
	e := q.extents[i]
	peek := &Peek{Next: min(e.end(), r.To), load: BlockLoad{store: q.store, extent: e, span: e.span(q)}}
	var item Item
	for position := max(r.From, e.first); position < peek.Next; position++ {
		if !e.dead.has(int(position-e.first)) && wanted(q.isReady(position, &item)) {
			item.Transient = q.isTransient(e, position)
			peek.Items = append(peek.Items, item)
		}
	}
	switch {
	case len(peek.Items) == 0:
	case e.file == nil:
		peek.load.block = e.block.Copy(int(peek.Items[0].Position-e.first), int(peek.Next-e.first))
	default:
		peek.load.at = e.location()
	}
	return peek
}

// BlockBefore returns where the last block that has positions below end begins. In a stream both are offsets.
func (q *Queue) BlockBefore(end uint64) (first uint64, found bool) {
	start := func(i int) uint64 {
		if q.IsStream() {
			return q.startOf(i).Offset
		}
		return q.extents[i].first
	}
	n := sort.Search(len(q.extents), func(i int) bool { return start(i) >= end })
	if n == 0 {
		return 0, false
	}
	return start(n - 1), true
}

// FirstIfTaken describes the first stored message, unless that is ready or was never delivered.
func (q *Queue) FirstIfTaken(item *Item) bool {
	if q.Empty() {
		return false
	}
	e := q.extents[0]
	position := e.first
	for e.dead.has(int(position - e.first)) {
		position++
	}
	if position >= q.cursor || q.isReady(position, item) {
		return false
	}
	e.glance(item)
	return true
}

// FirstReady is Head for an observer: it does not keep the block in the cache.
func (q *Queue) FirstReady(item *Item) { q.head(item).glance(item) }

// glance sets the item's Message, if that is in memory.
func (e *extent) glance(item *Item) {
	if e.block != nil {
		item.Message, _ = e.block.At(int(item.Position - e.first))
	}
}

// firstReady returns the first position, at or after from, that is requeued or ahead of the cursor.
func (q *Queue) firstReady(from uint64) uint64 {
	first := max(from, q.cursor)
	if q.requeued != nil {
		q.requeued.AscendGreaterOrEqual(requeuedMessage{position: from}, func(r requeuedMessage) bool {
			first = r.position
			return false
		})
	}
	return first
}

// isReady describes a live message, and says whether it is ready.
func (q *Queue) isReady(position uint64, item *Item) bool {
	*item = Item{Position: position, Redelivered: position < q.deliveredBelow}
	if position >= q.cursor {
		return q.withdrawn == nil || !q.withdrawn.Has(position)
	}
	if q.requeued == nil {
		return false
	}
	r, found := q.requeued.Get(requeuedMessage{position: position})
	item.Returns, item.Redelivered = r.returns, found && !r.undelivered
	return found
}

// Run reads the messages, and needs no lock. If it fails, check Outdated.
func (l *Peek) Run() error { return l.run(l.load.store.dir.Read) }

// RunBriefly is Run for a caller that keeps no message past Close, not even a large one.
func (l *Peek) RunBriefly() error { return l.run(l.load.store.dir.ReadBriefly) }

func (l *Peek) run(read func(pack.Location, pack.Span) (*pack.Block, error)) error {
	if l.load.at != (pack.Location{}) {
		l.load.block, l.load.err = read(l.load.at, l.load.span)
		if l.load.err != nil {
			return l.load.err
		}
	}
	for i := range l.Items {
		l.Items[i].Message, _ = l.load.block.At(int(l.Items[i].Position - l.load.span.First))
	}
	return nil
}

// Outdated says that the extent has been removed or rewritten since the plan. Its pack may be gone, so an error then
// means only that the peek must be planned again.
func (l *Peek) Outdated() bool { return l.load.extent.live == 0 }

// Close releases the messages.
func (l *Peek) Close() {
	if l.load.block != nil {
		l.load.block.Recycle()
	}
	l.Items, l.load.block = nil, nil
}
