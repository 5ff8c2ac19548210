package broker

import (
	"context"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/shard"
	"github.com/usagi-mq/usagi/internal/transport"
)

const (
	censusMethod = "broker.census"
	// censusLife is long enough for a list to get all its queues from one call to each leader.
	censusLife    = 200 * time.Millisecond
	censusTimeout = time.Second
)

// A rollCall is the last census of a shard that another node leads: the state of all its queues.
type rollCall struct {
	mu     sync.Mutex
	states map[uint64]shard.State
	taken  time.Time
	// revision is that of this node's catalog when it asked, so that newer queues are not missed.
	revision uint64
}

type censusRequest struct {
	Shard    uint32
	Revision uint64
}

// Inspect describes a queue, unless it has been deleted.
func (b *Broker) Inspect(q *catalog.Queue) (state shard.State, found bool) {
	if s := b.Serving(q); s != nil {
		state, found = s.Inspect(q.ID)
	} else {
		state, found = b.censusOf(q.Shard(), q.ID)
	}
	if !found && b.cluster != nil && b.catalog.Has(q) {
		return shard.State{Away: true}, true
	}
	return state, found
}

func (b *Broker) censusOf(number uint32, id uint64) (state shard.State, found bool) {
	kept, _ := b.censuses.LoadOrStore(number, new(rollCall))
	c := kept.(*rollCall)
	c.mu.Lock()
	defer c.mu.Unlock()
	state, found = c.states[id]
	if time.Since(c.taken) < censusLife && (found || c.states == nil || c.revision == b.catalog.Revision()) {
		return state, found
	}
	leader, lasts := b.cluster.Leader(number)
	ctx, cancel := context.WithTimeout(lasts, censusTimeout)
	defer cancel()
	c.revision = b.catalog.Revision()
	c.states, _ = transport.Call[map[uint64]shard.State](ctx, b.cluster.Mesh(), leader, censusMethod, censusRequest{number, c.revision}) // or else they are away
	c.taken = time.Now()
	state, found = c.states[id]
	return state, found
}

func (b *Broker) takeCensus(ctx context.Context, _ transport.Identity, r censusRequest) (map[uint64]shard.State, error) {
	s := b.cluster.Shard(r.Shard)
	if s == nil {
		return nil, shard.ErrElsewhere
	}
	err := b.cluster.AwaitRevision(ctx, r.Revision)
	return s.InspectAll(), err
}
