package shard

import (
	"errors"
	"math"
	"time"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// A transaction may ack or reject only messages that no other consumer can have received. In a cluster a delivery is
// requeued when its remote subscription ends, which the client cannot see. So the committing shard checks its own acks
// as it commits, and every other shard first prepares its acks: it durably sets those messages aside. Their outcomes
// then arrive through the committing shard's outbox, or else the client's node releases them.

// NotHeld is the refused token of a transaction that settles a delivery which has been requeued meanwhile.
const NotHeld = math.MaxUint64

// preparedTimeout is how long a prepared message waits for its outcome, which never comes if the client's node dies
// before the commit. A commit delayed so long fails, since its remote subscriptions have ended: see [Strict].
const preparedTimeout = time.Minute

// A location is a Location in one of the shard's queues.
type location struct {
	queue uint64
	Location
}

type preparation struct {
	Receipt
	since int64 // on the monotonic clock
}

// preparations are a leader's prepared messages.
type preparations struct {
	messages map[location]preparation
	timer    *time.Timer // nil unless it is running
}

func (o Outcome) removes() bool { return o == Acked || o == Rejected }

// Removes says whether the batch acks or rejects any delivery.
func (b *Batch) Removes() bool {
	for i := range b.settlements {
		if b.settlements[i].outcome.removes() {
			return true
		}
	}
	return false
}

// Prepare returns a batch that prepares this one's acks and rejections, and a batch that undoes that. Forward this one
// only after the first has been accepted.
func (b *Batch) Prepare() (prepare, undo *Batch) {
	prepare, undo = &Batch{Mode: Atomic}, new(Batch)
	for i := range b.settlements {
		if done := &b.settlements[i]; done.outcome.removes() {
			done.prepared = true
			prepare.Settle(done.Receipt, prepared)
			undo.settlements = append(undo.settlements, settlement{Receipt: done.Receipt, outcome: Released, prepared: true})
		}
	}
	return prepare, undo
}

// canSettleRemote says whether each message that would be removed is still with its consumer, or else is ready.
func (s *Shard) canSettleRemote(remote []remoteSettlement, strict bool) bool {
	var wanted map[location]bool // of those that are ready
	for _, done := range remote {
		if !done.outcome.removes() && done.outcome != prepared {
			continue
		}
		c := s.remoteConsumers[done.token]
		if c != nil && c.remoteReceipts.has(done.Location) {
			continue
		}
		q, err := s.find(done.queue)
		if errors.Is(err, ErrNoQueue) || s.isStream(done.queue) {
			continue // it cannot be delivered again
		}
		if strict || c != nil || err != nil || wanted[done.location] {
			return false
		}
		if l := q.lane(done.Lane); l == nil || !l.IsReady(done.Position) {
			return false
		}
		if wanted == nil {
			wanted = map[location]bool{}
		}
		wanted[done.location] = true
	}
	return true
}

func (s *Shard) isStream(id uint64) bool {
	q := s.lookup(id)
	return q != nil && q.Stream != nil
}

// keepPrepared sets a taken message aside until its outcome comes, or preparedTimeout passes.
func (s *Shard) keepPrepared(r Receipt) {
	q := r.lane.owner
	q.takenByBroker++
	q.prepared++
	q.unacked.add(1, int64(r.size))
	if s.prepared.messages == nil {
		s.prepared.messages = map[location]preparation{}
	}
	s.prepared.messages[location{q.id, Location{r.lane.Lane, r.position}}] = preparation{r, s.monotonic()}
	if s.prepared.timer == nil {
		s.prepared.timer = time.AfterFunc(preparedTimeout, s.expirePrepared)
	}
}

// settlePrepared applies a prepared message's outcome, and reports whether there was such a message.
func (s *Shard) settlePrepared(at location, outcome Outcome) (found bool) {
	p, found := s.prepared.messages[at]
	delete(s.prepared.messages, at)
	if !found || p.lane.owner.closed {
		return false
	}
	q := p.lane.owner
	q.takenByBroker--
	q.prepared--
	q.unacked.add(-1, -int64(p.size))
	switch outcome {
	case Acked:
		q.traffic[counters.Ack]++
	case Released:
		s.annotate(&p.Receipt, 0)
	}
	s.applyOutcome(&p.Receipt, outcome)
	s.wake(q)
	return true
}

func (s *Shard) expirePrepared() {
	s.lock()
	defer s.unlock()
	for at, p := range s.prepared.messages {
		if !s.closed && s.monotonic()-p.since >= preparedTimeout.Milliseconds() {
			s.settlePrepared(at, Released)
		}
	}
	if s.closed || len(s.prepared.messages) == 0 {
		s.prepared = preparations{}
	} else {
		s.prepared.timer.Reset(preparedTimeout / 10)
	}
}

// annotate logs how often a message has been returned and, if it is leaving its queue, why.
func (s *Shard) annotate(r *Receipt, reason message.DeathReason) {
	if !r.transient {
		note := backlog.Note{Position: r.position, Returns: r.returns, DeathReason: uint8(reason), Size: int(r.size)}
		s.records = backlog.AppendNote(s.records, kindNote, r.lane.Key, note)
	}
}
