package kafkatxn

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// The limits of a coordinator.
const (
	// MaxName is the most bytes in a transactional id.
	MaxName = 512
	// maxNames is how many ids are remembered. Past it the idle ones that were used longest ago are forgotten.
	maxNames = 100_000
	// maxStreams is for the lists of all ids together.
	maxStreams = 2_000_000
	// idleLife is how long an id without a transaction is remembered, as in Kafka.
	idleLife = 7 * 24 * time.Hour
)

// Streams carries out steps in a vhost's streams, wherever those are, and returns an error or nil for each. When its context ends
// first, the error is [shard.ErrElsewhere].
type Streams func(ctx context.Context, vhost string, steps []shard.Step) []error

// Coordinator holds the transactional ids of all vhosts. Its errors are Kafka's, or those of its store and its streams.
type Coordinator struct {
	store   shard.TransactionStore
	streams Streams

	mu      sync.Mutex
	entries map[shard.TransactionName]*entry
	open    map[int64]*entry // by producer, those whose transaction has not ended
	listed  int              // the streams in all entries
	expired int64            // when idle ids were last looked for
}

type entry struct {
	shard.Transaction
	turn chan struct{} // holds a token while a request has the turn
}

// New returns the coordinator for a store.
func New(store shard.TransactionStore, streams Streams) *Coordinator {
	c := &Coordinator{store: store, streams: streams, entries: map[shard.TransactionName]*entry{}, open: map[int64]*entry{}}
	for _, t := range store.Load() {
		c.setLocked(c.addLocked(t.Name), t)
	}
	return c
}

// Store returns what New was given.
func (c *Coordinator) Store() shard.TransactionStore { return c.store }

func (c *Coordinator) addLocked(name shard.TransactionName) *entry {
	c.entries[name] = &entry{shard.Transaction{Name: name}, make(chan struct{}, 1)}
	return c.entries[name]
}

func (c *Coordinator) setLocked(e *entry, t shard.Transaction) {
	c.listed += len(t.Written) + len(t.Read) - len(e.Written) - len(e.Read)
	delete(c.open, e.ID)
	if t.IsOpen() {
		c.open[t.ID] = e
	}
	e.Transaction = t
}

// save changes an entry whose turn the caller has, and does not wait for the disk.
func (c *Coordinator) save(e *entry, t shard.Transaction) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t.Changed = clock.Now()
	c.setLocked(e, t)
	c.store.Save(t)
}

// takeTurn waits for an id's turn, which release ends. With create it adds an id that is not known.
func (c *Coordinator) takeTurn(ctx context.Context, name shard.TransactionName, create bool) (*entry, error) {
	for {
		e, err := c.find(name, create)
		if err != nil {
			return nil, err
		}
		select {
		case e.turn <- struct{}{}:
		case <-ctx.Done():
			return nil, kerr.ConcurrentTransactions
		}
		if again, _ := c.find(name, false); again == e {
			return e, nil
		}
		e.release() // it has been forgotten meanwhile
	}
}

func (e *entry) release() { <-e.turn }

func (e *entry) tryTurn() bool {
	select {
	case e.turn <- struct{}{}:
		return true
	default:
		return false
	}
}

func (c *Coordinator) find(name shard.TransactionName, create bool) (*entry, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch e := c.entries[name]; {
	case e != nil:
		return e, nil
	case !create:
		return nil, kerr.InvalidProducerIDMapping
	case len(c.entries) >= maxNames && !c.forgetOldestLocked():
		return nil, kerr.CoordinatorLoadInProgress // there is room again as transactions time out
	}
	return c.addLocked(name), nil
}

// hasRoom says whether so many more streams may be listed, if need be in the place of idle ids.
func (c *Coordinator) hasRoom(streams int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.listed+streams > maxStreams {
		if !c.forgetOldestLocked() {
			return false
		}
	}
	return true
}

// forgetOldestLocked forgets a tenth of the idle ids, so that the search is rare, and says whether it found any.
func (c *Coordinator) forgetOldestLocked() bool {
	var times []int64
	for _, e := range c.entries {
		if !e.IsOpen() {
			times = append(times, e.Changed)
		}
	}
	slices.Sort(times)
	return len(times) > 0 && c.forgetIdleLocked(times[len(times)/10])
}

func (c *Coordinator) forgetIdleLocked(until int64) (forgot bool) {
	for name, e := range c.entries {
		if !e.IsOpen() && e.Changed <= until && e.tryTurn() {
			c.setLocked(e, shard.Transaction{})
			delete(c.entries, name)
			c.store.Remove(name)
			e.release()
			forgot = true
		}
	}
	return forgot
}

// Describe returns a transactional id.
func (c *Coordinator) Describe(name shard.TransactionName) (_ shard.Transaction, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[name]; e != nil && e.isVisible() {
		return e.Transaction, true
	}
	return shard.Transaction{}, false
}

// List returns a vhost's transactional ids, in no order.
func (c *Coordinator) List(vhost string) (all []shard.Transaction) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for name, e := range c.entries {
		if name.Vhost == vhost && e.isVisible() {
			all = append(all, e.Transaction)
		}
	}
	return all
}

func (e *entry) isVisible() bool {
	return e.ID != 0 && !strings.HasPrefix(e.Name.ID, shard.RestoredPrefix)
}

// Orphans returns those of some streams' enlistments that are in no open transaction. The result holds only if the coordinator's
// leadership is confirmed afterwards.
func (c *Coordinator) Orphans(enlisted []shard.Step) []shard.Step {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(enlisted), func(step shard.Step) bool {
		e := c.open[step.ID]
		return e != nil && e.Number == step.Number
	})
}
