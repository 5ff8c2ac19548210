package shard

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestPositionsAreASet(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		below := rng.IntN(200)
		p, model := positionsBelow(uint64(below)), make([]bool, 400)
		copy(model, slices.Repeat([]bool{true}, below))
		for range rng.IntN(2000) {
			n := rng.IntN(len(model))
			p, model[n] = p.with(uint64(n)), true
		}
		for n, want := range model {
			next, found := p.next(uint64(n))
			ahead := slices.Index(model[n:], true)
			if p.has(uint64(n)) != want || found != (ahead >= 0) || found && next != uint64(n+ahead) || found != (len(p) > 0 && uint64(n) < p.end()) {
				t.Fatalf("%v at %d gives %d, %v; the model has %v and %d", p, n, next, found, want, n+ahead)
			}
		}
	}
}

func TestARunOfPositionsTakesNoMemoryForEach(t *testing.T) {
	var p positions
	for n := range uint64(100_000) {
		p = p.with(7 + n)
	}
	if len(p) > 3 {
		t.Errorf("there are %d words", len(p))
	}
}
