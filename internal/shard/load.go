package shard

import (
	"github.com/usagi-mq/usagi/internal/queue"
	"github.com/usagi-mq/usagi/internal/vfs"
)

// loads are the queues whose consumers wait for a block from disk. One goroutine serves them in
// turn, and lives only while there are any.
type loads struct {
	wanted   []*liveQueue
	deferred []*liveQueue // could not be read for lack of descriptors; Tick tries again
	loader   bool
}

func (s *Shard) requestLoad(q *liveQueue) {
	if q.loading || s.closed {
		return
	}
	q.loading = true
	s.wanted = append(s.wanted, q)
	if !s.loader {
		s.loader = true
		s.loaders.Go(s.runLoads)
	}
}

func (s *Shard) runLoads() {
	s.lock()
	defer s.unlock()
	for len(s.wanted) > 0 && !s.closed {
		q := s.wanted[0]
		s.wanted[0], s.wanted = nil, s.wanted[1:]
		if q.stillWantsLoad() && s.load(q) != nil {
			s.deferred = append(s.deferred, q)
			continue
		}
		q.loading = false
		s.wake(q)
		s.dispatchWoken() // before the next load can evict this one
	}
	s.loader = false
}

// stillWantsLoad keeps many queues with one slow client from churning the cache for nothing.
func (q *liveQueue) stillWantsLoad() bool {
	for len(q.turns) > 0 && !q.turns.first().sink.Ready() {
		q.stall(q.turns.first())
	}
	if len(q.turns) == 0 || q.backlog.Ready() == 0 {
		return false
	}
	var item queue.Item
	q.backlog.Head(&item)
	return item.Message == nil
}

// load caches the block at a queue's head. It lets go of the lock meanwhile.
func (s *Shard) load(q *liveQueue) error {
	load := q.backlog.PlanLoad()
	s.unlock()
	load.Run()
	s.lock()
	err := load.Install()
	if vfs.IsTransient(err) {
		s.options.Logger.Warn("cannot read a backlog just now", "error", err)
	} else if err != nil {
		s.options.Fail(err)
	}
	return err
}

func (s *Shard) retryLoads() {
	for _, q := range s.deferred {
		q.loading = false
		s.wake(q)
	}
	s.deferred = nil
}
