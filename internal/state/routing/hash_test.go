package routing

import (
	"math"
	"slices"
	"strconv"
	"testing"

	"pgregory.net/rapid"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

func weighted(destination, weight int) *Binding[int] {
	return &Binding[int]{Key: strconv.Itoa(weight), Destination: destination, Seed: Hash([]byte("queue-" + strconv.Itoa(destination)))}
}

func hashOver(t interface{ Fatalf(string, ...any) }, bindings ...*Binding[int]) Matcher[int] {
	m := matcherOf(t, "x-consistent-hash")
	for _, b := range bindings {
		m.Bind(new(*b))
	}
	return m
}

// choices returns the destinations of the keys "0", "1" and so on.
func choices(m Matcher[int], keys int) (chosen []int) {
	for key := range keys {
		chosen = m.Match(chosen, []byte(strconv.Itoa(key)), nil, nil)
	}
	return chosen
}

func TestHashRespectsWeights(t *testing.T) {
	const keys = 50_000
	for _, weights := range [][]int{{1, 1}, {1, 2, 3, 4}, {maxWeight, maxWeight / 100, 1}, slices.Repeat([]int{1, 5}, 100)} {
		m, total := hashOver(t), 0
		for destination, weight := range weights {
			m.Bind(weighted(destination, weight))
			total += weight
		}
		counts := make([]float64, len(weights))
		for _, destination := range choices(m, keys) {
			counts[destination]++
		}
		for destination, got := range counts {
			share := float64(weights[destination]) / float64(total)
			if deviation := math.Sqrt(keys * share * (1 - share)); math.Abs(got-keys*share) > 4*deviation {
				t.Errorf("weight %d of %d got %v keys, want about %.0f", weights[destination], total, got, keys*share)
			}
		}
	}
}

func TestHashIgnoresOrderAndMovesOnlyOneBindingsKeys(t *testing.T) {
	const keys = 200
	rapid.Check(t, func(t *rapid.T) {
		var bindings []*Binding[int]
		for range rapid.IntRange(1, 20).Draw(t, "bindings") {
			bindings = append(bindings, weighted(rapid.IntRange(0, 15).Draw(t, "destination"), rapid.IntRange(1, 9).Draw(t, "weight")))
		}
		before := choices(hashOver(t, bindings...), keys)

		m, extra := hashOver(t), weighted(rapid.IntRange(0, 30).Draw(t, "extra"), 5)
		m.Bind(extra)
		for _, b := range rapid.Permutation(bindings).Draw(t, "order") {
			m.Bind(b)
		}
		for key, got := range choices(m, keys) {
			if got != before[key] && got != extra.Destination {
				t.Fatalf("key %d moved from %d to %d", key, before[key], got)
			}
		}
		m.Unbind(extra)
		if len(before) != keys || !slices.Equal(choices(m, keys), before) {
			t.Fatal("the same bindings chose differently")
		}
	})
}

func TestTheHeaviestBindingOfADestinationCounts(t *testing.T) {
	twice := hashOver(t, weighted(0, 1), weighted(0, 3), weighted(1, 2))
	if !slices.Equal(choices(twice, 1000), choices(hashOver(t, weighted(0, 3), weighted(1, 2)), 1000)) {
		t.Error("the lighter binding moved keys")
	}
	if got := choices(hashOver(t), 1); len(got) > 0 {
		t.Errorf("with no bindings: %v", got)
	}
}

func TestHashAndDelayRefusals(t *testing.T) {
	declare := func(name string, arguments ...any) error {
		_, err := TypeOf[int](name, table(arguments...))
		return err
	}
	const hash, properties = "x-consistent-hash", "message_id, correlation_id or timestamp"
	kind, _ := TypeOf[int](Delayed, table(DelayedType, hash))
	bind := func(key string) error { return kind.CheckBinding(key, nil) }
	for _, c := range []struct {
		err  error
		want string
	}{
		{bind(""), "The binding key must be an integer: <<>>"},
		{bind("1.5"), `The binding key must be an integer: <<"1.5">>`},
		{bind(" 1"), `The binding key must be an integer: <<" 1">>`},
		{bind("0"), "The binding key must be greater than 0"},
		{bind("-99999999999999999999"), "The binding key must be greater than 0"},
		{bind("1000001"), `The binding key is a weight, and must be at most 1000000: <<"1000001">>`},
		{bind("99999999999999999999"), `The binding key is a weight, and must be at most 1000000: <<"99999999999999999999">>`},
		{declare(hash, hashHeader, "h", hashProperty, "timestamp"), "hash-header and hash-property are mutually exclusive"},
		{declare(hash, hashProperty, "app_id"), "Unsupported property: app_id; hash-property must be " + properties},
		{declare(hash, hashProperty, fieldtable.Int32(1)), "invalid arg 'hash-property': got 1 (type signedint), but it must be a string: " + properties},
		{declare(Delayed, DelayedType, hash, hashHeader, fieldtable.Bool(true)),
			"invalid arg 'hash-header': got true (type bool), but it must be a string: the name of a header"},
		{declare(Delayed), "Invalid argument, 'x-delayed-type' must be an existing exchange type"},
		{declare(Delayed, DelayedType, fieldtable.Int32(1)), "Invalid argument, 'x-delayed-type' must be an existing exchange type"},
		{declare(Delayed, DelayedType, Delayed), "Invalid argument, 'x-delayed-message' can't be used for 'x-delayed-type'"},
		{declare(Delayed, DelayedType, "zz"), "unknown exchange type 'zz'"},
	} {
		if !refusal.Is(c.err, refusal.Precondition) || c.err.Error() != c.want {
			t.Errorf("got %v, want %s", c.err, c.want)
		}
	}
	for _, key := range []string{"1", "+2", "01", "1000000"} {
		if err := bind(key); err != nil {
			t.Errorf("%q: %v", key, err)
		}
	}
}
