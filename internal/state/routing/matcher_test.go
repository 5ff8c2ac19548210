package routing

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

func matcherOf(t interface{ Fatalf(string, ...any) }, name string) Matcher[int] {
	kind, err := TypeOf[int](name, nil)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return kind.New()
}

func naiveTopic(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return naiveTopic(pattern[1:], key) || len(key) > 0 && naiveTopic(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && naiveTopic(pattern[1:], key[1:])
}

func TestMatchersAgreeWithNaiveOnes(t *testing.T) {
	word := rapid.SampledFrom([]string{"a", "b", "*", "#", "c", "", "a*", "\x00a", "7 bytes", "8 bytes!", "one long word", "two long word"})
	dotted := rapid.Map(rapid.SliceOfN(word, 0, 5), func(w []string) string { return strings.Join(w, ".") })
	for name, naive := range map[string]func(pattern, key string) bool{
		"direct":  func(pattern, key string) bool { return pattern == key },
		"topic":   func(pattern, key string) bool { return naiveTopic(words(pattern), words(key)) },
		"fanout":  func(string, string) bool { return true },
		"headers": func(string, string) bool { return true },
	} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			m, bound, next := matcherOf(t, name), map[int]*Binding[int]{}, 0
			var scratch Scratch[int]
			bind := func(t *rapid.T) {
				next++
				bound[next] = &Binding[int]{Key: dotted.Draw(t, "pattern"), Destination: next}
				m.Bind(bound[next])
			}
			t.Repeat(map[string]func(*rapid.T){
				"bind": bind, "bind more": bind,
				"unbind": func(t *rapid.T) {
					if len(bound) == 0 {
						t.Skip()
					}
					id := rapid.SampledFrom(slices.Sorted(maps.Keys(bound))).Draw(t, "id")
					m.Unbind(bound[id])
					delete(bound, id)
				},
				"": func(t *rapid.T) {
					key, want := dotted.Draw(t, "key"), []int{}
					for _, id := range slices.Sorted(maps.Keys(bound)) {
						if naive(bound[id].Key, key) {
							want = append(want, id)
						}
					}
					got := m.Match(nil, []byte(key), nil, &scratch)
					slices.Sort(got)
					if !slices.Equal(got, want) {
						t.Fatalf("%q matched %v, want %v", key, got, want)
					}
				},
			})
			for _, id := range slices.Sorted(maps.Keys(bound)) {
				m.Unbind(bound[id])
			}
			if trie, ok := m.(*topic[int]); ok && !trie.root.unused() {
				t.Fatal("the trie kept nodes after its last unbind")
			}
			if keys, ok := m.(direct[int]); ok && len(keys) > 0 {
				t.Fatal("keys were kept after their last unbind")
			}
		}))
	}
}

func TestTopicPatterns(t *testing.T) {
	for _, c := range []struct {
		pattern      string
		hits, misses []string
	}{
		{"order.*.us", []string{"order.created.us", "order..us"}, []string{"order.us", "order.a.b.us"}},
		{"logs.#", []string{"logs", "logs.", "logs.a.b"}, []string{"logsx", "a.logs"}},
		{"#.a.#.b.#", []string{"a.b", "x.a.a.y.b.z"}, []string{"b.a"}},
		{"#", []string{"", "a", "."}, nil},
		{"*", []string{"a", "#"}, []string{"", "."}},
		{"", []string{""}, []string{"a", "."}},
		{"a*.b#", []string{"a*.b#"}, []string{"ax.b", "a.b"}},
	} {
		m := matcherOf(t, "topic")
		m.Bind(&Binding[int]{Key: c.pattern})
		for _, key := range slices.Concat(c.hits, c.misses) {
			got := len(m.Match(nil, []byte(key), nil, new(Scratch[int]))) == 1
			if want := slices.Contains(c.hits, key); got != want {
				t.Errorf("%q against %q: matched is %v", c.pattern, key, got)
			}
		}
	}
}

func TestTopicWithManySiblings(t *testing.T) {
	m, bound := matcherOf(t, "topic"), map[int]*Binding[int]{}
	wordFor := func(n int) string { return strings.Repeat("w", n%9) + strconv.Itoa(n) }
	random := rand.New(rand.NewPCG(1, 1))
	var scratch Scratch[int]
	for range 20_000 {
		n := random.IntN(500)
		got := m.Match(nil, []byte(wordFor(n)), nil, &scratch)
		b := bound[n]
		if b == nil && len(got) > 0 || b != nil && !slices.Equal(got, []int{n}) {
			t.Fatalf("%q matched %v, and its binding is %v", wordFor(n), got, b)
		}
		if b == nil {
			bound[n] = &Binding[int]{Key: wordFor(n), Destination: n}
			m.Bind(bound[n])
		} else {
			m.Unbind(b)
			delete(bound, n)
		}
	}
}

// A matcher that backtracks would not finish this.
func TestTopicIsPolynomial(t *testing.T) {
	m := matcherOf(t, "topic")
	m.Bind(&Binding[int]{Key: strings.Repeat("#.", 120) + "z", Destination: 1})
	m.Bind(&Binding[int]{Key: strings.Repeat("#.a.", 60) + "z", Destination: 2})
	m.Bind(&Binding[int]{Key: strings.Repeat("#.*.", 60) + "#", Destination: 3})
	if got := m.Match(nil, []byte(strings.Repeat("a.", 127)+"a"), nil, new(Scratch[int])); !slices.Equal(got, []int{3}) {
		t.Errorf("matched %v, want only 3", got)
	}
}

func TestMatchAllocatesNothing(t *testing.T) {
	long := strings.Repeat("w", 100)
	key, fields := []byte("a."+long+".c"), table("n", fieldtable.Int64(1))
	for _, kind := range types[int]() {
		kind, err := TypeOf[int](kind.Name, table(DelayedType, "topic"))
		if err != nil {
			t.Fatal(err)
		}
		m := kind.New()
		for _, pattern := range []string{string(key), "a.x.c", "#.c", "a.*.#"} {
			m.Bind(&Binding[int]{Key: pattern, Arguments: table("n", fieldtable.Int32(1))})
		}
		var scratch Scratch[int]
		found := m.Match(nil, key, fields, &scratch)
		allocations := testing.AllocsPerRun(10, func() { found = m.Match(found[:0], key, fields, &scratch) })
		if allocations > 0 || len(found) == 0 {
			t.Errorf("%s: %v allocations to find %d destinations", kind.Name, allocations, len(found))
		}
	}
}

func TestSetAgreesWithAMap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var set Set
		for range 4 {
			want := map[uint64]bool{}
			for _, id := range rapid.SliceOfN(rapid.Uint64(), 40, 200).Draw(t, "ids") {
				if set.Add(id) == want[id] {
					t.Fatalf("Add(%d) = %v", id, want[id])
				}
				want[id] = true
			}
			set.Reset()
		}
	})
}
