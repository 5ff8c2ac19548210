package shard

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/format/message"
)

// Moves need disk space. A queue whose next move has none is stalled: its messages stay where they are, and the mover
// tries again later. Moves are ranked in stages by how far the message is from a consumer: first the finest level of
// held messages, last dead letters. When space is short the later stages wait, so they cannot use up what the earlier
// ones need in order to free some.

// Stages is the number of stages of moves.
const Stages = levels + 1

// MoveLimits says which moves the disk has space for.
type MoveLimits struct {
	Stages int // how many stages may proceed
	// Largest is the size above which a large message must wait.
	Largest int64
	// BatchBytes, unless it is zero, is about how many bytes to take at once.
	BatchBytes int
}

func (r MoveLimits) admits(stage int, stored message.Stored) bool {
	return stage == 0 || stage <= r.Stages && (len(stored) < LargeMessage || int64(len(stored)) <= r.Largest)
}

// stage is zero for a message that is only to be dropped.
func (d *moveRun) stage() int {
	switch {
	case d.isDeadLetter():
		return Stages
	case d.reason == message.Retried, d.reason == message.OverDelivered:
		return Stages - 1
	}
	return 0
}

func (d *moveRun) isDeadLetter() bool {
	return d.reason != message.Retried && d.definition.DeadLetter != nil
}

// stalls are the queues of a shard whose moves wait for disk space.
type stalls struct {
	queues map[*liveQueue]struct{}
	stages int // MoveLimits.Stages at the last TakeMoves
}

func (s *Shard) stallMoves(q *liveQueue) {
	s.stalls.queues[q] = struct{}{}
	q.moves.progress.Broadcast()
}

// retryStalls has the mover look at each stalled queue again.
func (s *Shard) retryStalls() {
	for q := range s.stalls.queues {
		s.requestMover(q)
	}
}

// ReturnMoves gives back the last moves of a MoveBatch, for which there is no disk space after all.
func (s *Shard) ReturnMoves(moves []PendingMove) {
	s.lock()
	defer s.unlock()
	returned := map[*liveQueue][]moveRun{}
	for _, p := range moves {
		r := &p.Receipt
		q := r.lane.owner
		q.mover.unsettled--
		q.takenByBroker--
		q.moves.progress.Broadcast()
		switch {
		case q.closed:
			continue
		case p.DeathReason != 0:
			r.returns = p.Returns
			returned[q] = append(returned[q], newMoveRun(r, p.DeathReason, p.definition))
		default:
			q.moves.begun--
			q.moves.countedAsHeld.add(-1, -int64(r.size))
			r.returns = 0
			putBack(r)
		}
		s.requestMover(q)
	}
	for q, first := range returned {
		q.queuedMoves = append(first, q.queuedMoves...)
	}
}

// purgeRetries removes the retries that wait for a stalled mover, and counts them.
func (s *Shard) purgeRetries(q *liveQueue) (purged int) {
	if !q.moves.stalled {
		return 0
	}
	q.queuedMoves = slices.DeleteFunc(q.queuedMoves, func(d moveRun) bool {
		if d.reason != message.Retried {
			return false
		}
		for position := d.From; position < d.To; position++ {
			s.removeMessage(&Receipt{lane: d.lane, position: position, size: d.size, transient: d.transient})
			q.moves.countedAsHeld.add(-1, -int64(d.size))
			q.moves.begun--
			purged++
		}
		return true
	})
	s.finishRemovals()
	return purged
}
