package termsafe

import (
	"encoding/json"
	"testing"
)

func TestOnlyWhatActsOnATerminalIsEscaped(t *testing.T) {
	for text, want := range map[string]string{
		`^amq\.gen "é" 兎 👩‍🔬 �`: `^amq\.gen "é" 兎 👩‍🔬 �`,
		"a\tb\r\n":              `a\tb\r\n`,
		"\x1b[2J\x00\x7f":       `\x1b[2J\x00\x7f`,
		"\u009b\u202e\u2028":    `\u009b\u202e\u2028`,
		"\x9b\xff\xc3":          `\x9b\xff\xc3`,
	} {
		if got := Line(text); got != want {
			t.Errorf("Line(%q) is %q, not %q", text, got, want)
		}
	}
	if got := Text("a\tb\r\n"); got != "a\tb\\r\n" {
		t.Errorf("Text gives %q", got)
	}
}

func TestJSONReadsBackExactly(t *testing.T) {
	const text = "<é>\x1b\x7f\u009b\u202e"
	got, err := JSON(text)
	var back string
	if err != nil || got != `"<é>\u001b\u007f\u009b\u202e"` || json.Unmarshal([]byte(got), &back) != nil || back != text {
		t.Errorf("it gives %q, %v, which reads as %q", got, err, back)
	}
}
