package session

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestLedgerAgreesWithAList(t *testing.T) {
	for seed := range uint64(200) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var l unsettledList
		var model []uint64
		var last uint64
		for range 300 {
			if rng.IntN(5) < 3 {
				last += 1 + uint64(rng.IntN(4)/3) // auto-ack deliveries take tags too
				l.add(unsettled{tag: last})
				model = append(model, last)
				continue
			}
			tag, multiple := rng.Uint64N(last+2), rng.IntN(6) == 0
			all := tag == 0 && multiple
			known := all || slices.Contains(model, tag)
			var want, kept, got []uint64
			for _, held := range model {
				if known && (all || held == tag || multiple && held < tag) {
					want = append(want, held)
				} else {
					kept = append(kept, held)
				}
			}
			stage := rng.IntN(2) == 0
			ok := l.take(tag, multiple, stage, func(u *unsettled) { got = append(got, u.tag) })
			if ok != known || !slices.Equal(got, want) {
				t.Fatalf("seed %d: take(%d, %v) of %v gave %v, %v", seed, tag, multiple, model, got, ok)
			}
			if stage && rng.IntN(2) == 0 {
				l.rollBack()
			} else {
				model = kept
				l.commit(func(*unsettled) {})
			}
			if len(l.entries) > 2*len(model) {
				t.Fatalf("seed %d: %d entries hold %d deliveries", seed, len(l.entries), len(model))
			}
		}
	}
}
