package peernet

import (
	"bytes"
	"encoding"
	"encoding/binary"
	"encoding/gob"
	"errors"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// boxed lets gob take what it refuses at the top level, such as a nil pointer.
type boxed[T any] struct{ Value T }

// A selfEncoded value is sent in its own binary form. Gob describes the type anew in each frame, which costs more than the rest
// of a call, so it is left to the calls that are not frequent. UnmarshalBinary may keep the bytes that it is given.
type selfEncoded interface {
	encoding.BinaryAppender
	encoding.BinaryUnmarshaler
}

// encode appends a value to the start of a frame.
func encode[T any](start []byte, value T) (frame []byte, err error) {
	switch pointer := any(&value).(type) {
	case *bool, *uint64:
		frame, err = binary.Append(start, binary.BigEndian, pointer)
	case selfEncoded:
		frame, err = pointer.AppendBinary(start)
	default:
		buffer := bytes.NewBuffer(start)
		err = gob.NewEncoder(buffer).Encode(boxed[T]{value})
		frame = buffer.Bytes()
	}
	if err == nil && len(frame) > MaxFrame {
		err = errTooLarge(len(frame))
	}
	return frame, err
}

func decode[T any](encoded []byte) (_ T, err error) {
	var box boxed[T]
	switch pointer := any(&box.Value).(type) {
	case *bool, *uint64:
		_, err = binary.Decode(encoded, binary.BigEndian, pointer)
	case selfEncoded:
		err = pointer.UnmarshalBinary(encoded)
	default:
		err = gob.NewDecoder(bytes.NewReader(encoded)).Decode(&box)
	}
	return box.Value, err
}

// A failure is as much of an error as goes to another node. Kind is 0 unless it is a refusal.
type failure struct {
	Kind refusal.Kind
	Text string
}

func failureOf(err error) failure {
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		return failure{refused.Kind, refused.Text}
	}
	return failure{Text: err.Error()}
}

func (f failure) err() error {
	if f.Kind == 0 {
		return errors.New(f.Text)
	}
	return &refusal.Error{Kind: f.Kind, Text: f.Text}
}
