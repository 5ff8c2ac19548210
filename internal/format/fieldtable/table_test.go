package fieldtable

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

type field struct {
	name  string
	value Value
}

// tableOf keeps repeated names, which With would not.
func tableOf(fields ...field) (table Table) {
	for _, f := range fields {
		table = appendField(table, f.name, f.value)
	}
	return table
}

func fieldsOf(table Table) (fields []field) {
	for name, value := range table.All() {
		fields = append(fields, field{string(name), value})
	}
	return fields
}

var fieldNames = rapid.SampledFrom([]string{"", "a", "b", "ab", "\x00", strings.Repeat("n", 255)})

func tables(depth int) *rapid.Generator[Table] {
	return rapid.Custom(func(t *rapid.T) Table {
		fields := make([]field, rapid.IntRange(0, 4).Draw(t, "fields"))
		for i := range fields {
			fields[i] = field{fieldNames.Draw(t, "name"), values(depth-1).Draw(t, "value")}
		}
		return tableOf(fields...)
	})
}

func values(depth int) *rapid.Generator[Value] {
	return rapid.Custom(func(t *rapid.T) Value {
		octet := rapid.SampledFrom([]byte("FASxtbBsuIilLfdDTV")).Draw(t, "type")
		switch width := types[octet].width; {
		case width != sized:
			return Value{octet, rapid.SliceOfN(rapid.Byte(), width, width).Draw(t, "data")}
		case depth == 0:
			return Value{Type: octet}
		case octet == TypeTable:
			return Nested(tables(depth).Draw(t, "table"))
		case octet == TypeArray:
			return Array(rapid.SliceOfN(values(depth-1), 0, 3).Draw(t, "items")...)
		}
		return Value{octet, rapid.SliceOf(rapid.Byte()).Draw(t, "data")}
	})
}

func TestBadTableIsRefused(t *testing.T) {
	for table, want := range map[string]string{
		"\x02a":                           "table ends within a field's name",
		"\x01a":                           `table field "a": value is cut short`,
		"\x01aI\x00\x00\x00":              `table field "a": value is cut short`,
		"\x01aS\x00\x00":                  `table field "a": value is cut short`,
		"\x01aS\xff\xff\xff\xff":          `table field "a": value is cut short`,
		"\x01aV\x01\nU\x00\x00":           `table field "\n": unknown value type 'U'`,
		"\x01aA\x00\x00\x00\x01t\x00V":    `table field "a": value is cut short`,
		"\x01aF\x00\x00\x00\x03\x01b\x00": `table field "a": unknown value type '\x00'`,
	} {
		_, err := ParseTable([]byte(table))
		wantError(t, err, want)
	}
}

func TestNestingStopsAtMaxDepth(t *testing.T) {
	for name, wrap := range map[string]func(Value) Value{
		"tables": func(v Value) Value { return Nested(tableOf(field{"in", v})) },
		"arrays": func(v Value) Value { return Array(v) },
	} {
		value := Bool(true)
		for range MaxDepth - 1 {
			value = wrap(value)
		}
		if _, err := ParseTable(tableOf(field{"a", value})); err != nil {
			t.Errorf("%s at the limit: %v", name, err)
		}
		_, err := ParseTable(tableOf(field{"a", wrap(value)}))
		wantError(t, err, `table field "a": tables and arrays nest more than 64 deep`)
	}
}

func TestEditsMatchThoseOfAListOfFields(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table, name, value := tables(3).Draw(t, "table"), fieldNames.Draw(t, "name"), values(2).Draw(t, "value")
		if _, err := ParseTable(table); err != nil {
			t.Fatal(err)
		}
		original, fields := slices.Clone(table), fieldsOf(table)
		named := func(f field) bool { return f.name == name }

		first := slices.IndexFunc(fields, named)
		got, found := table.Get(name)
		if found != (first >= 0) || found && (got.Type != fields[first].value.Type || !bytes.Equal(got.Data, fields[first].value.Data)) {
			t.Fatalf("Get gives %v, %t", got, found)
		}
		if first < 0 {
			first = len(fields)
		}
		others := slices.DeleteFunc(fields, named)
		without, with := table.Without(name), table.With(name, value)
		if !bytes.Equal(without, tableOf(others...)) {
			t.Fatalf("Without gives %q", without)
		}
		if !bytes.Equal(with, tableOf(slices.Insert(others, first, field{name, value})...)) {
			t.Fatalf("With gives %q", with)
		}
		clear(with)
		clear(without)
		if !bytes.Equal(table, original) {
			t.Fatal("an edit shares bytes with the original")
		}
	})
}

func FuzzTable(f *testing.F) {
	f.Add([]byte(everyType()), []byte(everyType().Without("void")))
	f.Add([]byte("\x01ab\x01\x01bV"), []byte("\x01bV\x01af\x3f\x80\x00\x00"))
	f.Fuzz(func(t *testing.T, a, b []byte) {
		fields := fieldsOf(a) // even a table that nobody checked is safe to walk
		table, err := ParseTable(a)
		if err != nil {
			return
		}
		if again := tableOf(fields...); !bytes.Equal(again, table) {
			t.Fatalf("its fields encode as %q", again)
		}
		if printed := Nested(table).String(); strings.Contains(printed, "\n") {
			t.Fatalf("prints on more than one line: %q", printed)
		}
		if other, err := ParseTable(b); err == nil {
			checkEquality(t, Nested(table), Nested(other))
		}
	})
}

func BenchmarkCanonical(b *testing.B) {
	for _, n := range []int{4, 1000, 100_000} {
		fields := make([]field, n)
		for i := range fields {
			fields[i] = field{fmt.Sprint(i * 7919 % n), Int32(int32(i))}
		}
		table := tableOf(fields...)
		b.Run(fmt.Sprint(n, " fields"), func(b *testing.B) {
			for b.Loop() {
				table.Canonical()
			}
		})
	}
}
