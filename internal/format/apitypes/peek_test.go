package apitypes

import (
	"strings"
	"testing"
)

func TestBodiesAreShownInTheirForm(t *testing.T) {
	deep := strings.Repeat("[", 5000) + strings.Repeat("]", 5000)
	for payload, want := range map[string][2]string{
		`{"b":9007199254740993,"a":[1e999]}`: {"{\n  \"b\": 9007199254740993,\n  \"a\": [\n    1e999\n  ]\n}", AsJSON},
		`{"cut": "sho`:                       {`{"cut": "sho`, AsText},
		" 42 ":                               {" 42 ", AsText},
		deep:                                 {deep, AsText},
	} {
		if text, form := (&Message{Payload: payload, Encoding: "string"}).Body(); text != want[0] || form != want[1] {
			t.Errorf("%.40q is shown as %s %.80q", payload, form, text)
		}
	}
	if text, form := (&Message{Payload: "AP9h", Encoding: "base64"}).Body(); form != AsHex || !strings.HasPrefix(text, "00000000  00 ff 61 ") {
		t.Errorf("bytes are shown as %s %q", form, text)
	}
}
