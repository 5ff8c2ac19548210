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

// Forwarder has a node's senders, and the receivers for the shards that it leads.
type Forwarder struct {
	node      *membership.Node
	catalog   *catalog.Catalog
	abandoned func(owner any)
	// deliveryQuota bounds the large deliveries that remote consumers have not taken yet. It is separate from the protocols'
	// quota, since a delivery must find room there before it can free its room here.
	deliveryQuota *bufferquota.Quota

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	mu        sync.Mutex
	senders   map[uint32]*Sender
	receivers map[uint64]*receiver // by source
}

// New must be called before the node is started. abandoned is called with the owner of a queue led here whose last consumer
// was lost with its link, and may yet subscribe again.
func New(node *membership.Node, definitions *catalog.Catalog, abandoned func(owner any), watermark func() int64) *Forwarder {
	f := &Forwarder{
		node: node, catalog: definitions, abandoned: abandoned, deliveryQuota: bufferquota.New(watermark),
		senders: map[uint32]*Sender{}, receivers: map[uint64]*receiver{},
	}
	f.life, f.end = context.WithCancel(context.Background())
	node.Mesh().Serve(service, f.serveLink)
	return f
}

// Sender returns the sender for a shard, which it starts on first use.
func (f *Forwarder) Sender(number uint32) *Sender {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := f.senders[number]
	if s == nil {
		// The top bit keeps the source apart from those of the shards' outboxes.
		s = &Sender{forwarder: f, shard: number, source: rand.Uint64() | 1<<63, lostAt: time.Now()}
		f.senders[number] = s
		if f.life.Err() == nil {
			f.workers.Go(s.run)
		}
	}
	return s
}

// spawn runs work in a goroutine that Close waits for. After Interrupt it does nothing.
func (f *Forwarder) spawn(work func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.life.Err() == nil {
		f.workers.Go(work)
	}
}

// Interrupt ends every link, and whatever waits for one.
func (f *Forwarder) Interrupt() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.end()
}

// Close waits for the forwarder's goroutines. Call it after the commit loop has ended, since requests may wait for that.
func (f *Forwarder) Close() {
	f.Interrupt()
	f.workers.Wait()
}

// pause waits until a time has passed, an event has come or ctx has ended. It returns false if ctx has ended.
func pause(ctx context.Context, longest time.Duration, event <-chan struct{}) bool {
	select {
	case <-time.After(longest):
	case <-event:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
