package shard

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestRemoteReceiptsBehaveAsAMap(t *testing.T) {
	for seed := range uint64(50) {
		rng, model := rand.New(rand.NewPCG(seed, 0)), map[Location]Receipt{}
		var held remoteReceipts
		for step := range uint32(2000) {
			at := Location{Lane: rng.Uint64N(2), Position: rng.Uint64N(1 + seed)}
			want, known := model[at]
			switch action := rng.IntN(3); {
			case action == 0 && !known:
				model[at] = Receipt{size: step}
				held.add(at, model[at])
			case action == 1:
				delete(model, at)
				if got, found := held.take(at); got != want || found != known {
					t.Fatalf("seed %d: %v gives %v, %v; want %v, %v", seed, at, got, found, want, known)
				}
			case held.has(at) != known:
				t.Fatalf("seed %d: it is wrong about having %v", seed, at)
			}
			if listed := len(slices.Collect(held.all)); held.len() != len(model) || listed != len(model) {
				t.Fatalf("seed %d: it counts %d and lists %d, want %d", seed, held.len(), listed, len(model))
			}
		}
	}
}
