package shard

import (
	"cmp"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// A queue is made of lanes, each a backlog of its own, made on first use. A lane's number says what
// it is for, and is on disk:
//
//	priority<<1 + retried                    ready messages; a higher number is served first
//	bucket<<12 + (level+1)<<9                messages that are held; see schedule.go
//	6<<9                                     held messages that are in no bucket yet; see unsorted.go
//	7<<9                                     refused messages, on their way to the dead-letter exchange
//	1<<12 + 7<<9                             parked messages, which wait for an operator
const (
	firstHeldLane = 1 << 9
	refusedLane   = 7 << 9
	// ParkedLane is kept like a lane of held messages, at a level that never opens.
	ParkedLane = 1<<12 + 7<<9
)

// highPriority is where the upper of a quorum queue's two priorities begins. Two of its messages are delivered for each
// of the lower, unless the queue has x-max-priority.
const highPriority = 5

// ReadyLane is the lane for a message that may be delivered now. One that is back from a retry
// goes ahead of the others of its priority.
func ReadyLane(settings *backlog.Settings, priority uint8, retried bool) uint64 {
	lane := uint64(min(priority, settings.MaxPriority)) << 1
	if settings.Quorum && settings.MaxPriority == 0 && priority >= highPriority && !settings.IgnoresPriority {
		lane = 1 << 1
	}
	if retried {
		lane++
	}
	return lane
}

// A tally counts messages and the bytes of their bodies.
type tally struct {
	count int
	bytes int64
}

func (t *tally) add(count int, bytes int64) { t.count, t.bytes = t.count+count, t.bytes+bytes }

// A lane is one backlog of a queue. The backlog and copied are replicated; the other fields matter only to the leader.
type lane struct {
	*backlog.Queue
	owner *liveQueue
	total *tally // the owner's tally that counts this lane's messages
	bytes struct{ persistent, transient int64 }

	// lastProposal is the newest proposal that enqueues here. While that is pending, transient messages follow it
	// through the log, so as not to overtake it.
	lastProposal uint64
	// unlogged says that transient messages have used positions that the log knows nothing of.
	unlogged bool

	deliveryMark uint64 // as committed; see deliverymark.go
	stride       uint32 // how far ahead of the deliveries the next mark is set
	markPending  bool   // a new mark is on its way to the log
	awaitsMark   bool   // a delivery waits for it

	trimming bool // a stream's trim is on its way to the log

	retiring bool   // so is a record to retire the lane
	copied   uint64 // a relocation has copied the positions below this

	waitedBelow uint64 // positions below this have been here while no consumer could take them
	expiryOf    uint64 // one more than the position that expires is for
	expires     int64
	sightings   *sightings // nil until somebody asks for its head
}

// held says that its messages are not ready: they are held, parked or refused.
func (l *lane) held() bool { return l.Lane >= firstHeldLane }

// retried says that its messages are back from a retry.
func (l *lane) retried() bool { return l.Lane&1 == 1 }

// lowest says that its messages are ready, and have the lowest priority.
func (l *lane) lowest() bool { return l.Lane>>1 == 0 }

// count updates the counts when a message becomes ready (n is 1) or stops being so (n is -1).
func (l *lane) count(n, size int, transient bool) {
	bytes := int64(n * size)
	l.total.add(n, bytes)
	if transient {
		l.bytes.transient += bytes
	} else {
		l.bytes.persistent += bytes
	}
}

// take takes the lane's head, whose body has size bytes.
func (l *lane) take(item *backlog.Item, size int) {
	l.Take()
	l.count(-1, size, item.Transient)
}

func (l *lane) takeAll() []backlog.Range {
	l.total.add(-l.Ready(), -l.bytes.persistent-l.bytes.transient)
	l.bytes.persistent, l.bytes.transient = 0, 0
	if l.held() {
		l.owner.schedule.filled.Delete(l)
	}
	return l.TakeAll()
}

// nextLane returns the lane whose head is delivered next. Some message must be ready.
func (q *liveQueue) nextLane() *lane {
	if len(q.lanes) == 1 {
		return q.lanes[0]
	}
	var first *lane
	lowersTurn := q.highStreak >= 2 && q.MaxPriority == 0
	for _, l := range q.lanes {
		if l.Ready() > 0 && (!lowersTurn || l.lowest()) {
			return l
		}
		if l.Ready() > 0 && first == nil {
			first = l
		}
	}
	return first
}

// countPriority notes that a message has left the lane that nextLane returned.
func (q *leaderState) countPriority(l *lane) {
	q.highStreak++
	if l.lowest() {
		q.highStreak = 0
	}
}

// waiting counts the messages that are ready or held.
func (q *liveQueue) waiting() tally {
	all := q.ready
	all.add(q.moves.countedAsHeld.count, q.moves.countedAsHeld.bytes)
	if q.schedule != nil {
		all.add(q.schedule.total.count, q.schedule.total.bytes)
	}
	return all
}

func (q *replicatedState) allLanes() []*lane {
	if q.schedule == nil {
		return q.lanes
	}
	return slices.AppendSeq(slices.Clone(q.lanes), maps.Values(q.schedule.lanes))
}

func (q *replicatedState) searchLanes(id uint64) (int, bool) {
	return slices.BinarySearchFunc(q.lanes, id, func(l *lane, id uint64) int { return cmp.Compare(id, l.Lane) })
}

// lane returns a queue's lane, or nil.
func (q *replicatedState) lane(id uint64) *lane {
	switch {
	case id == 0:
		return q.lanes[len(q.lanes)-1]
	case id < firstHeldLane:
		if i, found := q.searchLanes(id); found {
			return q.lanes[i]
		}
	case q.schedule != nil:
		return q.schedule.lanes[id]
	}
	return nil
}

// lane returns the lane for a key, creating it if need be, or nil if there is no such queue.
func (s *Shard) lane(key backlog.Key) *lane {
	q := s.lookup(key.Queue)
	if q == nil && key.Queue >= firstOutbox {
		q = s.ensure(key.Queue)
	} else if q == nil {
		return nil
	}
	if l := q.lane(key.Lane); l != nil {
		return l
	}
	return s.newLane(q, key.Lane)
}

func (s *Shard) newLane(q *liveQueue, id uint64) *lane {
	l := &lane{Queue: s.store.Create(backlog.Key{Queue: q.id, Lane: id}), owner: q, total: &q.ready}
	if !l.held() {
		i, _ := q.searchLanes(id)
		q.lanes = slices.Insert(q.lanes, i, l)
		return l
	}
	if q.schedule == nil {
		q.schedule = newSchedule()
	}
	q.schedule.lanes[id], l.total = l, &q.schedule.total
	if id == ParkedLane {
		l.total = &q.parked
	}
	if s.started && !s.replicated() {
		l.Advance(s.retiredPosition)
		l.unlogged = true
	}
	return l
}

// retire drops a lane of held messages once it is empty. A lone node does not log that, so a replay keeps the lane. If
// the lane is created again, it starts beyond every position that a retired lane has used and logs that position, which
// puts the two back in step. A replicated shard does log it, since a follower's replay never ends.
func (s *Shard) retire(l *lane) {
	switch {
	case !l.held() || !l.owner.serving || !l.Empty() || l.lastProposal > s.committed || l.owner.lane(l.Lane) != l:
	case !s.replicated():
		s.retiredPosition = max(s.retiredPosition, l.Next())
		s.dropLane(l)
	case !l.retiring:
		l.retiring = true
		s.records = record.AppendNumbers(s.records, kindRetire, l.Key.Queue, l.Lane)
	}
}

func (s *Shard) dropLane(l *lane) {
	s.store.Drop(l.Queue)
	delete(l.owner.schedule.lanes, l.Lane)
	l.owner.schedule.filled.Delete(l)
}
