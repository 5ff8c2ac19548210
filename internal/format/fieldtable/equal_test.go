package fieldtable

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func double(f float64) Value {
	return Value{TypeFloat64, binary.BigEndian.AppendUint64(nil, math.Float64bits(f))}
}
func single(f float32) Value {
	return Value{TypeFloat32, binary.BigEndian.AppendUint32(nil, math.Float32bits(f))}
}

func TestValuesAreEqualWithinAGroupAndNotAcross(t *testing.T) {
	one, void := Int32(1), Value{Type: TypeVoid}
	nested := func(fields ...field) Value { return Nested(tableOf(fields...)) }
	groups := [][]Value{
		{one, Int64(1), {'b', []byte{1}}, {'u', []byte{0, 1}}, {'L', Int64(1).Data}, single(1), double(1)},
		{Int32(0), double(0), double(math.Copysign(0, -1))},
		{Int64(-1), {'b', []byte{0xff}}, double(-1)},
		{Int32(255), {'B', []byte{0xff}}},
		{single(1.5), double(1.5)},
		{single(0.1)}, {double(0.1)},
		{Int64(1 << 53), double(1 << 53)}, {Int64(1<<53 + 1)},
		{Int64(math.MinInt64), double(-1 << 63)}, {Int64(math.MaxInt64)}, {double(1 << 63)},
		{double(math.Inf(1)), single(float32(math.Inf(1)))},
		{double(math.NaN()), {'f', []byte{0xff, 0xff, 0xff, 0xff}}},
		{{'T', Int64(1).Data}}, {{'D', []byte{0, 0, 0, 0, 1}}},
		{Bool(true), {'t', []byte{2}}}, {Bool(false)},
		{Text("1"), {'x', []byte("1")}}, {Text("")}, {void},
		{Array()}, {Array(Array())}, {Array(Array(), one)}, {Array(Array(one))},
		{Array(one, void), Array(double(1), void)}, {Array(void, one)},
		{nested()},
		{nested(field{"a", one}, field{"b", void}), nested(field{"b", void}, field{"a", Int64(1)})},
		{nested(field{"a", one}, field{"a", void})}, {nested(field{"a", void}, field{"a", one})},
		{nested(field{"a", nested()}, field{"b", one})}, {nested(field{"a", nested(field{"b", one})})},
	}
	for i, group := range groups {
		for j, others := range groups {
			for _, a := range group {
				for _, b := range others {
					if Equal(a, b) != (i == j) {
						t.Errorf("%s %v equals %s %v: %t", a.TypeName(), a, b.TypeName(), b, i != j)
					}
					checkEquality(t, a, b)
				}
			}
		}
	}
	if key := Table(nil).Canonical(); key != "" {
		t.Errorf("the empty table has key %q", key)
	}
}

func TestKeyIgnoresOrderAndWidthAndNothingElse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := Nested(tables(3).Draw(t, "table"))
		checkEquality(t, a, reworded(t, a))
		checkEquality(t, a, Nested(Table(a.Data).With(fieldNames.Draw(t, "name"), values(1).Draw(t, "value"))))
	})
}

// reworded shuffles the fields and widens the numbers, at every depth.
func reworded(t *rapid.T, v Value) Value {
	if n, ok := v.Int(); ok {
		return Int64(n)
	}
	if f, ok := v.float(); ok {
		return double(f)
	}
	if table, ok := v.Table(); ok {
		fields := rapid.Permutation(fieldsOf(table)).Draw(t, "order")
		for i := range fields {
			fields[i].value = reworded(t, fields[i].value)
		}
		return Nested(tableOf(fields...))
	}
	if items := v.Items(); v.Type == TypeArray {
		var list []Value
		for item := range items {
			list = append(list, reworded(t, item))
		}
		return Array(list...)
	}
	return v
}

func checkEquality(t rapid.TB, a, b Value) {
	want, sameKey := plainlyEqual(a, b), tableOf(field{"k", a}).Canonical() == tableOf(field{"k", b}).Canonical()
	if Equal(a, b) != want || sameKey != want {
		t.Fatalf("%v and %v: Equal %t, same key %t, want %t", a, b, Equal(a, b), sameKey, want)
	}
}

// plainlyEqual is Equal's rule, written the slow and obvious way.
func plainlyEqual(a, b Value) bool {
	isString := func(v Value) bool { return v.Type == TypeText || v.Type == TypeBytes }
	switch {
	case exactNumber(a) != "":
		return exactNumber(a) == exactNumber(b)
	case a.Type != b.Type && (!isString(a) || !isString(b)):
		return false
	case a.Type == TypeBool:
		return (a.Data[0] == 0) == (b.Data[0] == 0)
	case a.Type == TypeArray:
		x, y := a.Items(), b.Items()
		return slices.EqualFunc(slices.Collect(x), slices.Collect(y), plainlyEqual)
	case a.Type == TypeTable:
		sorted := func(v Value) []field {
			return slices.SortedStableFunc(slices.Values(fieldsOf(v.Data)), func(x, y field) int { return strings.Compare(x.name, y.name) })
		}
		return slices.EqualFunc(sorted(a), sorted(b), func(x, y field) bool { return x.name == y.name && plainlyEqual(x.value, y.value) })
	}
	return bytes.Equal(a.Data, b.Data)
}

func exactNumber(v Value) string {
	if n, ok := v.Int(); ok {
		return big.NewRat(n, 1).String()
	}
	f, ok := v.float()
	if !ok {
		return ""
	}
	if exact := new(big.Rat).SetFloat64(f); exact != nil {
		return exact.String()
	}
	return v.String()
}
