package broker

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// Discarded has every message that this node has discarded since it started.
func (b *Broker) Discarded() *drops.Ledger { return b.discarded }

// DropFilter chooses tallies in some vhosts. A Cause or a Kind that is left empty fits any.
type DropFilter struct {
	Vhosts      []string
	Cause, Kind string
	// Name counts only if Named is set, since the default exchange's is empty.
	Name  string
	Named bool
	// NoSamples leaves those out.
	NoSamples bool
}

func (f *DropFilter) fits(t *drops.Tally) bool {
	return (f.Cause == "" || t.Cause.String() == f.Cause) &&
		(f.Kind == "" || KindOf(t) == f.Kind) && (!f.Named || t.Name == f.Name && !t.Forgotten)
}

var dropsCall = NewNodeCall("broker.drops", func(b *Broker, f DropFilter) []drops.Tally {
	if f.NoSamples {
		return b.discarded.Counts(f.Vhosts, f.fits)
	}
	return b.discarded.Tallies(f.Vhosts, f.fits)
})

// Discards sums the tallies of every node that answers, the latest first, and names the nodes that do not.
func (b *Broker) Discards(wanted DropFilter) (tallies []drops.Tally, silent []string) {
	ofNodes, silent := dropsCall.AskAll(b, wanted)
	return drops.Merge(ofNodes), silent
}

// A restart is when a node last started with data from an earlier run. It is zero if it has not.
type restart struct {
	Node string
	Time time.Time
}

var restartCall = NewNodeCall("broker.restart", func(b *Broker, _ bool) restart { return restart{b.options.Name, b.restarted} })

// Restarts tells of the nodes whose counts of drops began afresh after some moment.
func (b *Broker) Restarts(after time.Time) []apitypes.Omission {
	restarts, _ := restartCall.AskAll(b, true)
	restarts = slices.DeleteFunc(restarts, func(r restart) bool { return !r.Time.After(after) })
	if len(restarts) == 0 {
		return nil
	}
	text := fmt.Sprintf("The node restarted %s ago. It does not know what it discarded before that, nor what it lost by stopping: "+
		"the queues that were not durable, and the transient messages of the others.", apitypes.Span(restarts[0].Time, time.Now()))
	if b.cluster != nil {
		slices.SortFunc(restarts, func(a, b restart) int { return b.Time.Compare(a.Time) })
		var nodes []string
		for _, r := range restarts {
			nodes = append(nodes, fmt.Sprintf("'%s' %s ago", r.Node, apitypes.Span(r.Time, time.Now())))
		}
		text = fmt.Sprintf("What a node discarded before it restarted is not known: %s.", english.WordSeries(nodes, "and"))
	}
	return []apitypes.Omission{{What: "before_restart", Text: text}}
}

// KindOf is the kind of object that a tally is for, if any.
func KindOf(t *drops.Tally) string {
	switch {
	case t.Forgotten:
		return ""
	case t.Exchange:
		return apitypes.Exchange
	}
	return apitypes.Queue
}

func (t *shardQueue) place() drops.Place { return drops.Place{Name: t.Name, Exchange: t.Delays} }

// droppedInShard is for [shard.Options].
func (b *Broker) droppedInShard(owner any, cause drops.Cause, n int, sample message.Stored, now int64) {
	from := owner.(*shardQueue)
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

// recordDiscard counts the message of a move. If that has been routed, it was the last to be.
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
