package broker

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// Batch is publishes and settlements that have not yet reached their shards. A protocol fills one, through package session, with all
// that one read from its socket brought, so that locks and wake-ups are paid once for the lot.
// A transaction is a Batch too. The zero Batch is empty.
type Batch struct {
	// Transaction says that the batch is filled over time, not from a single read.
	Transaction bool

	parts   []*part
	replies []reply
	// unroutable are samples of the messages that a transaction is to drop.
	unroutable []unroutableSample
	// routes count, for each queue, the messages that a transaction or an itemized publish has routed to it.
	routes map[*catalog.Queue]*routed
	weight int   // of the replies and the samples
	time   int64 // of its first publish
	// epoch, unless it is zero, is the revision of the catalog that says which shard holds a queue.
	epoch uint64
}

// A part is a batch's share for one shard.
type part struct {
	shard.Batch
	number uint32
	// tokens name its messages if it is for another node's local shard, so that they can be nacked if that node is lost.
	tokens  []uint64
	targets []shard.Target // scratch
}

func (b *Batch) part(number uint32) *part {
	for _, p := range b.parts {
		if p.number == number {
			return p
		}
	}
	b.parts = append(b.parts, &part{number: number})
	return b.parts[len(b.parts)-1]
}

func (b *Batch) partFor(q *catalog.Queue) *part {
	if b.epoch != 0 {
		return b.part(q.ShardAt(b.epoch))
	}
	return b.part(q.Shard())
}

// durable reports whether the part's shard has a log.
func (p *part) durable() bool {
	_, local := catalog.NodeOf(p.number)
	return !local && p.number != catalog.LocalShard
}

// Weight is the memory that the batch's messages will take.
func (b *Batch) Weight() int {
	weight := b.weight
	for _, p := range b.parts {
		weight += p.Weight()
	}
	return weight
}

// Reset empties the batch.
func (b *Batch) Reset() {
	for _, p := range b.parts {
		p.Reset()
		p.tokens = nil
	}
	b.replies, b.unroutable, b.routes, b.weight, b.time, b.epoch = nil, nil, nil, 0, 0, 0
}

// Settle adds the end of a delivery to a batch.
func (c *Client) Settle(batch *Batch, receipt shard.Receipt, outcome shard.Outcome) {
	batch.part(receipt.Shard()).Settle(receipt, outcome)
}

// Submit carries out a batch and resets it. Its messages may be confirmed, with all that the client
// published earlier, once Committed has reached the returned sequence. refused is the tokens, sorted, of those
// that some queue was too full to take. Other nodes' refusals come later: see [Client.Refused].
func (c *Client) Submit(batch *Batch) (_ PublishSeq, refused []uint64) {
	refused = c.submitter.submit(batch)
	if c.router != nil {
		c.router.Count()
	}
	slices.Sort(refused)
	for _, r := range batch.replies {
		c.broker.sendReply(r)
	}
	for _, sample := range batch.unroutable {
		c.recordCommitted(sample)
	}
	batch.Reset()
	return c.submitted, slices.Compact(refused)
}

// Commit carries out a batch as a transaction, and resets it. All that it changes durably is one
// entry of one shard's log, and nobody sees any of its messages before that is on disk. If a queue is too
// full for any of them, or the commit is refused, it is not taken: nothing happens, and its receipts are still to be settled.
func (c *Client) Commit(batch *Batch) (taken bool, err error) {
	defer batch.Reset()
	now, epoch := clock.Now(), batch.epoch
	for _, p := range batch.parts {
		p.Stamp(now) // a time to live must not run out before its message is in a queue
	}
	deleted, err := c.checkRoutes(batch)
	if err != nil {
		return false, err
	}
	taken, err = c.submitter.submitWhole(batch)
	if !taken || err != nil {
		return taken, err
	}
	for _, q := range deleted {
		c.broker.recordDrop(&shardQueue{Queue: q}, drops.QueueDeleted, batch.routes[q].messages, now)
	}
	if err := c.Await(); err != nil {
		return true, err
	}
	c.Submit(batch)
	return true, c.submitter.awaitArrival(epoch)
}
