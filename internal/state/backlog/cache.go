package backlog

import "github.com/usagi-mq/usagi/internal/storage/pack"

// minShare is the least of the cache that is worth keeping for an extent.
const minShare = 2 << 10

func (s *Store) addToCache(e *extent, block *pack.Block) {
	e.block, e.cached, e.stale, e.readToEnd = block, s.cache.PushBack(e), false, false
	s.cached += block.Memory()
	for _, shared := range block.Shared() {
		s.cached += hold(shared)
	}
}

// setReadToEnd keeps the blocks that have been read to their end at the front of the cache. Unlike a
// queue's they are still live, and may serve another reader, but they are the first to go.
func (s *Store) setReadToEnd(e *extent, readToEnd bool) {
	if readToEnd && !e.readToEnd {
		s.cache.MoveToFront(e.cached)
	} else if e.readToEnd && !readToEnd {
		s.cache.MoveToBack(e.cached)
	}
	e.readToEnd = readToEnd
}

// trimCache brings the cache within its size, sparing the block that was read last. When more
// backlogs are being read than blocks fit, each keeps an equal share of the room beside that one,
// for what its reader will want next. Dropping whole blocks would cost a read for every message.
func (s *Store) trimCache() {
	for s.cached > s.cacheSize && s.cache.Front().Value.(*extent).readToEnd {
		s.unload(s.cache.Front().Value.(*extent))
	}
	newest := s.cache.Back()
	share := (s.cacheSize - cachedSize(newest.Value.(*extent).block)) / max(s.cache.Len()-1, 1)
	for next := newest.Prev(); next != nil && s.cached > s.cacheSize && share >= minShare; {
		e := next.Value.(*extent)
		next = next.Prev()
		if cachedSize(e.block) > share {
			excerpt := e.block.Excerpt(int(e.wanted), share)
			s.unload(e)
			if excerpt != nil {
				s.addToCache(e, excerpt)
				s.cache.MoveBefore(e.cached, newest)
			}
		}
	}
	for s.cached > s.cacheSize && s.cache.Len() > 1 {
		s.unload(s.cache.Front().Value.(*extent))
	}
}

func cachedSize(block *pack.Block) int {
	size := block.Memory()
	for _, shared := range block.Shared() {
		size += len(shared.Data)
	}
	return size
}

// ageCache drops the blocks that nobody has read since it last ran.
func (s *Store) ageCache() {
	for next := s.cache.Front(); next != nil; {
		e := next.Value.(*extent)
		next = next.Next()
		if e.stale {
			s.unload(e)
		}
		e.stale = true
	}
}
