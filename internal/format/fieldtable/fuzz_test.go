package fieldtable

import (
	"bytes"
	"encoding/json"
	"testing"
)

func FuzzJSON(f *testing.F) {
	every, _ := json.Marshal(everyType())
	f.Add(every)
	f.Add([]byte(`{"a":[1,-0.0,1e300,"\u00e9",null,{"b":true}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var table, again Table
		if json.Unmarshal(text, &table) != nil {
			return
		}
		if _, err := ParseTable(table); err != nil {
			t.Fatal(err)
		}
		written, err := json.Marshal(table)
		if err != nil || json.Unmarshal(written, &again) != nil || !bytes.Equal(again, table) {
			t.Fatalf("%q is written as %s, %v, and comes back as %q", table, written, err, again)
		}
	})
}
