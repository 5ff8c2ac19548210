package shard

import (
	"math"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// A queue is copied while it is in use. Each message, taken or not, goes to the same position of the same lane in the other
// shard, and nothing else is sent as it happens. So the copy only grows, and has messages that have been removed here since.
// The lanes' states then say which positions are still live, and the notes follow. That costs bytes for each run of
// messages, not for each message, so it can be done while the queue is sealed.

// A laneCopy is one lane's share of a chunk.
type laneCopy struct {
	*lane
	next    uint64 // the lane's copied, once this is committed
	records []byte
}

// copyChunk proposes the next chunk of messages, and returns its size. It releases the lock while it reads them.
func (d *departure) copyChunk(q *liveQueue) (bytes int64, _ error) {
	var shares []laneCopy
	for _, l := range q.allLanes() {
		if room := d.options.Budget.copyChunk() - bytes; room > 0 && l.copied < l.Next() {
			share, err := d.readLane(l, int(room))
			if err != nil {
				return 0, err
			}
			shares, bytes = append(shares, share), bytes+int64(len(share.records))
		}
	}
	imports := Batch{Mode: Forced}
	for _, share := range shares {
		// A lane that is retired may be made again, with the same positions, before this is applied. It had no message left.
		if share.retiring || q.lane(share.Lane) != share.lane {
			continue
		}
		d.records = record.AppendNumbers(d.records, kindCopied, q.id, share.Lane, share.next)
		if imports.records == nil {
			imports.records = share.records
		} else {
			imports.records = append(imports.records, share.records...)
		}
	}
	imports.weight = len(imports.records)
	if imports.weight == 0 {
		return 0, nil
	}
	var outgoing Batch
	defer outgoing.Reset()
	outgoing.Forward(d.state.to, imports.Encode(0))
	d.listTargetLanes(&outgoing)
	d.proposeBatch(&outgoing, outgoing.entry(true), verdict{})
	return bytes, nil
}

// readLane encodes about so many bytes of the messages of a lane that have not been copied.
func (d *departure) readLane(l *lane, bytes int) (laneCopy, error) {
	c, isStream := laneCopy{lane: l, next: l.copied}, l.IsStream()
	c.records = make([]byte, 0, l.WeightFrom(c.next, int64(bytes))*9/8)
	for len(c.records) < bytes && c.next < l.Next() {
		if front := l.Front(); isStream && c.next < front.Position {
			c.records, c.next = record.AppendNumbers(c.records, kindStreamStart, d.id, l.Lane, front.Position, front.Skew()), front.Position
		}
		peek := l.PlanCopy(c.next)
		if peek == nil {
			c.next = l.Next()
			break
		}
		err := d.visitPeek(l, peek, func(item *backlog.Item) {
			if !isStream && (len(c.records) == 0 || item.Position != c.next) {
				c.records = record.AppendNumbers(c.records, kindImportAt, d.id, l.Lane, item.Position)
			}
			c.records, c.next = appendCopy(c.records, kindImport, l.Key, item.Message), item.Position+1
		})
		if err != nil {
			return c, err
		}
	}
	return c, nil
}

func appendCopy(b []byte, kind record.Kind, key backlog.Key, stored message.Stored) []byte {
	_, _, body := stored.Parts()
	b, start := record.Begin(b, kind)
	b = appendTarget(record.AppendUint(b, 1), key, true)
	return record.End(append(record.AppendUint(b, uint64(len(body))), stored...), start)
}

// applyImportAt sets the position of the next import. One that has been used here belongs to an earlier life of the lane,
// whose messages have all been removed.
func (s *Shard) applyImportAt(l *lane, position uint64) {
	if position < l.Next() {
		s.resetLane(l)
	}
	l.Advance(position)
}

// resetLane gives a dormant lane an empty backlog, whose positions start again.
func (s *Shard) resetLane(l *lane) {
	s.store.Drop(l.Queue)
	l.Queue = s.store.Create(l.Key)
}

// appendLaneStates encodes which messages a queue still has. A stream needs none: its retention trims the copy on arrival.
func (q *liveQueue) appendLaneStates(b []byte) []byte {
	start := len(b)
	b = record.AppendNumbers(b, kindLaneStates, q.id)
	for _, l := range q.allLanes() {
		if l.IsStream() {
			continue
		}
		live, end := l.Live(), uint64(0)
		b = record.AppendUints(b, l.Lane, l.copied, l.Mark, uint64(max(l.Bytes, 0)), uint64(len(live)))
		for _, r := range live {
			b, end = record.AppendUints(b, r.From-end, r.To-r.From), r.To
		}
	}
	return record.End(b, start)
}

func (q *liveQueue) appendNotes(b []byte) []byte {
	for _, l := range q.allLanes() {
		b = l.AppendNotes(b, kindNote)
	}
	return b
}

// applyLaneStates removes from an arriving queue all that its original no longer has. The queue's own state follows whole.
func (s *Shard) applyLaneStates(q *liveQueue, fields *record.Reader) error {
	if q == nil {
		return nil
	}
	listed := map[*lane]bool{}
	for fields.Len() > 0 {
		l := s.lane(backlog.Key{Queue: q.id, Lane: fields.Uint()})
		if l.IsStream() {
			return record.ErrMalformed
		}
		listed[l] = true
		l.Advance(fields.Uint())
		l.Mark, l.Bytes = fields.Uint(), int64(fields.UpTo(math.MaxInt))
		var end uint64
		for range fields.Count() {
			from := end + fields.Uint()
			to := from + fields.Uint()
			if from < end || to <= from {
				return record.ErrMalformed
			}
			l.Remove(backlog.Range{From: end, To: from})
			end = to
		}
		l.Remove(backlog.Range{From: end, To: max(end, l.Next())})
	}
	for _, l := range q.allLanes() {
		if l.held() && !listed[l] {
			s.dropLane(l)
		}
	}
	s.dropOwnState(q)
	return fields.Done()
}

// applyImportNote marks the message that has just been imported as possibly delivered, and restores its note. Only logs and
// outboxes of format version 1 have such records.
func (l *lane) applyImportNote(fields *record.Reader) {
	note := backlog.ReadNote(fields)
	note.Position, l.Mark = l.Next()-1, l.Next()
	if note.Returns > 0 || note.DeathReason != 0 {
		l.Annotate(note)
	}
}
