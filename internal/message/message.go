package message

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// Message is a message in its parts.
type Message struct {
	Time          int64  // of arrival, in Unix milliseconds
	Exchange, Key []byte // as published, so at most 255 bytes each
	Properties    []byte // raw, beginning with the flags
	Body          []byte
}

// Stored is a message as logs and packs hold it. This is an on-disk format:
//
//	+----------+----------+----------+----------+---------------+------------+------+
//	| flags u8 | time u48 | exchange | key      | length of the | properties | body |
//	|          |          | shortstr | shortstr | next, uvarint |            |      |
//	+----------+----------+----------+----------+---------------+------------+------+
//	                      |<------ route ------>|
//
// No flag is defined, so the first byte is zero. The time is little-endian and lasts until the year
// 10889. The route and the properties are as a delivery needs them on the wire. The body runs to
// the end: the container knows the length, and holds the checksum and the format's version.
//
// The methods trust these bytes to be what Append wrote, and may panic on any others.
type Stored []byte

const (
	routeAt = 7
	maxTime = 1<<48 - 1
)

// Size is the number of bytes that Append adds.
func (m Message) Size() int {
	lengthSize := (bits.Len(uint(len(m.Properties))|1) + 6) / 7
	return routeAt + 1 + len(short(m.Exchange)) + 1 + len(short(m.Key)) + lengthSize + len(m.Properties) + len(m.Body)
}

// Append appends the stored form. It is well formed for any message: a time out of range becomes
// the nearest one in range, and a name is cut at 255 bytes.
func (m Message) Append(buf []byte) []byte {
	exchange, key := short(m.Exchange), short(m.Key)
	time := uint64(min(max(m.Time, 0), maxTime))
	// The flags, the time and the exchange's length make one word.
	buf = binary.LittleEndian.AppendUint64(buf, time<<8|uint64(len(exchange))<<56)
	buf = append(buf, exchange...)
	buf = append(append(buf, byte(len(key))), key...)
	buf = append(binary.AppendUvarint(buf, uint64(len(m.Properties))), m.Properties...)
	return append(buf, m.Body...)
}

func short(name []byte) []byte { return name[:min(len(name), math.MaxUint8)] }

// Parts gives what a delivery sends: the route for wire.AppendDeliver, the raw properties and the
// body. They point into s.
func (s Stored) Parts() (route, properties, body []byte) {
	keyAt := routeAt + 1 + int(s[routeAt])
	routeEnd := keyAt + 1 + int(s[keyAt])
	length, width := binary.Uvarint(s[routeEnd:])
	bodyAt := routeEnd + width + int(length)
	return s[routeAt:routeEnd:routeEnd], s[routeEnd+width : bodyAt : bodyAt], s[bodyAt:len(s):len(s)]
}

// Message gives every part. The slices point into s.
func (s Stored) Message() Message {
	route, properties, body := s.Parts()
	keyAt := 1 + int(route[0])
	return Message{
		Time:       int64(binary.LittleEndian.Uint64(s) >> 8 & maxTime),
		Exchange:   route[1:keyAt:keyAt],
		Key:        route[keyAt+1:],
		Properties: properties,
		Body:       body,
	}
}
