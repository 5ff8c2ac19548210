package forward

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// Forwarder is both ends, on one node.
type Forwarder struct {
	node      *membership.Node
	catalog   *catalog.Catalog
	abandoned func(owner any)
	// lent is apart from the doors' book, in which a delivery must find room before it can leave this one.
	lent *bufferquota.Quota

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	mu     sync.Mutex
	feeds  map[uint32]*Feed
	guests map[uint64]*guest // by source
}

// New comes before the node is started. abandoned is given the owner of a queue here whose last consumer was lost
// with its link, and may yet come back.
func New(node *membership.Node, definitions *catalog.Catalog, abandoned func(owner any), watermark func() int64) *Forwarder {
	r := &Forwarder{node: node, catalog: definitions, abandoned: abandoned, lent: bufferquota.New(watermark), feeds: map[uint32]*Feed{}, guests: map[uint64]*guest{}}
	r.life, r.end = context.WithCancel(context.Background())
	node.Mesh().Serve(service, r.host)
	return r
}

// Feed gives the one for a shard.
func (r *Forwarder) Feed(number uint32) *Feed {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := r.feeds[number]
	if f == nil {
		// Sources with the top bit clear are outboxes.
		f = &Feed{relay: r, shard: number, source: rand.Uint64() | 1<<63, lost: time.Now(), changed: make(chan struct{})}
		r.feeds[number] = f
		if r.life.Err() == nil {
			r.workers.Go(f.run)
		}
	}
	return f
}

// spawn runs work that Close waits for, unless it is too late.
func (r *Forwarder) spawn(work func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.life.Err() == nil {
		r.workers.Go(work)
	}
}

// Interrupt ends every link, and whatever waits for one.
func (r *Forwarder) Interrupt() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.end()
}

// Close comes once the shards commit nothing more.
func (r *Forwarder) Close() {
	r.Interrupt()
	r.workers.Wait()
}

// pause waits for a while, for an event or for the end of ctx, and says whether that lasts.
func pause(ctx context.Context, longest time.Duration, event <-chan struct{}) bool {
	select {
	case <-time.After(longest):
	case <-event:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
