package shard

import (
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/drops"
)

// Definition is what a shard is told about a queue.
type Definition struct {
	backlog.Settings
	// Owner is the caller's own handle for the queue. The shard returns it with moves, drops and idle queues.
	Owner any
}

// unknownDefinition stands in for a queue's definition until the catalog has supplied it.
var unknownDefinition = &Definition{}

func (s *Shard) lookup(id uint64) *liveQueue {
	if s.lastLookup == nil || s.lastLookup.id != id {
		s.lastLookup = s.queues[id]
	}
	return s.lastLookup
}

// open returns a queue for a client, after removing its expired and overflowing messages. It may release the lock.
func (s *Shard) open(id uint64) (*liveQueue, error) {
	for {
		q, err := s.find(id)
		if err != nil || !q.maintained {
			return q, err
		}
		s.wake(q)
		unread, _ := s.dropExpiredAndOverflow(q)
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

// ensure returns a queue, and adds it as a dormant one if it is missing.
func (s *Shard) ensure(id uint64) *liveQueue {
	q := s.queues[id]
	if q == nil {
		q = &liveQueue{id: id, Definition: unknownDefinition}
		s.queues[id] = q
		s.newLane(q, 0)
		if id >= firstOutbox {
			s.outboxes[uint32(id-firstOutbox)] = struct{}{}
		} else if s.replicated() {
			listed, _ := s.options.Directory.find(id)
			q.Definition = cmp.Or(listed.Definition, unknownDefinition)
		}
	}
	return q
}

// CreateQueue makes a queue usable at once. Its record need not be awaited: it precedes all else about the queue in the
// log, and Start re-creates an empty queue that a crash has lost.
func (s *Shard) CreateQueue(id uint64, definition Definition) {
	s.lock()
	defer s.unlock()
	s.createQueue(id, definition)
}

func (s *Shard) createQueue(id uint64, definition Definition) {
	if q := s.queues[id]; q != nil && q.closeOutcome.Remnant {
		s.reopen(q, &definition)
		return
	}
	if s.queues[id] == nil && s.durable() {
		s.postponeRecord(kindCreate, id)
	}
	s.define(s.ensure(id), &definition)
}

// define starts serving a queue, or goes on serving it, under a definition.
func (s *Shard) define(q *liveQueue, definition *Definition) {
	q.Definition, q.used, q.recent.Active, q.serving = definition, s.monotonic(), s.now(), true
	if q.Stream != nil {
		s.proposeExtentLimits(q)
		q.cleaningPlan = nil // what was old enough may no longer be
		s.watchForCleaning(q)
	}
	q.expireDedup(s.now())
	q.maintained = q.needsMaintenance()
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
		l.expiryOf = 0
	}
	s.define(q, definition)
}

// CloseQueue begins a deletion; call FinishMoves first. If the conditions hold, it cancels the queue's consumers and
// refuses new ones.
func (s *Shard) CloseQueue(id uint64, ifUnused, ifEmpty bool) (Closed, error) {
	s.lock()
	defer s.unlock()
	if q := s.lookup(id); q != nil && q.closedAt != 0 { // the deletion is being tried again
		return q.closeOutcome, nil
	}
	q, err := s.open(id)
	if err == nil {
		err = s.awaitMover(q)
	}
	if err != nil {
		return Closed{}, err
	}
	counts := q.counts()
	messages := counts.Ready + counts.Held + counts.Parked + q.admitted.count
	if !q.leavesRemnant() {
		messages += q.queuedDeadLetters()
	}
	switch {
	case ifEmpty && messages+q.takenByBroker > 0: // those that the broker has taken may come back
		return Closed{}, ErrNotEmpty
	case ifUnused && q.consumers != nil:
		return Closed{}, ErrInUse
	}
	return s.closeForDeletion(q, messages)
}

// queuedDeadLetters counts the messages that wait for the mover, except retries, which count as held.
func (q *leaderState) queuedDeadLetters() (n int) {
	for _, d := range q.queuedMoves {
		if d.reason != message.Retried {
			n += int(d.To - d.From)
		}
	}
	return n
}

func (s *Shard) closeQueue(q *liveQueue) {
	q.abandoned += q.queuedDeadLetters()
	q.closed, q.maintained, q.queuedMoves = true, false, nil
	q.moves.progress.Broadcast()
	q.wakePullers()
	s.setTimer(q, 0)
	for q.consumers != nil {
		c, _ := q.consumers.Min()
		q.removeConsumer(c)
		s.forgetRemoteIfDone(c)
		if q.replaced {
			c.sink.(RemoteSink).Evicted()
		} else {
			c.sink.Cancelled()
		}
		s.flushLater(c)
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
	if state := q.state(); q.serving {
		s.dropped(q, drops.QueueDeleted, state.Ready+state.Held+state.Parked+state.Unacked+q.admitted.count+q.abandoned, nil)
	}
	q.serving = false
	switch {
	case !s.durable():
		s.applyDrop(q)
	case slices.ContainsFunc(q.allLanes(), func(l *lane) bool { return !l.Empty() }):
		s.records = record.AppendNumbers(s.records, kindDrop, q.id)
	default:
		s.postponeRecord(kindDrop, q.id)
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
	q.used, q.recent.Active = s.monotonic(), s.now()
	return q.counts(), nil
}

// Purge durably removes the messages that are not with a consumer, and returns how many there were.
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
			s.removeRanges(l, l.takeAll(), bytes)
		}
	}
	s.dropped(q, drops.Purged, purged, nil)
	q.recent.Active = s.now()
	s.wake(q)
	return purged, s.unlockAndSync()
}
