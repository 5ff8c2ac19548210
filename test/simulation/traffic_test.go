package simulation

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/test/exactlyonce"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// traffic is clients of every kind, on nodes chosen at random, with all that they were told.
type traffic struct {
	*world
	clients    sync.WaitGroup
	over       atomic.Bool
	publishers atomic.Uint32

	mu        sync.Mutex
	confirmed map[string][]id        // by the queue that each entered
	acked     map[string]map[id]bool // outside a transaction, so perhaps in vain
	fresh     map[id]int             // deliveries from "work" that were not marked as redelivered
	rejected  map[id]int             // from "poison"
	commits   map[id][]error         // the results of those that passed it on from "orders" or "returns"
	offsets   map[uint64]id          // as readers of "stream" saw them
	offered   map[int]map[id]bool    // to "unique", by de-duplication id; true if confirmed

	topic topicTraffic
	kafka *exactlyonce.Workload
}

// A flow is a queue, with all that its user has asked to become of its messages.
type flow struct {
	queue     string
	exchange  string // that it is bound to, if any
	arguments []any
	// next is the queue that they may move on to, and deadLetters says that they do so as dead letters.
	next        string
	deadLetters bool
	drops       []drops.Cause
	ordered     bool
}

const (
	busy = "amq.fanout" // about a hundred messages a second
	slow = "amq.direct" // and five
	// wronglyFailed has the dead letters of queues whose consumers never fail a delivery.
	wronglyFailed = "misjudged"
)

var neverFailed = []any{"x-queue-type", "quorum", "x-delivery-limit", 0, "x-dead-letter-exchange", "", "x-dead-letter-routing-key", wronglyFailed}

// Queues that are declared in turn lie in different shards.
var flows = []flow{
	{queue: "ledger", exchange: busy, ordered: true},
	{queue: "copy", exchange: busy, ordered: true, arguments: []any{"x-queue-type", "quorum"}},
	{queue: "stream", exchange: busy, ordered: true, arguments: []any{"x-queue-type", "stream"}},
	{queue: "work", exchange: busy, ordered: true},
	{queue: "doomed", exchange: busy, next: "graveyard", deadLetters: true, arguments: []any{"x-message-ttl", 150}},
	{queue: "careful", exchange: busy, arguments: neverFailed},
	{queue: "orders", exchange: busy, next: "shipped", arguments: neverFailed},
	{queue: "returns", exchange: slow, next: "refunded", arguments: neverFailed},
	{queue: "misplaced", exchange: slow, next: "placed"},
	{queue: "debit", ordered: true},
	{queue: "credit", ordered: true},
	{queue: "later"},
	{queue: "unique", ordered: true, drops: []drops.Cause{drops.Duplicate}, arguments: []any{"x-message-deduplication", true}},
	{queue: "ranked", exchange: slow, next: "exhausted", deadLetters: true,
		arguments: []any{"x-max-priority", 3, "x-delayed-retry-min", 50, "x-delivery-limit", 1}},
	{queue: "bounded", exchange: slow, next: "overflow", deadLetters: true, arguments: []any{"x-max-length", 5}},
	{queue: "capped", exchange: slow, ordered: true, drops: []drops.Cause{drops.Overflow}, arguments: []any{"x-max-length", 20}},
	{queue: "fleeting", exchange: slow, ordered: true, drops: []drops.Cause{drops.Expired}, arguments: []any{"x-message-ttl", 15_000}},
	{queue: "poison", exchange: slow, arguments: []any{"x-queue-type", "quorum"}},
	{queue: "full", ordered: true, drops: []drops.Cause{drops.Overflow}, arguments: []any{"x-max-length", fullLength, "x-overflow", "reject-publish"}},
	{queue: wronglyFailed},
}

// flowOf is the zero flow for a queue that has none.
func flowOf(queue string) flow {
	for _, f := range flows {
		if f.queue == queue {
			return f
		}
	}
	return flow{}
}

func (w *world) newTraffic() *traffic {
	return &traffic{
		world: w, confirmed: map[string][]id{}, acked: map[string]map[id]bool{"work": {}, "careful": {}}, fresh: map[id]int{},
		rejected: map[id]int{}, commits: map[id][]error{}, offsets: map[uint64]id{}, offered: map[int]map[id]bool{},
		kafka: &exactlyonce.Workload{TombstoneLife: 2 * time.Second},
	}
}

func (w *world) startTraffic() *traffic {
	c := w.up()[0].connect()
	for _, f := range flows {
		if f.deadLetters {
			f.arguments = append([]any{"x-dead-letter-exchange", "", "x-dead-letter-routing-key", f.next}, f.arguments...)
		}
		w.declare(f.queue, f.arguments...)
		if f.next != "" {
			w.declare(f.next)
		}
		if f.exchange != "" {
			w.must(c.bind(f.exchange, "", f.queue))
		}
	}
	owner, err := asOwner(c.broker)
	w.must(err)
	w.must(defining(c.broker, func() error { return owner.CreateTopic(catalog.TopicSpec{Name: "topic", Partitions: 1}) }))
	tr := w.newTraffic()
	tr.startKafkaTransactions(2, 300*time.Millisecond)
	for _, role := range []func(*client) error{
		tr.broadcast, tr.broadcast, tr.trickle, tr.transact, tr.schedule, tr.publishDuplicates, tr.bindAndUse, tr.produce, tr.overfill,
		tr.work, tr.work, tr.holdMany, tr.holdMany, tr.ackAndPublish, tr.ackAndPublish, tr.readStream, tr.alwaysRequeue, tr.rejectUntilParked, tr.transferMessages,
	} {
		tr.runClient(role)
	}
	return tr
}

// runClient runs a client in a role until the traffic is over, on another node whenever one fails it.
func (tr *traffic) runClient(role func(*client) error) {
	tr.clients.Go(func() {
		for ; !tr.over.Load(); time.Sleep(100 * time.Millisecond) {
			s := pick(tr.world, tr.all()).server()
			c, err := connect(s)
			if s == nil {
				continue
			}
			if err == nil {
				err = role(c)
			}
			if closeErr := c.close(); err == nil {
				err = closeErr
			}
			if err != nil && !errors.Is(err, errStale) && !s.explains(err) {
				tr.t.Errorf("%7.3f  a client of %s was told: %v", time.Since(tr.began).Seconds(), s.broker.Options().Name, err)
			}
		}
	})
}

// explains says whether an error comes of the node's stopping, or of its waiting too long for others.
func (s *server) explains(err error) bool {
	return s.power.Err() != nil || s.closing.Load() || closed(s.broker.Done()) ||
		closedWith(err, amqpwire.ResourceError) || refusal.Is(err, refusal.Unavailable) || errors.Is(err, shard.ErrStopped)
}

// continueAfterPause paces a client. It returns false at the end, and now and then to have the client change nodes.
func (tr *traffic) continueAfterPause(c *client, pace time.Duration) bool {
	time.Sleep(tr.upTo(pace))
	return !tr.over.Load() && !closed(c.ended) && tr.intN(200) > 0
}

func (tr *traffic) end() {
	tr.over.Store(true)
	tr.clients.Wait()
}
