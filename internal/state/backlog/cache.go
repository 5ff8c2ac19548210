package backlog

import "github.com/usagi-mq/usagi/internal/storage/pack"

// minShare is the smallest part of a block that is worth keeping in the cache.
const minShare = 2 << 10

func (s *Store) addToCache(e *extent, block *pack.Block) {
	e.block, e.cached, e.stale, e.readToEnd = block, s.cache.PushBack(e), false, false
	s.cached += block.Memory()
	for _, shared := range block.Shared() {
		s.cached += addHolder(shared)
	}
}

// setReadToEnd moves a stream's block that has been read to its end to the front of the cache, to be evicted first.
// Unlike a queue's block it is still live, and may yet serve another reader.
func (s *Store) setReadToEnd(e *extent, readToEnd bool) {
	if readToEnd && !e.readToEnd {
		s.cache.MoveToFront(e.cached)
	} else if e.readToEnd && !readToEnd {
		s.cache.MoveToBack(e.cached)
	}
	e.readToEnd = readToEnd
}

// trimCache shrinks the cache to its size, but keeps the block that was read last. When more backlogs are being read
// than blocks fit, each of the others keeps an equal share of the remaining space, for the messages that its reader
// wants next. Evicting whole blocks would cost a disk read for every message.
func (s *Store) trimCache() {
	for s.cached > s.options.CacheSize && s.cache.Front().Value.(*extent).readToEnd {
		s.unload(s.cache.Front().Value.(*extent))
	}
	newest := s.cache.Back()
	share := (s.options.CacheSize - cachedSize(newest.Value.(*extent).block)) / max(s.cache.Len()-1, 1)
	for next := newest.Prev(); next != nil && s.cached > s.options.CacheSize && share >= minShare; {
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
	for s.cached > s.options.CacheSize && s.cache.Len() > 1 {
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
