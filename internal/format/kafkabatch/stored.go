package kafkabatch

import (
	"math"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// Of returns the batch that a stored message holds, or nil if it is an ordinary one.
func Of(m message.Stored) Batch {
	if !m.IsBatch() {
		return nil
	}
	_, _, body := m.Parts()
	return body
}

// WellFormed says that a stored message is well formed enough for Span and LatestTimestamp to read.
func WellFormed(m message.Stored) bool {
	return m.Whole() && (!m.IsBatch() || len(Of(m)) >= headerSize)
}

// Span is how many offsets a stored message takes.
func Span(m message.Stored) uint64 {
	switch b := Of(m); {
	case b == nil:
		return 1
	case len(b) == headerSize:
		return uint64(b.Count()) // a gap
	default:
		return uint64(be.Uint32(b[lastDeltaAt:])) + 1
	}
}

// MaxGap is the most offsets that one Gap can take.
const MaxGap = math.MaxInt32

// Gap makes the stored message that stands in for a stream's compacted or lost ones, so that the others keep their
// offsets. It is a batch that counts those offsets, but has no records, and readers pass over it.
func Gap(offsets uint64, time int64) message.Stored {
	b := make(Batch, headerSize)
	be.PutUint32(b[countAt:], uint32(offsets))
	be.PutUint64(b[latestTimeAt:], math.MaxUint64) // -1, which no search finds
	return b.store(time)
}

// store makes the stored message for a batch of the broker's own.
func (b Batch) store(time int64) message.Stored {
	m := message.Message{Format: message.KafkaBatch, Time: time, Properties: []byte{0, 0}, Body: b}
	return m.Append(make([]byte, 0, m.Size()))
}

// IsBlank says that a stored message has nothing for an application: it is a gap or a marker.
func IsBlank(m message.Stored) bool {
	b := Of(m)
	return b != nil && (len(b) == headerSize || b.IsMarker())
}

// IsGap says whether Gap made a stored message.
func IsGap(m message.Stored) bool { return len(Of(m)) == headerSize }

// LatestTimestamp is the latest of a stored message's timestamps, as a Kafka client would see them. For one
// that came over AMQP that is its timestamp property, or else the time at which it arrived. A header may
// give the time in milliseconds, unless the property has since been changed.
func LatestTimestamp(m message.Stored) int64 {
	_, properties, body := m.Parts()
	if m.IsBatch() && Batch(body).IsMarker() { // which no search is to find
		return -1
	} else if m.IsBatch() {
		return Batch(body).latestTime()
	}
	return timestampOf(properties, m.Time())
}

func timestampOf(properties []byte, arrival int64) int64 {
	given := message.Timestamp(properties)
	exact, _ := message.Headers(properties).Get(timeHeader)
	if millis, isNumber := exact.Int(); isNumber && (given == nil || int64(be.Uint64(given)) == millis/1000) {
		return max(millis, -1)
	}
	if given != nil && be.Uint64(given) <= fieldtable.LastSecond {
		return 1000 * int64(be.Uint64(given))
	}
	return arrival
}

// FirstFrom finds the first of a stored message's records whose timestamp is a time or later, and returns how far its
// offset is from the message's. There must be one.
func FirstFrom(m message.Stored, time int64) (delta uint64, stamp int64, err error) {
	if !m.IsBatch() {
		return 0, LatestTimestamp(m), nil
	}
	records, err := Of(m).open()
	defer records.close()
	for err == nil && records.next() {
		if records.time >= time {
			break
		}
	}
	return uint64(records.delta), records.time, err
}
