package broker

import (
	"crypto/sha256"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A placement says how a routed message enters its queues.
type placement struct {
	persistent  bool
	deduplicate bool
	token       uint64
	// declinable, unless it is nil, is the one queue that may decline the message.
	declinable *catalog.Queue
}

// place adds a message to a batch, for the right lane of each of its queues. It returns the part in which it is declinable.
func (c *Client) place(batch *Batch, m *message.Message, p *message.Properties, queues []*catalog.Queue, how placement) (declinable *part) {
	check := shard.Check{Token: how.token}
	for _, q := range queues {
		if q.Delays {
			to := c.delay(batch, q, *m, catalog.Delay(p.Headers), how)
			if q == how.declinable {
				declinable = to
			}
			continue
		}
		settings := q.Settings()
		if settings.Stream != nil && takesAppendTime(q) {
			if to := c.placeWithAppendTime(batch, q, *m, how); q == how.declinable {
				declinable = to
			}
			continue
		}
		if len(settings.PastTTLs) > 0 {
			m.Time = arrivalAfter(settings.PastTTLs.End(), m.Time)
		}
		to := batch.partFor(q)
		to.targets = append(to.targets, shard.Target{})
		t := &to.targets[len(to.targets)-1]
		t.Queue, t.Lane = q.ID, c.broker.LaneFor(settings, m, p.Priority)
		t.Persistent, t.Guarded, t.Downgraded = c.keeps(q, settings, how.persistent), settings.RejectPublish, p.Persistent && !q.Durable
		if q == how.declinable {
			t.Guarded, t.Declinable, declinable = true, true, to
		}
		if settings.Deduplication != nil && how.deduplicate {
			if check.ID == nil {
				check.ID = deduplicationID(p.Headers)
			}
			// Its duplicates will be confirmed because it is stored, and they may be persistent though it is not.
			t.Guarded, t.Persistent = t.Guarded || check.ID != nil, t.Persistent || check.ID != nil && q.Durable
		}
	}
	for _, to := range batch.parts {
		if len(to.targets) == 0 {
			continue
		}
		to.Enqueue(m, to.targets, check)
		to.targets = to.targets[:0]
		if c.clustered && !to.durable() && to.number != c.broker.local.Number() {
			to.tokens = append(to.tokens, how.token)
		}
	}
	return declinable
}

// maxSkew, in milliseconds, is how far a node's clock may be behind another's without having been set back.
const maxSkew = 5000

// arrivalAfter keeps a message's time from lying before a change of policy, which another node's clock may have timed.
func arrivalAfter(change, now int64) int64 {
	if change-now > maxSkew {
		return now
	}
	return max(now, change)
}

// LaneFor returns the lane by which a message enters a queue.
func (b *Broker) LaneFor(settings *backlog.Settings, m *message.Message, priority uint8) uint64 {
	if m.Extras != nil && m.Extras.Due != 0 {
		return b.budget.HeldLane(m.Extras.Due, m.Time)
	}
	return shard.ReadyLane(settings, priority, false)
}

// keeps reports whether a queue would keep a message through a restart. A replicated one keeps them all.
func (c *Client) keeps(q *catalog.Queue, settings *backlog.Settings, persistent bool) bool {
	return settings.Quorum || settings.Stream != nil || q.Durable && (persistent || c.clustered)
}

// delay puts a message in the hidden queue of a delaying exchange. It is kept through a restart
// whatever its mode, since nobody knows yet which queues it will reach.
func (c *Client) delay(batch *Batch, q *catalog.Queue, m message.Message, delay int64, how placement) *part {
	var extras message.Extras
	if m.Extras != nil {
		extras = *m.Extras
	}
	extras.Due, m.Extras = m.Time+min(delay, maxDelay), &extras
	to, declinable := batch.partFor(q), q == how.declinable
	target := shard.Target{
		Key: backlog.Key{Queue: q.ID, Lane: c.broker.budget.HeldLane(extras.Due, m.Time)}, Persistent: q.Durable,
		GuardFlags: shard.GuardFlags{Guarded: declinable, Declinable: declinable},
	}
	to.Enqueue(&m, []shard.Target{target}, shard.Check{Token: how.token})
	return to
}

// enqueue adds a message for one lane, where it cannot be refused.
func enqueue(batch *Batch, q *catalog.Queue, lane uint64, m *message.Message, persistent bool) {
	target := shard.Target{Key: backlog.Key{Queue: q.ID, Lane: lane}, Persistent: persistent}
	batch.partFor(q).Enqueue(m, []shard.Target{target}, shard.Check{})
}

// deduplicationID is equal for equal values, whatever their wire types, and nil if there is none.
func deduplicationID(headers fieldtable.Table) *shard.DedupID {
	value, found := headers.Get("x-deduplication-header")
	if !found || value.IsVoid() {
		return nil
	}
	digest := sha256.Sum256([]byte(fieldtable.Table(nil).With("", value).Canonical()))
	return (*shard.DedupID)(digest[:len(shard.DedupID{})])
}
