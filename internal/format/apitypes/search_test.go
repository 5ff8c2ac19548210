package apitypes

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestASearchPassesOverSpacesOnlyBetweenTheTokensOfJSON(t *testing.T) {
	const order = `{"total":12.50,"name":"a b","tags":["x,y","q\":1"],"n" : 1250}`
	for _, c := range []struct{ body, text, want string }{
		{order, `"total": 12.50`, `"total":12.50`},
		{order, "  \"total\": 12.50,\n  \"name\": \"a b\"", `"total":12.50,"name":"a b"`},
		{order, `"n": 1250 }`, `"n" : 1250}`},
		{order, `a b`, `a b`},
		{order, `"total": 12.5 `, ""},
		{order, `"n": 12 50`, ""},
		{order, `"name": "a  b"`, ""},
		{order, `"name": "ab"`, ""},
		{order, `x, y`, ""},
		{order, `": 1"`, ""},
		{order, `"n":1250`, ""},
		{`total:12`, `total: 12`, ""},
		{`{"total":12`, `"total": 12`, ""},
		{`[1,2]`, ` `, ""},
	} {
		search, got := NewSearch(c.text), ""
		for from, to := range search.SpansInBody([]byte(c.body)) {
			got += c.body[from:to]
		}
		if got != c.want || search.InBody([]byte(c.body)) != (c.want != "") {
			t.Errorf("%q in %s finds %q, want %q", c.text, c.body, got, c.want)
		}
	}
}

func anyJSON(t *rapid.T, depth int) any {
	text := rapid.StringOfN(rapid.RuneFrom([]rune(`a1 ,:"\{]é`)), 0, 5, -1)
	switch kind := rapid.IntRange(0, 3).Draw(t, "kind"); {
	case depth == 0 || depth < 3 && kind == 0:
		return map[string]any{text.Draw(t, "name"): anyJSON(t, depth+1), text.Draw(t, "name"): anyJSON(t, depth+1)}
	case depth < 3 && kind == 1:
		return []any{anyJSON(t, depth+1), anyJSON(t, depth+1)}
	case kind == 2:
		return rapid.IntRange(-20, 200).Draw(t, "number")
	}
	return text.Draw(t, "text")
}

func TestWhatIsCopiedFromTheIndentedBodyFindsIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		body, _ := json.Marshal(anyJSON(t, 0))
		shown, _ := (&Message{Payload: string(body)}).Body()
		from := rapid.IntRange(0, len(shown)-1).Draw(t, "from")
		copied := shown[from:rapid.IntRange(from+1, len(shown)).Draw(t, "to")]
		copied = strings.ReplaceAll(copied, "\n", rapid.SampledFrom([]string{"\n", " ", "\r\n"}).Draw(t, "line break"))
		if strings.TrimSpace(copied) != "" && !NewSearch(copied).InBody(body) {
			t.Fatalf("%q is not found in %s", copied, body)
		}
	})
}
