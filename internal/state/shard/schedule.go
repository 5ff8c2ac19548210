package shard

import (
	"github.com/google/btree"

	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// A queue's held messages wait in a hierarchy of time buckets, each an ordinary lane. So they cost
// no memory of their own, however many there are. On a node with many buckets they first wait unsorted (unsorted.go).
//
// The buckets of level 0 are 8 ms wide, and are released whole once they have ended. Each level
// above is 128 times as wide: 1 s, 2 min, 5 h, 25 days and 9 years. A message starts at the finest
// level that keeps a queue to 256 buckets there. A bucket above level 0 opens one width before it
// begins, and its messages move to the level below. Messages of equal delay therefore take the same
// path and keep their order, and a short delay shares no lane with a long one.
const (
	levels    = 6
	finest    = 3 // bits of milliseconds
	levelBits = 7
)

func shiftOf(level int) int { return finest + levelBits*level }

// HeldLane is the lane for a message that is due at a time after now, in Unix milliseconds.
func HeldLane(due, now int64) uint64 {
	level := 0
	for level < levels-1 && due-now >= 2<<shiftOf(level+1) {
		level++
	}
	return bucketLane(level, due)
}

func bucketLane(level int, due int64) uint64 {
	return uint64(due>>shiftOf(level))<<12 | uint64(level+1)<<9
}

func levelOf(lane uint64) int { return int(lane>>9&7) - 1 }

// opening is when a held lane's messages are to move on.
func opening(lane uint64) int64 {
	bucket, level := int64(lane>>12), levelOf(lane)
	if level <= 0 {
		return (bucket + 1) << finest
	}
	return (bucket - 1) << shiftOf(level)
}

// A schedule holds a queue's lanes of held, parked and refused messages.
type schedule struct {
	lanes  map[uint64]*lane
	filled *btree.BTreeG[*lane] // those with messages that are not taken, by level and time
	total  tally

	unsorted *unsorted // see findUnsorted
	// busyInBatch is the number of the last MoveBatch that took messages which unsorted ones could overtake. Those are
	// in no lane until that batch is applied, so the unsorted lane waits for the next.
	busyInBatch uint64
}

var laneNodes = btree.NewFreeListG[*lane](btree.DefaultFreeListSize)

func newSchedule() *schedule {
	return &schedule{lanes: map[uint64]*lane{}, filled: btree.NewWithFreeListG(8, func(a, b *lane) bool {
		if levelOf(a.Lane) != levelOf(b.Lane) {
			return levelOf(a.Lane) < levelOf(b.Lane)
		}
		return a.Lane < b.Lane
	}, laneNodes)}
}

// earliest returns the filled lane of a level that opens first, or nil.
func (s *schedule) earliest(level int) (first *lane) {
	s.filled.AscendGreaterOrEqual(levelStarts[level], func(l *lane) bool {
		if levelOf(l.Lane) == level {
			first = l
		}
		return false
	})
	return first
}

// levelStarts are the keys from which to search filled for each level. They skip the unsorted lane.
var levelStarts = func() (starts [levels]*lane) {
	for level := range starts {
		starts[level] = &lane{Queue: &backlog.Queue{Key: backlog.Key{Lane: bucketLane(level, 1<<shiftOf(level))}}}
	}
	return starts
}()

// next is when the next lane opens, at a level that is not stalled.
func (s *schedule) next(stalled [levels]bool) int64 {
	next := int64(never)
	for level := range levelStarts {
		if l := s.earliest(level); l != nil && !stalled[level] {
			next = min(next, opening(l.Lane))
		}
	}
	return next
}
