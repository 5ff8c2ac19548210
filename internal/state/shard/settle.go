package shard

import (
	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// Outcome is how a delivery ends.
type Outcome uint8

// The outcomes.
const (
	Acked     Outcome = iota
	Rejected          // for good, and so dead-lettered
	Returned          // to be delivered again
	Failed            // the same, but the consumer rejected it or was lost
	Untouched         // no application saw it, so it goes back as it was
	Released          // to be delivered again, but no application has failed it, so that does not count
	prepared          // held for a transaction; see transaction.go
)

type settlement struct {
	Receipt
	outcome  Outcome
	prepared bool // the message is with the shard's prepared ones, not with its consumer
}

// settle ends deliveries, and gives their consumers the credit back.
func (s *Shard) settle(settlements []settlement, v *verdict) {
	for len(settlements) > 0 {
		c, n := settlements[0].consumer, 0
		for ; n < len(settlements) && settlements[n].consumer == c; n++ {
			done := &settlements[n]
			if c == c.queue.mover {
				v.admitted = c.queue.moves.end(&done.Receipt, v.admitted)
			}
			if c == c.queue.mover || c.operator {
				c.queue.takenByBroker--
			} else {
				c.queue.countSettled(done)
			}
			switch {
			case c.queue.closed, c.Cursor != nil: // however it ends, a delivery from a stream only gives credit
			case done.outcome == Acked:
				s.removeMessage(&done.Receipt)
			default:
				s.applyOutcome(&done.Receipt, done.outcome)
			}
		}
		c.lastSettled, c.queue.recent.Active = s.now(), s.now()
		c.queue.returnCredit(c, n)
		s.wake(c.queue)
		settlements = settlements[n:]
	}
}

// applyOutcome removes, requeues or moves a taken message, as its outcome asks.
func (s *Shard) applyOutcome(r *Receipt, outcome Outcome) {
	switch outcome {
	case Acked:
		s.removeMessage(r)
	case Untouched:
		putBack(r)
	case Released:
		r.redelivered = true
		putBack(r)
	case prepared:
		s.annotate(r, message.Prepared) // so that it stays prepared through a change of leader
		s.keepPrepared(*r)
	default:
		s.requeueOrMove(*r, outcome)
	}
}

func (q *liveQueue) countSettled(done *settlement) {
	q.unacked.add(-1, -int64(done.size))
	if done.outcome == Acked && !done.consumer.AutoAck {
		q.traffic[counters.Ack]++
	}
}

// requeueOrMove requeues a rejected or returned message, unless it is to be dead-lettered or retried later.
func (s *Shard) requeueOrMove(r Receipt, outcome Outcome) {
	l, q := r.lane, r.lane.owner
	var reason message.DeathReason
	r.returns++
	switch {
	case outcome == Rejected:
		reason = message.Rejected
	case int64(r.returns) > limit(q.DeliveryLimit):
		reason, q.recent.Looped = message.OverDelivered, 0 // the loop has ended
	case outcome == Failed && q.Retry.Failed, outcome == Returned && q.Retry.Returned:
		reason = message.Retried
	}
	if reason == 0 {
		l.Requeue(r.position, r.returns)
		l.count(1, int(r.size), r.transient)
		if r.returns >= loopReturns {
			q.recent.Looped, q.recent.Returns = s.now(), int(r.returns)
		}
	} else if !s.moveOrDrop(&r, reason) {
		return
	}
	// The move comes in a later entry, so this note is what makes a rejection atomic with the rest of its transaction.
	if reason != 0 || q.countsDeliveries() {
		s.annotate(&r, reason)
	}
}

func (q *liveQueue) countsDeliveries() bool {
	return q.Quorum || q.DeliveryLimit != backlog.Unlimited || q.Retry.Failed || q.Retry.Returned
}

// removals gathers the messages that are being removed from one lane, so that a run of them is logged as one range.
type removals struct {
	lane                  *lane
	persistent, transient []backlog.Range
	bytes                 int64
}

// removeMessage removes a taken message. A persistent one stays stored, undeliverable, until its record is applied.
func (s *Shard) removeMessage(r *Receipt) {
	run := &s.removals
	if run.lane != r.lane {
		s.finishRemovals()
		run.lane = r.lane
	}
	if r.transient {
		run.transient = backlog.Extend(run.transient, r.position)
	} else {
		run.persistent = backlog.Extend(run.persistent, r.position)
		run.bytes += int64(r.size)
	}
}

// finishRemovals carries out, or proposes, the removals that removeMessage has gathered.
func (s *Shard) finishRemovals() {
	run := &s.removals
	if run.lane == nil {
		return
	}
	if len(run.persistent) > 0 {
		s.removeRanges(run.lane, run.persistent, run.bytes)
	}
	for _, r := range run.transient {
		run.lane.Remove(r)
	}
	s.retire(run.lane)
	*run = removals{persistent: run.persistent[:0], transient: run.transient[:0]}
}

// removeRanges removes taken messages, through the log if there is one.
func (s *Shard) removeRanges(l *lane, ranges []backlog.Range, persistentBytes int64) {
	if s.durable() {
		s.records = appendRemove(s.records, l.Key, ranges, persistentBytes)
		return
	}
	for _, r := range ranges {
		l.Remove(r)
	}
	s.retire(l)
}
