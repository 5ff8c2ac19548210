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
	// Timed asks for the time of arrival of a message that has no timestamp, in the header that has a record's.
	Timed bool
	timed []byte // scratch

	// at is the next message to look at, which may lie before Offset. If that is a Kafka batch, batch is at its next record.
	at       backlog.Place
	batch    *kafkabatch.Unpacker
	span     uint64 // of the batch
	rewrites uint64 // the stream's, when at was found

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
		cursor.Offset = l.stable()
	case AtLast:
		cursor.Offset = max(min(l.End().Offset-l.owner.blankAtEnd, l.stable()), 1) - 1
	case AtTime:
		cursor.Offset = l.Since(cursor.Time).Offset
	case AtOffset:
	}
	if cursor.Start != AtTime || cursor.Offset == l.End().Offset {
		cursor.Time = 0
	}
	cursor.at, cursor.rewrites = l.Seek(cursor.Offset), l.Rewrites()
	return &cursor
}

// offset is that of the message or the record at the cursor.
func (cursor *Cursor) offset() uint64 {
	if cursor.batch != nil {
		return cursor.at.Offset + cursor.batch.Delta()
	}
	return cursor.at.Offset
}

// align finds the cursor's place again, if retention or compaction has taken it away.
func (cursor *Cursor) align(l *lane) {
	if cursor.rewrites != l.Rewrites() {
		cursor.Offset = max(cursor.Offset, cursor.offset())
		cursor.at, cursor.batch, cursor.rewrites = l.Seek(cursor.Offset), nil, l.Rewrites()
	} else if at := l.Align(cursor.at); at != cursor.at {
		cursor.at, cursor.batch = at, nil
	}
}

// skips says that the message at the cursor, or the whole Kafka batch there, is before its start, is blank or was aborted.
func (cursor *Cursor) skips(l *lane, stored message.Stored) bool {
	return cursor.offset()+kafkabatch.Span(stored) <= cursor.Offset || stored.Time() < cursor.Time ||
		stored.IsBatch() && (kafkabatch.IsBlank(stored) || l.owner.aborted.has(cursor.at.Offset, stored))
}

func (cursor *Cursor) advance(l *lane, stored message.Stored) {
	switch {
	case cursor.batch == nil:
		cursor.at = l.Align(cursor.at.After(kafkabatch.Span(stored)))
	case !cursor.batch.Next():
		cursor.at, cursor.batch = l.Align(cursor.at.After(cursor.span)), nil
	}
}

func (cursor *Cursor) wants(l *lane, stored message.Stored) bool {
	if cursor.skips(l, stored) {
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
	cursor.align(l)
	first, stable := l.First(), l.stable()
	cursor.Offset = max(cursor.Offset, first)
	for skips := 0; c.next != nil; {
		if max(cursor.offset(), first) >= stable {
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
		if stored == nil || skips == maxSkips || stored.IsBatch() && !cursor.skips(l, stored) {
			cursor.loading = true
			q.updateRotation(c)
			s.queueLoad(c)
			return
		}
		if !cursor.wants(l, stored) {
			skips++
		} else if !s.deliverFromStream(c, stored) {
			q.stallConsumer(c)
			return
		}
		cursor.advance(l, stored)
	}
}

// deliverFromStream offers a consumer the message at its cursor.
func (s *Shard) deliverFromStream(c *Consumer, stored message.Stored) (taken bool) {
	d := &s.delivery
	*d = Delivery{InStream: true, Offset: c.Cursor.offset()}
	d.Route, d.Properties, d.Body = stored.Parts()
	if c.Cursor.Timed {
		d.Properties = c.Cursor.withArrivalTime(stored, d.Properties)
	}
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
	if c.seq == 0 {
		return nil
	}
	cursor.align(l)
	if max(cursor.offset(), l.First()) >= l.stable() {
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
		if stored.IsBatch() && !cursor.skips(l, stored) {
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
	c.Cursor.batch, c.Cursor.span = batch, kafkabatch.Span(stored)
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
