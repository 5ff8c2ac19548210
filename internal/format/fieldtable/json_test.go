package fieldtable

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"strings"
	"testing"
)

func TestATableGoesToJSONAndBack(t *testing.T) {
	const text = `{"a":[1,-2.0,"値",null,[]],"big":9223372036854775807,"no":false,"t":{"k":1.0e100}}`
	var table Table
	if err := json.Unmarshal([]byte(text), &table); err != nil {
		t.Fatal(err)
	}
	if _, err := ParseTable(table); err != nil {
		t.Fatal(err)
	}
	if big, _ := table.Get("big"); !Equal(big, Int64(math.MaxInt64)) {
		t.Errorf("big is %v", big)
	}
	if again, err := json.Marshal(table); err != nil || string(again) != text {
		t.Errorf("got %s, %v", again, err)
	}
}

func TestTypesThatJSONLacks(t *testing.T) {
	table := Table(nil).With("decimal", Value{TypeDecimal, []byte{2, 0, 0, 1, 59}}).With("time", Value{TypeTimestamp, binary.BigEndian.AppendUint64(nil, 7)}).
		With("nan", Value{TypeFloat64, binary.BigEndian.AppendUint64(nil, math.Float64bits(math.NaN()))}).With("bytes", Value{TypeBytes, []byte("b")})
	if got, err := json.Marshal(table); err != nil || string(got) != `{"bytes":"b","decimal":3.15,"nan":null,"time":7}` {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestJSONThatIsNoTable(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat(`{"k":`, depth) + "1" + strings.Repeat("}", depth) }
	for text, want := range map[string]string{
		"null": "", "[]": "", nested(MaxDepth): "", nested(MaxDepth + 1): "nest more than", "[1]": "must be an object", `"x"`: "must be an object",
		`{"k":9223372036854775808}`: "does not fit", `{"k":1e999}`: "does not fit", `{"` + strings.Repeat("k", 256) + `":1}`: "longer than 255",
	} {
		var table Table
		err := json.Unmarshal([]byte(text), &table)
		if _, unsound := ParseTable(table); unsound != nil || (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s gave %v and %v, want %q", text, err, unsound, want)
		}
	}
}
