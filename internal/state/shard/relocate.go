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
	// nearlyCopied is so few positions that it costs little to hold everybody up for them.
	nearlyCopied = 1024
	// hopelessRounds without gaining on its publishers, and a copy holds them up all the same.
	hopelessRounds = 16
)

// Relocate takes a queue to another shard, or goes on from where an earlier leader left off. When it
// returns nil the queue is alive there. move is a number that is higher for each of its moves. mayCopy is asked
// before each step, and its error ends the call.
func (s *Shard) Relocate(ctx context.Context, id uint64, to uint32, move uint64, mayCopy func() error) error {
	r := relocation{Shard: s, id: id, transit: transit{move: move, to: to}, least: math.MaxUint64}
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

// CancelRelocation undoes what Relocate has done for a queue that is not gone yet. The queue is then served here again, the other
// shard drops its part of the copy, and the next Relocate begins anew.
func (s *Shard) CancelRelocation(id uint64) error {
	s.lock()
	defer s.unlock()
	q := s.queues[id]
	if !s.started || q == nil || q.transit.stage != copying && q.transit.stage != fenced {
		return nil
	}
	for _, l := range q.allLanes() {
		s.records = record.AppendNumbers(s.records, kindCopied, id, l.Lane, 0)
	}
	s.proposeForward(q.transit.to, record.AppendNumbers(nil, kindVacate, id))
	s.records = appendTransit(s.records, kindLeave, id, transit{move: q.transit.move})
	if err := s.syncLocked(q); err != nil {
		return err
	}
	q.fencing = false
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

// A relocation is one call of Relocate.
type relocation struct {
	*Shard
	id      uint64
	transit transit
	sealed  *liveQueue
	waiting bool
	refusal error // of the next step

	least uint64 // the fewest positions that have been left in this stage
	since int    // rounds
}

// step proposes the next thing to do. All that it proposed before has been applied.
func (r *relocation) step() (done bool, err error) {
	q := r.queues[r.id]
	r.waiting = false
	switch {
	case !r.started || q != nil && (q.transit.move > r.transit.move || q.transit.arriving):
		return false, ErrElsewhere
	case q == nil || q.closed:
		return false, ErrNoQueue
	case r.refusal != nil && (q.transit.move < r.transit.move || q.transit.stage != gone):
		return false, r.refusal
	case q.transit.move < r.transit.move, q.transit.stage == staying:
		r.begin(q)
	case q.transit.stage == copying:
		return false, r.copyHistory(q)
	case q.transit.stage == fenced:
		return false, r.copyRest(q)
	}
	return q.transit.move == r.transit.move && q.transit.stage == gone, nil
}

func (r *relocation) enter(next stage) {
	r.transit.stage, r.least = next, math.MaxUint64
	r.records = appendTransit(r.records, kindLeave, r.id, r.transit)
}

func (r *relocation) begin(q *liveQueue) {
	opening := appendTransit(nil, kindArrive, q.id, transit{move: r.transit.move, arriving: true})
	if q.Stream != nil {
		opening = backlog.AppendExtentLimits(opening, kindGrain, q.history().Key, q.Stream.ExtentLimits())
	}
	r.proposeForward(r.transit.to, opening)
	r.enter(copying)
}

// endInSight says that so few positions are left, or that they will never be fewer.
func (r *relocation) endInSight(left uint64) bool {
	r.since++
	if left < r.least {
		r.least, r.since = left, 0
	}
	return left <= nearlyCopied || r.since >= hopelessRounds
}

func (r *relocation) copyHistory(q *liveQueue) error {
	if l := q.history(); q.Stream != nil && !r.endInSight(l.Next()-l.copied) {
		return r.copy([]*lane{l})
	}
	r.waiting = q.carried > 0
	if !r.waiting { // the courier must be able to ack what it has
		r.proposeGathered()
		r.depose(q).fencing = true
		r.enter(fenced)
	}
	return nil
}

func (r *relocation) copyRest(q *liveQueue) error {
	left := q.uncopied()
	if r.sealed != q && r.endInSight(left) {
		r.unsealLocked()
		r.sealed, q.sealed = q, true
		r.Shard.sealed++
	} else if r.sealed == q && left == 0 {
		r.proposeForward(r.transit.to, q.appendClients(q.appendWindow(nil)))
		r.enter(gone)
		q.fencing = false
		return nil
	}
	return r.copy(q.allLanes())
}

// copy forwards a consignment of the messages that have not gone yet.
func (r *relocation) copy(lanes []*lane) error {
	var copies, progress, named []byte
	for _, l := range lanes {
		next, keepsPositions := l.copied, l.IsStream()
		for len(copies) < consignment && next < l.Next() {
			if front := l.Front(); l.IsStream() && next < front.Position {
				copies, next = record.AppendNumbers(copies, kindPlace, r.id, l.Lane, front.Position, front.Skew()), front.Position
			}
			mark, notes, end := l.Mark, l.NotesFrom(next), l.Next()
			more, err := r.readOn(l, next, func(item *backlog.Item) {
				stored := message.Stored(item.Message)
				if !keepsPositions {
					named = stored.AppendWithID(named[:0], stored.IDAt(l.Lane, item.Position))
					stored = named
				}
				copies, next = appendCopy(copies, kindImport, l.Key, stored), item.Position+1
				if note, noted := notes[item.Position]; noted || item.Position < mark {
					copies = backlog.AppendNote(copies, kindHistory, l.Key, note)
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
		r.proposeForward(r.transit.to, copies)
	}
	return nil
}

func (r *relocation) unseal() {
	r.lock()
	defer r.unlock()
	r.unsealLocked()
}

func (r *relocation) unsealLocked() {
	if r.sealed != nil {
		r.sealed.sealed, r.sealed = false, nil
		r.Shard.sealed--
	}
}
