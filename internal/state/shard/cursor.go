package shard

import (
	"bytes"
	"runtime"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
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
	// Exact asks for Kafka's records with the headers from which they can be made again.
	Exact bool

	// at is the next message to look at, which may lie before Offset. Within a batch its Offset is that
	// of the record.
	at    backlog.Place
	batch *kafkabatch.Unpacker

	// A consumer that has room is in its queue's turns, unless it waits for one of these.
	caughtUp bool // a new message, in the queue's ring of that name
	loading  bool // the loader
}

// newCursor returns a cursor for the shard to move, whose Offset is the least to deliver and whose Time,
// if not zero, has yet to be reached.
func (l *lane) newCursor(wanted *Cursor) *Cursor {
	var cursor Cursor
	if wanted != nil {
		cursor = *wanted
	}
	switch cursor.Start {
	case AtNext:
		cursor.Offset = l.End().Offset
	case AtLast:
		cursor.Offset = max(l.End().Offset, 1) - 1
	case AtTime:
		cursor.Offset = l.Since(cursor.Time).Offset
	case AtOffset:
	}
	if cursor.Start != AtTime || cursor.Offset == l.End().Offset {
		cursor.Time = 0
	}
	cursor.at = l.Seek(cursor.Offset)
	return &cursor
}

// skips says that the message at the cursor, or the whole of a batch there, comes before its start, or is a gap.
func (cursor *Cursor) skips(stored message.Stored) bool {
	return cursor.at.Offset+kafkabatch.Span(stored) <= cursor.Offset || stored.Time() < cursor.Time || kafkabatch.IsGap(stored)
}

func (cursor *Cursor) advance(stored message.Stored) {
	if cursor.batch != nil && cursor.batch.Next() {
		cursor.at.Offset++
		return
	}
	cursor.at, cursor.batch = cursor.at.After(kafkabatch.Span(stored)), nil
}

func (cursor *Cursor) wants(stored message.Stored) bool {
	if cursor.skips(stored) {
		return false
	}
	cursor.Time = 0
	if cursor.Filter == nil {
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
	for c := q.rotation.first(); c != nil; c = q.rotation.first() {
		s.advanceCursor(c)
	}
}

func (s *Shard) advanceCursor(c *Consumer) {
	q, cursor, l := c.queue, c.Cursor, c.queue.streamLane()
	if front := l.Front(); cursor.at.Position < front.Position {
		cursor.at, cursor.batch = front, nil
	}
	for skips := 0; c.next != nil; {
		if cursor.at.Position >= l.Next() {
			q.rotation.remove(c)
			q.caughtUp.add(c)
			cursor.caughtUp = true
			return
		}
		var stored message.Stored
		if cursor.batch != nil {
			stored = cursor.batch.Message(LargeMessage)
		} else {
			stored = l.Read(cursor.at.Position)
		}
		if stored == nil || skips == maxSkips || stored.IsBatch() && !cursor.skips(stored) {
			cursor.loading = true
			q.updateRotation(c)
			s.queueLoad(c)
			return
		}
		if !cursor.wants(stored) {
			skips++
		} else if !s.deliverFromStream(c, stored) {
			q.stallConsumer(c)
			return
		}
		cursor.advance(stored)
	}
}

// deliverFromStream offers a consumer the message at its cursor.
func (s *Shard) deliverFromStream(c *Consumer, stored message.Stored) (taken bool) {
	d := &s.delivery
	*d = Delivery{InStream: true, Offset: c.Cursor.at.Offset}
	d.Route, d.Properties, d.Body = stored.Parts()
	d.Receipt = Receipt{consumer: c, size: uint32(len(d.Body))}
	d.Timeout = c.timeout()
	if !c.AutoAck {
		d.Time = s.clock()
	}
	if !c.sink.Deliver(d) {
		return false
	}
	s.flushLater(c)
	c.queue.traffic.CountDelivery(true, c.AutoAck, false)
	if !c.AutoAck || c.remoteReceipts != nil {
		c.countUnsettled(d)
	}
	return true
}

// loadBlock brings in the block at a consumer's cursor, or opens the batch there.
func (c *Consumer) loadBlock(s *Shard) error {
	l, cursor := c.queue.streamLane(), c.Cursor
	if c.seq == 0 || cursor.at.Position < l.Front().Position {
		return nil
	}
	if !c.sink.Ready() {
		c.stalled = true
		return nil
	}
	if cursor.batch == nil {
		stored := message.Stored(l.Read(cursor.at.Position))
		if stored == nil {
			return s.load(l, cursor.at.Position)
		}
		if stored.IsBatch() && !cursor.skips(stored) {
			return c.unpack(s, detach(stored))
		}
	}
	s.unlock() // it has only skipped too many
	runtime.Gosched()
	s.lock()
	return nil
}

// unpack lets go of the lock, since the batch may be compressed.
func (c *Consumer) unpack(s *Shard, stored message.Stored) error {
	s.unlock()
	batch, err := kafkabatch.Unpack(stored, c.Cursor.Exact)
	s.lock()
	c.Cursor.batch = batch
	if err != nil {
		s.options.Fail(err) // it was checked at the door
	}
	return err
}

// detach gives a message that outlives its block.
func detach(stored message.Stored) message.Stored {
	if len(stored) >= LargeMessage {
		return stored
	}
	return bytes.Clone(stored)
}

func (c *Consumer) loadEnded(s *Shard) {
	c.Cursor.loading = false
	c.queue.updateRotation(c)
	s.wake(c.queue)
}
