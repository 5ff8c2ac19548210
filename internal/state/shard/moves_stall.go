package shard

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/format/message"
)

// Moves take disk, and a queue whose next move has no room is stalled: its messages stay where they are, and it is
// posted again when there may be more. Moves are in stages, by how far they are from a consumer. The first is the
// lowest level of held messages, and the last is dead letters. With room for fewer stages the later ones wait, and so
// cannot take the room that the earlier ones need in order to free some.

// Stages is the number of them.
const Stages = levels + 1

// MoveLimits is what the disk has left for moves.
type MoveLimits struct {
	Stages int // that may go on
	// Largest is the size above which a large message must wait.
	Largest int64
	// BatchBytes, unless it is zero, is about how many bytes to collect at once.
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

// stalls are the queues of a shard that wait for room.
type stalls struct {
	queues map[*liveQueue]struct{}
	stages int // for which there was room at the last TakeMoves
}

func (s *Shard) stallMoves(q *liveQueue) {
	if s.stalls.queues == nil {
		s.stalls.queues = map[*liveQueue]struct{}{}
	}
	s.stalls.queues[q] = struct{}{}
	q.moves.progress.broadcast()
}

// retryStalls has the courier look at each of them again.
func (s *Shard) retryStalls() {
	for q := range s.stalls.queues {
		s.requestMover(q)
	}
}

// ReturnMoves undoes the collection of the last parcels of a collection, for which there is no room after all.
func (s *Shard) ReturnMoves(moves []PendingMove) {
	s.lock()
	defer s.unlock()
	leaving := map[*liveQueue][]moveRun{}
	for _, p := range moves {
		r := &p.Receipt
		q := r.lane.owner
		q.mover.unsettled--
		q.takenByBroker--
		q.moves.progress.broadcast()
		switch {
		case q.closed:
			continue
		case p.DeathReason != 0:
			r.returns = p.Returns
			leaving[q] = append(leaving[q], newMoveRun(r, p.DeathReason, p.definition))
		default:
			q.moves.begun--
			q.moves.countedAsHeld.add(-1, -int64(r.size))
			r.returns = 0
			putBack(r)
		}
		s.requestMover(q)
	}
	for q, first := range leaving {
		q.queuedMoves = append(first, q.queuedMoves...)
	}
}

// purgeRetries removes the messages that wait for the courier only to be held for a retry, and counts them.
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
