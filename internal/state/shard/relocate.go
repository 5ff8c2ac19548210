package shard

import (
	"context"
	"math"
	"time"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

const (
	// nearlyCopied is the number of positions left at which it costs little to block clients while they are copied.
	nearlyCopied = 1024
	// maxRoundsWithoutGain is how many rounds a copy may fail to gain on the publishers before it blocks them anyway.
	maxRoundsWithoutGain = 16
)

// Relocate takes a queue to another shard, or resumes where an earlier leader stopped. When it returns nil the queue is
// served there. number rises with each relocation. mayCopy is called before each step; its error ends the call.
func (s *Shard) Relocate(ctx context.Context, id uint64, to uint32, number uint64, mayCopy func() error) error {
	r := relocator{Shard: s, id: id, state: relocationState{number: number, to: to}, leastLeft: math.MaxUint64}
	defer r.unseal()
	for {
		r.refusal = mayCopy()
		s.lock()
		done, err := r.step()
		if synced := s.unlockAndSync(); err == nil {
			err = synced
		}
		if err == nil {
			err = s.AwaitOutboxes(ctx, to)
		}
		if done || err != nil {
			return err
		}
		if r.waiting {
			time.Sleep(time.Millisecond)
		}
	}
}

// CancelRelocation undoes Relocate, unless the queue has already left. The queue is served here again, the other shard
// drops its partial copy, and the next Relocate starts afresh.
func (s *Shard) CancelRelocation(id uint64) error {
	s.lock()
	defer s.unlock()
	q := s.queues[id]
	if !s.started || q == nil || q.relocation.stage != copying && q.relocation.stage != paused {
		return nil
	}
	for _, l := range q.allLanes() {
		s.records = record.AppendNumbers(s.records, kindCopied, id, l.Lane, 0)
	}
	s.proposeForward(q.relocation.to, record.AppendNumbers(nil, kindDropCopy, id))
	s.records = appendRelocation(s.records, kindRelocateOut, id, relocationState{number: q.relocation.number})
	if err := s.syncLocked(q); err != nil {
		return err
	}
	q.pausing = false
	s.reconcile(id)
	return nil
}

// Uncopied is about how many bytes of a queue Relocate has yet to copy.
func (s *Shard) Uncopied(id uint64) (bytes int64) {
	s.lock()
	defer s.unlock()
	if q := s.queues[id]; q != nil {
		for _, l := range q.allLanes() {
			bytes += l.WeightFrom(l.copied)
		}
	}
	return bytes
}

// A relocator is the state of one call of Relocate.
type relocator struct {
	*Shard
	id      uint64
	state   relocationState
	sealed  *liveQueue // the queue that it has sealed, if any
	waiting bool       // the last step waited for messages that the broker has taken
	refusal error      // from mayCopy

	leastLeft       uint64 // the fewest positions that have been left in this stage
	roundsSinceGain int    // since leastLeft last fell
}

// step proposes the next thing to do. All that it proposed before has been applied.
func (r *relocator) step() (done bool, err error) {
	q := r.queues[r.id]
	r.waiting = false
	switch {
	case !r.started || q != nil && (q.relocation.number > r.state.number || q.relocation.arriving):
		return false, ErrElsewhere
	case q == nil || q.closed:
		return false, ErrNoQueue
	case r.refusal != nil && (q.relocation.number < r.state.number || q.relocation.stage != relocated):
		return false, r.refusal
	case q.relocation.number < r.state.number, q.relocation.stage == notRelocating:
		r.begin(q)
	case q.relocation.stage == copying:
		return false, r.copyWhileServing(q)
	case q.relocation.stage == paused:
		return false, r.copyRest(q)
	}
	return q.relocation.number == r.state.number && q.relocation.stage == relocated, nil
}

func (r *relocator) enter(next stage) {
	r.state.stage, r.leastLeft = next, math.MaxUint64
	r.records = appendRelocation(r.records, kindRelocateOut, r.id, r.state)
}

func (r *relocator) begin(q *liveQueue) {
	opening := appendRelocation(nil, kindRelocateIn, q.id, relocationState{number: r.state.number, arriving: true})
	if q.Stream != nil {
		opening = backlog.AppendExtentLimits(opening, kindExtentLimits, q.streamLane().Key, q.Stream.ExtentLimits())
	}
	r.proposeForward(r.state.to, opening)
	r.enter(copying)
}

// shouldStopWaiting says that few positions are left to copy, or that their number has stopped falling.
func (r *relocator) shouldStopWaiting(left uint64) bool {
	r.roundsSinceGain++
	if left < r.leastLeft {
		r.leastLeft, r.roundsSinceGain = left, 0
	}
	return left <= nearlyCopied || r.roundsSinceGain >= maxRoundsWithoutGain
}

func (r *relocator) copyWhileServing(q *liveQueue) error {
	if l := q.streamLane(); q.Stream != nil && !r.shouldStopWaiting(l.Next()-l.copied) {
		return r.copy([]*lane{l})
	}
	r.waiting = q.takenByBroker > 0
	if !r.waiting { // the mover must be able to ack what it has taken
		r.proposeGathered()
		r.dropLeaderState(q).pausing = true
		r.enter(paused)
	}
	return nil
}

func (r *relocator) copyRest(q *liveQueue) error {
	left := q.uncopied()
	if r.sealed != q && r.shouldStopWaiting(left) {
		r.unsealLocked()
		r.sealed, q.sealed = q, true
		r.sealedQueues++
	} else if r.sealed == q && left == 0 {
		r.proposeForward(r.state.to, q.appendOwnState(nil))
		r.enter(relocated)
		q.pausing = false
		return nil
	}
	return r.copy(q.allLanes())
}

// copy forwards one outbox chunk of the messages that have not been copied yet.
func (r *relocator) copy(lanes []*lane) error {
	var copies, progress, named []byte
	for _, l := range lanes {
		next, keepsPositions := l.copied, l.IsStream()
		for len(copies) < outboxChunkBytes && next < l.Next() {
			if front := l.Front(); l.IsStream() && next < front.Position {
				copies, next = record.AppendNumbers(copies, kindStreamStart, r.id, l.Lane, front.Position, front.Skew()), front.Position
			}
			mark, notes, end := l.Mark, l.NotesFrom(next), l.Next()
			more, err := r.visitBlock(l, next, func(item *backlog.Item) {
				stored := message.Stored(item.Message)
				if !keepsPositions {
					named = stored.AppendWithID(named[:0], stored.IDAt(l.Lane, item.Position))
					stored = named
				}
				copies, next = appendCopy(copies, kindImport, l.Key, stored), item.Position+1
				if note, noted := notes[item.Position]; noted || item.Position < mark {
					copies = backlog.AppendNote(copies, kindImportNote, l.Key, note)
				}
			})
			if err != nil {
				return err
			} else if !more {
				next = end
			}
		}
		if next != l.copied {
			progress = record.AppendNumbers(progress, kindCopied, r.id, l.Lane, next)
		}
	}
	r.records = append(r.records, progress...)
	if len(copies) > 0 {
		r.proposeForward(r.state.to, copies)
	}
	return nil
}

func (r *relocator) unseal() {
	r.lock()
	defer r.unlock()
	r.unsealLocked()
}

func (r *relocator) unsealLocked() {
	if r.sealed != nil {
		r.sealed.sealed, r.sealed = false, nil
		r.sealedQueues--
	}
}
