package shard

import (
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// Dead-lettering, retrying and releasing a held message are all one thing: a move. The shard does
// not route, so it posts the message for the broker's courier, who collects it as a consumer would,
// and submits one batch that enqueues it in its new place and acks it in the old. A batch is
// atomic, so after a crash the message is in one place or the other.

// A turn is what one source of a queue may put in a collection, which keeps a flood from one from
// delaying the others. A collection is a few turns.
const (
	turnMessages = 512
	turnBytes    = 128 << 10
)

// A departure is a run of taken messages that wait for the courier.
type departure struct {
	lane *lane
	backlog.Range
	fate      message.DeathReason
	returns   uint32
	transient bool
	size      uint32 // of each body, in a run of retries
	bytes     int64  // in all the bodies
	// The definition under which they left decides where they go, whatever policy comes next.
	definition *Definition
}

func departureOf(r *Receipt, fate message.DeathReason, definition *Definition) departure {
	return departure{r.lane, backlog.Range{From: r.position, To: r.position + 1}, fate, r.returns, r.transient, r.size, int64(r.size), definition}
}

// takes says that a message can join the end of the run.
func (d *departure) takes(r *Receipt, fate message.DeathReason) bool {
	return d.lane == r.lane && d.To == r.position && d.fate == fate && d.returns == r.returns && d.definition == r.lane.owner.Definition &&
		d.transient == r.transient && (fate != message.Retried || d.size == r.size)
}

// depart sends a taken message to its fate, and says whether that takes a move.
func (s *Shard) depart(r *Receipt, fate message.DeathReason) bool {
	q := r.lane.owner
	// A message goes to the courier even to be dropped if that is to be logged, or if it must be read
	// for the sample.
	if q.DeadLetter == nil && fate != message.Retried && fate != message.OverDelivered {
		var item backlog.Item
		r.lane.At(r.position, &item)
		if item.Message != nil {
			s.dropped(q, CauseOf(fate), 1, item.Message)
			s.remove(r)
			return false
		}
	}
	s.dispose(r, fate)
	return true
}

// dispose posts a taken message for the courier. The receipt must have its size, unless it was refused.
func (s *Shard) dispose(r *Receipt, fate message.DeathReason) {
	q := r.lane.owner
	q.moves.begun++
	if fate == message.Retried {
		q.moves.between.add(1, int64(r.size))
	}
	if n := len(q.leaving); n > 0 && q.leaving[n-1].takes(r, fate) {
		q.leaving[n-1].To++
		q.leaving[n-1].bytes += int64(r.size)
		return
	}
	q.leaving = append(q.leaving, departureOf(r, fate, q.Definition))
	s.post(q)
}

// turnAway posts the messages of a refused lane, which are never part of their queue.
func (s *Shard) turnAway(l *lane) {
	var item backlog.Item
	for l.Ready() > 0 {
		l.Head(&item)
		l.Take()
		s.dispose(&Receipt{lane: l, position: item.Position, transient: item.Transient}, message.Overflowed)
	}
}

func (s *Shard) post(q *liveQueue) {
	if !q.posted {
		q.posted = true
		s.posted = append(s.posted, q)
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

	definition *Definition // of its departure
}

// Persistent says whether the message would have outlived a restart where it was.
func (p *PendingMove) Persistent() bool { return !p.Receipt.transient }

// ID is the message's in its queue.
func (p *PendingMove) ID() message.LocalID {
	return p.Message.IDAt(p.Receipt.lane.Lane, p.Receipt.position)
}

// MoveBatch is the parcels of one call of TakeMoves, which reuses its memory.
type MoveBatch struct {
	Moves []PendingMove
	// Stalled says that some of the shard's moves wait for room.
	Stalled bool

	number uint64 // counts the calls
	room   MoveLimits
	copies []byte
	bytes  int
}

// TakeMoves takes some of what is posted, from each queue in turn. It returns nothing only when there
// is nothing more for which there is room, or with an error.
func (s *Shard) TakeMoves(into *MoveBatch, room MoveLimits) (err error) {
	into.number++
	clear(into.Moves)
	into.Moves, into.copies, into.bytes = into.Moves[:0], into.copies[:0], 0
	s.lock()
	defer s.unlock()
	if room.Stages > s.stalls.stages {
		s.retryStalls()
	}
	room.BatchBytes = cmp.Or(room.BatchBytes, 4*turnBytes)
	s.stalls.stages, into.room = room.Stages, room
	for len(s.posted) > 0 && len(into.Moves) < 4*turnMessages && into.bytes < room.BatchBytes && err == nil {
		q := s.posted[0]
		s.posted[0], s.posted, q.posted = nil, s.posted[1:], false
		if q.courier == nil {
			q.courier = &Consumer{shard: s, queue: q}
		}
		delete(s.stalls.queues, q)
		q.moves.stalled, q.moves.stalledLevels = false, [levels]bool{}
		err = s.collectLeaving(q, into)
		if q.schedule != nil && err == nil {
			err = s.collectHeld(q, into)
		}
		if len(q.leaving) > 0 && !q.moves.stalled {
			s.post(q)
		}
		s.wake(q) // tending posts it again if more is due
	}
	into.Stalled = len(s.stalls.queues) > 0
	// Its node may have ceased to lead during a read.
	into.Moves = slices.DeleteFunc(into.Moves, func(p PendingMove) bool { return p.Receipt.consumer.queue.deposed })
	return err
}

func (s *Shard) collectLeaving(q *liveQueue, into *MoveBatch) error {
	var item backlog.Item
	for t := into.turn(); len(q.leaving) > 0 && t.lasts(); {
		d := &q.leaving[0]
		d.lane.At(d.From, &item)
		if item.Message == nil && d.stage() <= into.room.Stages {
			if err := s.load(d.lane, item.Position); err != nil {
				return err
			}
			continue
		}
		if !into.room.admits(d.stage(), item.Message) {
			q.moves.stalled = true
			s.stall(q)
			return nil
		}
		p := into.add(d.lane, &item)
		p.DeathReason, p.Returns, p.Settings, p.definition = d.fate, d.returns, &d.definition.Settings, d.definition
		p.Receipt.between = d.fate == message.Retried
		d.bytes -= int64(p.Receipt.size)
		d.From++
		if d.From == d.To {
			q.leaving[0], q.leaving = departure{}, q.leaving[1:]
		}
	}
	return nil
}

func (s *Shard) collectOpen(q *liveQueue, level int, into *MoveBatch) error {
	var item backlog.Item
	var l *lane
	for t := into.turn(); !q.closed && q.moves.awaiting == 0 && t.lasts(); {
		if l == nil || l.Ready() == 0 {
			l = q.schedule.earliest(level)
			if l == nil || opening(l.Lane) > s.now() {
				return nil
			}
		}
		l.Head(&item)
		if item.Message == nil && level+1 <= into.room.Stages {
			if err := s.load(l, item.Position); err != nil {
				return err
			}
			continue
		}
		if !into.room.admits(level+1, item.Message) {
			q.moves.stalledLevels[level] = true
			s.stall(q)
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
		p.setOut(finer)
	}
	return nil
}

// setOut begins the move of a held message: to a finer lane, or with zero out of those.
func (p *PendingMove) setOut(finer uint64) {
	r := &p.Receipt
	r.lane.owner.moves.begun++
	r.lane.owner.moves.between.add(1, int64(r.size))
	r.between, p.Finer = true, finer
}

func (c *MoveBatch) add(l *lane, item *backlog.Item) *PendingMove {
	q := l.owner
	p := PendingMove{Owner: q.Owner, Message: item.Message, Settings: &q.Settings, Held: q.waiting().count - q.ready.count}
	p.Receipt.consumer = q.courier
	q.courier.held++
	q.carried++
	describe(&p.Receipt, l, item)
	l.noteTaken(item.Position, p.Message, c.number)
	if len(p.Message) < LargeMessage {
		c.copies = append(c.copies, p.Message...)
		p.Message = c.copies[len(c.copies)-len(p.Message):]
	}
	c.Moves, c.bytes = append(c.Moves, p), c.bytes+len(p.Message)
	return &c.Moves[len(c.Moves)-1]
}

type turn struct {
	*MoveBatch
	endParcels, endBytes int
}

func (c *MoveBatch) turn() turn {
	return turn{c, len(c.Moves) + turnMessages, c.bytes + min(turnBytes, c.room.BatchBytes)}
}

func (t turn) lasts() bool { return len(t.Moves) < t.endParcels && t.bytes < t.endBytes }
