package catalog

import (
	"slices"
	"sort"
)

// A Relocation says that some queues went from one shard to another. The old shard forwards what still comes for them. Both
// numbers are zero if this node learnt of relocations from a snapshot, and so does not know between which shards.
type Relocation struct {
	From, To uint32
	revision uint64 // of the last queue that went
}

// RelocationsSince lists, in order, the relocations that this node has seen after a revision.
func (c *Catalog) RelocationsSince(revision uint64) []Relocation {
	all := c.relocations.Load()
	if all == nil {
		return nil
	}
	return (*all)[sort.Search(len(*all), func(i int) bool { return (*all)[i].revision > revision }):]
}

// noteRelocation merges consecutive relocations between the same two shards, such as those of a rebalance.
func (c *Catalog) noteRelocation(p Relocation) {
	earlier := c.RelocationsSince(0)
	if n := len(earlier); n > 0 && earlier[n-1].From == p.From && earlier[n-1].To == p.To {
		earlier = earlier[:n-1]
	}
	c.relocations.Store(new(append(slices.Clip(earlier), p)))
}
