package shard

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// A Scan goes once through some of a queue's waiting messages, a block at a time, for an operator's transfer. It
// returns none that arrived after it began, and misses no held message that changes lanes meanwhile.
type Scan struct {
	// Total is how many messages it is expected to return.
	Total int
	// ID names it in a [Fallback].
	ID uint64

	shard     *Shard
	queue     *liveQueue
	remaining *selection
	reader    Browser
	order     func(a, b *lane) int
	finder    *finder // not nil until it has filled remaining

	returned map[Return]int

	// Of the block last read.
	lane *lane
	part *selected
	end  uint64
}

func (s *Shard) newScan(q *liveQueue, order func(a, b *lane) int) *Scan {
	return &Scan{shard: s, queue: q, remaining: q.newSelection(), reader: Browser{shard: s, queue: q}, order: order}
}

// beginScan creates a scan, whose selection choose fills under the lock. It takes the lock itself.
func (s *Shard) beginScan(id uint64, choose func(*Scan) error) (*Scan, error) {
	s.lock()
	defer s.unlock()
	q, err := s.find(id)
	if err != nil {
		return nil, err
	}
	scan := s.newScan(q, compareForScan)
	if err := choose(scan); err != nil {
		q.forgetSelection(scan.remaining)
		return nil, err
	}
	if q.scans == nil {
		q.scans = map[uint64]*Scan{}
	}
	scan.ID, scan.returned = rand.Uint64()|1, map[Return]int{}
	q.scans[scan.ID] = scan
	return scan, nil
}

// ScanAll begins a scan of all messages in one state, which must not be Taken. It must be closed.
func (s *Shard) ScanAll(id uint64, state MessageState) (*Scan, error) {
	return s.beginScan(id, func(scan *Scan) error {
		scan.remaining.heldOnly = true
		if state == Held { // some may be in no lane
			if err := s.awaitMoves(scan.queue); err != nil {
				return err
			}
		}
		for _, l := range scan.queue.allLanes() {
			if (Location{Lane: l.Lane}).State() == state && l.Lane != refusedLane {
				scan.remaining.addAll(l)
				scan.Total += l.Ready()
			}
		}
		return nil
	})
}

// Next appends the messages of the next block, which may be none. more is false once it has no block.
func (scan *Scan) Next(seen []BrowsedMessage) (_ []BrowsedMessage, more bool, err error) {
	if scan.finder != nil {
		done, err := scan.finder.step(scan.remaining)
		if done {
			scan.closeFinder()
		}
		return seen, err == nil, err
	}
	s := scan.shard
	s.lock()
	more, err = scan.advance()
	s.unlock()
	if !more || err != nil {
		return seen, false, err
	}
	before := len(seen)
	seen, _, err = scan.reader.Next(seen)

	s.lock()
	defer s.unlock()
	if rest := scan.reader.ranges; len(rest) > 0 {
		scan.end = rest[0].From
	}
	met := slices.DeleteFunc(seen[before:], func(m BrowsedMessage) bool { return !scan.part.has(m.Position) })
	return seen[:before+len(met)], true, err
}

// advance leaves the block last read behind, and points the reader at the next.
func (scan *Scan) advance() (more bool, _ error) {
	if scan.part != nil {
		scan.passTo(scan.end)
	}
	if scan.remaining.movesUnawaited {
		scan.remaining.movesUnawaited = false
		if err := scan.shard.awaitMoves(scan.queue); err != nil {
			return false, err
		}
	}
	scan.lane, scan.part = scan.firstLane(), nil
	if scan.lane == nil {
		return false, nil
	}
	scan.part = scan.remaining.lanes[scan.lane]
	from, _ := scan.part.next(scan.part.from)
	scan.end, scan.part.disturbed = scan.part.end(), false
	scan.reader.ranges = []laneRange{{scan.lane, backlog.Range{From: from, To: scan.end}}}
	return true, nil
}

// firstLane returns the lane to read next, or nil, and forgets those that are done with.
func (scan *Scan) firstLane() (first *lane) {
	for l, part := range scan.remaining.lanes {
		if _, found := part.next(part.from); !found {
			delete(scan.remaining.lanes, l)
		} else if first == nil || scan.order(l, first) < 0 {
			first = l
		}
	}
	return first
}

// compareForScan orders lanes for a scan. A held lane comes after the finer ones within it, which have the earlier
// messages of equal delay.
func compareForScan(a, b *lane) int {
	if a.held() && b.held() {
		return cmp.Or(cmp.Compare(ending(a.Lane), ending(b.Lane)), cmp.Compare(levelOf(a.Lane), levelOf(b.Lane)))
	}
	if a.held() || b.held() {
		return cmp.Compare(a.Lane, b.Lane)
	}
	return compareLanes(a.Lane, b.Lane)
}

// ending is when a held lane's bucket ends.
func ending(lane uint64) uint64 {
	if lane == unsortedLane {
		return never
	}
	return (lane>>12 + 1) << shiftOf(levelOf(lane))
}

// passTo marks the block last read as done below a position. It fails if the mover has taken a selected message from
// the lane meanwhile: the scan then finds that one in its new lane, and returns the rest of the block again.
func (scan *Scan) passTo(position uint64) (passed bool) {
	if !scan.part.disturbed {
		scan.part.from = position
	}
	return !scan.part.disturbed
}

// Close ends the scan.
func (scan *Scan) Close() {
	scan.closeFinder()
	scan.reader.Close()
	scan.shard.lock()
	defer scan.shard.unlock()
	scan.queue.forgetSelection(scan.remaining)
	delete(scan.queue.scans, scan.ID)
}

func (scan *Scan) closeFinder() {
	if scan.finder != nil {
		scan.finder.scan.Close()
		scan.finder = nil
	}
}
