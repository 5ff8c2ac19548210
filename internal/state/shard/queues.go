package shard

import (
	"cmp"

	"github.com/google/btree"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// Definition is what a shard is told about a queue.
type Definition struct {
	backlog.Settings
	// Owner comes back with whatever the shard needs done for the queue.
	Owner any
}

// A liveQueue is a queue's lanes with the state of their dispatch.
type liveQueue struct {
	id uint64
	*Definition

	live    bool // and not dormant; see lead.go
	deposed bool
	fencing bool // see leave.go, for these two
	sealed  bool
	watched bool // time or length may call for more than dispatch; see tend
	closed  bool // deleted, though its records may still be on their way
	woken   bool // these four say that it is in the shard's list of that name
	loading bool
	posted  bool
	idle    bool

	lanes    []*lane   // of ready messages, in the order of service; the last is lane 0
	ready    tally     // in lanes
	schedule *schedule // nil until a message is held
	parked   tally     // in ParkedLane
	admitted tally     // let in under a limit, and on their way through the log
	window   *window   // of a queue that de-duplicates
	unacked  tally     // with clients
	traffic  counters.Counts
	symptoms Symptoms
	streak   int // turns of high priority in a row

	consumers *btree.BTreeG[*Consumer] // in order of their claim to be active; nil if none
	turns     turns                    // those that can take a message now
	caughtUp  turns                    // those of a stream that could, were there one
	active    *Consumer                // of a single-active queue
	yielding  bool                     // active is to be displaced once it holds nothing
	exclusive bool

	// Of a stream.
	producers map[int64]*producer
	bookmarks map[string]CommittedOffset // by group
	pullers   map[chan struct{}]struct{} // see AwaitGrowth

	leaving []departure // wait for TakeMoves
	courier *Consumer   // holds what TakeMoves has taken
	moves   moves
	unread  *lane // whose head the loader is to read
	used    int64 // when a client last showed interest
	timer   int64 // when it needs tending, or zero

	// Operators' work on it.
	selections []*selection
	scans      map[uint64]*Scan // by id
	dryRuns    []*DryRun        // oldest first

	transit    transit
	carried    int   // messages that the courier or an operator holds
	closedAt   int64 // when CloseQueue agreed, and with what outcome
	closedWith Closed
	abandoned  int // dead letters that had not set out when it was closed
}

// recovering stands in for a queue's definition until Start.
var recovering = &Definition{}

func (s *Shard) lookup(id uint64) *liveQueue {
	if s.recent == nil || s.recent.id != id {
		s.recent = s.queues[id]
	}
	return s.recent
}

// open returns a queue that clients may use, rid of the messages that they may no longer see. It
// may let go of the lock meanwhile.
func (s *Shard) open(id uint64) (*liveQueue, error) {
	for {
		q, err := s.find(id)
		if err != nil || !q.watched {
			return q, err
		}
		s.wake(q)
		unread, _ := s.groom(q)
		if unread == nil {
			return q, nil
		}
		if err := s.loadHead(unread); err != nil {
			return nil, err
		}
	}
}

// openToTake is open for a request that removes messages.
func (s *Shard) openToTake(id uint64) (*liveQueue, error) {
	q, err := s.open(id)
	if err == nil && q.Stream != nil {
		return nil, ErrStream
	}
	return q, err
}

func (s *Shard) ensure(id uint64) *liveQueue {
	q := s.queues[id]
	if q == nil {
		q = &liveQueue{id: id, Definition: recovering}
		s.queues[id] = q
		s.newLane(q, 0)
		if id >= firstOutbox {
			s.outboxes[uint32(id-firstOutbox)] = struct{}{}
		} else if s.replicated() {
			listed, _ := s.options.Directory.find(id)
			q.Definition = cmp.Or(listed.Definition, recovering)
		}
	}
	return q
}

// CreateQueue makes a queue usable at once. Its record need not be awaited: it precedes all else
// about the queue in the log, and an empty queue that a crash loses is made again by Start.
func (s *Shard) CreateQueue(id uint64, definition Definition) {
	s.lock()
	defer s.unlock()
	s.createQueue(id, definition)
}

func (s *Shard) createQueue(id uint64, definition Definition) {
	if q := s.queues[id]; q != nil && q.closedWith.Remnant {
		s.reopen(q, &definition)
		return
	}
	if s.queues[id] == nil && s.durable() {
		s.records = record.AppendNumbers(s.records, kindCreate, id)
	}
	s.define(s.ensure(id), &definition)
}

func (s *Shard) define(q *liveQueue, definition *Definition) {
	q.Definition, q.used, q.live = definition, s.steady(), true
	if q.Stream != nil {
		s.proposeGrain(q)
	}
	q.slideWindow(s.now())
	q.watched = q.needsWatching()
	s.wake(q)
}

// Redefine changes a queue's settings. New limits apply at once, to the messages that it has too.
func (s *Shard) Redefine(id uint64, settings backlog.Settings) {
	s.lock()
	defer s.unlock()
	if q, err := s.find(id); err == nil {
		s.redefine(q, &Definition{settings, q.Owner})
	}
}

func (s *Shard) redefine(q *liveQueue, definition *Definition) {
	for _, l := range q.lanes {
		l.known = 0
	}
	s.define(q, definition)
}

// CloseQueue begins a deletion, after FinishMoves. If the conditions hold, it cancels the queue's
// consumers, and turns away new ones.
func (s *Shard) CloseQueue(id uint64, ifUnused, ifEmpty bool) (Closed, error) {
	s.lock()
	defer s.unlock()
	if q := s.lookup(id); q != nil && q.closedAt != 0 { // the deletion is being tried again
		return q.closedWith, nil
	}
	q, err := s.open(id)
	if err == nil {
		err = s.awaitCourier(q)
	}
	if err != nil {
		return Closed{}, err
	}
	counts := q.counts()
	messages := counts.Ready + counts.Held + counts.Parked + q.admitted.count
	if !q.leavesRemnant() {
		messages += q.dying()
	}
	switch {
	case ifEmpty && messages+q.carried > 0: // those that are being carried may come back
		return Closed{}, ErrNotEmpty
	case ifUnused && q.consumers != nil:
		return Closed{}, ErrInUse
	}
	return s.closeForDeletion(q, messages)
}

// dying counts the messages that wait for the courier, but for retries, which count as held.
func (q *liveQueue) dying() (n int) {
	for _, d := range q.leaving {
		if d.fate != message.Retried {
			n += int(d.To - d.From)
		}
	}
	return n
}

func (s *Shard) closeQueue(q *liveQueue) {
	q.abandoned += q.dying()
	q.closed, q.watched, q.leaving = true, false, nil
	q.moves.progress.announce()
	q.wakePullers()
	s.setTimer(q, 0)
	for q.consumers != nil {
		c, _ := q.consumers.Min()
		q.remove(c)
		s.closeLoan(c)
		if q.deposed {
			c.sink.(RemoteSink).Evicted()
		} else {
			c.sink.Cancelled()
		}
		s.serve(c)
	}
}

// DropQueue removes a queue's messages, once the catalog has durably forgotten it.
func (s *Shard) DropQueue(id uint64) {
	s.lock()
	defer s.unlock()
	if q := s.queues[id]; q != nil {
		s.dropQueue(q)
	}
}

func (s *Shard) dropQueue(q *liveQueue) {
	s.closeQueue(q)
	if state := q.state(); q.live {
		s.dropped(q, drops.QueueDeleted, state.Ready+state.Held+state.Parked+state.Unacked+q.admitted.count+q.abandoned, nil)
	}
	q.live = false
	if s.durable() {
		s.records = record.AppendNumbers(s.records, kindDrop, q.id)
	} else {
		s.applyDrop(q)
	}
}

// Counts describes a queue, and counts as a use of it.
func (s *Shard) Counts(id uint64) (Counts, error) {
	s.lock()
	defer s.unlock()
	q, err := s.open(id)
	if err != nil {
		return Counts{}, err
	}
	q.used = s.steady()
	return q.counts(), nil
}

// Purge durably removes the messages that no consumer holds, and says how many there were.
func (s *Shard) Purge(id uint64) (int, error) {
	s.lock()
	q, err := s.openToTake(id)
	if err == nil {
		err = s.awaitMoves(q)
	}
	if err != nil {
		s.unlock()
		return 0, err
	}
	purged := s.purgeRetries(q)
	for _, l := range q.allLanes() {
		if l.Ready() > 0 {
			purged += l.Ready()
			bytes := l.bytes.persistent
			s.settle(l, l.takeAll(), bytes)
		}
	}
	s.dropped(q, drops.Purged, purged, nil)
	return purged, s.unlockAndSync()
}
