package shard

import (
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// Dead-lettering, retrying and releasing a held message are all one thing: a move. The shard does not route, so the
// broker's mover takes the message much as a consumer would, and submits one batch that enqueues it in its new place
// and acks it in the old. A batch is atomic, so after a crash the message is in exactly one of the two.

// A share is what one source of moves (a queue's queued moves, or one level of its held messages) may add to a
// MoveBatch, so that a flood from one does not delay the others. A MoveBatch holds a few shares.
const (
	shareMessages = 512
	shareBytes    = 128 << 10
)

// A moveRun is a run of taken messages, at consecutive positions, that wait for the mover.
type moveRun struct {
	lane *lane
	backlog.Range
	reason    message.DeathReason
	returns   uint32
	transient bool
	size      uint32 // of each body, in a run of retries
	bytes     int64  // in all the bodies
	// The definition under which they left decides where they go, whatever policy comes next.
	definition *Definition
}

func newMoveRun(r *Receipt, reason message.DeathReason, definition *Definition) moveRun {
	return moveRun{r.lane, backlog.Range{From: r.position, To: r.position + 1}, reason, r.returns, r.transient, r.size, int64(r.size), definition}
}

// extendsTo says whether a message can be added at the end of the run.
func (d *moveRun) extendsTo(r *Receipt, reason message.DeathReason) bool {
	return d.lane == r.lane && d.To == r.position && d.reason == reason && d.returns == r.returns && d.definition == r.lane.owner.Definition &&
		d.transient == r.transient && (reason != message.Retried || d.size == r.size)
}

// moveOrDrop disposes of a taken message that dies or is to be retried. It reports whether that takes a move.
func (s *Shard) moveOrDrop(r *Receipt, reason message.DeathReason) bool {
	q := r.lane.owner
	// Even a message that is only to be dropped goes to the mover if the drop is to be logged, or if it must be read
	// from disk for the sample.
	if q.DeadLetter == nil && reason != message.Retried && reason != message.OverDelivered {
		var item backlog.Item
		r.lane.At(r.position, &item)
		if item.Message != nil {
			s.dropped(q, CauseOf(reason), 1, item.Message)
			s.removeMessage(r)
			return false
		}
	}
	s.queueMove(r, reason)
	return true
}

// queueMove queues a taken message for the mover. The receipt must have its size, unless the message was refused.
func (s *Shard) queueMove(r *Receipt, reason message.DeathReason) {
	q := r.lane.owner
	q.moves.begun++
	if reason == message.Retried {
		q.moves.countedAsHeld.add(1, int64(r.size))
	}
	if n := len(q.queuedMoves); n > 0 && q.queuedMoves[n-1].extendsTo(r, reason) {
		q.queuedMoves[n-1].To++
		q.queuedMoves[n-1].bytes += int64(r.size)
		return
	}
	q.queuedMoves = append(q.queuedMoves, newMoveRun(r, reason, q.Definition))
	s.requestMover(q)
}

// moveRefused queues the messages of a refused lane for the mover. They never count as part of their queue.
func (s *Shard) moveRefused(l *lane) {
	var item backlog.Item
	for l.Ready() > 0 {
		l.Head(&item)
		l.Take()
		s.queueMove(&Receipt{lane: l, position: item.Position, transient: item.Transient}, message.Overflowed)
	}
}

// requestMover tells the mover that a queue has work for it.
func (s *Shard) requestMover(q *liveQueue) {
	if !q.awaitsMover {
		q.awaitsMover = true
		s.awaitingMover = append(s.awaitingMover, q)
		notify.Signal(s.options.MovesPending)
	}
}

// PendingMove is a message that is to be moved. Its receipt must be acked in the batch that moves it.
type PendingMove struct {
	Receipt Receipt
	Owner   any
	Message message.Stored
	// Settings are its queue's, as they were when the move began.
	Settings *backlog.Settings
	// DeathReason is why it left the ready messages, or zero if it was held and its lane has opened.
	DeathReason message.DeathReason
	Returns     uint32
	// Finer, if not zero, is the lane in which a held message is to go on waiting.
	Finer uint64
	// Held is how many messages its queue holds.
	Held int

	definition *Definition // as in its moveRun
}

// Persistent says whether the message would have outlived a restart where it was.
func (p *PendingMove) Persistent() bool { return !p.Receipt.transient }

// ID returns the message's id in its queue.
func (p *PendingMove) ID() message.LocalID {
	return p.Message.IDAt(p.Receipt.lane.Lane, p.Receipt.position)
}

// A MoveBatch is the result of one call of TakeMoves. The next call reuses its memory.
type MoveBatch struct {
	Moves []PendingMove
	// Stalled says that some of the shard's moves wait for disk space.
	Stalled bool

	number uint64 // counts the calls
	limits MoveLimits
	copies []byte
	bytes  int
}

// TakeMoves takes some pending moves, from each queue in turn. It leaves the batch empty only if the limits allow no
// further move, or with an error.
func (s *Shard) TakeMoves(into *MoveBatch, limits MoveLimits) (err error) {
	into.number++
	clear(into.Moves)
	into.Moves, into.copies, into.bytes = into.Moves[:0], into.copies[:0], 0
	s.lock()
	defer s.unlock()
	if limits.Stages > s.stalls.stages {
		s.retryStalls()
	}
	limits.BatchBytes = cmp.Or(limits.BatchBytes, 4*shareBytes)
	s.stalls.stages, into.limits = limits.Stages, limits
	for len(s.awaitingMover) > 0 && len(into.Moves) < 4*shareMessages && into.bytes < limits.BatchBytes && err == nil {
		q := s.awaitingMover[0]
		s.awaitingMover[0], s.awaitingMover, q.awaitsMover = nil, s.awaitingMover[1:], false
		if q.mover == nil {
			q.mover = &Consumer{shard: s, queue: q}
		}
		delete(s.stalls.queues, q)
		q.moves.stalled, q.moves.stalledLevels = false, [levels]bool{}
		err = s.takeQueuedMoves(q, into)
		if q.schedule != nil && err == nil {
			err = s.takeHeld(q, into)
		}
		if len(q.queuedMoves) > 0 && !q.moves.stalled {
			s.requestMover(q)
		}
		s.wake(q) // maintenance asks for the mover again if more is due
	}
	into.Stalled = len(s.stalls.queues) > 0
	// Its node may have ceased to lead during a read.
	into.Moves = slices.DeleteFunc(into.Moves, func(p PendingMove) bool { return p.Receipt.consumer.queue.replaced })
	return err
}

func (s *Shard) takeQueuedMoves(q *liveQueue, into *MoveBatch) error {
	var item backlog.Item
	for t := into.newShare(); len(q.queuedMoves) > 0 && t.hasRoom(); {
		d := &q.queuedMoves[0]
		d.lane.At(d.From, &item)
		if item.Message == nil && d.stage() <= into.limits.Stages {
			if err := s.load(d.lane, item.Position); err != nil {
				return err
			}
			continue
		}
		if !into.limits.admits(d.stage(), item.Message) {
			q.moves.stalled = true
			s.stallMoves(q)
			return nil
		}
		p := into.add(d.lane, &item)
		p.DeathReason, p.Returns, p.Settings, p.definition = d.reason, d.returns, &d.definition.Settings, d.definition
		p.Receipt.countsAsHeld = d.reason == message.Retried
		d.bytes -= int64(p.Receipt.size)
		d.From++
		if d.From == d.To {
			q.queuedMoves[0], q.queuedMoves = moveRun{}, q.queuedMoves[1:]
		}
	}
	return nil
}

// takeOpenBuckets takes a share of the held messages of one level whose buckets have opened.
func (s *Shard) takeOpenBuckets(q *liveQueue, level int, into *MoveBatch) error {
	var item backlog.Item
	var l *lane
	for t := into.newShare(); !q.closed && q.moves.waiters == 0 && t.hasRoom(); {
		if l == nil || l.Ready() == 0 {
			l = q.schedule.earliest(level)
			if l == nil || opening(l.Lane) > s.now() {
				return nil
			}
		}
		l.Head(&item)
		if item.Message == nil && level+1 <= into.limits.Stages {
			if err := s.load(l, item.Position); err != nil {
				return err
			}
			continue
		}
		if !into.limits.admits(level+1, item.Message) {
			q.moves.stalledLevels[level] = true
			s.stallMoves(q)
			return nil
		}
		p := into.add(l, &item)
		l.take(&item, int(p.Receipt.size))
		if l.Ready() == 0 {
			q.schedule.filled.Delete(l)
		}
		var finer uint64
		if level > 0 {
			finer = bucketLane(level-1, p.Message.Extras().Due)
		}
		p.beginHeldMove(finer)
	}
	return nil
}

// beginHeldMove begins the move of a held message: to a finer bucket, or if finer is zero, to wherever it is due.
func (p *PendingMove) beginHeldMove(finer uint64) {
	r := &p.Receipt
	r.lane.owner.moves.begun++
	r.lane.owner.moves.countedAsHeld.add(1, int64(r.size))
	r.countsAsHeld, p.Finer = true, finer
}

func (c *MoveBatch) add(l *lane, item *backlog.Item) *PendingMove {
	q := l.owner
	p := PendingMove{Owner: q.Owner, Message: item.Message, Settings: &q.Settings, Held: q.waiting().count - q.ready.count}
	p.Receipt.consumer = q.mover
	q.mover.unsettled++
	q.takenByBroker++
	fillReceipt(&p.Receipt, l, item)
	l.noteTaken(item.Position, p.Message, c.number)
	if len(p.Message) < LargeMessage {
		c.copies = append(c.copies, p.Message...)
		p.Message = c.copies[len(c.copies)-len(p.Message):]
	}
	c.Moves, c.bytes = append(c.Moves, p), c.bytes+len(p.Message)
	return &c.Moves[len(c.Moves)-1]
}

type moveShare struct {
	*MoveBatch
	endMoves, endBytes int
}

func (c *MoveBatch) newShare() moveShare {
	return moveShare{c, len(c.Moves) + shareMessages, c.bytes + min(shareBytes, c.limits.BatchBytes)}
}

func (t moveShare) hasRoom() bool { return len(t.Moves) < t.endMoves && t.bytes < t.endBytes }

// CauseOf returns the drop cause for a message that dies in a queue with no dead-letter exchange.
func CauseOf(reason message.DeathReason) drops.Cause {
	return [...]drops.Cause{
		message.Rejected: drops.Rejected, message.Expired: drops.Expired,
		message.Overflowed: drops.Overflow, message.OverDelivered: drops.DeliveryLimit,
	}[reason]
}

// dropped reports n messages that a queue has discarded. sample is one of them, or nil.
func (s *Shard) dropped(q *liveQueue, cause drops.Cause, n int, sample message.Stored) {
	if s.options.Dropped != nil && q.Owner != nil {
		s.options.Dropped(q.Owner, cause, n, sample, s.now())
	}
}
