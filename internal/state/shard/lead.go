package shard

import (
	"maps"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/notify"
)

// In a cluster a shard is replicated: all of its messages go through the log, and so does all else
// that could make two replicas differ. A follower is a shard whose recovery never ends. Its queues are
// dormant, with their messages but no counts, cursors, consumers or timers. A leader brings them to life
// as a restart does, and when it is deposed it puts a dormant twin in the place of each. Whatever still
// points to the old one finds it closed.

// closedFor is how long a queue waits for the deletion that closed it, whose node may have died.
const closedFor = 15 * time.Second

func (s *Shard) replicated() bool { return s.options.Directory != nil }

func (s *Shard) follows() bool { return s.replicated() && !s.started }

// Leading says whether the shard's queues are served here.
func (s *Shard) Leading() bool {
	s.lock()
	defer s.unlock()
	return s.started
}

// LeadershipEnded is closed once the shard no longer leads, if it does now, and is nil if not.
func (s *Shard) LeadershipEnded() <-chan struct{} {
	s.lock()
	defer s.unlock()
	return s.tenure
}

// Lead is Start for a replicated shard.
func (s *Shard) Lead() {
	s.lock()
	defer s.unlock()
	s.started, s.tenure = true, make(chan struct{})
	for _, id := range slices.AppendSeq(s.options.Directory.in(s.options.Number), maps.Keys(s.queues)) {
		s.reconcile(id)
	}
	notify.Signal(s.options.Outgoing)
}

// Follow undoes Lead.
func (s *Shard) Follow() {
	s.lock()
	defer s.unlock()
	s.started = false
	close(s.tenure)
	s.tenure = nil
	for _, q := range s.queues {
		s.depose(q)
	}
	for _, source := range s.sources {
		source.proposed = source.applied
	}
	clear(s.loans)
	s.memberships.proposed = nil
	s.records, s.settling = nil, settling{}
	s.abandonProposals()
	s.shipped.announce()
}

// Reconcile brings a queue into line with the directory.
func (s *Shard) Reconcile(id uint64) {
	s.lock()
	defer s.unlock()
	s.reconcile(id)
}

func (s *Shard) reconcile(id uint64) {
	listed, deleted := s.options.Directory.find(id)
	q := s.queues[id]
	switch {
	case q != nil && deleted && s.started:
		s.dropQueue(q)
	case listed.Definition == nil, q == nil && (!s.started || listed.shard != s.options.Number):
	case q == nil:
		s.createQueue(id, *listed.Definition)
		s.queues[id].Definition = listed.Definition
	case q.closedWith.Remnant && q.Definition != listed.Definition:
		s.reopen(q, listed.Definition)
	case q.live && q.Definition != listed.Definition && !q.closed:
		s.redefine(q, listed.Definition)
	case !q.live:
		q.Definition = listed.Definition
		if s.started && q.transit.servesHere() && !q.fencing && !q.closed {
			s.rewind(q)
			s.define(q, listed.Definition)
		}
	}
}

// review mends what the loss of another node may have left undone.
func (s *Shard) review() {
	for id, q := range s.queues {
		listed, _ := s.options.Directory.find(id)
		if q.closedAt != 0 && s.steady()-q.closedAt > closedFor.Milliseconds() && listed.Definition != nil && q.carried == 0 {
			q = s.depose(q)
		}
		if !q.live {
			s.reconcile(id)
		}
	}
}

// depose puts a dormant twin in a queue's place.
func (s *Shard) depose(q *liveQueue) *liveQueue {
	twin := &liveQueue{id: q.id, Definition: q.Definition, producers: q.producers, bookmarks: q.bookmarks, transit: q.transit}
	for _, l := range q.allLanes() {
		l.stride = 0
		l.Forget()
		s.newLane(twin, l.Lane).copied = l.copied
	}
	if q.window != nil {
		for _, seen := range q.window.sightings {
			if seen.logged {
				twin.sight(seen)
			}
		}
	}
	for group := range q.bookmarks {
		delete(s.groups[group], q)
		s.groups[group][twin] = struct{}{}
	}
	s.queues[q.id], s.recent = twin, nil
	q.deposed, q.live = true, false
	s.closeQueue(q)
	if s.started {
		maps.DeleteFunc(s.loans, func(_ uint64, c *Consumer) bool { return c.queue == q })
	}
	return twin
}

// find returns a queue that is served here.
func (s *Shard) find(id uint64) (*liveQueue, error) {
	q := s.lookup(id)
	switch {
	case q != nil && q.live && !q.closed:
		return q, nil
	case s.follows(), q != nil && !q.closed:
		return nil, ErrElsewhere
	case q == nil && s.replicated():
		if _, deleted := s.options.Directory.find(id); !deleted {
			return nil, ErrElsewhere
		}
	}
	return nil, ErrNoQueue
}

// absence says why a closed queue can no longer be used.
func (q *liveQueue) absence() error {
	if q.deposed {
		return ErrElsewhere
	}
	return ErrNoQueue
}
