package peernet

import (
	"bytes"
	"encoding/gob"
	"errors"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// boxed lets gob take what it refuses at the top level, such as a nil pointer.
type boxed[T any] struct{ Value T }

// encode appends a value to the start of a frame.
func encode[T any](start []byte, value T) ([]byte, error) {
	frame := bytes.NewBuffer(start)
	if err := gob.NewEncoder(frame).Encode(boxed[T]{value}); err != nil {
		return nil, err
	}
	if frame.Len() > MaxFrame {
		return nil, errTooLarge(frame.Len())
	}
	return frame.Bytes(), nil
}

func decode[T any](encoded []byte) (T, error) {
	var box boxed[T]
	err := gob.NewDecoder(bytes.NewReader(encoded)).Decode(&box)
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
