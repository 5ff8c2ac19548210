package catalog

import (
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// nearMisses is how many bindings an explanation lists as coming closest.
const nearMisses = 5

// A miss is a binding that does not match. Its reason is worked out on demand, since that costs much more than its distance.
type miss struct {
	Binding
	distance int
	reason   func(Binding) routing.Miss
}

// missesOf measures how far some bindings of the visit's exchange are from matching. It returns nil for a type that cannot
// miss.
func (v visit) missesOf(unmatched []*binding, key string) (misses []miss) {
	if v.kind.Miss == nil {
		return nil
	}
	measure := v.kind.Distance(key, v.headers)
	reason := func(b Binding) routing.Miss { return v.kind.Miss(b.Key, b.Arguments, key, v.headers) }
	for _, b := range unmatched {
		misses = append(misses, miss{b.spec(), measure(b.Key, b.Arguments), reason})
	}
	return misses
}

// missesByName is missesOf for the default exchange.
func missesByName(unmatched []*Queue, key string) (misses []miss) {
	measure := routing.DistanceByName(key)
	reason := func(b Binding) routing.Miss { return routing.MissByName(b.Key, key) }
	for _, q := range unmatched {
		misses = append(misses, miss{Binding{Destination: q.Name, Key: q.Name}, measure(q.Name, nil), reason})
	}
	return misses
}

// nearestOf describes the nearest misses, best first.
func nearestOf(misses []miss) []apitypes.NearMiss {
	slices.SortFunc(misses, func(a, b miss) int {
		return cmp.Or(cmp.Compare(a.distance, b.distance), compareBindings(a.Binding, b.Binding))
	})
	nearest := []apitypes.NearMiss{}
	for _, m := range misses[:min(len(misses), nearMisses)] {
		why := m.reason(m.Binding)
		nearest = append(nearest, apitypes.NearMiss{Binding: m.describe(), Word: why.Word, BindingWord: why.BindingWord, Reason: why.Reason})
	}
	return nearest
}
