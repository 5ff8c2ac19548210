package shard

import (
	"cmp"
	"errors"
	"time"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// Survey returns a stream's bounds, and the offset of the first message that a new consumer would get, or else the end.
// Past the deadline it gives up a search from an offset, with a partial result.
func (s *Shard) Survey(id uint64, start Cursor, deadline time.Time) (apitypes.SurveyedStream, error) {
	for {
		s.lock()
		l, err := s.stream(id)
		if err != nil {
			s.unlock()
			return apitypes.SurveyedStream{}, err
		}
		bounds, cursor := l.bounds(), l.newCursor(&start)
		s.unlock()
		found := apitypes.SurveyedStream{ID: id, First: bounds.First, End: bounds.Stable, Next: max(cursor.Offset, bounds.First)}
		if start.Start != AtOffset {
			found.Next = min(found.Next, found.End)
		}
		searches := func() bool {
			found.Partial = found.Next < found.End && start.Start == AtOffset && time.Now().After(deadline)
			return found.Next < found.End && !found.Partial
		}
		if !searches() {
			return found, nil
		}
		var fault error
		_, err = s.ReadCommitted(id, found.Next, func(offset uint64, m message.Stored) bool {
			next := kafkabatch.Span(m)
			if m.Time() >= cursor.Time {
				next, fault = kafkabatch.NextRecord(m, found.Next-offset)
			}
			found.Next = offset + next
			return fault == nil && next == kafkabatch.Span(m) && searches()
		})
		if !errors.Is(err, ErrOutOfRange) { // or else retention has come between
			return found, cmp.Or(err, fault)
		}
	}
}

// withArrivalTime gives a message that has no timestamp the one that Kafka's clients see. The result is valid until the next call.
func (cursor *Cursor) withArrivalTime(stored message.Stored, properties []byte) []byte {
	if message.Timestamp(properties) != nil || kafkabatch.IsRecord(message.Headers(properties)) {
		return properties
	}
	cursor.timed = kafkabatch.AppendWithTime(cursor.timed[:0], properties, stored.Time())
	return cursor.timed
}
