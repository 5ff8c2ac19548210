package routing

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// digitWords spells 31415 as a3 b1 c4 d1 e5.
func digitWords(n int) []string {
	var spelt []string
	for i, digit := range fmt.Sprintf("%05d", n) {
		spelt = append(spelt, string([]rune{rune('a' + i), digit}))
	}
	return spelt
}

// wildTopic has 10,000 bindings, which cover each of 100,000 keys once or twice.
func wildTopic(b *testing.B) (m Matcher[int], keys []string) {
	m = matcherOf(b, "topic")
	bind := func(n, place int, wildcard string, length int) {
		pattern := digitWords(n)[:length]
		pattern[place] = wildcard
		m.Bind(&Binding[int]{Key: strings.Join(pattern, "."), Destination: n % 100})
	}
	for _, n := range rand.New(rand.NewPCG(1, 1)).Perm(100_000) {
		key, first := digitWords(n), n/10_000
		keys = append(keys, strings.Join(key, "."))
		if place := 4 - first%4; first < 9 && key[place][1] == '0' {
			bind(n, place, "*", 5)
		} else if first == 9 && n%100 == 0 {
			bind(n, 3, "#", 4)
		}
		if n < 9900 && n%11 == 0 {
			bind(n, 0, "*", 5)
		}
	}
	return m, keys
}

func benchmarkMatch(b *testing.B, m Matcher[int], keys []string, headers fieldtable.Table) {
	var (
		scratch Scratch[int]
		found   []int
	)
	// Keys of one length, end to end, stream through the cache as a socket's would.
	all, size := []byte(strings.Join(keys, "")), len(keys[0])
	b.ReportAllocs()
	for at := 0; b.Loop(); at = (at + size) % len(all) {
		found = m.Match(found[:0], all[at:at+size], headers, &scratch)
		if len(found) == 0 {
			b.Fatalf("%q matched nothing", all[at:at+size])
		}
	}
}

func BenchmarkTopic(b *testing.B) {
	m, keys := wildTopic(b)
	benchmarkMatch(b, m, keys, nil)
}

func BenchmarkTopicOfHashes(b *testing.B) {
	m := matcherOf(b, "topic")
	m.Bind(&Binding[int]{Key: strings.Repeat("#.", 127) + "a"})
	benchmarkMatch(b, m, []string{strings.Repeat("a.", 127) + "a"}, nil)
}

func BenchmarkTopicBindAndUnbind(b *testing.B) {
	m, _ := wildTopic(b)
	binding := &Binding[int]{Key: "a1.b2.new.*.#"}
	for b.Loop() {
		m.Bind(binding)
		m.Unbind(binding)
	}
}

func BenchmarkDirect(b *testing.B) {
	m := matcherOf(b, "direct")
	var keys []string
	for n := range 10_000 {
		keys = append(keys, fmt.Sprintf("key-%04d", n))
		m.Bind(&Binding[int]{Key: keys[n]})
	}
	benchmarkMatch(b, m, keys, nil)
}

func BenchmarkHeaders(b *testing.B) {
	m := matcherOf(b, "headers")
	for n := range int32(100) {
		m.Bind(&Binding[int]{Arguments: table("tenant", fieldtable.Int32(n), "kind", "order")})
	}
	benchmarkMatch(b, m, []string{"ignored"}, table("kind", "order", "tenant", fieldtable.Int64(7)))
}

func BenchmarkConsistentHash(b *testing.B) {
	var keys []string
	for n := range 10_000 {
		keys = append(keys, fmt.Sprintf("key-%04d", n))
	}
	for _, bindings := range []int{10, 100, 1000} {
		b.Run(fmt.Sprint(bindings), func(b *testing.B) {
			m := matcherOf(b, "x-consistent-hash")
			for n := range bindings {
				m.Bind(weighted(n, 1+n%3))
			}
			benchmarkMatch(b, m, keys, nil)
		})
	}
}
