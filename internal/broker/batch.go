package broker

import (
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/drops"
	"github.com/usagi-mq/usagi/internal/message"
	"github.com/usagi-mq/usagi/internal/shard"
)

// Batch is publishes and settlements that have not yet reached their shards. A door fills one with
// all that a read from its socket brought, so that locks and wake-ups are paid once for the lot.
// A transaction is a Batch too. The zero Batch is empty.
type Batch struct {
	// Transaction says that the batch is filled over time, not from a single read.
	Transaction bool

	shards  [shardCount]shard.Batch
	replies []reply
	// unroutable are samples of the messages that a transaction is to drop.
	unroutable []message.Stored
	weight     int   // of those two
	time       int64 // of its first publish
}

// Weight is the memory that the batch's messages will take.
func (b *Batch) Weight() int {
	weight := b.weight
	for i := range b.shards {
		weight += b.shards[i].Weight()
	}
	return weight
}

// Reset empties the batch.
func (b *Batch) Reset() {
	for i := range b.shards {
		b.shards[i].Reset()
	}
	b.replies, b.unroutable, b.weight, b.time = nil, nil, 0, 0
}

// Settle adds the end of a delivery to a batch.
func (c *Client) Settle(batch *Batch, receipt shard.Receipt, outcome shard.Outcome) {
	home := catalog.LocalShard
	if receipt.Shard() == c.broker.shards[dataShard] {
		home = dataShard
	}
	batch.shards[home].Settle(receipt, outcome)
}

// A Ticket stands for a client's publishes up to some moment. Later ones have higher tickets.
type Ticket uint64

// Submit carries out a batch and resets it. Its messages may be confirmed, with all that the client
// published earlier, once Committed has reached the ticket. refused is the tokens, sorted, of those
// that some queue was too full to take.
func (c *Client) Submit(batch *Batch) (_ Ticket, refused []uint64) {
	for i := range batch.shards {
		refused = append(refused, c.submitTo(i, batch)...)
	}
	if c.router != nil {
		c.router.Count()
	}
	slices.Sort(refused)
	for _, r := range batch.replies {
		if !r.deliver(r.message) {
			m := r.message.Message()
			c.broker.discarded.Note(r.vhost, drops.Place{Name: ReplyQueue}, drops.Overflow, 1, &m, m.Time)
		}
	}
	for _, sample := range batch.unroutable {
		c.noteUnroutable(new(sample.Message()))
	}
	batch.Reset()
	return c.submitted, slices.Compact(refused)
}

func (c *Client) submitTo(i int, batch *Batch) (refused []uint64) {
	weight := batch.shards[i].Weight()
	waiting, refused := c.broker.shards[i].Submit(&batch.shards[i], c.onCommit)
	if waiting {
		c.submitted++
	}
	if weight > 0 {
		c.broker.alarms.spendDisk(weight)
	}
	return refused
}

// Committed is the highest ticket whose messages are in their queues, the persistent ones on disk.
func (c *Client) Committed() Ticket { return Ticket(c.committed.Load()) }

// Await returns once everything that the client has submitted is in its queues.
func (c *Client) Await() error {
	for c.Committed() < c.submitted {
		select {
		case <-c.progress:
		case <-c.broker.stopped:
			return shard.ErrStopped
		}
	}
	return nil
}

// Sync returns once the settlements that the client has submitted are on disk too.
func (c *Client) Sync() error { return c.broker.shards[dataShard].Sync() }

// Commit carries out a batch as a transaction, and resets it. All that it changes durably is one
// entry of the log, and nobody sees any of its messages before that is on disk. If a queue is too
// full for any of them, nothing happens, and its receipts are still to be settled.
func (c *Client) Commit(batch *Batch) (taken bool, err error) {
	defer batch.Reset()
	now := time.Now().UnixMilli()
	for i := range batch.shards {
		batch.shards[i].Stamp(now) // a time to live must not run out before its message is in a queue
	}
	if !c.submitWhole(batch) {
		return false, nil
	}
	if err := c.Await(); err != nil {
		return true, err
	}
	c.Submit(batch)
	return true, nil
}

// submitWhole submits a batch's durable part, unless a queue is too full for any of its messages.
// The rest can then no longer be refused, and is left for Submit.
func (c *Client) submitWhole(batch *Batch) (taken bool) {
	local, durable := &batch.shards[catalog.LocalShard], &batch.shards[dataShard]
	local.Mode, durable.Mode = shard.Forced, shard.Atomic
	return !c.broker.shards[catalog.LocalShard].Refuses(local) && c.submitTo(dataShard, batch) == nil
}

// Throttle holds a publisher back while the disk catches up. It returns false if cancel was closed
// first.
func (c *Client) Throttle(cancel <-chan struct{}) bool { return c.broker.budget.Wait(cancel) }
