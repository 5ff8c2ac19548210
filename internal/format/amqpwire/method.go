package amqpwire

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrUnknownMethod means that a frame names a method that AMQP 0-9-1 does not have.
var ErrUnknownMethod = errors.New("unknown method")

// MethodID is the first four bytes of a method's payload: its class, then its index in the class.
type MethodID uint32

// Class is the protocol's class-id.
func (id MethodID) Class() uint16 { return uint16(id >> 16) }

// Index is the protocol's method-id.
func (id MethodID) Index() uint16 { return uint16(id) }

// String is a name such as "queue.declare", or numbers such as "60.999" for an unknown method.
func (id MethodID) String() string {
	if name, ok := methodNames[id]; ok {
		return name
	}
	return fmt.Sprintf("%d.%d", id.Class(), id.Index())
}

// Method is a pointer to one of the structs that gen/methods.txt lists.
type Method interface {
	// ID says which method this is.
	ID() MethodID
	// Decode sets every field from the payload of a method frame, and keeps no reference to it.
	// A shortstr must be UTF-8, except in the methods that carry content.
	Decode(payload []byte) error
	// Append appends the method as a whole frame. A shortstr is cut to 255 bytes, between
	// characters, since a reply text may quote names that are that long themselves.
	Append(buf []byte, channel uint16) []byte
}

// PeekMethod says which method a payload holds, unless it is too short to tell.
func PeekMethod(payload []byte) (MethodID, bool) {
	if len(payload) < 4 {
		return 0, false
	}
	return MethodID(binary.BigEndian.Uint32(payload)), true
}

// DecodeMethod decodes the payload of any method frame.
func DecodeMethod(payload []byte) (Method, error) {
	id, ok := PeekMethod(payload)
	if !ok {
		return nil, fmt.Errorf("method frame of %d bytes is too short to name a method", len(payload))
	}
	method := newMethod(id)
	if method == nil {
		return nil, fmt.Errorf("%w %v", ErrUnknownMethod, id)
	}
	if err := method.Decode(payload); err != nil {
		return nil, err
	}
	return method, nil
}
