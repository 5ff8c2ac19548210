package record

import (
	"encoding/binary"
	"errors"
)

// ErrMalformed means that bytes are not the record they claim to be.
var ErrMalformed = errors.New("malformed record")

// AppendUint appends a number as an unsigned varint.
func AppendUint(b []byte, n uint64) []byte { return binary.AppendUvarint(b, n) }

// AppendUints appends several numbers.
func AppendUints(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = AppendUint(b, n)
	}
	return b
}

// AppendBool appends a flag as the number 0 or 1.
func AppendBool(b []byte, flag bool) []byte {
	if flag {
		return append(b, 1)
	}
	return append(b, 0)
}

// AppendBytes appends bytes or text behind their length.
func AppendBytes[T ~[]byte | ~string](b []byte, data T) []byte {
	return append(AppendUint(b, uint64(len(data))), data...)
}

// Reader takes fields off a payload. After the first bad field every read gives a zero value, so
// a decoder reads all of its fields and then checks once.
type Reader struct {
	rest []byte
	bad  bool
}

// NewReader reads the fields of payload. The slices that it returns point into payload.
func NewReader(payload []byte) Reader { return Reader{rest: payload} }

// Uint reads a number.
func (r *Reader) Uint() uint64 {
	if len(r.rest) > 0 && r.rest[0] < 0x80 { // as most are
		n := r.rest[0]
		r.rest = r.rest[1:]
		return uint64(n)
	}
	n, width := binary.Uvarint(r.rest)
	if width <= 0 {
		r.Fail()
		return 0
	}
	r.rest = r.rest[width:]
	return n
}

// UpTo reads a number that may not exceed limit.
func (r *Reader) UpTo(limit int) int {
	n := r.Uint()
	if n > uint64(limit) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Count reads the length of a list whose items take at least a byte each.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		r.Fail()
		return 0
	}
	return int(n)
}

// Bool reads a flag.
func (r *Reader) Bool() bool { return r.UpTo(1) == 1 }

// Take reads n bytes.
func (r *Reader) Take(n int) []byte {
	if n > len(r.rest) {
		r.Fail()
		return nil
	}
	data := r.rest[:n:n]
	r.rest = r.rest[n:]
	return data
}

// Bytes reads what AppendBytes wrote.
func (r *Reader) Bytes() []byte { return r.Take(r.Count()) }

// Text reads what AppendBytes wrote, as a copy.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Len is the number of bytes left.
func (r *Reader) Len() int { return len(r.rest) }

// Fail marks the payload as malformed.
func (r *Reader) Fail() { r.rest, r.bad = nil, true }

// Done returns ErrMalformed unless every field was valid and nothing is left over.
func (r *Reader) Done() error {
	if r.bad || len(r.rest) > 0 {
		return ErrMalformed
	}
	return nil
}
