package broker

import (
	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/drops"
	"github.com/usagi-mq/usagi/internal/message"
)

// Discarded has every message that this node has discarded since it started.
func (b *Broker) Discarded() *drops.Ledger { return &b.discarded }

// DropFilter chooses tallies in some vhosts. A Cause or a Kind that is left empty fits any.
type DropFilter struct {
	Vhosts      []string
	Cause, Kind string
	// Name counts only if Named is set, since the default exchange's is empty.
	Name  string
	Named bool
}

var dropsQuestion = question[DropFilter, []drops.Tally]{"broker.drops", func(b *Broker, f DropFilter) []drops.Tally {
	return b.discarded.Tallies(f.Vhosts, func(t *drops.Tally) bool {
		return (f.Cause == "" || t.Cause.String() == f.Cause) && (f.Kind == "" || kindOf(t) == f.Kind) && (!f.Named || t.Name == f.Name && !t.Forgotten)
	})
}}

// Discards sums the tallies of every node that can be reached, the latest first.
func (b *Broker) Discards(wanted DropFilter) []drops.Tally {
	return drops.Merge(dropsQuestion.askAll(b, wanted))
}

// DescribeDrops gives tallies as an answer.
func (b *Broker) DescribeDrops(tallies []drops.Tally) []answer.Drops {
	var numbers []uint32
	for i := range tallies {
		for _, s := range tallies[i].Recent {
			numbers = append(numbers, s.Publisher)
		}
	}
	publishers, described := b.identify(numbers), make([]answer.Drops, len(tallies))
	for i, t := range tallies {
		recent := make([]answer.Drop, len(t.Recent))
		for j, s := range t.Recent {
			recent[j] = answer.Drop{Time: s.Time, Exchange: string(s.Exchange), Key: string(s.Key), Publisher: publishers.find(t.Vhost, s.Publisher)}
		}
		described[i] = answer.Drops{
			Vhost: t.Vhost, Name: t.Name, Cause: t.Cause.String(), Meaning: t.Cause.Meaning(), Count: t.Count, Last: t.Last, Kind: kindOf(&t), Recent: recent,
		}
	}
	return described
}

// kindOf is the kind of object that a tally is for, if any.
func kindOf(t *drops.Tally) string {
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
