package shard

import (
	"time"

	"github.com/usagi-mq/usagi/internal/base/notify"
)

// moveProgress lets a purge or a deletion wait for the moves that have begun. A message that is being moved is in no
// lane, so a purge would miss it and a deletion would lose it. Counting is enough, because the mover ends a queue's
// moves in the order in which they began, provided that no held message is taken meanwhile. Nobody waits for stalled
// moves, since the purge or deletion may be what frees the disk; those dead letters are moved later.
type moveProgress struct {
	begun, ended uint64
	lastAwaited  uint64 // begun, as of the last wait for them
	// countedAsHeld is the held messages and retries whose moves are not applied yet.
	countedAsHeld tally

	// Which of its moves had no disk space at the last TakeMoves; see moves_stall.go.
	stalled       bool // the first of queuedMoves
	stalledLevels [levels]bool

	waiters  int          // callers of awaitMoves; held messages are not taken while there are any
	progress notify.Event // a move has ended or stalled
}

// moveTimeout is how long a purge or a deletion waits for a mover that is itself waiting for a flush.
const moveTimeout = 5 * time.Second

// end notes that the mover has settled a receipt, and adds to pending what must be counted until its batch is applied.
func (m *moveProgress) end(r *Receipt, pending []pendingCount) []pendingCount {
	m.ended++
	m.progress.Broadcast()
	if r.countsAsHeld {
		return addPending(pending, &m.countedAsHeld, tally{1, int64(r.size)})
	}
	return pending
}

// FinishMoves returns once the messages that have left a queue so far, or should have, have reached their destinations.
// Call it before a deletion. It does not count as a use of the queue.
func (s *Shard) FinishMoves(id uint64) error {
	s.lock()
	defer s.unlock()
	q, err := s.open(id)
	if err != nil {
		return err
	}
	return s.awaitMoves(q)
}

// awaitMoves returns once the moves that have begun are committed or stalled. It releases the lock meanwhile.
func (s *Shard) awaitMoves(q *liveQueue) error {
	m := &q.moves
	if m.begun == 0 {
		return nil
	}
	m.waiters++
	defer func() {
		m.waiters--
		s.wake(q)
	}()
	m.lastAwaited = m.begun
	for last := m.begun; m.ended < min(last, m.begun) && !q.closed && (!m.stalled || q.mover != nil && q.mover.unsettled > 0); {
		stuck, err := s.awaitProgress(m)
		if err != nil {
			return err
		}
		if stuck {
			m.stalled = true
			s.stallMoves(q)
			break
		}
	}
	err := s.unlockAndSync()
	s.lock()
	if q.closed {
		return q.closedError()
	}
	return err
}

func (s *Shard) awaitProgress(m *moveProgress) (stuck bool, err error) {
	progress := m.progress.Next()
	s.unlock()
	defer s.lock()
	select {
	case <-progress:
		return false, nil
	case <-time.After(moveTimeout):
		return s.options.Budget.Exhausted(), nil
	case <-s.options.Stopped:
		return false, ErrStopped
	}
}
