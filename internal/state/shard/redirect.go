package shard

import (
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// Messages still come for a queue after it has left, from senders that do not know yet. Only its new shard can tell whether it
// is full, or a message a duplicate. So a publisher, who waits for that verdict, is given its messages back, and sends them
// there itself. For the others the old shard passes them on through its outbox: with their guards if they have any
// (redirectGuarded), and otherwise as they are applied. It passes on settlements too, since messages keep their positions.

// A Reply is a shard's answer to a [Batch.Returnable] batch.
type Reply struct {
	Refused []uint64 // tokens
	// Returned are the queues that have left, none of whose messages was taken. Of an atomic batch nothing at all was.
	Returned []uint64
	// Wait is how long the publisher is to wait before it sends more, since it outruns the copy of a queue.
	Wait time.Duration
}

// numbers encodes a reply in the place of refused tokens: nothing, or wait | n | n returned queues | refused token ...
func (r Reply) numbers() []uint64 {
	if r.Refused == nil && r.Returned == nil && r.Wait == 0 {
		return nil
	}
	return slices.Concat([]uint64{uint64(r.Wait), uint64(len(r.Returned))}, r.Returned, r.Refused)
}

// ReadReply decodes what Accept reports for a returnable batch.
func ReadReply(numbers []uint64) (r Reply) {
	if len(numbers) < 2 {
		return r
	}
	rest := numbers[2:]
	n := min(numbers[1], uint64(len(rest)))
	r.Wait = time.Duration(numbers[0])
	r.Returned, r.Refused = append(r.Returned, rest[:n]...), append(r.Refused, rest[n:]...)
	return r
}

// returned lists the queues whose messages a returnable batch is to take back. revision is the one it was sent at. A queue
// that has come back since counts too, or the batch would overtake earlier ones that were given back.
func (s *Shard) returned(b *Batch, revision uint64) (queues []uint64) {
	if b.Mode == Atomic {
		return s.departedLimits(b)
	}
	for i := range b.targets {
		q := s.lookup(b.targets[i].Queue)
		if q != nil && !q.closed && (q.relocation.stage == relocated || revision < q.relocation.arrivedBy) && !slices.Contains(queues, q.id) {
			queues = append(queues, q.id)
		}
	}
	return queues
}

// departedLimits lists the queues that have left, and might be too full for some message of a batch.
func (s *Shard) departedLimits(b *Batch) (queues []uint64) {
	for i := range b.guards {
		g := &b.guards[i]
		if q := s.lookup(g.target.Queue); q != nil && q.hasLeft() && g.isLimitedBy(q) && !slices.Contains(queues, q.id) {
			queues = append(queues, q.id)
		}
	}
	return queues
}

func (q *liveQueue) hasLeft() bool { return q.relocation.stage == relocated && !q.closed }

// redirectGuarded passes on the messages of each queue that has left and that some guard is for. A full queue would decline
// an operator's message too late for it to be reported, so that is declined here.
func (s *Shard) redirectGuarded(b *Batch) {
	for {
		i := slices.IndexFunc(b.guards, func(g guard) bool {
			q := s.lookup(g.target.Queue)
			return q != nil && q.hasLeft() && (!g.target.Declinable || !g.target.NeverEvicts)
		})
		if i < 0 {
			return
		}
		id, passed := b.guards[i].target.Queue, Batch{Mode: Forced}
		if b.Mode == Each {
			passed.Mode = Each
		}
		b.takeOut(id, &passed)
		for i := range passed.guards {
			passed.guards[i].target.Declinable = false // it has no fallback there
		}
		s.proposeToOutbox(s.lookup(id).relocation.to, passed.Encode(0))
		passed.Reset()
	}
}

// redirectSettlements passes on the acks, the rejections and the outcomes of prepared messages for queues that have left, and
// returns the other settlements.
func (s *Shard) redirectSettlements(remote []remoteSettlement) (rest []remoteSettlement) {
	var passed map[uint32][]remoteSettlement // by shard
	rest = slices.DeleteFunc(remote, func(r remoteSettlement) bool {
		q := s.lookup(r.queue)
		if q == nil || !q.hasLeft() || !q.relocation.keptPositions || q.Stream != nil || r.token != 0 && !r.outcome.removes() {
			return false
		}
		if passed == nil {
			passed = map[uint32][]remoteSettlement{}
		}
		passed[q.relocation.to] = append(passed[q.relocation.to], r)
		return true
	})
	for to, settlements := range passed {
		s.proposeToOutbox(to, settlementsBatch(settlements))
	}
	return rest
}

// A placedMessage is one message of a batch, for one of its lanes.
type placedMessage struct {
	key    backlog.Key
	offset int // of the target's flags in the batch's records
	stored message.Stored
}

// messages iterates over a batch's messages, once for each target that is not void.
func (b *Batch) messages(yield func(placedMessage) bool) {
	for rest := b.records; len(rest) > 0; {
		var kind record.Kind
		var payload []byte
		kind, payload, rest, _ = record.Next(rest) // the batch made them itself
		if kind != kindEnqueue && kind != kindAppend {
			continue
		}
		fields, stored := record.NewReader(payload), enqueued(payload)
		for range fields.Count() {
			offset := len(b.records) - len(rest) - fields.Len()
			if key, flags := readTarget(&fields); flags&flagVoid == 0 && !yield(placedMessage{key, offset, stored}) {
				return
			}
		}
	}
}

func (b *Batch) hasTarget(is func(id uint64) bool) bool {
	return slices.ContainsFunc(b.targets, func(t Target) bool { return is(t.Queue) })
}

// takeOut takes one queue's messages out of a batch, and adds them with their guards to another, unless that is nil.
func (b *Batch) takeOut(id uint64, into *Batch) {
	guards := map[int]guard{} // by offset
	b.guards = slices.DeleteFunc(b.guards, func(g guard) bool {
		if g.target.Queue == id {
			guards[g.offset] = g
		}
		return g.target.Queue == id
	})
	b.targets = slices.DeleteFunc(b.targets, func(t Target) bool { return t.Queue == id })
	for placed := range b.messages {
		if placed.key.Queue != id {
			continue
		}
		b.records[placed.offset] |= flagVoid
		if into == nil {
			continue
		}
		g, m, extras := guards[placed.offset], placed.stored.Message(), placed.stored.Extras()
		if extras.Any() {
			m.Extras = &extras
		}
		check := Check{Token: g.token}
		if g.hasID {
			check.ID = &g.id
		}
		into.Enqueue(&m, []Target{{Key: placed.key, Persistent: true, GuardFlags: g.target.GuardFlags}}, check)
	}
}

// giveBack takes the messages of some queues out of an unpacked batch, whose records its sender may still have.
func (b *Batch) giveBack(queues []uint64) {
	if len(queues) > 0 {
		b.records = slices.Clone(b.records)
	}
	for _, id := range queues {
		b.takeOut(id, nil)
	}
}

// GuardedQueues lists the queues that could refuse any of the batch's messages.
func (b *Batch) GuardedQueues() (queues []uint64) {
	for i := range b.guards {
		if id := b.guards[i].target.Queue; !slices.Contains(queues, id) {
			queues = append(queues, id)
		}
	}
	return queues
}

// Readdress moves a durable queue's messages to the batch for its new shard.
func (b *Batch) Readdress(id uint64, into *Batch) {
	b.takeOut(id, into)
	if len(b.targets) == 0 {
		b.records, b.front, b.weight = b.records[:0], nil, 0
	}
}

// Readdress adds the messages of some queues that were returned to the batches that into names, each for its new shard.
func (s ForwardedBatch) Readdress(queues []uint64, into func(id uint64) *Batch) {
	b, _, _ := slices.Clone(s).unpack() // this node encoded it
	for _, id := range queues {
		b.takeOut(id, into(id))
	}
}
