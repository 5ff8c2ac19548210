package broker

import (
	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/drops"
	"github.com/usagi-mq/usagi/internal/message"
)

// Discarded has every message that the node has discarded since it started.
func (b *Broker) Discarded() *drops.Ledger { return &b.discarded }

// DescribeDrops gives a tally as an answer.
func (b *Broker) DescribeDrops(t *drops.Tally) answer.Drops {
	described := answer.Drops{
		Vhost: t.Vhost, Name: t.Name, Cause: t.Cause.String(), Meaning: t.Cause.Meaning(), Count: t.Count, Last: t.Last,
		Kind: KindOf(t), Recent: make([]answer.Drop, len(t.Recent)),
	}
	for i, s := range t.Recent {
		described.Recent[i] = answer.Drop{
			Time: s.Time, Exchange: string(s.Exchange), Key: string(s.Key), Publisher: b.publishers.find(t.Vhost, s.Publisher),
		}
	}
	return described
}

// KindOf is the kind of object that a tally is for, if any.
func KindOf(t *drops.Tally) string {
	switch {
	case t.Forgotten:
		return ""
	case t.Exchange:
		return answer.Exchange
	}
	return answer.Queue
}

// droppedInShard is for [shard.Options].
func (b *Broker) droppedInShard(owner any, cause drops.Cause, n int, sample message.Stored, now int64) {
	if sample == nil {
		b.noteDrop(owner.(*tenant), cause, n, nil, now)
		return
	}
	m := sample.Message()
	b.noteDrop(owner.(*tenant), cause, n, &m, now)
}

func (b *Broker) noteDrop(from *tenant, cause drops.Cause, n int, m *message.Message, now int64) {
	b.discarded.Note(from.Vhost, drops.Place{Name: from.Name, Exchange: from.Delays}, cause, n, m, now)
}

// unroutable counts a message that went nowhere: in a transaction, only once that is committed.
func (c *Client) unroutable(batch *Batch, m *message.Message) {
	if !batch.Transaction {
		c.noteUnroutable(m)
		return
	}
	sample := message.Message{Time: m.Time, Exchange: m.Exchange, Key: m.Key, Publisher: m.Publisher}
	batch.unroutable = append(batch.unroutable, sample.Append(nil))
	batch.weight += sample.Size()
}

func (c *Client) noteUnroutable(m *message.Message) {
	if c.deadEnd != string(m.Exchange) {
		c.deadEnd = string(m.Exchange)
	}
	c.broker.discarded.Note(c.Vhost(), drops.Place{Name: c.deadEnd, Exchange: true}, drops.Unroutable, 1, m, m.Time)
}
