package amqpwire

import (
	"encoding/binary"
	"fmt"
)

// ProtocolHeader is what a client sends before its first frame.
const ProtocolHeader = "AMQP\x00\x00\x09\x01"

// The types of frame.
const (
	FrameMethod    = 1
	FrameHeader    = 2
	FrameBody      = 3
	FrameHeartbeat = 8
)

// A frame is:
//
//	+---------+-------------+--------------------+---------+------+
//	| type u8 | channel u16 | payload length u32 | payload | 0xCE |
//	+---------+-------------+--------------------+---------+------+
const (
	// FrameEnd is the last octet of every frame.
	FrameEnd = 0xCE
	// FrameOverhead is what a frame adds to its payload. It counts towards frame_max.
	FrameOverhead = frameStartSize + 1

	frameStartSize = 7
)

// Frame is one unit of a connection's traffic.
type Frame struct {
	Type    byte
	Channel uint16
	Payload []byte
}

// ParseFrame finds the frame at the start of buf, and the number of bytes that it takes.
//
// If buf holds only part of it, size is more than len(buf): call again with at least that many
// bytes. A frame over frameMax is refused from its first seven, so size is safe to allocate.
// frameMax is always a limit; zero does not turn it off.
func ParseFrame(buf []byte, frameMax int) (f Frame, size int, err error) {
	if len(buf) < frameStartSize {
		return Frame{}, frameStartSize, nil
	}
	kind := buf[0]
	if (kind < FrameMethod || kind > FrameBody) && kind != FrameHeartbeat {
		return Frame{}, 0, fmt.Errorf("unknown frame type %d", kind)
	}
	claimed := int64(binary.BigEndian.Uint32(buf[3:])) + FrameOverhead
	if claimed > int64(frameMax) {
		return Frame{}, 0, fmt.Errorf("frame of %d bytes is larger than frame_max %d", claimed, frameMax)
	}
	size = int(claimed)
	if size > len(buf) {
		return Frame{}, size, nil
	}
	end := size - 1
	if buf[end] != FrameEnd {
		return Frame{}, 0, fmt.Errorf("frame ends with octet 0x%02X instead of 0xCE", buf[end])
	}
	return Frame{kind, binary.BigEndian.Uint16(buf[1:]), buf[frameStartSize:end:end]}, size, nil
}

// AppendFrameStart appends what goes before a payload, for a writer that sends the payload from
// where it lies and then FrameEnd.
func AppendFrameStart(buf []byte, frameType byte, channel uint16, payloadSize int) []byte {
	return append(buf, frameType, byte(channel>>8), byte(channel),
		byte(payloadSize>>24), byte(payloadSize>>16), byte(payloadSize>>8), byte(payloadSize))
}

// AppendHeartbeat appends a heartbeat frame.
func AppendHeartbeat(buf []byte) []byte {
	return append(AppendFrameStart(buf, FrameHeartbeat, 0, 0), FrameEnd)
}
