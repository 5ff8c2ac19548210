package drops

import (
	"cmp"
	"slices"
)

// Merge adds up what [Ledger.Tallies] returned on several nodes, and keeps its order.
func Merge(ofNodes [][]Tally) (merged []Tally) {
	if len(ofNodes) == 1 {
		return ofNodes[0]
	}
	type identity struct {
		vhost string
		key
		forgotten bool
	}
	indexes := map[identity]int{}
	for _, t := range slices.Concat(ofNodes...) {
		id := identity{t.Vhost, key{t.Place, t.Cause}, t.Forgotten}
		i, known := indexes[id]
		if !known {
			indexes[id], merged = len(merged), append(merged, t)
			continue
		}
		merged[i].add(&t)
		merged[i].Recent = mergeSamples(slices.Concat(merged[i].Recent, t.Recent))
	}
	slices.SortStableFunc(merged, latestFirst)
	return merged
}

func latestFirst(a, b Tally) int { return cmp.Compare(b.Last, a.Last) }
