package message

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// Message is a message in its parts.
type Message struct {
	Format        Format
	Time          int64  // of arrival, in Unix milliseconds
	Exchange, Key []byte // as published, so at most 255 bytes each
	Properties    []byte // raw, beginning with the flags
	Body          []byte
	Buffer        *Buffer // that Body lies in; may be nil
	Extras        *Extras // may be nil
	// Publisher, unless it is zero, is a number by which the running node knows who sent it. It is
	// stored with the extras.
	Publisher uint32
}

// A Format says what a message's body holds. A protocol whose messages do not fit AMQP 0-9-1's properties keeps them in the
// body, byte for byte, under a format of its own, and they are converted only on delivery to another protocol. The route
// and the properties then have just what routing and the shards need.
type Format uint8

// The formats. These numbers are stored, and there is room up to 7.
const (
	AMQP091    Format = 0 // the application's own bytes
	KafkaBatch Format = 1 // a batch of records, each with an offset of its own; only in streams
)

// Stored is a message as logs and packs hold it. This is an on-disk format:
//
//	+----------+----------+----------------+----------+----------+---------------+------------+------+
//	| flags u8 | time u48 | extras, behind | exchange | key      | length of the | properties | body |
//	|          |          | their length   | shortstr | shortstr | next, uvarint |            |      |
//	+----------+----------+----------------+----------+----------+---------------+------------+------+
//	                                       |<------ route ------>|
//
// The flags are the constants below. The time is little-endian and lasts until the year 10889. The route and the
// properties are as a delivery needs them on the wire. The body runs to the end: the container knows the length, and
// holds the checksum and the version of this layout.
//
// The methods trust these bytes to be what Append wrote, and may panic on any others.
type Stored []byte

// MinOverhead is the fewest bytes that a stored message has besides its body.
const MinOverhead = extrasAt + 3

const (
	hasExtras    = 1 << 0
	hasTTL       = 1 << 1
	formatShift  = 2 // bits 2 to 4 are the Format
	formatMask   = 7
	hasDied      = 1 << 5 // Extras.Died, if the extras are tagged
	taggedExtras = 1 << 7 // without it the extras are positional

	extrasAt = 7
	maxTime  = 1<<48 - 1
)

// Size is the number of bytes that Append adds, or with extras a few more.
func (m *Message) Size() int {
	lengthSize := (bits.Len(uint(len(m.Properties))|1) + 6) / 7
	size := MinOverhead - 1 + min(len(m.Exchange), math.MaxUint8) + min(len(m.Key), math.MaxUint8) + lengthSize + len(m.Properties) + len(m.Body)
	if m.Extras != nil {
		size += extrasRoom + len(m.Extras.BCC)
	} else if m.Publisher != 0 {
		size += 1 + publisherSize
	}
	return size
}

// Append appends the stored form. It is well formed for any message: a time out of range becomes
// the nearest one in range, and a name is cut at 255 bytes.
func (m *Message) Append(buf []byte) []byte { return append(m.AppendHead(buf), m.Body...) }

// AppendHead appends all of the stored form but the body.
func (m *Message) AppendHead(buf []byte) []byte {
	exchange, key := short(m.Exchange), short(m.Key)
	time := uint64(min(max(m.Time, 0), maxTime))
	// The flags, the time and the length that follows them make one word.
	word := time<<8 | uint64(m.Format&formatMask)<<formatShift
	switch {
	case m.Extras != nil && m.Extras.Any():
		buf = binary.LittleEndian.AppendUint64(buf, word|m.Extras.flags())
		buf = append(m.Extras.append(buf[:len(buf)-1], m.Publisher), byte(len(exchange)))
	case m.Publisher != 0:
		// Most messages come this way, so their one tagged field is written without a call.
		buf = binary.LittleEndian.AppendUint64(buf, word|hasExtras|taggedExtras|publisherSize<<56)
		buf = append(binary.LittleEndian.AppendUint32(append(buf, publisherTag), m.Publisher), byte(len(exchange)))
	default:
		buf = binary.LittleEndian.AppendUint64(buf, word|uint64(len(exchange))<<56)
	}
	buf = append(buf, exchange...)
	buf = append(append(buf, byte(len(key))), key...)
	return append(binary.AppendUvarint(buf, uint64(len(m.Properties))), m.Properties...)
}

func short(name []byte) []byte { return name[:min(len(name), math.MaxUint8)] }

// Parts returns what a delivery sends: the route for amqpwire.AppendDeliver, the raw properties and the
// body. They point into s.
func (s Stored) Parts() (route, properties, body []byte) {
	routeAt := extrasAt
	if s[0]&hasExtras != 0 {
		length, width := s.lengthAt(extrasAt)
		routeAt += width + length
	}
	keyAt := routeAt + 1 + int(s[routeAt])
	routeEnd := keyAt + 1 + int(s[keyAt])
	length, width := s.lengthAt(routeEnd)
	bodyAt := routeEnd + width + length
	return s[routeAt:routeEnd:routeEnd], s[routeEnd+width : bodyAt : bodyAt], s[bodyAt:len(s):len(s)]
}

// Whole says that every length field in s points within it, so that Parts will not panic.
func (s Stored) Whole() bool {
	if len(s) < MinOverhead {
		return false
	}
	fields := record.NewReader(s[extrasAt:])
	if s[0]&hasExtras != 0 {
		fields.Bytes()
	}
	for range 2 { // the exchange and the key
		if length := fields.Take(1); length != nil {
			fields.Take(int(length[0]))
		}
	}
	fields.Bytes()
	fields.Take(fields.Len())
	return fields.Done() == nil
}

// lengthAt reads a varint without checking it, since Append wrote it. Most are one byte.
func (s Stored) lengthAt(at int) (length, width int) {
	for shift := 0; ; shift += 7 {
		b := s[at+width]
		length, width = length|int(b&0x7f)<<(shift&63), width+1
		if b < 0x80 {
			return length, width
		}
	}
}

// Time is when the message arrived.
func (s Stored) Time() int64 {
	return int64(binary.LittleEndian.Uint32(s[3:]))<<16 | int64(binary.LittleEndian.Uint16(s[1:]))
}

// Format says what the body holds.
func (s Stored) Format() Format { return Format(s[0]>>formatShift) & formatMask }

// IsBatch says that the body is a batch of records, each with an offset of its own.
func (s Stored) IsBatch() bool { return s.Format() == KafkaBatch }

// SetTime changes the time in place.
func (s Stored) SetTime(time int64) {
	word := binary.LittleEndian.Uint64(s) &^ (maxTime << 8)
	binary.LittleEndian.PutUint64(s, word|uint64(min(max(time, 0), maxTime))<<8)
}

// Message returns every part but the extras. The slices point into s.
func (s Stored) Message() Message {
	route, properties, body := s.Parts()
	keyAt := 1 + int(route[0])
	_, publisher := s.readExtras()
	return Message{
		Format:     s.Format(),
		Time:       s.Time(),
		Exchange:   route[1:keyAt:keyAt],
		Key:        route[keyAt+1:],
		Properties: properties,
		Body:       body,
		Publisher:  publisher,
	}
}
