package shard

import (
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// A deletion cannot wait for dead letters that are stalled on a full disk, and must not lose them. So it removes all
// other messages, and the catalog gives the queue's id to a remnant: a queue under another name with a length limit of
// zero. The dead letters leave the remnant as they would after a restart, and it expires once they have.

// Closed is the outcome of closing a queue.
type Closed struct {
	// Messages is how many it had that were not with a consumer.
	Messages int
	// Unacked is how many were.
	Unacked int
	// Remnant says that it still has dead letters, and is to be replaced by a remnant rather than dropped.
	Remnant bool
}

// leavesRemnant says that a queue has dead letters beyond the few that have died since FinishMoves.
func (q *liveQueue) leavesRemnant() bool {
	m := &q.moves
	return !q.Remnant && (m.stalled || m.ended < m.lastAwaited || q.queuedDeadLetters() > shareMessages) &&
		slices.ContainsFunc(q.queuedMoves, func(d moveRun) bool { return d.isDeadLetter() })
}

// awaitMover waits until the mover has settled all from a queue that will leave a remnant. It may release the lock.
func (s *Shard) awaitMover(q *liveQueue) error {
	for !q.closed && q.mover != nil && q.mover.unsettled > 0 && q.leavesRemnant() {
		stuck, err := s.awaitProgress(&q.moves)
		if err != nil {
			return err
		}
		if stuck {
			return ErrElsewhere
		}
	}
	if q.closed {
		return q.closedError()
	}
	return nil
}

// closeForDeletion closes a queue and, if it leaves a remnant, removes all but its dead letters. Call awaitMover first.
// It may release the lock.
func (s *Shard) closeForDeletion(q *liveQueue, messages int) (Closed, error) {
	queued := q.queuedMoves
	q.closedAt, q.closeOutcome = s.monotonic(), Closed{Messages: messages, Remnant: q.leavesRemnant()}
	if q.Stream == nil { // a stream's are among its Messages
		q.closeOutcome.Unacked = q.unacked.count
	}
	s.closeQueue(q)
	if !q.closeOutcome.Remnant {
		return q.closeOutcome, nil
	}
	// Each lane's count of bytes is exact once the acks that are under way have been applied.
	if err := s.syncLocked(q); err != nil {
		return Closed{}, err
	}
	s.dropped(q, drops.QueueDeleted, messages+q.unacked.count, nil)
	kept := map[*lane][]moveRun{}
	for _, d := range queued {
		if d.isDeadLetter() {
			kept[d.lane] = append(kept[d.lane], d)
		}
	}
	for _, l := range q.allLanes() {
		s.removeAllBut(l, kept[l])
	}
	return q.closeOutcome, s.syncLocked(q)
}

func (s *Shard) removeAllBut(l *lane, kept []moveRun) {
	slices.SortFunc(kept, func(a, b moveRun) int { return cmp.Compare(a.From, b.From) })
	var others []backlog.Range
	from, bytes := uint64(0), l.Bytes
	for _, d := range kept {
		if from < d.From {
			others = append(others, backlog.Range{From: from, To: d.From})
		}
		from = d.To
		if !d.transient {
			bytes -= d.bytes
		} else if d.reason == message.Rejected || d.reason == message.OverDelivered { // a persistent message has such a note already
			for position := d.From; position < d.To; position++ {
				l.Annotate(backlog.Note{Position: position, Returns: d.returns, DeathReason: uint8(d.reason)})
			}
		}
	}
	if from < l.Next() {
		others = append(others, backlog.Range{From: from, To: l.Next()})
	}
	if len(others) > 0 {
		s.removeRanges(l, others, max(0, bytes))
	}
}

// reopen turns a closed queue that kept its dead letters into its remnant.
func (s *Shard) reopen(q *liveQueue, definition *Definition) {
	q = s.dropLeaderState(q)
	q.Definition = definition
	s.rewind(q)
	s.define(q, definition)
}
