package shard

import (
	"cmp"
	"slices"
	"sort"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// A time bucket costs some 600 bytes, which matters only when there are many queues with few held messages each. So
// once a shard has many lanes, its node puts held messages in one unsorted lane for each queue, and remembers only when
// the earliest is due. Shortly before then the lane is read, and its earliest few messages go to buckets. When the lane
// grows too long to read, its oldest messages go to buckets, which are cheap when shared by so many.
//
// unsortedLane is a stored number. It names a coarsest bucket that opened long ago, so no real bucket has it.
const (
	unsortedLane = levels << 9
	// unsortedDelay is the shortest delay, in milliseconds, for which the unsorted lane is worth the extra move.
	unsortedDelay = 4000
	// sortingLead is how many milliseconds before its earliest message is due the lane is read.
	sortingLead = 2000
	// Each reading takes at least so many of the finest buckets, and one for every so many messages. That
	// bounds both the buckets in use and how often a message is read.
	leastSorted, sortedShare = 3, 32
	// sortingStage is the stage (moves_stall.go) of a move out of the unsorted lane. It equals that of level 1.
	sortingStage = 2
)

// manyLanes is how many lanes a shard may have, beyond one for each queue, before held messages go unsorted.
func (b *Budget) manyLanes() int { return int(b.flushAt >> 11) }

// overfull says that an unsorted lane is too long to be read whole.
func (b *Budget) overfull(l *lane) bool {
	return l.Ready() > b.manyLanes() || l.bytes.persistent+l.bytes.transient > b.flushAt/4
}

// Crowded is closed once held messages go unsorted. They do from then on, since a message in a bucket could overtake an
// unsorted one of equal delay.
func (b *Budget) Crowded() <-chan struct{} { return b.crowded }

func (b *Budget) isCrowded() bool {
	select {
	case <-b.crowded:
		return true
	default:
		return false
	}
}

func (b *Budget) crowd() { b.crowding.Do(func() { close(b.crowded) }) }

// HeldLane is the lane for a message that is due at a time after now, on a node that may have many lanes.
func (b *Budget) HeldLane(due, now int64) uint64 {
	if due-now >= unsortedDelay && b.isCrowded() {
		return unsortedLane
	}
	return HeldLane(due, now)
}

// unsorted is what a leader knows of a queue's unsorted lane.
type unsorted struct {
	lane     *lane
	earliest int64    // the earliest due time outside chosen; zero until the lane has been read
	chosen   []choice // the messages that leave the lane next, in order
}

type choice struct {
	position uint64
	due      int64
	bucket   uint64 // zero if it is due
}

// findUnsorted returns nil if no message is unsorted.
func (s *schedule) findUnsorted() *unsorted {
	l := s.lanes[unsortedLane]
	if l == nil || l.Ready() == 0 {
		s.unsorted = nil
	} else if s.unsorted == nil || s.unsorted.lane != l {
		s.unsorted = &unsorted{lane: l}
	}
	return s.unsorted
}

// noteHeld keeps the unsorted state up to date when a message has been appended to a lane of held ones.
func (s *Shard) noteHeld(l *lane, m message.Stored) {
	budget := s.options.Budget
	replays := !s.started && !s.replicated() // a replay keeps retired lanes, so its count is too high
	if l.Lane == unsortedLane || !replays && s.store.Len()-len(s.queues) > budget.manyLanes() {
		budget.crowd()
	}
	if l.Lane != unsortedLane || !l.owner.serving {
		return
	}
	u, due := l.owner.schedule.findUnsorted(), m.Extras().Due
	if l.Ready() == 1 {
		u.earliest = due
	}
	u.earliest = min(u.earliest, due)
}

// noteReturn has the unsorted lane read again, if a message has been put back in it.
func (l *lane) noteReturn() {
	if u := l.owner.schedule.unsorted; u != nil && u.lane == l {
		u.earliest, u.chosen = 0, nil
	}
}

// nextSorting is when some of a queue's unsorted messages are to go to buckets.
func (s *Shard) nextSorting(q *liveQueue) int64 {
	u := q.schedule.findUnsorted()
	switch {
	case u == nil || q.moves.stalledLevels[levels-1]:
		return never
	case len(u.chosen) > 0 || s.options.Budget.overfull(u.lane):
		return 0
	}
	return u.earliest - sortingLead
}

// overdue says that messages which are due may still be above the finest level. They are older than the unsorted ones.
func (s *Shard) overdue(q *liveQueue) bool {
	for level := 1; level < levels; level++ {
		if l := q.schedule.earliest(level); l != nil && int64(l.Lane>>12)<<shiftOf(level) <= s.now() {
			return true
		}
	}
	return false
}

// takeHeld takes a share of each level of held messages, and of the unsorted lane.
func (s *Shard) takeHeld(q *liveQueue, into *MoveBatch) error {
	sorts := s.nextSorting(q) <= s.now()
	if sorts && s.overdue(q) {
		q.schedule.busyInBatch = into.number
	}
	waits := q.schedule.busyInBatch == into.number
	for level := range levels {
		if err := s.takeOpenBuckets(q, level, into); err != nil {
			return err
		}
	}
	if sorts && (into.limits.Stages < sortingStage || waits && slices.Contains(q.moves.stalledLevels[:], true)) {
		s.stallSorting(q)
		return nil
	}
	if !sorts || waits || q.closed || q.moves.waiters > 0 {
		return nil
	}
	q.schedule.busyInBatch = into.number
	return s.takeUnsorted(q, into)
}

func (s *Shard) stallSorting(q *liveQueue) {
	q.moves.stalledLevels[levels-1] = true
	s.stallMoves(q)
}

func (s *Shard) takeUnsorted(q *liveQueue, into *MoveBatch) error {
	u := q.schedule.findUnsorted()
	if u == nil {
		return nil
	}
	s.options.Budget.crowd()
	if len(u.chosen) == 0 {
		read, err := s.choose(u)
		if err != nil {
			return err
		}
		if len(into.Moves) > 0 { // do not keep these waiting while many more lanes are read
			into.bytes += read / sortedShare
		}
	}
	var item backlog.Item
	for t, l := into.newShare(), u.lane; len(u.chosen) > 0 && !q.closed && q.moves.waiters == 0 && t.hasRoom(); {
		next := u.chosen[0]
		if !l.Holds(next.position) {
			u.chosen = u.chosen[1:]
			continue
		}
		l.At(next.position, &item)
		stored := item.Message
		if stored == nil {
			if err := s.load(l, next.position); err != nil {
				return err
			}
			continue
		}
		if !into.limits.admits(sortingStage, stored) {
			s.stallSorting(q)
			return nil
		}
		u.chosen = u.chosen[1:]
		if l.Withdraw(next.position, &item) {
			item.Message = stored
			p := into.add(l, &item)
			l.count(-1, int(p.Receipt.size), item.Transient)
			p.beginHeldMove(next.bucket)
		}
	}
	if len(u.chosen) == 0 {
		u.chosen = nil
	}
	return nil
}

// choose reads an unsorted lane, releasing the lock, to pick the messages that leave next. It returns the bytes read.
func (s *Shard) choose(u *unsorted) (read int, err error) {
	var found []choice
	l, overfull := u.lane, s.options.Budget.overfull(u.lane)
	if !overfull {
		u.earliest = never // noteHeld lowers it for those that arrive meanwhile
	}
	for next, more := uint64(0), true; more && (!overfull || len(found) == 0); {
		more, err = s.visitBlock(l, next, func(item *backlog.Item) {
			found = append(found, choice{position: item.Position, due: message.Stored(item.Message).Extras().Due})
			next, read = item.Position+1, read+len(item.Message)
		})
		if err != nil {
			u.earliest = 0
			if l.owner.closed {
				return read, nil
			}
			return read, err
		}
	}
	if overfull {
		u.chosen = l.owner.schedule.assignBuckets(found, s.now())
		return read, nil
	}
	slices.SortFunc(found, func(a, b choice) int {
		return cmp.Or(cmp.Compare(a.due>>finest, b.due>>finest), cmp.Compare(a.position, b.position))
	})
	u.chosen = slices.Clone(l.owner.schedule.earliestOf(found, s.now()))
	if rest := found[len(u.chosen):]; len(rest) > 0 {
		u.earliest = min(u.earliest, rest[0].due>>finest<<finest)
	}
	return read, nil
}

// earliestOf returns the messages that are to leave next, out of some that are sorted by their finest buckets. Overdue
// ones need no bucket, unless one is open whose messages they could overtake.
func (s *schedule) earliestOf(sorted []choice, now int64) []choice {
	before := func(bucket int64) int {
		return sort.Search(len(sorted), func(i int) bool { return sorted[i].due>>finest >= bucket })
	}
	if late := before(now >> finest); late > 0 && s.next([levels]bool{}) > now {
		return sorted[:late]
	}
	if before((now+sortingLead)>>finest+1) == 0 {
		return nil
	}
	n := 0
	for buckets := max(leastSorted, len(sorted)/sortedShare); buckets > 0 && n < len(sorted); buckets-- {
		n = before(sorted[n].due>>finest + 1)
	}
	return s.assignBuckets(sorted[:n], now)
}

func (s *schedule) assignBuckets(chosen []choice, now int64) []choice {
	for i := range chosen {
		chosen[i].bucket = s.bucketFor(chosen[i].due, now)
	}
	return chosen
}

// bucketFor is HeldLane, unless a coarser bucket for that time exists, whose messages must not be overtaken.
func (s *schedule) bucketFor(due, now int64) uint64 {
	own := HeldLane(due, now)
	for level := levels - 1; level > levelOf(own); level-- {
		if lane := bucketLane(level, due); s.lanes[lane] != nil {
			return lane
		}
	}
	return own
}
