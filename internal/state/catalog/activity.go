package catalog

import "sync/atomic"

// Activity counts what has happened since the node started. Its counts never fall, not even when an object is deleted.
type Activity struct {
	QueuesCreated, QueuesDeleted atomic.Uint64
	Routed                       atomic.Uint64 // a message counts once for each queue that it reaches
}

// Activity returns the live counts.
func (c *Catalog) Activity() *Activity { return &c.activity }

func (a *Activity) count(p *plan) {
	a.QueuesCreated.Add(countVisible(p.created))
	a.QueuesDeleted.Add(countVisible(p.dropped))
}

func countVisible(queues []*Queue) (n uint64) {
	for _, q := range queues {
		if !q.Delays {
			n++
		}
	}
	return n
}
