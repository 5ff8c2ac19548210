package shard

import (
	"cmp"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/storage/pack"
)

// A stream is a queue whose lane 0 is read by cursors (cursor.go) and emptied by retention. Its
// messages never count as ready, so nothing that takes from a queue can take from it. Held messages
// wait in lanes as for any queue, and get their offsets when they fall due.

// streamLane returns lane 0, which holds a stream's messages.
func (q *replicatedState) streamLane() *lane { return q.lanes[len(q.lanes)-1] }

// proposeExtentLimits logs that a queue is a stream, and how to divide it into extents, since a replay has no
// definitions to go by.
func (s *Shard) proposeExtentLimits(q *liveQueue) {
	s.records = backlog.AppendExtentLimits(s.records, kindExtentLimits, q.streamLane().Key, q.Stream.ExtentLimits())
}

// appendToStream adds a message to a stream, and puts the consumers that were waiting for one back in the rotation.
func (l *lane) appendToStream(stored message.Stored, shared *pack.Shared) {
	q := l.owner
	l.Record(stored, shared, kafkabatch.Span(stored), stored.Time(), kafkabatch.LatestTimestamp(stored))
	q.blankAtEnd = 0
	q.wakeReaders()
}

func (q *liveQueue) wakeReaders() {
	q.wakePullers()
	for c := q.caughtUp.first(); c != nil; c = q.caughtUp.first() {
		q.caughtUp.remove(c)
		c.Cursor.caughtUp = false
		q.updateRotation(c)
	}
}

// enforceRetention proposes to trim what exceeds a stream's limits, and returns when more will be too old.
func (s *Shard) enforceRetention(q *liveQueue) (next int64) {
	l := q.streamLane()
	if l.trimming || l.Empty() {
		return never
	}
	below, oldest := l.Surplus(q.Stream, s.now())
	l.trimming = below.Offset > l.First()
	if l.trimming {
		s.records = record.AppendNumbers(s.records, kindFirstOffset, q.id, below.Offset)
	}
	if l.trimming || q.Stream.MaxAge == backlog.Unlimited {
		return never
	}
	return oldest + q.Stream.MaxAge + 1
}

func (s *Shard) applyFirstOffset(q *liveQueue, offset uint64) {
	l := q.streamLane()
	l.HideBefore(offset)
	q.forgetAborted(l.First())
	l.trimming = false
	q.wakeReaders() // an open transaction may have lost its hold on them
	s.wake(q)
}

// DeleteBefore durably drops the records of some streams below an offset for each, and returns how many offsets that was.
func (s *Shard) DeleteBefore(offsets map[uint64]uint64) (deleted int, failure error) {
	s.lock()
	for id, offset := range offsets {
		l, err := s.stream(id)
		failure = cmp.Or(failure, err)
		if err == nil && offset > l.First() {
			s.records, deleted = record.AppendNumbers(s.records, kindFirstOffset, id, offset), deleted+int(offset-l.First())
		}
	}
	return deleted, cmp.Or(s.unlockAndSync(), failure)
}

func (s *Shard) applyTrim(l *lane, fields *record.Reader) {
	below := backlog.PlaceAt(fields.Uint(), 0)
	if fields.Len() > 0 {
		below.Offset += fields.Uint()
	}
	l.Trim(below)
	l.trimming = false
	l.owner.wakePullers()
	s.wake(l.owner)
}

// A stream that is copied from another broker keeps the original's offsets where it can, and records its progress as a
// committed offset. Both go in the batch that has the messages, so they are committed together. Stamp must not be
// called on such a batch.

// StartAt sets the offset of a stream's next message, if the stream is empty and has not passed that offset.
func (b *Batch) StartAt(stream, offset uint64) {
	b.add(record.AppendNumbers(nil, kindAdvance, stream, 0, offset))
}

// CommitOffset adds a committed offset, to which MaxCommittedOffsets does not apply.
func (b *Batch) CommitOffset(mark CommittedOffset) { b.add(appendOffset(nil, mark)) }

func (b *Batch) add(records []byte) {
	b.reserve(len(records))
	b.records, b.persistent = append(b.records, records...), true
}
