package message

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// The limits of one request that loads portable messages.
const (
	MaxLoad = 10_000
	// LoadBytes is what a load may have besides its largest message.
	LoadBytes = 8 << 20
	// MaxProperties is as much as one frame can carry.
	MaxProperties = 128 << 10
)

// Portable is a message on its way from another broker. A load is some of them end to end, with
// big-endian numbers. This is part of the HTTP API:
//
//	+------------+----------------+-----------+----------------+----------+-----+------------+------+
//	| offset u64 | length of the  | length of | length of each | exchange | key | properties | body |
//	|            | properties u32 | body u32  | name, u8 u8    |          |     |            |      |
//	+------------+----------------+-----------+----------------+----------+-----+------------+------+
type Portable struct {
	Offset        uint64 // in the stream that it is copied from, or else zero
	Exchange, Key []byte // at most 255 bytes each
	Properties    []byte // raw, beginning with the flags
	Body          []byte
}

const portableStart = 8 + 4 + 4 + 1 + 1

// Size is the number of bytes that AppendTo adds.
func (p *Portable) Size() int {
	return portableStart + len(p.Exchange) + len(p.Key) + len(p.Properties) + len(p.Body)
}

// AppendTo adds the message to a load.
func (p *Portable) AppendTo(load []byte) []byte {
	load = binary.BigEndian.AppendUint64(load, p.Offset)
	load = binary.BigEndian.AppendUint32(load, uint32(len(p.Properties)))
	load = binary.BigEndian.AppendUint32(load, uint32(len(p.Body)))
	load = append(load, byte(len(p.Exchange)), byte(len(p.Key)))
	return append(append(append(append(load, p.Exchange...), p.Key...), p.Properties...), p.Body...)
}

// Check says what is wrong with the properties, if anything.
func (p *Portable) Check() error {
	if len(p.Properties) > MaxProperties {
		return fmt.Errorf("its properties have %d bytes, and may have %d", len(p.Properties), MaxProperties)
	}
	return new(Properties).Parse(p.Properties)
}

// ParseLoad checks all of a load. The messages point into it.
func ParseLoad(load []byte) (messages []Portable, _ error) {
	for len(load) > 0 {
		if len(messages) == MaxLoad {
			return nil, fmt.Errorf("there are more than %d messages", MaxLoad)
		}
		p, err := parsePortable(load)
		if err != nil {
			return nil, fmt.Errorf("message %d: %w", len(messages)+1, err)
		}
		messages, load = append(messages, p), load[p.Size():]
	}
	return messages, nil
}

var errCutShort = errors.New("it is cut short")

func parsePortable(b []byte) (p Portable, _ error) {
	if len(b) < portableStart {
		return p, errCutShort
	}
	p.Offset = binary.BigEndian.Uint64(b)
	sizes := [...]uint32{uint32(b[16]), uint32(b[17]), binary.BigEndian.Uint32(b[8:]), binary.BigEndian.Uint32(b[12:])}
	b = b[portableStart:]
	for i, part := range [...]*[]byte{&p.Exchange, &p.Key, &p.Properties, &p.Body} {
		if uint64(sizes[i]) > uint64(len(b)) {
			return p, errCutShort
		}
		*part, b = b[:sizes[i]:sizes[i]], b[sizes[i]:]
	}
	return p, p.Check()
}
