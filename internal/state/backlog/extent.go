package backlog

import (
	"container/list"

	"github.com/usagi-mq/usagi/internal/storage/pack"
)

// maxPositions bounds an extent's span, and so its bitmaps and the index of its block.
const maxPositions = 4096

// An extent is a run of a queue's positions whose messages share a block.
type extent struct {
	first     uint64
	count     int32  // positions
	live      int32  // positions that are not dead
	stored    int32  // messages in the block
	weight    int32  // their bytes
	dead      bitmap // positions that were removed, or never used
	transient bitmap // positions that do not survive a restart
	streamIndex

	block     *pack.Block   // nil unless dirty or cached
	cached    *list.Element // its place in the cache
	file      *packFile     // nil while dirty
	offset    int64
	length    int32
	wanted    int32 // the index last asked for
	stale     bool  // cached, and not read since the last ageCache
	readToEnd bool  // cached, and a stream's reader has come to its end
	sealed    bool  // takes no more messages
	pinned    bool  // a PackJob is reading the dirty block, so it must not be recycled
}

func (e *extent) end() uint64 { return e.first + uint64(e.count) }

func (e *extent) location() pack.Location {
	return pack.Location{Pack: e.file.id, Offset: e.offset, Length: int(e.length)}
}

func (e *extent) span(q *Queue) pack.Span {
	return pack.Span{Queue: q.Queue, Lane: q.Lane, First: e.first, Count: int(e.count)}
}

// liveWeight estimates the bytes of the live messages, whose exact sizes may be on disk only.
func (e *extent) liveWeight() int64 { return int64(e.weight) * int64(e.live) / int64(e.stored) }

// remove marks positions dead, as far as they fall within the extent.
func (e *extent) remove(r Range) {
	lo, hi := int(max(r.From, e.first)-e.first), int(min(r.To, e.end())-e.first)
	before := e.liveWeight()
	if lo == 0 && hi == int(e.count) {
		e.live = 0
	} else {
		e.live -= int32(e.dead.add(lo, hi))
	}
	if e.file != nil {
		e.file.live -= before - e.liveWeight()
	}
}
