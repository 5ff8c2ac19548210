package catalog

import (
	"slices"
	"sort"
)

// A Relocation is some queues' going from one shard to another, which passes on what still comes for them.
// Both numbers are zero if this node has learnt of moves from a snapshot, and so not by which way they went.
type Relocation struct {
	From, To uint32
	revision uint64 // of the latest
}

// RelocationsSince lists, in order, those that this node has seen after a revision.
func (c *Catalog) RelocationsSince(revision uint64) []Relocation {
	all := c.passages.Load()
	if all == nil {
		return nil
	}
	return (*all)[sort.Search(len(*all), func(i int) bool { return (*all)[i].revision > revision }):]
}

// notePassage keeps one for a run of moves that go the same way, as those of a rebalance do.
func (c *Catalog) notePassage(p Relocation) {
	earlier := c.RelocationsSince(0)
	if n := len(earlier); n > 0 && earlier[n-1].From == p.From && earlier[n-1].To == p.To {
		earlier = earlier[:n-1]
	}
	c.passages.Store(new(append(slices.Clip(earlier), p)))
}
