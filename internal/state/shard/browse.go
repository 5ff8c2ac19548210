package shard

import (
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// MessageState is the state of a message in its queue.
type MessageState uint8

// The standings.
const (
	Ready MessageState = iota
	Held
	// Taken is with a consumer, or with the courier.
	Taken
	Parked
)

// Location is where a message lies in its queue.
type Location struct{ Lane, Position uint64 }

// State is that of a message at the spot, unless it is Taken.
func (s Location) State() MessageState {
	switch {
	case s.Lane == ParkedLane:
		return Parked
	case s.Lane >= firstHeldLane:
		return Held
	}
	return Ready
}

// A Browser reads the messages of one standing, a block at a time, and changes nothing. It ends
// where the queue did when it began. Ready messages come in the order of service, and held ones by
// their buckets of time.
type Browser struct {
	// Total is how many messages had that standing at the start.
	Total int
	// Stream says that positions are offsets.
	Stream bool

	shard   *Shard
	queue   *liveQueue
	taken   bool
	stretch []stretch // the first is being read
	look    *backlog.Peek
	batch   *kafkabatch.Unpacker // of a stream, if the last call ended within one
}

type stretch struct {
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

// ID names the message in its queue.
func (s *BrowsedMessage) ID() message.LocalID { return s.Message.IDAt(s.Lane, s.Position) }

// Browse begins at a spot, or with nil at the start. It does not count as a use of the queue.
func (s *Shard) Browse(id uint64, standing MessageState, from *Location) (*Browser, error) {
	s.lock()
	defer s.unlock()
	q, err := s.find(id)
	if err != nil {
		return nil, err
	}
	counts := q.counts()
	b := &Browser{shard: s, queue: q, taken: standing == Taken, Stream: q.Stream != nil}
	b.Total = [...]int{Ready: counts.Ready, Held: counts.Held, Taken: q.unacked.count, Parked: counts.Parked}[standing]
	if b.Stream && b.taken { // it knows only how many they are
		return b, nil
	}
	if b.taken {
		standing = Ready // which is where they lie
	}
	for _, l := range q.allLanes() {
		if (Location{Lane: l.Lane}).State() != standing || l.Lane == refusedLane || from != nil && compareLanes(l.Lane, from.Lane) < 0 {
			continue
		}
		whole := backlog.Range{To: l.End().Offset} // which only in a stream can differ from the position
		if from != nil && l.Lane == from.Lane {
			whole.From = from.Position
		}
		if b.taken {
			b.stretch = q.appendUnlessLeaving(b.stretch, stretch{l, whole})
		} else {
			b.stretch = append(b.stretch, stretch{l, whole})
		}
	}
	slices.SortStableFunc(b.stretch, func(a, b stretch) int { return compareLanes(a.lane.Lane, b.lane.Lane) })
	return b, nil
}

// appendUnlessLeaving leaves out the messages that wait for the courier, which on a full disk may be millions.
func (q *liveQueue) appendUnlessLeaving(to []stretch, whole stretch) []stretch {
	var leaving []backlog.Range
	for _, d := range q.leaving {
		if d.lane == whole.lane && d.To > whole.From {
			leaving = append(leaving, d.Range)
		}
	}
	slices.SortFunc(leaving, func(a, b backlog.Range) int { return cmp.Compare(a.From, b.From) })
	for _, r := range leaving {
		if whole.From < r.From {
			to = append(to, stretch{whole.lane, backlog.Range{From: whole.From, To: r.From}})
		}
		whole.From = r.To
	}
	return append(to, whole)
}

// compareLanes is for two ready lanes, or two held ones.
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
	if b.Stream && len(b.stretch) > 0 && !b.stretch[0].lane.held() {
		return b.nextInStream(seen)
	}
	s.lock()
	for b.look == nil && len(b.stretch) > 0 && !b.queue.closed {
		b.look = b.stretch[0].lane.PlanPeek(b.stretch[0].Range, b.taken)
		if b.look == nil {
			b.stretch = b.stretch[1:]
		}
	}
	if b.queue.closed {
		err = b.queue.absence()
	}
	s.unlock()
	if err != nil {
		return seen, false, err
	}
	if b.look == nil {
		return seen, false, nil
	}
	if err := b.look.Run(); err != nil {
		s.lock()
		defer s.unlock()
		return seen, true, s.judge(b.look, err)
	}
	at := &b.stretch[0]
	at.From = b.look.Next
	for _, item := range b.look.Items {
		returns := returnsOf(at.lane, &item)
		seen = append(seen, BrowsedMessage{Location{at.lane.Lane, item.Position}, item.Message, returns, item.Redelivered || returns > 0, item.Transient})
	}
	return seen, true, nil
}

// judge says what a failed read means: nothing, if the block has only moved.
func (s *Shard) judge(look *backlog.Peek, err error) error {
	switch {
	case s.closed:
		return ErrStopped
	case look.Outdated():
		return nil
	case !vfs.IsTransient(err):
		s.options.Fail(err)
	}
	return err
}

// Rest is where the blocks that have not been read begin.
func (b *Browser) Rest() (_ Location, more bool) {
	if len(b.stretch) == 0 {
		return Location{}, false
	}
	at := b.stretch[0]
	return Location{at.lane.Lane, at.From}, at.From < at.To || len(b.stretch) > 1
}

// Close gives up the block last read.
func (b *Browser) Close() {
	if b.look != nil {
		b.look.Close()
		b.look = nil
	}
}
