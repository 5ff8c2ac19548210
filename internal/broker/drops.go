package broker

import (
	"cmp"
	"time"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// Discarded has every message that this node has discarded since it started.
func (b *Broker) Discarded() *drops.Ledger { return b.discarded }

// RestartedAt is when the node started, if that was with the data of an earlier run, and otherwise zero.
func (b *Broker) RestartedAt() time.Time { return b.restarted }

func (t *shardQueue) place() drops.Place { return drops.Place{Name: t.Name, Exchange: t.Hidden} }

// droppedInShard is the Dropped of [shard.Options], and so runs under a shard's lock.
func (b *Broker) droppedInShard(owner any, cause drops.Cause, n int, sample message.Stored, now int64) {
	from := owner.(*shardQueue)
	if from.IsHistory() { // which is meant to forget
		return
	}
	if sample == nil {
		b.recordDrop(from, cause, n, now)
		return
	}
	m := sample.Message()
	d := drops.Discard{Message: &m}
	if cause == drops.Overflow {
		d.DeathReason = message.Overflowed
	}
	b.discarded.RecordDiscard(from.Vhost, from.place(), cause, d, now)
}

// recordDrop counts messages that leave no sample.
func (b *Broker) recordDrop(from *shardQueue, cause drops.Cause, n int, now int64) {
	b.discarded.Record(from.Vhost, from.place(), cause, n, nil, now)
}

// recordDiscard counts the message of a move. If that has been routed, no other may have been since, because the
// router is asked whether headers played a part.
func (c *mover) recordDiscard(m *move, cause drops.Cause) {
	d := drops.Discard{Message: &m.message, DeathReason: cmp.Or(m.DeathReason, m.extras.DeathReason)}
	if cause == drops.Unroutable || cause == drops.TargetMissing {
		d.ByHeaders = c.routers[m.from.Vhost].ReadProperties()
	}
	c.broker.discarded.RecordDiscard(m.from.Vhost, m.from.place(), cause, d, c.now)
}

// An unroutableSample is a message of a transaction that went nowhere, less its body.
type unroutableSample struct {
	message.Stored
	byHeaders bool
}

// unroutable counts a message that went nowhere: in a transaction, only once that is committed.
func (c *Client) unroutable(batch *Batch, m *message.Message) {
	if !batch.Transaction {
		c.recordUnroutable(m, c.router.ReadProperties())
		return
	}
	sample := *m
	sample.Body = nil
	batch.unroutable = append(batch.unroutable, unroutableSample{sample.Append(nil), c.router.ReadProperties()})
	batch.weight += sample.Size()
}

// recordCommitted counts a message that a transaction has dropped.
func (c *Client) recordCommitted(sample unroutableSample) {
	m := sample.Message()
	m.Extras = new(sample.Extras())
	c.recordUnroutable(&m, sample.byHeaders)
}

func (c *Client) recordUnroutable(m *message.Message, byHeaders bool) {
	if c.lastUnroutable != string(m.Exchange) {
		c.lastUnroutable = string(m.Exchange)
	}
	d := drops.Discard{Message: m, ByHeaders: byHeaders}
	c.broker.discarded.RecordDiscard(c.Vhost(), drops.Place{Name: c.lastUnroutable, Exchange: true}, drops.Unroutable, d, m.Time)
}
