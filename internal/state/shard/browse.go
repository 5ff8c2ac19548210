package shard

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// MessageState is the state of a message in its queue.
type MessageState uint8

// The states.
const (
	Ready MessageState = iota
	Held
	// Taken is with a consumer, or with the mover.
	Taken
	Parked
)

// Location is where a message lies in its queue.
type Location struct{ Lane, Position uint64 }

// State is the state of a message at this location, unless it is Taken.
func (s Location) State() MessageState {
	switch {
	case s.Lane == ParkedLane:
		return Parked
	case s.Lane >= firstHeldLane:
		return Held
	}
	return Ready
}

// A Browser reads a queue's messages that are in one state, a block at a time, and changes nothing. It stops where the
// queue ended when it began. Ready messages come in the order of delivery, and held ones by their time buckets.
type Browser struct {
	// Total is how many messages were in that state at the start.
	Total int
	// Stream says that positions are offsets.
	Stream bool

	shard   *Shard
	queue   *liveQueue
	taken   bool
	ranges  []laneRange // the first is being read
	peek    *backlog.Peek
	batch   *kafkabatch.Unpacker // of a stream, if the last call ended within one
	batchAt backlog.Range        // its offsets
}

type laneRange struct {
	lane *lane
	backlog.Range
}

// BrowsedMessage is a message that a Browser has read. It is valid until the browser's next call of Next.
type BrowsedMessage struct {
	Location
	Message                message.Stored
	Returns                uint32
	Redelivered, Transient bool
}

// ID returns the id by which operators name the message.
func (s *BrowsedMessage) ID() message.LocalID { return s.Message.IDAt(s.Lane, s.Position) }

// Browse returns a Browser that begins at from, or with nil at the start. It does not count as a use of the queue.
func (s *Shard) Browse(id uint64, state MessageState, from *Location) (*Browser, error) {
	s.lock()
	defer s.unlock()
	q, err := s.find(id)
	if err != nil {
		return nil, err
	}
	counts := q.counts()
	b := &Browser{shard: s, queue: q, taken: state == Taken, Stream: q.Stream != nil}
	b.Total = [...]int{Ready: counts.Ready, Held: counts.Held, Taken: q.unacked.count, Parked: counts.Parked}[state]
	if b.Stream && b.taken { // a stream only counts its unsettled deliveries
		return b, nil
	}
	if b.taken {
		state = Ready // taken messages stay in the ready lanes
	}
	for _, l := range q.allLanes() {
		if (Location{Lane: l.Lane}).State() != state || l.Lane == refusedLane || from != nil && compareLanes(l.Lane, from.Lane) < 0 {
			continue
		}
		whole := backlog.Range{To: l.End().Offset} // which only in a stream can differ from the position
		if from != nil && l.Lane == from.Lane {
			whole.From = from.Position
		}
		if b.taken {
			b.ranges = q.appendExceptQueuedMoves(b.ranges, laneRange{l, whole})
		} else {
			b.ranges = append(b.ranges, laneRange{l, whole})
		}
	}
	slices.SortStableFunc(b.ranges, func(a, b laneRange) int { return compareLanes(a.lane.Lane, b.lane.Lane) })
	return b, nil
}

// appendExceptQueuedMoves appends a range without the messages that await the mover. They may be millions.
func (q *leaderState) appendExceptQueuedMoves(to []laneRange, whole laneRange) []laneRange {
	var queued []backlog.Range
	for _, d := range q.queuedMoves {
		if d.lane == whole.lane && d.To > whole.From {
			queued = append(queued, d.Range)
		}
	}
	slices.SortFunc(queued, func(a, b backlog.Range) int { return cmp.Compare(a.From, b.From) })
	for _, r := range queued {
		if whole.From < r.From {
			to = append(to, laneRange{whole.lane, backlog.Range{From: whole.From, To: r.From}})
		}
		whole.From = r.To
	}
	return append(to, whole)
}

// compareLanes orders two ready lanes, or two held ones, as a Browser reads them.
func compareLanes(a, b uint64) int {
	if a < firstHeldLane || b < firstHeldLane {
		return cmp.Compare(b, a)
	}
	begins := func(lane uint64) uint64 {
		if lane == unsortedLane {
			return never
		}
		return lane >> 12 << shiftOf(max(levelOf(lane), 0))
	}
	return cmp.Or(cmp.Compare(begins(a), begins(b)), cmp.Compare(a, b))
}

// Next appends the messages of the next block, which may be none. more is false once it has no block.
func (b *Browser) Next(seen []BrowsedMessage) (_ []BrowsedMessage, more bool, err error) {
	s := b.shard
	b.Close()
	if b.Stream && len(b.ranges) > 0 && !b.ranges[0].lane.held() {
		return b.nextInStream(seen)
	}
	s.lock()
	for b.peek == nil && len(b.ranges) > 0 && !b.queue.closed {
		b.peek = b.ranges[0].lane.PlanPeek(b.ranges[0].Range, b.taken)
		if b.peek == nil {
			b.ranges = b.ranges[1:]
		}
	}
	if b.queue.closed {
		err = b.queue.closedError()
	}
	s.unlock()
	if err != nil {
		return seen, false, err
	}
	if b.peek == nil {
		return seen, false, nil
	}
	if err := b.peek.Run(); err != nil {
		s.lock()
		defer s.unlock()
		return seen, true, s.checkReadError(b.peek, err)
	}
	at := &b.ranges[0]
	at.From = b.peek.Next
	for _, item := range b.peek.Items {
		returns := returnsOf(at.lane, &item)
		seen = append(seen, BrowsedMessage{Location{at.lane.Lane, item.Position}, item.Message, returns, item.Redelivered || returns > 0, item.Transient})
	}
	return seen, true, nil
}

// NoTimeout lets Each read to the end.
const NoTimeout time.Duration = math.MaxInt64

// Each visits the messages until visit returns false or the timeout passes, and then closes the browser. It reads at
// least one block.
func (b *Browser) Each(timeout time.Duration, visit func(*BrowsedMessage) (more bool)) (err error) {
	defer b.Close()
	var block []BrowsedMessage
	for began, more := time.Now(), true; more; more = more && time.Since(began) < timeout {
		block, more, err = b.Next(block[:0])
		if err != nil {
			return err
		}
		for i := range block {
			if !visit(&block[i]) {
				return nil
			}
		}
	}
	return nil
}

// checkReadError handles a failed peek. It returns nil if the block was only rewritten or removed meanwhile, and stops
// the node if it is damaged.
func (s *Shard) checkReadError(peek *backlog.Peek, err error) error {
	switch {
	case s.closed:
		return ErrStopped
	case peek.Outdated():
		return nil
	case !vfs.IsTransient(err):
		s.options.Fail(err)
	}
	return err
}

// Rest returns where the unread blocks begin.
func (b *Browser) Rest() (_ Location, more bool) {
	if len(b.ranges) == 0 {
		return Location{}, false
	}
	at := b.ranges[0]
	return Location{at.lane.Lane, at.From}, at.From < at.To || len(b.ranges) > 1
}

// Close releases the block last read.
func (b *Browser) Close() {
	if b.peek != nil {
		b.peek.Close()
		b.peek = nil
	}
}

// EndAt makes a browser that has not been read yet stop before a location.
func (b *Browser) EndAt(end Location) {
	for i := range b.ranges {
		if b.ranges[i].lane.Lane == end.Lane {
			b.ranges[i].To = min(b.ranges[i].To, end.Position)
		}
	}
	b.ranges = slices.DeleteFunc(b.ranges, func(s laneRange) bool { return s.From >= s.To || compareLanes(s.lane.Lane, end.Lane) > 0 })
}

// SplitLast takes the last block from a browser that has not been read yet, and returns a browser for that block alone,
// and where it begins. It returns nil if no block is left.
func (b *Browser) SplitLast() (_ *Browser, start Location) {
	b.shard.lock()
	defer b.shard.unlock()
	for len(b.ranges) > 0 {
		last := &b.ranges[len(b.ranges)-1]
		first, found := last.lane.BlockBefore(last.To)
		if !found || last.From >= last.To {
			b.ranges = b.ranges[:len(b.ranges)-1]
			continue
		}
		block, part := *last, *b
		block.From = max(first, last.From)
		last.To, part.ranges = block.From, []laneRange{block}
		return &part, Location{block.lane.Lane, block.From}
	}
	return nil, Location{}
}
