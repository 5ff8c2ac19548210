package backlog

import (
	"math/bits"
	"sort"

	"github.com/usagi-mq/usagi/internal/storage/pack"
)

// A stream is a backlog that is read at any position. Its offsets have no gaps, since a placeholder takes those of the
// records that compaction removes. A message that is a Kafka batch or such a placeholder takes one position and many
// offsets. The skew at a message is its offset minus its position. Each extent knows its skew and the latest times up to its
// end, so an offset or a time is found by a binary search and then within one block. Queue.Bytes is the sum of the extents'
// weights.
//
// An extent that has been rewritten (rewrite.go) may have fewer messages than before, which leaves unused positions before
// the next. Each replica rewrites its own extents, so replicas agree on offsets, but not on positions.

// streamIndex is what an extent of a stream keeps for finding offsets and times.
type streamIndex struct {
	skew   uint64 // at its first position
	newest int64  // the latest arrival of any message up to its end
	// Timestamps are their publishers' to choose, and need not rise.
	stamp, stampSoFar int64 // the latest in it, and the latest up to its end
}

// A Place is a stream message's position, with its first offset.
type Place struct{ Position, Offset uint64 }

// After is the place of the next message, if this one takes so many offsets.
func (p Place) After(span uint64) Place { return Place{p.Position + 1, p.Offset + span} }

// PlaceAt is the place of a position with a skew.
func PlaceAt(position, skew uint64) Place { return Place{position, position + skew} }

// Skew is the reverse of PlaceAt.
func (p Place) Skew() uint64 { return p.Offset - p.Position }

// ExtentLimits bounds the size and the time span of a stream's extents, which are the unit that retention drops. Its
// fields are exponents of two. The zero value marks a backlog that is not a stream.
type ExtentLimits struct {
	SizeBits uint8 // of the bytes in an extent
	TimeBits uint8 // of the milliseconds that it covers
}

const (
	// limitShare keeps an extent to a small fraction of a retention limit, so the stream barely exceeds that.
	limitShare = 16
	// streamShare lets extents grow with their stream, so that tiny segments cannot make memory
	// grow with the number of messages.
	streamShare = 1024
	coarsest    = 62
)

// ExtentLimits returns the limits that keep a stream close to this retention.
func (r *Retention) ExtentLimits() ExtentLimits {
	log2 := func(n int64) uint8 { return uint8(bits.Len64(uint64(max(n, 2))) - 1) }
	limits := ExtentLimits{SizeBits: log2(r.SegmentBytes), TimeBits: coarsest}
	if r.MaxBytes != Unlimited {
		limits.SizeBits = min(limits.SizeBits, log2(r.MaxBytes/limitShare))
	}
	if r.MaxAge != Unlimited {
		limits.TimeBits = log2(r.MaxAge / limitShare)
	}
	return limits
}

// IsStream says whether the backlog has ExtentLimits.
func (q *Queue) IsStream() bool { return q.ExtentLimits != ExtentLimits{} }

// withinLimits says whether a stream may have an extent of so many bytes whose messages arrived between two times.
func (q *Queue) withinLimits(weight, from, to int64) bool {
	return weight <= max(1<<q.ExtentLimits.SizeBits, q.Bytes/streamShare) && from>>q.ExtentLimits.TimeBits == to>>q.ExtentLimits.TimeBits
}

// Record is Append for a stream. The message takes span offsets, arrived at time, and has the publisher's timestamp
// stamp; both are in Unix milliseconds.
func (q *Queue) Record(message []byte, shared *pack.Shared, span uint64, time, stamp int64) {
	var soFar int64
	if !q.Empty() {
		last := q.extents[len(q.extents)-1]
		time, soFar = max(time, last.newest), last.stampSoFar
		last.sealed = last.sealed || !q.withinLimits(int64(last.weight)+int64(len(message)), last.newest, time)
	}
	q.Append(message, shared, false)
	e := q.extents[len(q.extents)-1]
	if e.count == 1 {
		e.skew = q.skew
	}
	e.newest, e.stamp, e.stampSoFar = time, max(e.stamp, stamp), max(soFar, stamp)
	q.skew += span - 1
	q.Bytes += int64(len(message))
}

// Front is the place of a stream's oldest message, or End if it has none.
func (q *Queue) Front() Place { return q.startOf(0) }

// First is the lowest offset that a stream's readers may see, which can lie within its oldest extent.
func (q *Queue) First() uint64 { return max(q.Front().Offset, q.floor) }

// Align returns at, or else the place of the next message, if at's position is unused or has been trimmed.
func (q *Queue) Align(at Place) Place {
	if e := q.reading; e != nil && e.live == e.count && at.Position >= e.first && at.Position < e.end() {
		return at
	}
	if start := q.startOf(q.search(at.Position)); start.Position > at.Position {
		return start
	}
	return at
}

// unusedAfter counts the positions between an extent and the next, if the backlog is a stream.
func (q *Queue) unusedAfter(e *extent) uint64 {
	if !q.IsStream() {
		return 0
	}
	return q.startOf(q.search(e.end())).Position - e.end()
}

// WeightBetween estimates the bytes of a stream's messages from one offset up to another.
func (q *Queue) WeightBetween(from, to uint64) (bytes int64) {
	for i := q.searchOffset(from); i < len(q.extents) && q.startOf(i).Offset < to; i++ {
		start, end := q.startOf(i).Offset, q.startOf(i+1).Offset
		bytes += int64(float64(q.extents[i].weight) * float64(min(end, to)-max(start, from)) / float64(end-start))
	}
	return bytes
}

// End is the place of the next message to arrive.
func (q *Queue) End() Place { return PlaceAt(q.next, q.skew) }

// startOf is the place of the first message in an extent, or End after the last.
func (q *Queue) startOf(i int) Place {
	switch {
	case i == len(q.extents):
		return q.End()
	case i == 0: // a trim may have cut into it
		return PlaceAt(q.extents[0].end()-uint64(q.extents[0].live), q.frontSkew)
	}
	return PlaceAt(q.extents[i].first, q.extents[i].skew)
}

// searchOffset is the index of the first extent that ends after an offset.
func (q *Queue) searchOffset(offset uint64) int {
	return sort.Search(len(q.extents), func(i int) bool { return q.startOf(i+1).Offset > offset })
}

// Seek returns the place of the message that has an offset. In a block with Kafka batches it returns the block's start
// instead. An offset that is out of range returns Front or End.
func (q *Queue) Seek(offset uint64) Place {
	i := q.searchOffset(offset)
	start := q.startOf(i)
	if i < len(q.extents) && offset > start.Offset && q.startOf(i+1) == PlaceAt(q.extents[i].end(), start.Skew()) {
		return Place{offset - start.Skew(), offset}
	}
	return start
}

// Since returns a place before which all messages arrived before a time. The first that did not
// lies in the same block, if there is one.
func (q *Queue) Since(time int64) Place {
	return q.startOf(sort.Search(len(q.extents), func(i int) bool { return q.extents[i].newest >= time }))
}

// Stamped returns the offsets of the first block, from an offset on, that has a timestamp at or after time. The range
// is empty if there is no such block.
func (q *Queue) Stamped(time int64, from uint64) Range {
	i := sort.Search(len(q.extents), func(i int) bool { return q.extents[i].stampSoFar >= time })
	// The timestamp that the search found may have been trimmed away, or lie before from.
	for i = max(i, q.searchOffset(from)); i < len(q.extents); i++ {
		if q.extents[i].stamp >= time {
			return Range{max(q.startOf(i).Offset, from), q.startOf(i + 1).Offset}
		}
	}
	return Range{}
}

// LatestArrival is when a stream's newest message arrived, or 1 if it has none.
func (q *Queue) LatestArrival() int64 {
	if q.Empty() {
		return 1
	}
	return q.extents[len(q.extents)-1].newest
}

// LatestStamp is the latest timestamp in any of a stream's blocks.
func (q *Queue) LatestStamp() (latest int64) {
	for _, e := range q.extents {
		latest = max(latest, e.stamp)
	}
	return latest
}

// IsDirty says whether there is a message at a position, and it is in no pack yet.
func (q *Queue) IsDirty(position uint64) bool {
	return position < q.next && q.extents[q.search(position)].file == nil
}

// Read returns the message at a position from Front up to End, or nil if it is on disk only. It is
// valid until the queue next changes.
func (q *Queue) Read(position uint64) []byte {
	e := q.reading
	if e == nil || e.live == 0 || position < e.first || position >= e.end() {
		e = q.extents[q.search(position)]
		q.reading = e
	}
	item := Item{Position: position}
	q.read(e, &item)
	if e.cached != nil {
		q.store.setReadToEnd(e, position+1 == e.end())
	}
	return item.Message
}

// Surplus returns the place before which retention may drop everything, and the time of the first extent that stays, if
// any. The stream keeps its newest MaxBytes, and at least one message, unless they are older than MaxAge.
func (q *Queue) Surplus(r *Retention, now int64) (below Place, oldest int64) {
	left := q.Bytes
	for i, e := range q.extents {
		left -= int64(e.weight)
		tooMuch := r.MaxBytes != Unlimited && left >= max(r.MaxBytes, 1)
		tooOld := r.MaxAge != Unlimited && now-e.newest > r.MaxAge
		if !tooMuch && !tooOld {
			return q.startOf(i), e.newest
		}
	}
	return q.End(), 0
}

// HideBefore raises First to an offset, and removes the extents that lie wholly before it.
func (q *Queue) HideBefore(offset uint64) {
	q.floor = max(q.floor, min(offset, q.End().Offset))
	q.Trim(q.startOf(q.searchOffset(q.floor)))
}

// Trim removes a stream's messages before a place.
func (q *Queue) Trim(below Place) {
	for _, e := range q.extents[:q.search(below.Position)] {
		q.Bytes -= int64(e.weight)
	}
	q.Remove(Range{0, below.Position})
	q.frontSkew = max(q.frontSkew, below.Skew())
}

// Resume empties a stream, and has it go on from a later place.
func (q *Queue) Resume(at Place) {
	q.Trim(q.End())
	q.next, q.skew, q.frontSkew = at.Position, at.Skew(), at.Skew()
}
