package fieldtable

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"unicode/utf8"
)

// MaxDepth is how deep tables and arrays may nest. The outermost table is at depth one.
const MaxDepth = 64

var (
	errTooDeep       = fmt.Errorf("tables and arrays nest more than %d deep", MaxDepth)
	errValueCutShort = errors.New("value is cut short")
	errNameCutShort  = errors.New("table ends within a field's name")
)

// Table is a field table as it is on the wire, less its length prefix, so that every value keeps
// its type and a lookup allocates nothing. It is fields end to end:
//
//	+---------------+---------+--------------------------------+------+
//	| name shortstr | type u8 | length u32, for S, x, F and A  | data |
//	+---------------+---------+--------------------------------+------+
//
// An array is the same without the names. nil is the empty table. Only Append changes a table.
type Table []byte

// ParseTable checks that b is a table, all the way down, and returns it without copying.
func ParseTable(b []byte) (Table, error) {
	if name, err := checkTable(b, 1); err != nil {
		if name == nil {
			return nil, err
		}
		return nil, fmt.Errorf("table field %q: %w", string(name), err)
	}
	return b, nil
}

// checkTable returns an error with the name of the field that it lies in, if that could be read.
func checkTable(b []byte, depth int) (name []byte, err error) {
	if depth > MaxDepth {
		return nil, errTooDeep
	}
	for len(b) > 0 {
		nameEnd := 1 + int(b[0])
		if nameEnd > len(b) {
			return nil, errNameCutShort
		}
		size, err := checkValue(b[nameEnd:], depth)
		if err != nil {
			return b[1:nameEnd], err
		}
		b = b[nameEnd+size:]
	}
	return nil, nil
}

func checkArray(b []byte, depth int) error {
	if depth > MaxDepth {
		return errTooDeep
	}
	for len(b) > 0 {
		size, err := checkValue(b, depth)
		if err != nil {
			return err
		}
		b = b[size:]
	}
	return nil
}

// checkValue checks the value at the start of b, which lies in a table or array at depth.
func checkValue(b []byte, depth int) (size int, err error) {
	value, size := nextValue(b)
	switch {
	case size == 0 && len(b) > 0 && types[b[0]].name == "":
		err = fmt.Errorf("unknown value type %q", b[0])
	case size == 0:
		err = errValueCutShort
	case value.Type == TypeTable:
		_, err = checkTable(value.Data, depth+1)
	case value.Type == TypeArray:
		err = checkArray(value.Data, depth+1)
	}
	return size, err
}

// next reads the first field. Its size is zero if there is none, or no valid one.
func (t Table) next() (name []byte, value Value, size int) {
	if len(t) == 0 || int(t[0]) >= len(t) {
		return nil, Value{}, 0
	}
	nameEnd := 1 + int(t[0])
	value, size = nextValue(t[nameEnd:])
	if size == 0 {
		return nil, Value{}, 0
	}
	return t[1:nameEnd:nameEnd], value, nameEnd + size
}

// All yields the fields in wire order. Names and values point into the table.
func (t Table) All() iter.Seq2[[]byte, Value] {
	return func(yield func([]byte, Value) bool) {
		for rest := t; ; {
			name, value, size := rest.next()
			if size == 0 || !yield(name, value) {
				return
			}
			rest = rest[size:]
		}
	}
}

// Get finds the first field of that name.
func (t Table) Get(name string) (Value, bool) {
	for field, value := range t.All() {
		if string(field) == name {
			return value, true
		}
	}
	return Value{}, false
}

// With returns a copy in which name occurs once and has value: in its first place, or else last.
func (t Table) With(name string, value Value) Table {
	name = ClipShortstr(name)
	out := make(Table, 0, len(t)+1+len(name)+sizedValueStart+len(value.Data))
	placed := false
	for field, old := range t.All() {
		if string(field) != name {
			out = appendField(out, field, old)
		} else if !placed {
			out, placed = appendField(out, name, value), true
		}
	}
	if !placed {
		out = appendField(out, name, value)
	}
	return out
}

// Without returns a copy that has no field of that name.
func (t Table) Without(name string) Table {
	out := make(Table, 0, len(t))
	for field, value := range t.All() {
		if string(field) != name {
			out = appendField(out, field, value)
		}
	}
	return out
}

func appendField[T string | []byte](t Table, name T, value Value) Table {
	return appendValue(append(append(t, byte(len(name))), name...), value)
}

// Append adds a field at the end, in place, even if another has the same name. The name has at most 255 bytes.
func (t Table) Append(name []byte, value Value) Table { return appendField(t, name, value) }

// AppendShortstr appends text behind a one-byte length, cut between characters if it does not fit.
func AppendShortstr(buf []byte, text string) []byte {
	text = ClipShortstr(text)
	return append(append(buf, byte(len(text))), text...)
}

// ClipShortstr cuts text to fit a shortstr. Clients decode those as UTF-8, and some fail on half a character.
func ClipShortstr(text string) string {
	if len(text) <= math.MaxUint8 {
		return text
	}
	end := math.MaxUint8
	for end > math.MaxUint8-(utf8.UTFMax-1) && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}
