package queue

import (
	"math/bits"
	"sort"

	"github.com/usagi-mq/usagi/internal/pack"
)

// A stream is a backlog that is read at any position and settled only from the front. Its positions
// are its offsets, and have no gaps. Each extent knows the newest time in it or before it, so a time
// is found as an offset is, by a binary search. Bytes is the weight of the extents.

// Grain says how finely a stream is cut into extents, which are what retention drops. Its fields
// are powers of two. The zero Grain marks a backlog that is no stream.
type Grain struct {
	SizeBits uint8 // of the bytes in an extent
	TimeBits uint8 // of the milliseconds that it covers
}

const (
	// limitShare makes an extent so small a part of a limit that the limit is passed by little.
	limitShare = 16
	// streamShare lets extents grow with their stream, so that tiny segments cannot make memory
	// grow with the number of messages.
	streamShare = 1024
	coarsest    = 62
)

// Grain is the one that keeps a stream close to its limits.
func (r *Retention) Grain() Grain {
	log2 := func(n int64) uint8 { return uint8(bits.Len64(uint64(max(n, 2))) - 1) }
	grain := Grain{SizeBits: log2(r.SegmentBytes), TimeBits: coarsest}
	if r.MaxBytes != Unlimited {
		grain.SizeBits = min(grain.SizeBits, log2(r.MaxBytes/limitShare))
	}
	if r.MaxAge != Unlimited {
		grain.TimeBits = log2(r.MaxAge / limitShare)
	}
	return grain
}

// IsStream says whether the backlog has been given a Grain.
func (q *Queue) IsStream() bool { return q.Grain != Grain{} }

// withinGrain says whether a stream may have an extent of so many bytes, between two times.
func (q *Queue) withinGrain(weight, from, to int64) bool {
	return weight <= max(1<<q.Grain.SizeBits, q.Bytes/streamShare) && from>>q.Grain.TimeBits == to>>q.Grain.TimeBits
}

// Record is Append for a stream. time is the message's, in Unix milliseconds.
func (q *Queue) Record(message []byte, shared *pack.Shared, time int64) {
	if !q.Empty() {
		last := q.extents[len(q.extents)-1]
		time = max(time, last.newest)
		last.sealed = last.sealed || !q.withinGrain(int64(last.weight)+int64(len(message)), last.newest, time)
	}
	q.Append(message, shared, false)
	q.extents[len(q.extents)-1].newest = time
	q.Bytes += int64(len(message))
}

// First is the offset of a stream's oldest message, or Next if it has none.
func (q *Queue) First() uint64 {
	if q.Empty() {
		return q.next
	}
	return q.extents[0].end() - uint64(q.extents[0].live)
}

// Since returns an offset below which all messages are older than a time. The first that is not
// lies in the same block, if there is one.
func (q *Queue) Since(time int64) uint64 {
	i := sort.Search(len(q.extents), func(i int) bool { return q.extents[i].newest >= time })
	if i == len(q.extents) {
		return q.next
	}
	return max(q.extents[i].first, q.First())
}

// Read returns the message at an offset from First up to Next, or nil if it is on disk only. It is
// valid until the queue next changes.
func (q *Queue) Read(offset uint64) []byte {
	e := q.reading
	if e == nil || e.live == 0 || offset < e.first || offset >= e.end() {
		e = q.extents[q.search(offset)]
		q.reading = e
	}
	item := Item{Position: offset}
	if q.read(e, &item); e.cached != nil {
		q.store.setSpent(e, offset+1 == e.end())
	}
	return item.Message
}

// Surplus returns the offset below which a stream need keep nothing, and the time of the first
// extent from there on, if there is one. What it keeps has the newest MaxBytes, and at least one
// message, unless they are older than MaxAge.
func (q *Queue) Surplus(r *Retention, now int64) (below uint64, oldest int64) {
	below, left := q.First(), q.Bytes
	for _, e := range q.extents {
		left -= int64(e.weight)
		tooMuch := r.MaxBytes != Unlimited && left >= max(r.MaxBytes, 1)
		tooOld := r.MaxAge != Unlimited && now-e.newest > r.MaxAge
		if !tooMuch && !tooOld {
			return below, e.newest
		}
		below = e.end()
	}
	return below, 0
}

// Trim removes a stream's messages below an offset.
func (q *Queue) Trim(below uint64) {
	for _, e := range q.extents[:q.search(below)] {
		q.Bytes -= int64(e.weight)
	}
	q.Settle(Range{0, below})
}
