package backlog

import (
	"slices"
	"sort"

	"github.com/google/btree"

	"github.com/usagi-mq/usagi/internal/storage/pack"
)

// Key names a backlog. A broker's queue has one for each of its lanes.
type Key struct{ Queue, Lane uint64 }

// Queue is one backlog.
type Queue struct {
	Key
	// The shard maintains these four, and the manifest saves them.
	Mark         uint64       // the delivery mark: only positions below it may have been delivered
	Bytes        int64        // in the bodies of its persistent messages
	Expiring     bool         // some message may have a time to live of its own
	ExtentLimits ExtentLimits // of a stream; see stream.go

	store   *Store
	extents []*extent // in order, none without a live message; the dirty ones come last
	next    uint64    // the position of the next message to arrive

	cursor         uint64  // positions from here on have not been taken since Rewind
	reading        *extent // a guess at the extent that holds the cursor
	untaken        int     // live positions from the cursor on, except withdrawn ones
	deliveredBelow uint64  // positions below this may have been delivered before Rewind
	requeued       *btree.BTreeG[requeuedMessage]
	notes          *btree.BTreeG[Note]

	skew, frontSkew uint64 // of a stream's next message, and of its oldest; see stream.go
	floor           uint64 // see HideBefore
	rewrites        uint64 // see Rewrites

	withdrawn *btree.BTreeG[uint64] // see withdraw.go
}

type requeuedMessage struct {
	position    uint64
	returns     uint32
	undelivered bool // it was only withdrawn, so it does not count as redelivered
}

// Range is the positions from From up to, but without, To.
type Range struct{ From, To uint64 }

// Item is a message in a queue.
type Item struct {
	Position    uint64
	Message     []byte // nil if it is on disk only; valid until the queue next changes
	Returns     uint32 // how often it was requeued
	Redelivered bool
	Transient   bool
}

// Next is the position that the next message will get.
func (q *Queue) Next() uint64 { return q.next }

// Advance skips the positions below next, whose messages were never logged.
func (q *Queue) Advance(next uint64) { q.next = max(q.next, next) }

// Ready counts the messages that wait for a consumer.
func (q *Queue) Ready() int {
	if q.requeued == nil {
		return q.untaken
	}
	return q.untaken + q.requeued.Len()
}

// Empty says that no message is stored, ready or not.
func (q *Queue) Empty() bool { return len(q.extents) == 0 }

// Taken is one past the highest position that may have been taken, before or since Rewind.
func (q *Queue) Taken() uint64 { return max(q.cursor, q.deliveredBelow) }

// Append adds a message at the tail: by reference if shared is set, and otherwise as a copy.
func (q *Queue) Append(message []byte, shared *pack.Shared, transient bool) {
	e := q.tail(len(message), shared != nil)
	before := e.block.Memory()
	for ; e.end() < q.next; e.count++ {
		e.block.AppendHole()
		e.dead.add(int(e.count), int(e.count)+1)
	}
	if shared != nil {
		e.block.AppendShared(shared)
		q.store.dirty += addHolder(shared)
	} else {
		e.block.Append(message)
	}
	q.store.dirty += e.block.Memory() - before
	if transient && q.store.options.Durable {
		e.transient.add(int(e.count), int(e.count)+1)
	}
	e.count++
	e.live++
	e.stored++
	e.weight += int32(len(message))
	q.next++
	q.untaken++
}

// tail returns the extent that takes the next message.
func (q *Queue) tail(size int, shared bool) *extent {
	room := size
	if n := len(q.extents); n > 0 && !q.extents[n-1].sealed {
		last := q.extents[n-1]
		if q.next-last.first < maxPositions && int(last.weight)+size <= q.store.options.BlockSize {
			return last
		}
		last.sealed = true
		room = max(size, int(last.weight)) // a queue that filled one block is likely to fill another
	}
	if shared {
		room = 0
	}
	e := &extent{first: q.next, block: pack.NewBlock(min(room, max(size, q.store.options.BlockSize)))}
	q.extents = append(q.extents, e)
	q.store.dirty += e.block.Memory()
	return e
}

// Head describes the first ready message, of which there must be one, without taking it.
func (q *Queue) Head(item *Item) { q.read(q.head(item), item) }

// At describes a message that has been taken and not removed.
func (q *Queue) At(position uint64, item *Item) {
	*item = Item{Position: position}
	q.read(q.extents[q.search(position)], item)
}

func (q *Queue) read(e *extent, item *Item) {
	index := int(item.Position - e.first)
	item.Transient = q.isTransient(e, item.Position)
	item.Message = nil
	if e.block != nil {
		item.Message, _ = e.block.At(index)
		e.wanted, e.stale = int32(index), false
	}
}

func (q *Queue) isTransient(e *extent, position uint64) bool {
	return !q.store.options.Durable || e.transient.has(int(position-e.first))
}

// Holds says whether there is a message at a position.
func (q *Queue) Holds(position uint64) bool { return q.liveExtent(position) != nil }

// Stored counts the messages, ready or not. In a stream it counts offsets.
func (q *Queue) Stored() (n int) {
	if q.IsStream() {
		return int(q.End().Offset - q.First())
	}
	for _, e := range q.extents {
		n += int(e.live)
	}
	return n
}

// WeightFrom estimates the stored bytes of the messages from a position on. It stops counting once they are more than enough.
func (q *Queue) WeightFrom(position uint64, enough int64) (bytes int64) {
	for _, e := range q.extents[q.search(position):] {
		if bytes > enough {
			break
		}
		bytes += e.liveWeight() * int64(e.end()-max(position, e.first)) / int64(e.count)
	}
	return bytes
}

// Live lists the positions that hold a message.
func (q *Queue) Live() (live []Range) {
	for _, e := range q.extents {
		position := e.first
		for ; position < e.end() && e.live < e.count; position++ {
			if !e.dead.has(int(position - e.first)) {
				live = Extend(live, position)
			}
		}
		if position < e.end() {
			live = Extend(live, position)
			live[len(live)-1].To = e.end()
		}
	}
	return live
}

// liveExtent returns the extent of a live message, or nil.
func (q *Queue) liveExtent(position uint64) *extent {
	i := q.search(position)
	if i == len(q.extents) || position < q.extents[i].first || q.extents[i].dead.has(int(position-q.extents[i].first)) {
		return nil
	}
	return q.extents[i]
}

func (q *Queue) head(item *Item) *extent {
	if q.requeued != nil {
		first, _ := q.requeued.Min()
		item.Position, item.Returns, item.Redelivered = first.position, first.returns, !first.undelivered
		return q.extents[q.search(first.position)]
	}
	for e := q.reading; ; q.cursor++ {
		if e == nil || e.live == 0 || q.cursor >= e.end() {
			e = q.extents[q.search(q.cursor)]
			q.reading, q.cursor = e, max(q.cursor, e.first)
		}
		if !e.dead.has(int(q.cursor-e.first)) && (q.withdrawn == nil || !q.withdrawn.Has(q.cursor)) {
			item.Position, item.Returns, item.Redelivered = q.cursor, 0, q.cursor < q.deliveredBelow
			return e
		}
	}
}

// search returns the index of the first extent that ends after a position.
func (q *Queue) search(position uint64) int {
	if len(q.extents) == 0 || q.extents[0].end() > position {
		return 0
	}
	return sort.Search(len(q.extents), func(i int) bool { return q.extents[i].end() > position })
}

// Take takes the message that Head just described. It stays stored until it is removed.
func (q *Queue) Take() {
	if q.requeued == nil {
		q.cursor++
		q.untaken--
	} else {
		q.requeued.DeleteMin()
		if q.requeued.Len() == 0 {
			q.requeued = nil
		}
	}
}

// Requeue makes a taken message ready again, in its old place.
func (q *Queue) Requeue(position uint64, returns uint32) {
	q.requeue(requeuedMessage{position: position, returns: returns})
}

func (q *Queue) requeue(r requeuedMessage) {
	if q.requeued == nil {
		q.requeued = btree.NewG(16, func(a, b requeuedMessage) bool { return a.position < b.position })
	}
	q.requeued.ReplaceOrInsert(r)
}

// TakeAll takes every ready message, for the caller to remove.
func (q *Queue) TakeAll() (taken []Range) {
	if q.requeued != nil {
		q.requeued.Ascend(func(r requeuedMessage) bool {
			taken = Extend(taken, r.position)
			return true
		})
	}
	if from := q.cursor; q.untaken > 0 {
		for _, to := range append(q.withdrawnIn(Range{from, q.next}), q.next) {
			if from < to {
				taken = append(taken, Range{from, to})
			}
			from = to + 1
		}
	}
	q.requeued, q.cursor, q.untaken = nil, q.next, 0
	return taken
}

// Extend adds a position to a list of ranges, growing the last one where it can.
func Extend(ranges []Range, position uint64) []Range {
	if last := len(ranges) - 1; last >= 0 && ranges[last].To == position {
		ranges[last].To++
		return ranges
	}
	return append(ranges, Range{position, position + 1})
}

// Remove deletes messages for good. They must have been taken, unless Rewind is still to come. Positions that hold no
// message are skipped.
func (q *Queue) Remove(r Range) {
	if q.notes != nil {
		q.forgetNotes(r)
	}
	if q.withdrawn != nil {
		q.forgetWithdrawn(r)
	}
	lo := q.search(r.From)
	hi, emptied := lo, false
	for ; hi < len(q.extents) && q.extents[hi].first < r.To; hi++ {
		e := q.extents[hi]
		e.remove(r)
		if e.live == 0 {
			q.store.discard(e)
			emptied = true
		}
	}
	if emptied {
		kept := slices.DeleteFunc(q.extents[lo:hi], func(e *extent) bool { return e.live == 0 })
		q.closeGap(lo+len(kept), hi)
	}
}

// closeGap deletes extents[lo:hi], by shifting whichever side of them is shorter.
func (q *Queue) closeGap(lo, hi int) {
	if after := len(q.extents) - hi; lo < after || lo == 0 && cap(q.extents) > 8 { // a queue that keeps emptying keeps a small array
		copy(q.extents[hi-lo:], q.extents[:lo])
		clear(q.extents[:hi-lo])
		q.extents = q.extents[hi-lo:]
	} else {
		q.extents = slices.Delete(q.extents, lo, hi)
	}
}
