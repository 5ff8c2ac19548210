package connections

import (
	"sync"

	"github.com/usagi-mq/usagi/internal/base/counters"
)

// publishedCounts have a lock of their own, under which no other is taken. Each connection has its own, so that
// publishers do not contend.
type publishedCounts struct {
	mu     sync.Mutex
	counts counters.Published
}

func (p *publishedCounts) add(more *counters.Published) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts.Add(more)
}

func (p *publishedCounts) read() counters.Published {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.counts
}

// AddPublished counts a client's messages. e is nil if it has no connection.
func (r *Registry) AddPublished(e *Entry, more *counters.Published) {
	if e == nil {
		r.pastPublished.add(more)
	} else {
		e.published.add(more)
	}
}

// Published describes the messages of all clients, past and present.
func (r *Registry) Published() counters.Published {
	r.mu.Lock()
	defer r.mu.Unlock()
	all := r.pastPublished.read()
	for e := range r.open {
		all.Add(new(e.published.read()))
	}
	return all
}
