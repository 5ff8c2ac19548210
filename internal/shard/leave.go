package shard

import (
	"context"
	"math"
	"time"

	"github.com/usagi-mq/usagi/internal/queue"
	"github.com/usagi-mq/usagi/internal/record"
)

const (
	// nearlyCopied is so few positions that it costs little to hold everybody up for them.
	nearlyCopied = 1024
	// hopelessRounds without gaining on its publishers, and a copy holds them up all the same.
	hopelessRounds = 16
)

// Leave takes a queue to another shard, or goes on from where an earlier leader left off. When it
// returns nil the queue is alive there. move is a number that is higher for each of its moves.
func (s *Shard) Leave(ctx context.Context, id uint64, to uint32, move uint64) error {
	w := withdrawal{Shard: s, id: id, transit: transit{move: move, to: to}, least: math.MaxUint64}
	defer w.unseal()
	for {
		s.lock()
		done, err := w.step()
		if synced := s.unlockAndSync(); err == nil {
			err = synced
		}
		if err == nil {
			err = s.AwaitOutboxes(ctx, to)
		}
		if done || err != nil {
			return err
		}
		if w.waiting {
			time.Sleep(time.Millisecond)
		}
	}
}

type withdrawal struct {
	*Shard
	id      uint64
	transit transit
	sealed  *liveQueue
	waiting bool

	least uint64 // the fewest positions that have been left in this stage
	since int    // rounds
}

// step proposes the next thing to do. All that it proposed before has been applied.
func (w *withdrawal) step() (done bool, err error) {
	q := w.queues[w.id]
	switch w.waiting = false; {
	case !w.started || q != nil && (q.transit.move > w.transit.move || q.transit.arriving):
		return false, ErrElsewhere
	case q == nil || q.closed:
		return false, ErrNoQueue
	case q.transit.move < w.transit.move:
		w.begin(q)
	case q.transit.stage == copying:
		return false, w.copyHistory(q)
	case q.transit.stage == fenced:
		return false, w.copyRest(q)
	}
	return q.transit.move == w.transit.move, nil
}

func (w *withdrawal) enter(next stage) {
	w.transit.stage, w.least = next, math.MaxUint64
	w.records = appendTransit(w.records, kindLeave, w.id, w.transit)
}

func (w *withdrawal) begin(q *liveQueue) {
	opening := appendTransit(nil, kindArrive, q.id, transit{move: w.transit.move, arriving: true})
	if q.Stream != nil {
		opening = queue.AppendGrain(opening, kindGrain, q.history().Key, q.Stream.Grain())
	}
	w.proposeForward(w.transit.to, opening)
	w.enter(copying)
}

// endInSight says that so few positions are left, or that they will never be fewer.
func (w *withdrawal) endInSight(left uint64) bool {
	if w.since++; left < w.least {
		w.least, w.since = left, 0
	}
	return left <= nearlyCopied || w.since >= hopelessRounds
}

func (w *withdrawal) copyHistory(q *liveQueue) error {
	if l := q.history(); q.Stream != nil && !w.endInSight(l.Next()-l.copied) {
		return w.copy([]*lane{l})
	}
	if w.waiting = q.carried > 0; !w.waiting { // the courier must be able to ack what it has
		w.proposeGathered()
		w.depose(q).fencing = true
		w.enter(fenced)
	}
	return nil
}

func (w *withdrawal) copyRest(q *liveQueue) error {
	left := q.uncopied()
	if w.sealed != q && w.endInSight(left) {
		w.unsealLocked()
		w.sealed, q.sealed = q, true
		w.Shard.sealed++
	} else if w.sealed == q && left == 0 {
		w.proposeForward(w.transit.to, q.appendClients(q.appendWindow(nil)))
		w.enter(gone)
		q.fencing = false
		return nil
	}
	return w.copy(q.allLanes())
}

// copy forwards a consignment of the messages that have not gone yet.
func (w *withdrawal) copy(lanes []*lane) error {
	var copies, progress []byte
	for _, l := range lanes {
		next := l.copied
		for len(copies) < consignment && next < l.Next() {
			if front := l.Front(); l.IsStream() && next < front.Position {
				copies, next = record.AppendNumbers(copies, kindPlace, w.id, l.Lane, front.Position, front.Skew()), front.Position
			}
			mark, notes, end := l.Mark, l.NotesFrom(next), l.Next()
			more, err := w.readOn(l, next, func(item *queue.Item) {
				copies, next = appendCopy(copies, kindImport, l.Key, item.Message), item.Position+1
				if note, noted := notes[item.Position]; noted || item.Position < mark {
					copies = queue.AppendNote(copies, kindHistory, l.Key, note)
				}
			})
			if err != nil {
				return err
			} else if !more {
				next = end
			}
		}
		if next != l.copied {
			progress = record.AppendNumbers(progress, kindCopied, w.id, l.Lane, next)
		}
	}
	if w.records = append(w.records, progress...); len(copies) > 0 {
		w.proposeForward(w.transit.to, copies)
	}
	return nil
}

func (w *withdrawal) unseal() {
	w.lock()
	defer w.unlock()
	w.unsealLocked()
}

func (w *withdrawal) unsealLocked() {
	if w.sealed != nil {
		w.sealed.sealed, w.sealed = false, nil
		w.Shard.sealed--
	}
}
