package fieldtable

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"
)

// examples has every type. Its names and texts are those of RabbitMQ 4.2's error messages.
var examples = []struct {
	encoded, typeName, printed string
	readAs                     string
}{
	{"t\x02", "bool", "true", "Bool true"},
	{"t\x00", "bool", "false", "Bool false"},
	{"b\xff", "byte", "-1", "Int -1"},
	{"B\xff", "unsignedbyte", "255", "Int 255"},
	{"s\xfe\xd4", "short", "-300", "Int -300"},
	{"u\xff\xff", "unsignedshort", "65535", "Int 65535"},
	{"I\xff\xfe\xee\x90", "signedint", "-70000", "Int -70000"},
	{"i\xff\xff\xff\xff", "unsignedint", "4294967295", "Int 4294967295"},
	{"l\xff\xff\xff\x00\x00\x00\x00\x00", "long", "-1099511627776", "Int -1099511627776"},
	{"L\xff\xff\xff\xff\xff\xff\xff\xff", "long", "-1", "Int -1"},
	{"f\x3d\xcc\xcc\xcd", "float", "0.10000000149011612", ""},
	{"d\xfe\x4d\xdd\x4b\xaa\x00\x93\x03", "double", "-2.5e300", ""},
	{"D\x02\x00\x00\x30\x39", "decimal", "{2,12345}", ""},
	{"T\x00\x00\x00\x00\x00\x00\x00\x11", "timestamp", "17", ""},
	{"S\x00\x00\x00\x09うさぎ", "longstr", "うさぎ", "Text うさぎ"},
	{"x\x00\x00\x00\x02ab", "binary", "ab", ""},
	{"F\x00\x00\x00\x0b\x01ab\xff\x01tF\x00\x00\x00\x00", "table", `[{<<"a">>,byte,-1},{<<"t">>,table,[]}]`, "Table 2"},
	{"A\x00\x00\x00\x0fS\x00\x00\x00\x02éS\x00\x00\x00\x03a\nb", "array", `[{longstr,<<"é"/utf8>>},{longstr,<<"a\nb">>}]`, "Array 2"},
	{"A\x00\x00\x00\x0dS\x00\x00\x00\x00x\x00\x00\x00\x02\x00\xffV", "array", `[{longstr,<<>>},{binary,<<0,255>>},{void,undefined}]`, "Array 3"},
	{"V", "void", "undefined", "Void"},
}

func everyType() (table Table) {
	for _, example := range examples {
		table = append(AppendShortstr(table, example.typeName), example.encoded...)
	}
	return table
}

// readAs lists every accessor that accepts the value, with what it gives.
func readAs(v Value) (got string) {
	if flag, ok := v.Bool(); ok {
		got += fmt.Sprint("Bool ", flag)
	}
	if n, ok := v.Int(); ok {
		got += fmt.Sprint("Int ", n)
	}
	if text, ok := v.Text(); ok {
		got += "Text " + string(text)
	}
	if table, ok := v.Table(); ok {
		got += fmt.Sprint("Table ", len(fieldsOf(table)))
	}
	if items := v.Items(); v.Type == TypeArray || slices.Collect(items) != nil {
		got += fmt.Sprint("Array ", len(slices.Collect(items)))
	}
	if v.IsVoid() {
		got += "Void"
	}
	return got
}

func TestEveryTypeIsReadAndPrintedAsRabbitMQDoes(t *testing.T) {
	table, err := ParseTable(everyType())
	fields := fieldsOf(table)
	if err != nil || len(fields) != len(examples) {
		t.Fatalf("%d fields, error %v", len(fields), err)
	}
	for i, want := range examples {
		if v := fields[i].value; v.TypeName() != want.typeName || v.String() != want.printed || readAs(v) != want.readAs {
			t.Errorf("%q is the %s %v, read as %q", want.encoded, v.TypeName(), v, readAs(v))
		}
	}
}

func TestMissingValueIsOfNoType(t *testing.T) {
	if v, found := Table(nil).Get("a"); found || readAs(v) != "" || Equal(v, Value{Type: TypeVoid}) {
		t.Errorf("found: %t, read as %q", found, readAs(v))
	}
}

func TestFloatsPrintAsErlangPrintsThem(t *testing.T) {
	for f, want := range map[float64]string{
		1: "1.0", 100: "100.0", 1000: "1.0e3", 1500: "1.5e3", 12345.678: "12345.678", 0.0001: "0.0001", 0.00012: "1.2e-4",
		1<<53 - 1: "9007199254740991.0", 1 << 53: "9.007199254740992e15", math.Inf(-1): "-Inf",
	} {
		if got := double(f).String(); got != want {
			t.Errorf("%v prints as %s, want %s", f, got, want)
		}
	}
}

func TestConstructors(t *testing.T) {
	got := Array(Text("a"), Bool(true), Int32(-2), Int64(3), Nested(Table("\x01kV")), Array())
	want := "S\x00\x00\x00\x01a" + "t\x01" + "I\xff\xff\xff\xfe" + "l\x00\x00\x00\x00\x00\x00\x00\x03" + "F\x00\x00\x00\x03\x01kV" + "A\x00\x00\x00\x00"
	if got.Type != 'A' || !bytes.Equal(got.Data, []byte(want)) {
		t.Errorf("got %c %q", got.Type, got.Data)
	}
}
