package kafkabatch

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// Rules are what a topic's configs ask of the records that are produced to it.
type Rules struct {
	// MaxBytes is the limit of a batch. Like the next two, it is negative for none.
	MaxBytes int
	// MaxBehind and MaxAhead are how many milliseconds a record's own timestamp may be from the broker's clock.
	MaxBehind, MaxAhead int64
	// AppendTime says that a record's timestamp is the time at which it arrives.
	AppendTime bool
	// Keyed says that a record must have a key.
	Keyed bool
	// Compression is the value of compression.type.
	Compression string
}

var codecsByName = map[string]uint16{"uncompressed": codecNone, "gzip": codecGzip, "snappy": codecSnappy, "lz4": codecLZ4, "zstd": codecZstd}

// Conform returns a batch that has passed [Check] as the topic is to store it. It may change b. The error is a *Fault.
func (r *Rules) Conform(b Batch, now int64) (Batch, error) {
	if err := r.CheckSize(len(b)); err != nil {
		return nil, err
	}
	codec, imposed := codecsByName[r.Compression]
	if recompress := imposed && codec != b.codec(); recompress || r.Keyed || r.boundsTime() {
		records, err := b.open()
		if err != nil {
			return nil, err
		}
		defer records.close()
		if err := r.checkEach(records, b.Count(), now); err != nil {
			return nil, err
		}
		if recompress {
			b = b.appendWithRecords(nil, codec, b.Count(), records.rest.Src)
		}
	}
	if len(b) > MaxSize || r.CheckSize(len(b)) != nil {
		return nil, refuse(kerr.MessageTooLarge, "with the topic's compression.type, %s, the batch has %d bytes, which is more than max.message.bytes", r.Compression, len(b))
	}
	if r.AppendTime {
		be.PutUint16(b[attributesAt:], b.attributes()|appendTime)
		be.PutUint64(b[latestTimeAt:], uint64(now))
		b.seal()
	}
	return b, nil
}

// checkEach takes a copy of the reader, and so leaves the caller's at the first record.
func (r *Rules) checkEach(records reader, count int, now int64) error {
	for i := range count {
		records.next()
		if r.Keyed && records.key == nil {
			return refuse(kerr.InvalidRecord, "record %d of the batch has no key, which a compacted topic needs", i)
		}
		if err := r.checkTime(records.time, now); err != nil {
			return err
		}
	}
	return nil
}

// CheckSize refuses a batch, or a message's body, that is too large.
func (r *Rules) CheckSize(bytes int) error {
	if r.MaxBytes >= 0 && bytes > r.MaxBytes {
		return refuse(kerr.MessageTooLarge, "the size is %d bytes, and the topic's max.message.bytes is %d", bytes, r.MaxBytes)
	}
	return nil
}

func (r *Rules) boundsTime() bool { return !r.AppendTime && (r.MaxBehind >= 0 || r.MaxAhead >= 0) }

func (r *Rules) checkTime(time, now int64) error {
	switch {
	case r.AppendTime || time == -1: // which stands for none
	case r.MaxBehind >= 0 && time < now-r.MaxBehind:
		return refuse(kerr.InvalidTimestamp, "the timestamp %d is earlier than the topic's message.timestamp.before.max.ms allows, which is %d", time, r.MaxBehind)
	case r.MaxAhead >= 0 && time > now+r.MaxAhead:
		return refuse(kerr.InvalidTimestamp, "the timestamp %d is later than the topic's message.timestamp.after.max.ms allows, which is %d", time, r.MaxAhead)
	}
	return nil
}

// CheckMessage refuses a message from AMQP whose body is too large, or whose timestamp is too far from its arrival.
func (r *Rules) CheckMessage(m *message.Message) error {
	if err := r.CheckSize(len(m.Body)); err != nil || !r.boundsTime() {
		return err
	}
	return r.checkTime(timestampOf(m.Properties, m.Time), m.Time)
}

// WithAppendTime returns the properties of a message from AMQP with a time that the broker has given it, for readers of both kinds.
func WithAppendTime(properties []byte, millis int64) []byte {
	headers := message.Headers(properties).With(timeHeader, fieldtable.Int64(millis)).With(appendTimeHeader, fieldtable.Bool(true))
	return message.WithHeaders(message.AppendWithTimestamp(nil, properties, millis/1000), headers)
}
