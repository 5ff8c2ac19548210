package catalog

import (
	"cmp"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
)

// Log makes changes durable.
type Log interface {
	// Commit returns after the batch is synced and the catalog's Apply has run on it.
	Commit(batch []byte) error
}

// Queues keeps the messages of the queues that the catalog defines. Its methods are called under
// the mutation mutex, so they must not change the catalog. A replay calls neither.
type Queues interface {
	// Create is called before a new queue is committed or becomes visible.
	Create(q *Queue)
	// Drop is called after a queue's deletion has taken effect, or after its creation has failed.
	Drop(q *Queue)
}

// Catalog holds a node's definitions. It is safe for concurrent use.
type Catalog struct {
	log    Log
	queues Queues
	logger *slog.Logger

	mutation sync.Mutex
	issuedID uint64 // the last queue id handed out, durable or not; guarded by mutation
	// creating is the queue whose record is on its way through the log. Apply installs it in place
	// of its decoded twin, so that a queue is one pointer from Create to Drop.
	creating atomic.Pointer[Queue]

	lock    stripedLock
	state   state         // guarded by lock
	version atomic.Uint64 // advances with each change of state, so that readers can keep results
}

// New returns an empty catalog. Apply a snapshot and the log's batches to it before using it.
func New(log Log, queues Queues, logger *slog.Logger) *Catalog {
	c := &Catalog{log: log, queues: queues, logger: logger}
	c.state.vhosts, c.state.users = map[string]*vhost{}, map[string]*user{}
	c.version.Store(1) // leaves zero to mean that a reader has kept nothing
	return c
}

// Apply carries out a committed batch, and keeps no reference to it. If any of its records cannot
// be read, nothing changes.
func (c *Catalog) Apply(batch []byte) error {
	changes, err := decode(batch)
	if err != nil {
		return err
	}
	if creating := c.creating.Load(); creating != nil {
		for _, ch := range changes {
			if added := queueAddedBy(ch); added != nil && (*added).ID == creating.ID {
				*added = creating
			}
		}
	}
	c.apply(changes)
	return nil
}

// queueAddedBy points to where a change keeps the queue that it adds, if it adds one.
func queueAddedBy(ch change) **Queue {
	switch ch := ch.(type) {
	case *addQueue:
		return &ch.queue
	case *addExchange:
		if ch.delayed != nil {
			return &ch.delayed
		}
	}
	return nil
}

func (c *Catalog) apply(changes []change) {
	if len(changes) == 0 {
		return
	}
	c.lock.lockAll()
	defer c.lock.unlockAll()
	for _, ch := range changes {
		ch.apply(&c.state)
	}
	c.version.Add(1)
}

// read runs look with the state held still.
func (c *Catalog) read(look func()) {
	stripe := c.lock.pick()
	stripe.RLock()
	defer stripe.RUnlock()
	look()
}

// Queues lists the queues of all vhosts, oldest first, with the hidden ones of exchanges that delay.
func (c *Catalog) Queues() []*Queue {
	var all []*Queue
	c.read(func() {
		for _, v := range c.state.vhosts {
			all = v.appendQueues(all)
		}
	})
	slices.SortFunc(all, func(a, b *Queue) int { return cmp.Compare(a.ID, b.ID) })
	return all
}
