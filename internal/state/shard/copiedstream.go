package shard

import (
	"bytes"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/storage/pack"
)

// A partition of another Kafka is copied in sections, each of which is one record of the log. How far the copy has come is a hidden
// group's offset, and a section is applied only if it begins there. So whoever sends it, and however often, it is appended once.
//
// Records keep their offsets, with gaps between them. Only if the stream has meanwhile taken other messages in their place do they
// move up, and the hidden offset's metadata then lists from where on, and by how much.

const (
	// MaxShifts is how often a copy's offsets may move up. A section that needs it once more is not applied.
	MaxShifts = 256
	// maxLeap bounds the gaps that one section makes, which are messages too.
	maxLeap = 1 << 42
)

// A Shift says that the original's offsets from one on lie so much higher in the copy.
type Shift struct{ From, By uint64 }

// Shifts reads those of a hidden group's offset, in the order of the offsets.
func (b CommittedOffset) Shifts() (shifts []Shift) {
	for fields := record.NewReader([]byte(b.Metadata)); fields.Len() > 0; {
		shifts = append(shifts, Shift{fields.Uint(), fields.Uint()})
	}
	return shifts
}

// A Section is what the original has from one offset up to another. First is the original's first offset.
type Section struct {
	Stream          uint64
	Group           string
	From, To, First uint64
	// Batches have been checked, and lie in order between those offsets.
	Batches []kafkabatch.Batch
}

// AddSection adds a section, whose batches are stored as the body of copies of m.
func (b *Batch) AddSection(section Section, m message.Message) {
	size := len(section.Group) + 64
	for _, m.Body = range section.Batches {
		size += m.Size() + 16
	}
	b.reserve(size)
	start := len(b.records)
	b.records = record.AppendNumbers(b.records, kindSection, section.Stream, section.From, section.To, section.First, uint64(m.Time))
	b.records = record.AppendBytes(b.records, section.Group)
	var stored []byte
	for _, batch := range section.Batches {
		offset, _ := batch.Offsets()
		m.Body = batch
		stored = m.Append(stored[:0])
		b.records = record.AppendBytes(record.AppendUint(b.records, offset), stored)
	}
	b.records, b.persistent, b.weight = record.End(b.records, start), true, b.weight+size
	b.targets = append(b.targets, Target{Key: backlog.Key{Queue: section.Stream}, Persistent: true})
}

func (s *Shard) applySection(fields *record.Reader, keepFrom int) error {
	q := s.lookup(fields.Uint())
	from, to, first := fields.Uint(), fields.Uint(), fields.Uint()
	time, group := int64(fields.Uint()), fields.Text()
	if q == nil || !q.relocation.servesHere() || !q.streamLane().IsStream() || uint64(q.offsets[group].Offset) != from {
		return nil
	}
	if from >= to || max(to, first) > kafkabatch.MaxOffset {
		return record.ErrMalformed
	}
	l, mark := q.streamLane(), CommittedOffset{Group: group, Offset: int64(to), Time: time, Metadata: q.offsets[group].Metadata}
	shifts, by := mark.Shifts(), uint64(0)
	if len(shifts) > 0 {
		by = shifts[len(shifts)-1].By
	}
	lowest, end := to, l.End().Offset
	if ahead := *fields; ahead.Len() > 0 {
		lowest = min(ahead.Uint(), to)
	}
	if end > lowest+by {
		by = end - lowest
		mark.Metadata += string(record.AppendUints(nil, from, by))
		if len(shifts) == MaxShifts {
			return nil
		}
	}
	start := end
	if l.Empty() {
		start = max(end, min(first, lowest)+by)
	}
	if to+by-start > maxLeap {
		return nil
	}
	l.Advance(l.Next() + start - end)
	for fields.Len() > 0 {
		offset, stored := fields.Uint(), message.Stored(fields.Bytes())
		if !kafkabatch.WellFormed(stored) || offset >= to || offset+by < l.End().Offset {
			return record.ErrMalformed
		}
		l.skipTo(offset+by, time)
		l.appendCopied(stored, keepFrom)
	}
	l.skipTo(to+by, time)
	s.setOffset(q, mark)
	q.wakeReaders()
	s.wake(q)
	return fields.Done()
}

// skipTo fills a stream with gaps up to an offset.
func (l *lane) skipTo(offset uint64, time int64) {
	for l.End().Offset < offset {
		span, blank := min(offset-l.End().Offset, kafkabatch.MaxGap), l.owner.blankAtEnd
		l.appendToStream(kafkabatch.Gap(span, time), nil)
		l.owner.blankAtEnd = blank + span
	}
}

func (l *lane) appendCopied(stored message.Stored, keepFrom int) {
	var shared *pack.Shared
	if len(stored) >= LargeMessage {
		if len(stored) < keepFrom {
			stored = bytes.Clone(stored)
		}
		shared = &pack.Shared{Data: stored}
	}
	l.appendToStream(stored, shared)
	if q := l.owner; q.serving && stored.IsBatch() {
		q.traffic[counters.Publish] += uint64(kafkabatch.Of(stored).Count())
	}
}
