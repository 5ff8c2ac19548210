package shard

import "time"

// A message that is being moved is in no lane, where a purge would miss it and a deletion would lose
// it. So both first let the moves that have begun finish. The courier ends a queue's moves in the
// order in which they began, so long as no held message is collected meanwhile. They do not wait for moves
// that are stalled, since they may be what would free the disk. Those dead letters are moved later.
type moveProgress struct {
	begun, ended uint64
	lastAwaited  uint64 // begun, as of the last wait for them
	// countedAsHeld is the messages that were held or are to be retried, until their moves are applied.
	// They still count as held.
	countedAsHeld tally

	// These say which of its moves had no room when the courier last came; see room.go.
	stalled       bool // the first departure
	stalledLevels [levels]bool

	waiters  int   // while there are callers of awaitMoves, held messages stay where they are
	progress event // a move ends
}

// moveTimeout is how long a purge or a deletion waits for a courier who is waiting for a flush.
const moveTimeout = 5 * time.Second

// end notes that the courier has given back a receipt. It adds to arrivals what is to count until
// the courier's batch is applied.
func (m *moveProgress) end(r *Receipt, arrivals []pendingCount) []pendingCount {
	m.ended++
	m.progress.broadcast()
	if r.countsAsHeld {
		return addPending(arrivals, &m.countedAsHeld, tally{1, int64(r.size)})
	}
	return arrivals
}

// FinishMoves returns once the messages that have left a queue so far, or should have, are where
// they were going. It comes before a deletion, and does not count as a use.
func (s *Shard) FinishMoves(id uint64) error {
	s.lock()
	defer s.unlock()
	q, err := s.open(id)
	if err != nil {
		return err
	}
	return s.awaitMoves(q)
}

// awaitMoves returns once the moves that have begun are committed or stalled. It lets go of the lock meanwhile.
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
	progress := m.progress.next()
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
