package fieldtable

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"slices"
)

// Equal says whether two values mean the same, however a client's language chose to encode them.
//
// Integers and floats compare by exact value, and NaN equals itself. A longstr equals a byte array
// of the same bytes. Tables compare as their Canonical does, and arrays item by item. A decimal or
// a timestamp equals only the same one. Only tables and arrays cost an allocation.
func Equal(a, b Value) bool {
	switch {
	case a.Type == b.Type && bytes.Equal(a.Data, b.Data):
		return true
	case a.Type == TypeTable || a.Type == TypeArray:
		return a.Type == b.Type && bytes.Equal(appendCanonical(nil, a), appendCanonical(nil, b))
	}
	x, y := meaningOf(a), meaningOf(b)
	return x.kind == y.kind && x.bits == y.bits && bytes.Equal(x.data, y.data)
}

// Canonical is a key that two tables share exactly when they have the same names with Equal values,
// in any order. Fields that repeat a name keep their order, since Get can tell them apart. The key
// of an empty table is empty. It is for use in memory, and is not a stored format.
func (t Table) Canonical() string { return string(appendCanonicalFields(nil, t)) }

// meaning is a scalar value in a normal form, in which equal values of different widths and types are the same.
type meaning struct {
	kind byte // the type that stands for all those that can hold the value
	bits uint64
	data []byte
}

func meaningOf(v Value) meaning {
	if n, ok := v.Int(); ok {
		return meaning{kind: TypeInt64, bits: uint64(n)}
	}
	if f, ok := v.float(); ok {
		return meaningOfFloat(f)
	}
	switch v.Type {
	case TypeBool:
		return meaning{kind: TypeBool, bits: uint64(min(v.Data[0], 1))}
	case TypeBytes:
		return meaning{kind: TypeText, data: v.Data}
	}
	return meaning{kind: v.Type, data: v.Data}
}

// meaningOfFloat turns whole floats into integers. The other way round would lose digits.
func meaningOfFloat(f float64) meaning {
	if f == math.Trunc(f) && f >= -1<<63 && f < 1<<63 {
		return meaning{kind: TypeInt64, bits: uint64(int64(f))}
	}
	if math.IsNaN(f) {
		f = math.NaN()
	}
	return meaning{kind: TypeFloat64, bits: math.Float64bits(f)}
}

// endOfKey closes a table or an array in a key. It is no type, so no item begins with it.
const endOfKey = 0

func appendCanonical(key []byte, v Value) []byte {
	switch v.Type {
	case TypeTable:
		return append(appendCanonicalFields(append(key, TypeTable), v.Data), endOfKey)
	case TypeArray:
		key = append(key, TypeArray)
		for item := range v.Items() {
			key = appendCanonical(key, item)
		}
		return append(key, endOfKey)
	}
	m := meaningOf(v)
	key = binary.AppendUvarint(append(key, m.kind), m.bits)
	return append(binary.AppendUvarint(key, uint64(len(m.data))), m.data...)
}

func appendCanonicalFields(key []byte, t Table) []byte {
	var starts []int
	for at := 0; ; {
		_, _, size := t[at:].next()
		if size == 0 {
			break
		}
		starts = append(starts, at)
		at += size
	}
	nameAt := func(at int) []byte { return t[at+1:][:t[at]] }
	slices.SortFunc(starts, func(a, b int) int { return cmp.Or(bytes.Compare(nameAt(a), nameAt(b)), a-b) })
	for _, at := range starts {
		name, value, _ := t[at:].next()
		key = append(append(appendCanonical(key, value), byte(len(name))), name...)
	}
	return key
}
