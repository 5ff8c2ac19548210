package shard

import (
	"maps"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/notify"
)

// In a cluster a shard is replicated: all of its messages go through the log, as does everything else that could make
// two replicas differ. A follower is a shard whose recovery never ends. Its queues are dormant: they store messages,
// but have no counts, cursors, consumers or timers. A new leader starts serving them just as a restarted node does.

// closedTimeout is how long a closed queue awaits its deletion before it is served again, in case its deleter died.
const closedTimeout = 15 * time.Second

func (s *Shard) replicated() bool { return s.options.Directory != nil }

func (s *Shard) follows() bool { return s.replicated() && !s.started }

// Leading says whether the shard's queues are served here.
func (s *Shard) Leading() bool {
	s.lock()
	defer s.unlock()
	return s.started
}

// LeadershipEnded returns a channel that is closed when the shard stops leading, or nil if it does not lead.
func (s *Shard) LeadershipEnded() <-chan struct{} {
	s.lock()
	defer s.unlock()
	return s.leadership
}

// Lead starts serving a replicated shard's queues, as Start does on a lone node.
func (s *Shard) Lead() {
	s.lock()
	defer s.unlock()
	s.started, s.leadership = true, make(chan struct{})
	for _, id := range slices.AppendSeq(s.options.Directory.in(s.options.Number), maps.Keys(s.queues)) {
		s.reconcile(id)
	}
	notify.Signal(s.options.Outgoing)
}

// Follow stops serving the queues, evicts their consumers, and fails the proposals under way with ErrElsewhere.
func (s *Shard) Follow() {
	s.lock()
	defer s.unlock()
	s.started = false
	close(s.leadership)
	s.leadership = nil
	for _, q := range s.queues {
		s.dropLeaderState(q)
	}
	for _, source := range s.sources {
		source.proposed = source.applied
	}
	clear(s.remoteConsumers)
	s.groupMembers.proposed = nil
	s.records, s.removals = nil, removals{}
	s.abandonProposals()
	s.outboxProgress.Broadcast()
}

// Reconcile creates, redefines or drops a queue so that it agrees with the directory.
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
	case q.closeOutcome.Remnant && q.Definition != listed.Definition:
		s.reopen(q, listed.Definition)
	case q.serving && q.Definition != listed.Definition && !q.closed:
		s.redefine(q, listed.Definition)
	case !q.serving:
		q.Definition = listed.Definition
		if s.started && q.relocation.servesHere() && !s.isSealed(id) && !q.closed {
			s.rewind(q)
			s.define(q, listed.Definition)
		}
	}
}

// repairQueues finishes or undoes what a lost node has left half done, such as a deletion.
func (s *Shard) repairQueues() {
	for id, q := range s.queues {
		listed, _ := s.options.Directory.find(id)
		if q.closedAt != 0 && s.monotonic()-q.closedAt > closedTimeout.Milliseconds() && listed.Definition != nil && q.takenByBroker == 0 {
			q = s.dropLeaderState(q)
		}
		if !q.serving {
			s.reconcile(id)
		}
	}
}

// dropLeaderState replaces a queue with a dormant copy that has only its replicated state, and returns the copy. The
// old queue is closed rather than reset, so that the consumers, receipts and scans that still point to it fail.
func (s *Shard) dropLeaderState(q *liveQueue) *liveQueue {
	dormant := &liveQueue{id: q.id, Definition: q.Definition, replicatedState: q.replicatedState, streamState: q.streamState}
	// Lanes and the de-duplication window each hold some of a leader's state too, so they are rebuilt without it.
	dormant.lanes, dormant.schedule, dormant.dedup = nil, nil, nil
	for _, l := range q.allLanes() {
		l.stride = 0 // so that the old lane proposes no more delivery marks
		l.ResetCursor()
		s.newLane(dormant, l.Lane).copied = l.copied
	}
	for entry := range q.dedup.logged {
		dormant.addDedupEntry(entry)
	}
	s.queues[q.id], s.lastLookup = dormant, nil
	q.replaced, q.serving = true, false
	s.closeQueue(q)
	if s.started {
		maps.DeleteFunc(s.remoteConsumers, func(_ uint64, c *Consumer) bool { return c.queue == q })
	}
	return dormant
}

// find returns a queue that is served here, or else ErrElsewhere or ErrNoQueue.
func (s *Shard) find(id uint64) (*liveQueue, error) {
	q := s.lookup(id)
	switch {
	case q != nil && q.serving && !q.closed:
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

// closedError is the error for using a closed queue.
func (q *liveQueue) closedError() error {
	if q.replaced {
		return ErrElsewhere
	}
	return ErrNoQueue
}
