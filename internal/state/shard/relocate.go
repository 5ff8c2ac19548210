package shard

import (
	"context"
	"time"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

const (
	// chunkShare divides the bytes at which the budget asks for a flush, for the size of a chunk of a copy.
	chunkShare = 8
	// chunksAtOnce is how many chunks a shard's relocations may be copying, so that they crowd out nobody.
	chunksAtOnce = 2
	// pruneEvery is after how many chunks the copy is rid of the messages that have been removed here.
	pruneEvery = 256
	// budgetRecheck is how often a copy that waits for the budget asks whether it should be given up.
	budgetRecheck = time.Second
)

func (b *Budget) copyChunk() int64 { return b.flushAt / chunkShare }

// A departure is one call of Relocate.
type departure struct {
	*Shard
	id    uint64
	state relocationState
	begun bool // this call has begun the copy, rather than resumed it
	// sealed says that the queue is dormant, and that batches for it wait; see handOver.
	sealed bool
	// handingOver says that it has been sealed, and counts in Shard.handovers until it has arrived.
	handingOver bool
	pace        pace
	sincePrune  int64 // the bytes copied
}

// Relocate takes a queue to another shard, or resumes where an earlier call stopped, on whichever replica. When it returns
// nil the queue is served there. number rises with each relocation. mayCopy is called before each step, with the bytes that
// it may write; its error ends the call. There must be one call at a time for a queue.
func (s *Shard) Relocate(ctx context.Context, id uint64, to uint32, number uint64, mayCopy func(bytes int) error) error {
	d := &departure{Shard: s, id: id, state: relocationState{number: number, to: to}}
	s.lock()
	s.departures[id] = d
	s.unlock()
	defer d.end()
	// A backup relies on the other shard's having begun before the queue leaves, even if that step was another leader's.
	if err := s.AwaitOutboxes(ctx, to); err != nil {
		return err
	}
	for {
		if done, err := d.step(ctx, mayCopy); done || err != nil {
			return err
		}
	}
}

func (d *departure) end() {
	d.lock()
	defer d.unlock()
	delete(d.departures, d.id)
	if d.handingOver {
		d.handovers--
		d.handoverProgress.Broadcast()
	}
}

// CancelRelocation undoes Relocate, unless the queue has already left. The other shard drops its partial copy, and the next
// Relocate starts afresh.
func (s *Shard) CancelRelocation(id uint64) error {
	s.lock()
	defer s.unlock()
	q := s.queues[id]
	if !s.started || q == nil || q.relocation.stage == notRelocating || q.relocation.stage == relocated {
		return nil
	}
	s.proposeForward(q.relocation.to, record.AppendNumbers(nil, kindDropCopy, id))
	s.records = appendRelocation(s.records, kindRelocateOut, id, relocationState{number: q.relocation.number})
	return s.syncLocked(q)
}

// Uncopied is about how many bytes of a queue Relocate has yet to copy.
func (s *Shard) Uncopied(id uint64) (bytes int64) {
	s.lock()
	defer s.unlock()
	switch q := s.queues[id]; {
	case q == nil:
		return 0
	case q.mustCopyAfresh():
		return max(q.streamLane().Bytes, q.uncopiedBytes(never))
	default:
		return q.uncopiedBytes(never)
	}
}

// mustCopyAfresh says that whatever has been copied may be of another replica, which has cleaned the stream by itself.
func (q *liveQueue) mustCopyAfresh() bool { return q.cleaning != nil && !q.copyBegun }

// step takes the relocation one step on, and returns once the other shard has committed that. A full chunk is left on its
// way, so that the next is read meanwhile.
func (d *departure) step(ctx context.Context, mayCopy func(bytes int) error) (done bool, err error) {
	began, chunk := time.Now(), d.options.Budget.copyChunk()
	d.lock()
	q, err := d.queue()
	var bytes int64
	if err == nil {
		done, bytes = d.hasLeft(q), min(q.uncopiedBytes(chunk), chunk)
	}
	d.unlock()
	if done || err != nil {
		return done, err
	}
	if err := d.awaitAdmission(ctx, int(bytes), mayCopy); err != nil {
		return false, err
	}
	if err := d.copies.Acquire(ctx, bytes); err != nil {
		return false, err
	}
	defer d.copies.Release(bytes)

	d.lock()
	if bytes == chunk {
		d.yield()
	}
	earlier := d.lane(outboxFor(d.state.to)).Next()
	copied, err := d.advance()
	if synced := d.unlockAndSync(); err == nil {
		err = synced
	}
	if err != nil {
		return false, err
	}
	if copied < chunk { // it has caught up, and may be waiting for messages that the broker has taken
		time.Sleep(time.Millisecond)
		return false, d.AwaitOutboxes(ctx, d.state.to)
	}
	d.lock()
	defer d.unlock()
	err = d.awaitOutbox(ctx, d.state.to, earlier)
	d.pace.measure(copied, time.Since(began))
	return false, err
}

// awaitAdmission holds the copy back as a publisher would be.
func (d *departure) awaitAdmission(ctx context.Context, bytes int, mayCopy func(bytes int) error) error {
	for ctx.Err() == nil {
		if err := mayCopy(bytes); err != nil {
			return err
		}
		recheck, cancel := context.WithTimeout(ctx, budgetRecheck)
		admitted := d.options.Budget.Wait(recheck.Done())
		cancel()
		if admitted {
			return nil
		}
	}
	return ctx.Err()
}

func (d *departure) queue() (*liveQueue, error) {
	q := d.queues[d.id]
	switch {
	case !d.started || q != nil && (q.relocation.number > d.state.number || q.relocation.arriving):
		return nil, ErrElsewhere
	case q == nil || q.closed:
		return nil, ErrNoQueue
	}
	return q, nil
}

func (d *departure) hasLeft(q *liveQueue) bool {
	return q.relocation.number == d.state.number && q.relocation.stage == relocated
}

// advance proposes the next thing to do, and returns how many bytes of messages that copies.
func (d *departure) advance() (copied int64, _ error) {
	q, err := d.queue()
	if err != nil || d.hasLeft(q) {
		return 0, err
	}
	switch chunk := d.options.Budget.copyChunk(); {
	case q.relocation.number < d.state.number || q.relocation.stage != copying,
		q.mustCopyAfresh() && !d.begun:
		d.begin(q)
		return 0, nil
	case q.takenByBroker == q.prepared && q.uncopiedBytes(chunk) <= chunk: // the mover must be able to ack what it has taken
		return 0, d.handOver(q)
	case d.sincePrune >= pruneEvery*chunk:
		d.sincePrune = 0
		d.proposeForward(d.state.to, q.appendLaneStates(nil))
	}
	copied, err = d.copyChunk(q)
	d.sincePrune += copied
	return copied, err
}

func (d *departure) enter(next stage) {
	d.state.stage = next
	d.records = appendRelocation(d.records, kindRelocateOut, d.id, d.state)
}

func (d *departure) begin(q *liveQueue) {
	opening := appendRelocation(nil, kindRelocateIn, q.id, relocationState{number: d.state.number, arriving: true})
	opening = record.AppendNumbers(opening, kindDropCopy, q.id)
	if q.Stream != nil {
		opening = backlog.AppendExtentLimits(opening, kindExtentLimits, q.streamLane().Key, q.Stream.ExtentLimits())
	}
	d.proposeForward(d.state.to, opening)
	d.enter(copying)
	d.begun, q.copyBegun = true, true
}
