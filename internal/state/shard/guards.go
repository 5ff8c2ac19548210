package shard

import (
	"math"

	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// A guard stands for one message and one queue that may refuse it, or find that it is a duplicate. That is decided
// before the message is logged, and written into the target's flags in its record.
type guard struct {
	target Target
	record int // where the message's record begins in the batch's
	offset int // of the target's flags there
	size   int
	token  uint64
	id     DedupID
	hasID  bool
	ack    int // one more than the index of the settlement that goes with it; see AckUnlessDeclined
}

func (g *guard) isLimitedBy(q *liveQueue) bool { return q.RejectPublish || g.target.NeverEvicts }

// A verdict is the outcome of admitting a batch.
type verdict struct {
	refused  []uint64
	admitted []pendingCount
	declined map[uint64]Decline // by queue
	// followsLog says that a duplicate must not be confirmed before its original is committed.
	followsLog bool
}

// A pendingCount is an amount that stays in a tally, and so in its queue's length, until its batch is applied.
type pendingCount struct {
	of *tally
	tally
}

func addPending(admitted []pendingCount, of *tally, t tally) []pendingCount {
	if last := len(admitted) - 1; last >= 0 && admitted[last].of == of {
		admitted[last].add(t.count, t.bytes)
		return admitted
	}
	return append(admitted, pendingCount{of, t})
}

func releasePending(admitted []pendingCount) {
	for _, a := range admitted {
		a.of.add(-a.count, -a.bytes)
	}
}

func (v *verdict) countAdmitted(q *liveQueue, t tally) {
	v.admitted = addPending(v.admitted, &q.admitted, t)
	q.admitted.add(t.count, t.bytes)
}

// checkGuards decides each guard of a batch, and marks refused and duplicate messages in the batch's records.
func (s *Shard) checkGuards(b *Batch) (v verdict) {
	if s.replicated() {
		s.redirectGuarded(b)
	}
	for i := range b.guards {
		g := &b.guards[i]
		q := s.lookup(g.target.Queue)
		declined := g.target.Declinable && v.decline(b, q, g)
		if declined || q == nil || q.closed {
			continue
		}
		if original := s.findOriginal(q, g); original != nil {
			b.records[g.offset] |= flagVoid
			s.dropped(q, drops.Duplicate, 1, b.message(g))
			v.noteDuplicate(g)
			v.followsLog = v.followsLog || !original.logged && s.newest != nil
			continue
		}
		if q.RejectPublish && b.Mode == Each && !q.hasRoom(g.size) {
			v.noteFull(g)
			if !q.DeadLetterRejected || q.DeadLetter == nil {
				b.records[g.offset] |= flagVoid
				s.dropped(q, drops.Overflow, 1, b.message(g))
				continue
			}
			b.records[g.offset] |= flagRefused
			b.targets = append(b.targets, Target{Key: backlog.Key{Queue: q.id, Lane: refusedLane}})
			continue
		}
		if q.RejectPublish || g.target.NeverEvicts || g.target.Declinable {
			v.countAdmitted(q, tally{1, int64(g.size)})
		}
		if g.hasID && q.Deduplication != nil {
			s.recordDedupID(q, g.id, g.target.Persistent)
		}
	}
	v.dropDeclinedAcks(b)
	return v
}

// Refuses says whether a queue would refuse any message of a batch now.
func (s *Shard) Refuses(b *Batch) bool {
	if len(b.guards) == 0 {
		return false
	}
	s.lock()
	defer s.unlock()
	return s.wouldRefuse(b) != nil
}

// wouldRefuse returns the token of the first message that would be refused, and changes nothing.
func (s *Shard) wouldRefuse(b *Batch) []uint64 {
	var trial verdict
	defer func() { releasePending(trial.admitted) }()
	for i := range b.settlements {
		if r := &b.settlements[i]; r.countsAsHeld { // a message moved within its queue is counted already
			trial.countAdmitted(r.lane.owner, tally{-1, -int64(r.size)})
		}
	}
	type sighted struct {
		queue *liveQueue
		id    DedupID
	}
	repeated := map[sighted]bool{}
	for i := range b.guards {
		g := &b.guards[i]
		q := s.lookup(g.target.Queue)
		if g.target.Declinable && declines(q, g) != 0 {
			return []uint64{g.token}
		}
		if q == nil || q.closed || !g.isLimitedBy(q) || s.findOriginal(q, g) != nil || repeated[sighted{q, g.id}] && g.hasID {
			continue
		}
		// A queue that cannot be asked counts as full. If it drops its head, consumers' credit is not room: their sockets may
		// not take that much.
		if q.hasLeft() || !q.hasRoom(g.size) || q.dropsHead() && q.exceeds(q.lengthWith(g.size)) {
			return []uint64{g.token}
		}
		trial.countAdmitted(q, tally{1, int64(g.size)})
		if g.hasID && q.Deduplication != nil {
			repeated[sighted{q, g.id}] = true
		}
	}
	return nil
}

// hasRoom says whether one more message keeps a queue within its limits. Held messages count, since
// they cannot be refused when they fall due. Those that a waiting consumer will take at once do not.
func (q *liveQueue) hasRoom(size int) bool {
	after := q.lengthWith(size)
	if !q.exceeds(after) {
		return true
	}
	if q.waiting().count > 0 || q.exceeds(tally{1, int64(size)}) {
		return false
	}
	credit := q.rotation.credit(after.count)
	return credit >= after.count || !q.exceeds(tally{after.count - credit, after.bytes})
}

// lengthWith is the queue's length if one more message, with a body of that size, were admitted.
func (q *liveQueue) lengthWith(size int) tally {
	after := q.waiting()
	after.add(q.admitted.count+1, q.admitted.bytes+int64(size))
	return after
}

func (q *liveQueue) exceeds(t tally) bool {
	return t.count > int(limit(q.MaxLength)) || t.bytes > limit(q.MaxBytes)
}

// limit turns a setting into a bound to compare with: Unlimited becomes the largest number.
func limit(setting int64) int64 {
	if setting == backlog.Unlimited {
		return math.MaxInt64
	}
	return setting
}
