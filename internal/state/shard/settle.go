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
	Untouched         // it was only withdrawn, and is as it was
	Released          // to be delivered again, but no application has failed it, so that does not count
	prepared          // see commit.go
)

type settlement struct {
	Receipt
	outcome  Outcome
	prepared bool // its message is no longer with the loan; see commit.go
}

// release takes deliveries back from their consumers.
func (s *Shard) release(settlements []settlement, v *verdict) {
	for len(settlements) > 0 {
		c, n := settlements[0].consumer, 0
		for ; n < len(settlements) && settlements[n].consumer == c; n++ {
			done := &settlements[n]
			if c == c.queue.courier {
				v.admitted = c.queue.moves.end(&done.Receipt, v.admitted)
			}
			if c == c.queue.courier || c.operator {
				c.queue.carried--
			} else {
				c.queue.countSettled(done)
			}
			switch {
			case c.queue.closed, c.Cursor != nil: // however it ends, a delivery from a stream only gives credit
			case done.outcome == Acked:
				s.remove(&done.Receipt)
			default:
				s.end(&done.Receipt, done.outcome)
			}
		}
		c.settled = s.now()
		c.queue.credit(c, n)
		s.wake(c.queue)
		settlements = settlements[n:]
	}
}

// end gives a taken message its outcome.
func (s *Shard) end(r *Receipt, outcome Outcome) {
	switch outcome {
	case Acked:
		s.remove(r)
	case Untouched:
		putBack(r)
	case Released:
		r.redelivered = true
		putBack(r)
	case prepared:
		s.prepare(r)
	default:
		s.takeBack(*r, outcome)
	}
}

func (q *liveQueue) countSettled(done *settlement) {
	q.unacked.add(-1, -int64(done.size))
	if done.outcome == Acked && !done.consumer.AutoAck {
		q.traffic[counters.Ack]++
	}
}

func (s *Shard) takeBack(r Receipt, outcome Outcome) {
	l, q := r.lane, r.lane.owner
	var fate message.DeathReason
	r.returns++
	switch {
	case outcome == Rejected:
		fate = message.Rejected
	case int64(r.returns) > limit(q.DeliveryLimit):
		fate, q.symptoms.Looped = message.OverDelivered, 0 // the loop has ended
	case outcome == Failed && q.Retry.Failed, outcome == Returned && q.Retry.Returned:
		fate = message.Retried
	}
	if fate == 0 {
		l.Requeue(r.position, r.returns)
		l.count(1, int(r.size), r.transient)
		if r.returns >= loopReturns {
			q.symptoms.Looped, q.symptoms.Returns = s.now(), int(r.returns)
		}
	} else if !s.depart(&r, fate) {
		return
	}
	// The note is in the same entry as the rest of a transaction, which the move cannot be.
	if fate != 0 || q.countsDeliveries() {
		s.annotate(&r, fate)
	}
}

func (q *liveQueue) countsDeliveries() bool {
	return q.Quorum || q.DeliveryLimit != backlog.Unlimited || q.Retry.Failed || q.Retry.Returned
}

// settling gathers the messages of one lane that are being removed, so that a run of them costs
// one range.
type settling struct {
	lane                  *lane
	persistent, transient []backlog.Range
	bytes                 int64
}

// remove removes a taken message for good. A persistent one stays stored, out of reach, until its
// record is applied.
func (s *Shard) remove(r *Receipt) {
	run := &s.settling
	if run.lane != r.lane {
		s.finishSettling()
		run.lane = r.lane
	}
	if r.transient {
		run.transient = backlog.Extend(run.transient, r.position)
	} else {
		run.persistent = backlog.Extend(run.persistent, r.position)
		run.bytes += int64(r.size)
	}
}

func (s *Shard) finishSettling() {
	run := &s.settling
	if run.lane == nil {
		return
	}
	if len(run.persistent) > 0 {
		s.settle(run.lane, run.persistent, run.bytes)
	}
	for _, r := range run.transient {
		run.lane.Settle(r)
	}
	s.retire(run.lane)
	*run = settling{persistent: run.persistent[:0], transient: run.transient[:0]}
}

// settle removes taken messages, through the log if there is one.
func (s *Shard) settle(l *lane, ranges []backlog.Range, persistentBytes int64) {
	if s.durable() {
		s.records = appendSettle(s.records, l.Key, ranges, persistentBytes)
		return
	}
	for _, r := range ranges {
		l.Settle(r)
	}
	s.retire(l)
}
