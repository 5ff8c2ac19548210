package routing

import (
	"math/rand/v2"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

// LocalRandom is the type of exchange that chooses at random among the destinations that are nearest to the publisher.
const LocalRandom = "x-local-random"

// Nearness says how well a destination suits a LocalRandom exchange on this node.
type Nearness uint8

// The degrees of nearness.
const (
	OutOfReach Nearness = iota // is never chosen
	Remote                     // is chosen if none is Local
	Local
)

// random matches one of its bindings, each as often as any other.
type random[D any] struct{ fanout[D] }

func newRandom[D any]() Matcher[D] { return new(random[D]) }

func (r *random[D]) Match(found []D, _ []byte, _ fieldtable.Table, scratch *Scratch[D]) []D {
	return append(found, scratch.choose(r.bound.values)...)
}

// localRandom is random among its nearest bindings.
type localRandom[D any] struct{ fanout[D] }

func newLocalRandom[D any]() Matcher[D] { return new(localRandom[D]) }

func (r *localRandom[D]) Match(found []D, _ []byte, _ fieldtable.Table, scratch *Scratch[D]) []D {
	if scratch.Nearness == nil {
		return append(found, scratch.choose(r.bound.values)...)
	}
	first, nearest := len(found), Remote
	for _, d := range r.bound.values {
		switch nearness := scratch.Nearness(d); {
		case nearness > nearest:
			found, nearest = append(found[:first], d), nearness
		case nearness == nearest:
			found = append(found, d)
		}
	}
	return append(found[:first], scratch.choose(found[first:])...)
}

func (s *Scratch[D]) choose(candidates []D) []D {
	if s.AllCandidates || len(candidates) < 2 {
		return candidates
	}
	return candidates[rand.IntN(len(candidates)):][:1]
}

func checkNoKey(key string, _ fieldtable.Table) error {
	if key != "" {
		return refusal.New(refusal.Precondition, "Non empty binding '%s' key not permitted", key)
	}
	return nil
}
