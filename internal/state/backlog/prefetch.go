package backlog

import "github.com/usagi-mq/usagi/internal/storage/pack"

// A Prefetch has the kernel read some of a queue's blocks before they are wanted. The kernel's own read-ahead is short, and knows
// nothing of where a queue goes on in the next pack.
type Prefetch struct {
	dir    *pack.Dir
	ranges []pack.Location
}

// PlanPrefetch plans for about so many bytes from a position on. It returns nil if those are in memory.
func (q *Queue) PlanPrefetch(from uint64, bytes int) *Prefetch {
	const framing = 16 // about, for each message
	var ranges []pack.Location
	for i := q.search(from); i < len(q.extents) && bytes > 0 && q.extents[i].file != nil; i++ {
		// A block's large messages lie just before it.
		e := q.extents[i]
		at, end := e.location(), e.offset+int64(e.length)
		at.Offset = max(0, min(at.Offset, end-int64(e.weight)-framing*int64(e.stored)))
		at.Length = int(end - at.Offset)
		ranges, bytes = append(ranges, at), bytes-at.Length
	}
	if ranges == nil {
		return nil
	}
	return &Prefetch{q.store.dir, ranges}
}

// Run starts the reads, and needs no lock.
func (p *Prefetch) Run() {
	for _, at := range p.ranges {
		p.dir.Prefetch(at)
	}
}
