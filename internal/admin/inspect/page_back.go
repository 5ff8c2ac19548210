package inspect

import (
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/state/shard"
)

// startOfPageUntil reads backwards for where a page must begin to be full at its Until. If time runs out it returns
// the location that it has reached. It returns nil if the first page will do.
func startOfPageUntil(s *shard.Shard, queue uint64, r *pageRequest) (*shard.Location, error) {
	earlier, err := s.Browse(queue, r.State, nil)
	if err != nil {
		return nil, err
	}
	earlier.EndAt(*r.Until)
	grep, began := newSearch(r.Grep), time.Now()
	var found []shard.Location // the latest first
	for {
		block, start := earlier.SplitLast()
		if block == nil {
			return nil, nil
		}
		before := len(found)
		err := block.Each(shard.NoTimeout, func(seen *shard.BrowsedMessage) (more bool) {
			if grep.Finds(seen.Message) {
				found = append(found, seen.Location)
			}
			return true
		})
		slices.Reverse(found[before:])
		switch {
		case err != nil:
			return nil, err
		case len(found) > r.Limit:
			return &found[r.Limit-1], nil
		case time.Since(began) >= pageTime/2: // reading forwards takes as long again
			return &start, nil
		}
	}
}

// anyBefore reports whether some message in a state lies before a location.
func anyBefore(s *shard.Shard, queue uint64, state shard.MessageState, end shard.Location) (found bool, _ error) {
	earlier, err := s.Browse(queue, state, nil)
	if err != nil {
		return false, err
	}
	earlier.EndAt(end)
	err = earlier.Each(shard.NoTimeout, func(*shard.BrowsedMessage) (more bool) {
		found = true
		return false
	})
	return found, err
}
