package amqpwire

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// Every message passes through this file, so it is written by hand and allocates nothing. Tests
// hold it to the generated codec.

// Publish is a basic.publish whose names point into the frame.
type Publish struct {
	Exchange, Key        []byte
	Mandatory, Immediate bool
}

// ParsePublish reads the payload of a frame that PeekMethod says is a basic.publish:
//
//	+--------+--------------+-------------------+--------------+---------+
//	| id u32 | reserved u16 | exchange shortstr | key shortstr | bits u8 |
//	+--------+--------------+-------------------+--------------+---------+
func ParsePublish(payload []byte) (Publish, error) {
	const exchangeAt = 7
	if len(payload) > exchangeAt && MethodID(binary.BigEndian.Uint32(payload)) == IDBasicPublish {
		exchangeEnd := exchangeAt + int(payload[exchangeAt-1])
		if exchangeEnd < len(payload) {
			keyEnd := exchangeEnd + 1 + int(payload[exchangeEnd])
			if keyEnd == len(payload)-1 {
				bits := payload[keyEnd]
				return Publish{
					Exchange:  payload[exchangeAt:exchangeEnd:exchangeEnd],
					Key:       payload[exchangeEnd+1 : keyEnd : keyEnd],
					Mandatory: bits&1 != 0,
					Immediate: bits&2 != 0,
				}, nil
			}
		}
	}
	// The general decoder knows how to say what is wrong.
	return Publish{}, new(BasicPublish).Decode(payload)
}

// AppendDeliver appends a basic.deliver frame. route is the exchange and the routing key, as two
// shortstrs.
func AppendDeliver(buf []byte, channel uint16, consumerTag string, deliveryTag uint64, redelivered bool, route []byte) []byte {
	consumerTag = fieldtable.ClipShortstr(consumerTag)
	buf, payload := appendFrame(buf, FrameMethod, channel, 4+1+len(consumerTag)+8+1+len(route))
	binary.BigEndian.PutUint32(payload, uint32(IDBasicDeliver))
	payload[4] = byte(len(consumerTag))
	payload = payload[5+copy(payload[5:], consumerTag):]
	payload[8] = bit(redelivered)
	binary.BigEndian.PutUint64(payload, deliveryTag)
	copy(payload[9:], route)
	return buf
}

// The payload of a content header is:
//
//	+-----------+------------+---------------+-----------+---------------+
//	| class u16 | weight u16 | body size u64 | flags u16 | property list |
//	+-----------+------------+---------------+-----------+---------------+
//
// "Properties" are the last two together. The weight is unused.
const (
	classBasic   = 60
	propertiesAt = 12
)

// ParseContentHeader reads the payload of a header frame. It does not look into the properties.
func ParseContentHeader(payload []byte) (bodySize uint64, properties []byte, err error) {
	const least = propertiesAt + 2
	if len(payload) < least {
		return 0, nil, fmt.Errorf("content header of %d bytes is too short: it takes at least %d", len(payload), least)
	}
	if class := binary.BigEndian.Uint16(payload); class != classBasic {
		return 0, nil, fmt.Errorf("content header is for class %d instead of %d (basic)", class, classBasic)
	}
	return binary.BigEndian.Uint64(payload[4:]), payload[propertiesAt:], nil
}

// AppendContentHeader appends a header frame.
func AppendContentHeader(buf []byte, channel uint16, bodySize int, properties []byte) []byte {
	buf, payload := appendFrame(buf, FrameHeader, channel, propertiesAt+len(properties))
	binary.BigEndian.PutUint32(payload, classBasic<<16)
	binary.BigEndian.PutUint64(payload[4:], uint64(bodySize))
	copy(payload[propertiesAt:], properties)
	return buf
}

// AppendBody appends a body in as few frames as frameMax allows, and in none if it is empty.
// frameMax must be more than FrameOverhead.
func AppendBody(buf []byte, channel uint16, body []byte, frameMax int) []byte {
	for len(body) > 0 {
		n := min(len(body), max(frameMax-FrameOverhead, 1))
		buf = AppendFrameStart(buf, FrameBody, channel, n)
		buf = append(append(buf, body[:n]...), FrameEnd)
		body = body[n:]
	}
	return buf
}

// appendFrame appends a whole frame in one step, and returns its payload for the caller to fill.
func appendFrame(buf []byte, frameType byte, channel uint16, payloadSize int) (_, payload []byte) {
	start, size := len(buf), payloadSize+FrameOverhead
	buf = slices.Grow(buf, size)[:start+size]
	frame := buf[start:]
	binary.BigEndian.PutUint64(frame, uint64(frameType)<<56|uint64(channel)<<40|uint64(payloadSize)<<8)
	frame[size-1] = FrameEnd
	return buf, frame[frameStartSize : size-1]
}
