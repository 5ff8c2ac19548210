package shard

import (
	"github.com/google/btree"

	"github.com/usagi-mq/usagi/internal/queue"
	"github.com/usagi-mq/usagi/internal/record"
)

// Settings are what a shard needs to know of a queue's definition.
type Settings struct {
	// SingleActive serves one consumer at a time.
	SingleActive bool
	// Preempt lets a consumer of higher priority displace the single active one.
	Preempt bool
	// CountDeliveries reports, with each redelivery, how many came before it.
	CountDeliveries bool
}

// A liveQueue is a backlog with the state of its dispatch.
type liveQueue struct {
	backlog  *queue.Queue
	settings Settings

	consumers *btree.BTreeG[*Consumer] // in order of their claim to be active; nil if none
	turns     turns                    // those that can take a message now
	active    *Consumer                // of a single-active queue
	yielding  bool                     // active is to be displaced once it holds nothing
	exclusive bool

	closed  bool // deleted, though its records may still be on their way
	woken   bool
	loading bool

	// lastProposal is the newest proposal that enqueues here. While that is pending, transient
	// messages follow it through the log, so as not to overtake it.
	lastProposal uint64
	// unlogged says that transient messages have taken positions of which the log knows nothing.
	unlogged bool

	lease   uint64 // see lease.go
	stride  uint32
	marking bool // a mark is on its way to the log
	starved bool // a delivery waits for it
}

// Counts describe a queue at one moment.
type Counts struct{ Ready, Consumers int }

func (s *Shard) lookup(id uint64) *liveQueue {
	if s.recent == nil || s.recent.backlog.ID != id {
		s.recent = s.queues[id]
	}
	return s.recent
}

// open returns a queue that clients may use.
func (s *Shard) open(id uint64) (*liveQueue, error) {
	if q := s.lookup(id); q != nil && !q.closed {
		return q, nil
	}
	return nil, ErrNoQueue
}

func (s *Shard) ensure(id uint64) *liveQueue {
	q := s.queues[id]
	if q == nil {
		q = &liveQueue{backlog: s.store.Create(id)}
		s.queues[id] = q
	}
	return q
}

// CreateQueue makes a queue usable at once. Its record need not be awaited: it precedes all else
// about the queue in the log, and an empty queue that a crash loses is made again by Start.
func (s *Shard) CreateQueue(id uint64, settings Settings) {
	s.lock()
	defer s.unlock()
	s.createQueue(id, settings)
}

func (s *Shard) createQueue(id uint64, settings Settings) {
	if s.queues[id] == nil && s.durable() {
		s.propose(record.AppendNumbers(s.scratch[:0], kindCreate, id), background)
	}
	s.ensure(id).settings = settings
}

// CloseQueue is the first step of a deletion. If the conditions hold, it cancels the queue's
// consumers, turns away new ones, and returns the number of ready messages.
func (s *Shard) CloseQueue(id uint64, ifUnused, ifEmpty bool) (int, error) {
	s.lock()
	defer s.unlock()
	q, err := s.open(id)
	switch {
	case err != nil:
		return 0, err
	case ifEmpty && q.backlog.Ready() > 0:
		return 0, ErrNotEmpty
	case ifUnused && q.consumers != nil:
		return 0, ErrInUse
	}
	s.closeQueue(q)
	return q.backlog.Ready(), nil
}

func (s *Shard) closeQueue(q *liveQueue) {
	q.closed = true
	for q.consumers != nil {
		c, _ := q.consumers.Min()
		q.remove(c)
		c.sink.Cancelled()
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
	if s.durable() {
		s.propose(record.AppendNumbers(s.scratch[:0], kindDrop, q.backlog.ID), background)
	} else {
		s.applyDrop(q)
	}
}

// Counts describes a queue.
func (s *Shard) Counts(id uint64) (Counts, error) {
	s.lock()
	defer s.unlock()
	q, err := s.open(id)
	if err != nil {
		return Counts{}, err
	}
	counts := Counts{Ready: q.backlog.Ready()}
	if q.consumers != nil {
		counts.Consumers = q.consumers.Len()
	}
	return counts, nil
}

// Purge durably removes a queue's ready messages, and says how many there were.
func (s *Shard) Purge(id uint64) (int, error) {
	s.lock()
	q, err := s.open(id)
	if err != nil {
		s.unlock()
		return 0, err
	}
	purged := q.backlog.Ready()
	s.settle(q, q.backlog.TakeAll())
	return purged, s.unlockAndSync()
}

// settle removes taken messages, through the log if there is one.
func (s *Shard) settle(q *liveQueue, ranges []queue.Range) {
	if len(ranges) > 0 && s.durable() {
		s.propose(appendSettle(s.scratch[:0], q.backlog.ID, ranges), background)
		return
	}
	for _, r := range ranges {
		q.backlog.Settle(r)
	}
}
