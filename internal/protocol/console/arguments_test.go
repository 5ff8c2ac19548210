package console

import (
	"encoding/json"
	"testing"
)

func FuzzArguments(f *testing.F) {
	f.Add("x-max-length = 5\r\nname = a = b\nlist = [1, \"2\"]")
	f.Add(`{"a": null}`)
	f.Fuzz(func(t *testing.T, typed string) {
		values, err := (&input{Value: typed}).arguments()
		if _, unfit := json.Marshal(values); err == nil && unfit != nil {
			t.Fatalf("%s is no JSON: %v", values, unfit)
		}
	})
}
