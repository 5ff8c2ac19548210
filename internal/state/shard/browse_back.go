package shard

import "slices"

// EndAt makes a browser that has not been read yet stop before a location.
func (b *Browser) EndAt(end Location) {
	for i := range b.ranges {
		if b.ranges[i].lane.Lane == end.Lane {
			b.ranges[i].To = min(b.ranges[i].To, end.Position)
		}
	}
	b.ranges = slices.DeleteFunc(b.ranges, func(s laneRange) bool { return s.From >= s.To || compareLanes(s.lane.Lane, end.Lane) > 0 })
}

// SplitLast takes the last block from a browser that has not been read yet, and returns a browser for that block alone,
// and where it begins. It returns nil if no block is left.
func (b *Browser) SplitLast() (_ *Browser, start Location) {
	b.shard.lock()
	defer b.shard.unlock()
	for len(b.ranges) > 0 {
		last := &b.ranges[len(b.ranges)-1]
		first, found := last.lane.BlockBefore(last.To)
		if !found || last.From >= last.To {
			b.ranges = b.ranges[:len(b.ranges)-1]
			continue
		}
		block, part := *last, *b
		block.From = max(first, last.From)
		last.To, part.ranges = block.From, []laneRange{block}
		return &part, Location{block.lane.Lane, block.From}
	}
	return nil, Location{}
}
