package shard

import (
	"bytes"
	"runtime"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// maxSkips bounds the messages that a cursor skips without releasing the lock. A sink bounds only those delivered.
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
	// Exact asks for Kafka's records with the extra headers from which they can be rebuilt exactly.
	Exact bool

	// at is the next message to look at, which may lie before Offset. In a Kafka batch, at.Offset is the record's.
	at    backlog.Place
	batch *kafkabatch.Unpacker

	// A consumer with credit is in its queue's rotation, unless it is waiting for one of these.
	caughtUp bool // a new message; it is then in leaderState.caughtUp
	loading  bool // a block from disk
}

// newCursor resolves a consumer's starting point. In the result, Offset is the lowest offset to deliver, and Time, if
// not zero, has yet to be reached.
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

// skips says that the message at the cursor, or the whole Kafka batch there, is before its start or is a gap.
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

// dispatchStream advances each cursor until it has to wait. It then leaves the rotation, and costs the others nothing.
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

// loadBlock reads the block at a consumer's cursor, or unpacks the Kafka batch there.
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
	s.unlock() // it reached maxSkips, so let others have the lock
	runtime.Gosched()
	s.lock()
	return nil
}

// unpack opens a Kafka batch for the cursor. It releases the lock meanwhile, since the batch may be compressed.
func (c *Consumer) unpack(s *Shard, stored message.Stored) error {
	s.unlock()
	batch, err := kafkabatch.Unpack(stored, c.Cursor.Exact)
	s.lock()
	c.Cursor.batch = batch
	if err != nil {
		s.options.Fail(err) // it was checked when it was published
	}
	return err
}

// detach returns a message that stays valid after its block is recycled.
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
