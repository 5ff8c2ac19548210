package shard

import (
	"runtime"

	"github.com/usagi-mq/usagi/internal/message"
)

// maxSkips bounds the messages that a cursor passes over while the lock is held. A sink bounds only
// those that it is given.
const maxSkips = 1024

// Start says where in a stream a consumer begins.
type Start uint8

// The starts. One that lies before the oldest message means the oldest.
const (
	AtNext   Start = iota // with the next message to arrive
	AtLast                // with the newest message
	AtOffset              // with Cursor.Offset, however long that takes to arrive
	AtTime                // with the first message from Cursor.Time on, or else the next to arrive
)

// Cursor is a consumer's own place in a stream.
type Cursor struct {
	Start  Start
	Offset uint64
	Time   int64 // in Unix milliseconds
	// Filter, unless it is nil, has the values of x-stream-filter-value that the consumer wants.
	// With Unfiltered it also wants the messages whose value is missing, empty or no string.
	Filter     map[string]bool
	Unfiltered bool

	// A consumer that has room is in its queue's turns, unless it waits for one of these.
	caughtUp bool // a new message, in the queue's ring of that name
	loading  bool // the loader
}

// place returns a cursor for the shard to move, whose Offset is the next to read and whose Time, if
// not zero, has yet to be reached.
func (l *lane) place(wanted *Cursor) *Cursor {
	var cursor Cursor
	if wanted != nil {
		cursor = *wanted
	}
	switch cursor.Start {
	case AtNext:
		cursor.Offset = l.Next()
	case AtLast:
		cursor.Offset = max(l.Next(), 1) - 1
	case AtTime:
		cursor.Offset = l.Since(cursor.Time)
	case AtOffset:
	}
	if cursor.Start != AtTime || cursor.Offset == l.Next() {
		cursor.Time = 0
	}
	return &cursor
}

func (cursor *Cursor) wants(stored message.Stored) bool {
	if stored.Time() < cursor.Time {
		return false
	}
	if cursor.Time = 0; cursor.Filter == nil {
		return true
	}
	_, properties, _ := stored.Parts()
	value, _ := message.Headers(properties).Get("x-stream-filter-value")
	text, _ := value.Text()
	return cursor.Filter[string(text)] || cursor.Unfiltered && len(text) == 0
}

// dispatchStream moves each cursor on until it has to wait. Those that wait are in no turns, so they
// cost the others nothing.
func (s *Shard) dispatchStream(q *liveQueue) {
	for c := q.turns.first(); c != nil; c = q.turns.first() {
		s.advance(c)
	}
}

func (s *Shard) advance(c *Consumer) {
	q, cursor, l := c.queue, c.Cursor, c.queue.history()
	cursor.Offset = max(cursor.Offset, l.First())
	for skips := 0; c.next != nil; cursor.Offset++ {
		if cursor.Offset >= l.Next() {
			q.turns.remove(c)
			q.caughtUp.add(c)
			cursor.caughtUp = true
			return
		}
		stored := message.Stored(l.Read(cursor.Offset))
		if stored == nil || skips == maxSkips {
			cursor.loading = true
			q.review(c)
			s.borrow(c)
			return
		}
		if !cursor.wants(stored) {
			skips++
		} else if !s.show(c, stored) {
			q.stall(c)
			return
		}
	}
}

// show offers a consumer the message at its cursor.
func (s *Shard) show(c *Consumer, stored message.Stored) (taken bool) {
	d := &s.delivery
	*d = Delivery{InStream: true, Offset: c.Cursor.Offset}
	d.Route, d.Properties, d.Body = stored.Parts()
	d.Receipt = Receipt{consumer: c, size: uint32(len(d.Body))}
	if d.Timeout = c.timeout(); !c.AutoAck {
		d.Time = s.clock()
	}
	if !c.sink.Deliver(d) {
		return false
	}
	s.serve(c)
	if c.queue.traffic.CountDelivery(true, c.AutoAck, false); !c.AutoAck {
		c.hold(d.Receipt.size)
	}
	return true
}

// fetch brings in the block at a consumer's cursor.
func (c *Consumer) fetch(s *Shard) error {
	l, offset := c.queue.history(), c.Cursor.Offset
	switch {
	case c.arrival == 0 || offset < l.First():
	case !c.sink.Ready():
		c.stalled = true
	case l.Read(offset) == nil:
		return s.load(l, offset)
	default: // it has only skipped too many
		s.unlock()
		runtime.Gosched()
		s.lock()
	}
	return nil
}

func (c *Consumer) fetched(s *Shard) {
	c.Cursor.loading = false
	c.queue.review(c)
	s.wake(c.queue)
}
