package erlterm

import (
	"fmt"
	"strings"
	"testing"
)

func show(t Term) string {
	var items []string
	for _, item := range t.Items {
		items = append(items, show(item))
	}
	all := strings.Join(items, " ")
	return [...]string{Atom: "'" + t.Text + "'", String: fmt.Sprintf("%q", t.Text), Number: t.Text, Tuple: "{" + all + "}", List: "[" + all + "]", Fun: "fun"}[t.Kind]
}

func TestTermsAreReadAsErlangReadsThem(t *testing.T) {
	for text, want := range map[string]string{
		"":                                    "[]",
		"%% only a comment":                   "[]",
		"[ { rabbit, [ {a,[ ]} ] } ].\n% end": "[{'rabbit' [{'a' []}]}]",
		"[a, % b,\n\u00a0c]":                  "['a' 'c']",
		"{rabbit@host,'tlsv1.2','it\\'s'}":    "{'rabbit@host' 'tlsv1.2' 'it's'}",
		"[-1,1_000,16#FF,0.4,1.0e9].":         "[-1 1000 255 0.4 1.0e9]",
		"5672.":                               "5672",
		`["a%]" "b", ~"c", ""]`:               `["a%]b" "c" ""]`,
		`[<<16#6162:16>>, <<16#6162:16/unsigned-little, 99:8/native>>]`: `["ab" "bac"]`,
		`[<<"é"/utf8>>, <<>>, << "a", 98 >>]`:                           `["é" "" "ab"]`,
		`"\"\\\.\s\n\101\x41\x{e9}\^a\d"`:                               `"\"\\. \nAAé\x01\x7f"`,
		"#{a => 1, <<\"b\">> => #{}}":                                   `[{'a' 1} {"b" []}]`,
		"{fun m:f/3, funny, {}}":                                        "{fun 'funny' {}}",
	} {
		if got, err := Parse(text); err != nil || show(got) != want {
			t.Errorf("%s gives %s, %v; want %s", text, show(got), err, want)
		}
	}
}

func TestAMistakeIsNamedWithItsLineAndNeverQuoted(t *testing.T) {
	for text, want := range map[string]string{
		"[{a,1}\n{s3cret,2}].":  "line 2: a comma is missing, or the ] that closes what began on line 1",
		"[{a,1},\n].":           "line 2: no value follows a comma",
		"[{a,\"x\ny\"},\n{b,":   "line 3: the text ends",
		"[\n\"s3cret\\":         "line 2: the quote \" is never closed",
		"[{a, “s3cret”}]":       "straight quotes",
		"[{a, S3cret}]":         "straight quotes",
		"# s3cret\n[].":         "begin a comment with %",
		"[<<s3cret>>]":          "a binary holds text in quotes",
		"[<<65536:16>>]":        "with a size",
		"[<<1:72>>]":            "with a size",
		"[<<256>>]":             "numbers up to 255",
		"[2#s3cret]":            "BASE#DIGITS",
		"#{s3cret}":             "a => is missing",
		"[a].\n[s3cret].":       "line 2: there is more",
		strings.Repeat("[", 65): "nested more than 64 deep",
	} {
		if _, err := Parse(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "3cret") {
			t.Errorf("%q gives %v; want %q", text, err, want)
		}
	}
	if _, err := Parse(strings.Repeat("[", MaxDepth) + strings.Repeat("]", MaxDepth)); err != nil {
		t.Errorf("at the limit: %v", err)
	}
}

func FuzzCut(f *testing.F) {
	f.Add(`[{a, <<"b"/utf8, 1>>}, #{'c' => 16#f}, "\x{41}\^a", fun m:f/1] rest`)
	f.Fuzz(func(t *testing.T, text string) {
		term, rest, err := Cut(text)
		if err != nil {
			return
		}
		if alone, err := Parse(strings.TrimSuffix(text, rest)); err != nil || show(alone) != show(term) {
			t.Errorf("%q begins with %s, which alone is %s, %v", text, show(term), show(alone), err)
		}
	})
}
