package fieldtable

import (
	"encoding/binary"
	"errors"
	"iter"
	"math"
	"strconv"
)

// The type octets are RabbitMQ's, which clients follow. The specification's differ for s, l and L,
// and lack x.
const (
	TypeBool      = 't'
	TypeInt8      = 'b'
	TypeUint8     = 'B'
	TypeInt16     = 's'
	TypeUint16    = 'u'
	TypeInt32     = 'I'
	TypeUint32    = 'i'
	TypeInt64     = 'l'
	TypeFloat32   = 'f'
	TypeFloat64   = 'd'
	TypeDecimal   = 'D'
	TypeTimestamp = 'T'
	TypeText      = 'S'
	TypeBytes     = 'x'
	TypeTable     = 'F'
	TypeArray     = 'A'
	TypeVoid      = 'V'

	typeSpecInt64 = 'L' // the specification's octet, which RabbitMQ also reads
)

const (
	sized           = -1 // in place of a width: the data follows a u32 length
	sizedValueStart = 5
)

var types = [256]struct {
	name  string // empty for an octet that is no type
	width int
}{
	TypeBool:      {"bool", 1},
	TypeInt8:      {"byte", 1},
	TypeUint8:     {"unsignedbyte", 1},
	TypeInt16:     {"short", 2},
	TypeUint16:    {"unsignedshort", 2},
	TypeInt32:     {"signedint", 4},
	TypeUint32:    {"unsignedint", 4},
	TypeInt64:     {"long", 8},
	typeSpecInt64: {"long", 8},
	TypeFloat32:   {"float", 4},
	TypeFloat64:   {"double", 8},
	TypeDecimal:   {"decimal", 5},
	TypeTimestamp: {"timestamp", 8},
	TypeText:      {"longstr", sized},
	TypeBytes:     {"binary", sized},
	TypeTable:     {"table", sized},
	TypeArray:     {"array", sized},
	TypeVoid:      {"void", 0},
}

// Value is one value of a table or an array. Data is its encoding without any length prefix, and
// must be as wide as Type says. The zero Value, which Get gives for a missing field, is of no type.
type Value struct {
	Type byte
	Data []byte
}

// Text makes a longstr.
func Text(text string) Value { return Value{TypeText, []byte(text)} }

// Bool makes a bool.
func Bool(flag bool) Value {
	if flag {
		return Value{TypeBool, []byte{1}}
	}
	return Value{TypeBool, []byte{0}}
}

// Int32 makes a signedint.
func Int32(n int32) Value { return Value{TypeInt32, binary.BigEndian.AppendUint32(nil, uint32(n))} }

// Int64 makes a long.
func Int64(n int64) Value { return Value{TypeInt64, binary.BigEndian.AppendUint64(nil, uint64(n))} }

// Nested makes a value of a table.
func Nested(table Table) Value { return Value{TypeTable, table} }

// Array makes an array.
func Array(items ...Value) Value {
	var data []byte
	for _, item := range items {
		data = appendValue(data, item)
	}
	return Value{TypeArray, data}
}

// Int reads an integer of any width. A timestamp is not one.
func (v Value) Int() (int64, bool) {
	switch v.Type {
	case TypeInt8:
		return int64(int8(v.Data[0])), true
	case TypeUint8:
		return int64(v.Data[0]), true
	case TypeInt16:
		return int64(int16(binary.BigEndian.Uint16(v.Data))), true
	case TypeUint16:
		return int64(binary.BigEndian.Uint16(v.Data)), true
	case TypeInt32:
		return int64(int32(binary.BigEndian.Uint32(v.Data))), true
	case TypeUint32:
		return int64(binary.BigEndian.Uint32(v.Data)), true
	case TypeInt64, typeSpecInt64:
		return int64(binary.BigEndian.Uint64(v.Data)), true
	}
	return 0, false
}

// Number reads a whole number from whatever a client's language makes of one: an integer, a float,
// which is truncated, or decimal text. One out of range becomes the nearest in range.
func (v Value) Number() (int64, bool) {
	if n, ok := v.Int(); ok {
		return n, true
	}
	if v.Type == TypeText || v.Type == TypeBytes {
		n, err := strconv.ParseInt(string(v.Data), 10, 64)
		return n, err == nil || errors.Is(err, strconv.ErrRange)
	}
	switch f, ok := v.float(); {
	case !ok || math.IsNaN(f):
		return 0, false
	case f >= math.MaxInt64: // Go leaves such conversions to the processor
		return math.MaxInt64, true
	default:
		return int64(max(f, math.MinInt64)), true
	}
}

func (v Value) float() (float64, bool) {
	switch v.Type {
	case TypeFloat32:
		return float64(math.Float32frombits(binary.BigEndian.Uint32(v.Data))), true
	case TypeFloat64:
		return math.Float64frombits(binary.BigEndian.Uint64(v.Data)), true
	}
	return 0, false
}

// Text reads a longstr.
func (v Value) Text() ([]byte, bool) {
	if v.Type != TypeText {
		return nil, false
	}
	return v.Data, true
}

// Bool reads a bool.
func (v Value) Bool() (flag, ok bool) {
	ok = v.Type == TypeBool
	return ok && v.Data[0] != 0, ok
}

// Table reads a nested table.
func (v Value) Table() (Table, bool) {
	if v.Type != TypeTable {
		return nil, false
	}
	return v.Data, true
}

// Items yields the items of an array, and nothing for any other value.
func (v Value) Items() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for rest := v.Data; v.Type == TypeArray; {
			item, size := nextValue(rest)
			if size == 0 || !yield(item) {
				return
			}
			rest = rest[size:]
		}
	}
}

// IsVoid says whether this is the value that stands for no value.
func (v Value) IsVoid() bool { return v.Type == TypeVoid }

// TypeName is what RabbitMQ calls the type in its error texts.
func (v Value) TypeName() string { return types[v.Type].name }

// nextValue reads the value at the start of b, without looking into it. Its size is zero if there
// is none, or no valid one.
func nextValue(b []byte) (value Value, size int) {
	if len(b) == 0 || types[b[0]].name == "" {
		return Value{}, 0
	}
	start, width := 1, int64(types[b[0]].width)
	if width == sized {
		if len(b) < sizedValueStart {
			return Value{}, 0
		}
		start, width = sizedValueStart, int64(binary.BigEndian.Uint32(b[1:]))
	}
	if width > int64(len(b)-start) {
		return Value{}, 0
	}
	size = start + int(width)
	return Value{b[0], b[start:size:size]}, size
}

func appendValue(buf []byte, v Value) []byte {
	buf = append(buf, v.Type)
	if types[v.Type].width == sized {
		buf = binary.BigEndian.AppendUint32(buf, uint32(len(v.Data)))
	}
	return append(buf, v.Data...)
}
