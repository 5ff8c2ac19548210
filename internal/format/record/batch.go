package record

import (
	"encoding/binary"
	"fmt"
)

// HeaderSize is what a record has besides its payload. A batch is records end to end, and each is:
//
//	+---------+--------------------+---------+
//	| kind u8 | payload length u32 | payload |
//	+---------+--------------------+---------+
//
// The length has a fixed width, little-endian, so that a payload can be built in place.
const HeaderSize = 5

// Kind tells a state machine what a record's payload holds.
type Kind uint8

// Begin starts a record at the end of batch. Append its payload, then call End with start.
func Begin(batch []byte, kind Kind) (_ []byte, start int) {
	return append(batch, byte(kind), 0, 0, 0, 0), len(batch)
}

// End finishes the record that Begin started.
func End(batch []byte, start int) []byte {
	binary.LittleEndian.PutUint32(batch[start+1:], uint32(len(batch)-start-HeaderSize))
	return batch
}

// AppendNumbers appends a whole record whose fields are all numbers.
func AppendNumbers(batch []byte, kind Kind, numbers ...uint64) []byte {
	batch, start := Begin(batch, kind)
	return End(AppendUints(batch, numbers...), start)
}

// Next splits the first record off a batch.
func Next(batch []byte) (kind Kind, payload, rest []byte, err error) {
	if len(batch) >= HeaderSize {
		end := HeaderSize + uint64(binary.LittleEndian.Uint32(batch[1:]))
		if end <= uint64(len(batch)) {
			return Kind(batch[0]), batch[HeaderSize:end:end], batch[end:], nil
		}
	}
	return 0, nil, nil, ErrMalformed
}

// Each calls visit for every record of a batch, and stops at the first error.
func Each(batch []byte, visit func(Kind, *Reader) error) error {
	var fields Reader
	for len(batch) > 0 {
		kind, payload, rest, err := Next(batch)
		if err != nil {
			return err
		}
		fields = NewReader(payload)
		if err := visit(kind, &fields); err != nil {
			return err
		}
		batch = rest
	}
	return nil
}

// UnknownKind is the error for a record that this release cannot interpret.
func UnknownKind(kind Kind) error {
	return fmt.Errorf("record of unknown kind %d: was it written by a newer usagi?", kind)
}
