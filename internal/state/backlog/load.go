package backlog

import "github.com/usagi-mq/usagi/internal/storage/pack"

// A BlockLoad reads a block from its pack into the cache.
type BlockLoad struct {
	store  *Store
	extent *extent
	at     pack.Location
	span   pack.Span
	block  *pack.Block
	err    error
}

// PlanLoad plans to read the block of a position whose Item has no Message.
func (q *Queue) PlanLoad(position uint64) *BlockLoad {
	e := q.extents[q.search(position)]
	e.wanted = int32(position - e.first)
	return &BlockLoad{store: q.store, extent: e, at: e.location(), span: e.span(q)}
}

// Run reads the block. It needs no lock.
func (l *BlockLoad) Run() { l.block, l.err = l.store.dir.Read(l.at, l.span) }

// Install caches the block, if it is still wanted. Ask for the Item again afterwards.
func (l *BlockLoad) Install() error {
	s, e := l.store, l.extent
	if e.live == 0 {
		// Removed or rewritten meanwhile. Its pack may be gone, so an error means nothing.
		if l.block != nil {
			l.block.Recycle()
		}
		return nil
	}
	if l.err != nil {
		return l.err
	}
	s.unload(e)
	s.addToCache(e, l.block)
	s.trimCache()
	return nil
}
