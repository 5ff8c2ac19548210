package routing

import (
	"strings"
	"testing"
)

func FuzzTopic(f *testing.F) {
	f.Add("a.*.#", "#.b", "a.b")
	f.Add("", "#..*", ".")
	f.Fuzz(func(t *testing.T, pattern, other, key string) {
		if strings.Count(pattern, "#") > 4 || strings.Count(key, ".") > 16 {
			t.Skip("the naive matcher is exponential")
		}
		m, gone := matcherOf(t, "topic"), &Binding[int]{Key: other}
		m.Bind(gone)
		m.Bind(&Binding[int]{Key: pattern})
		m.Unbind(gone)
		found := m.Match(nil, []byte(key), nil, new(Scratch[int]))
		if want := naiveTopic(words(pattern), words(key)); len(found) > 1 || (len(found) == 1) != want {
			t.Fatalf("%d matches, want %v", len(found), want)
		}
	})
}
