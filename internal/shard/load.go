package shard

import (
	"github.com/usagi-mq/usagi/internal/queue"
	"github.com/usagi-mq/usagi/internal/vfs"
)

// loads are the queues that wait for a block from disk. One goroutine serves them in
// turn, and lives only while there are any.
type loads struct {
	wanted   []*liveQueue
	deferred []*liveQueue // could not be read for lack of descriptors; Tick tries again
	loader   bool
}

// requestLoad has a lane's head read, and its queue woken then.
func (s *Shard) requestLoad(l *lane) {
	q := l.owner
	if q.unread = l; q.loading || s.closed {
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
		if q.stillWantsLoad() && s.loadHead(q.unread) != nil {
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
	return (len(q.turns) > 0 || q.watched) && q.unread.Ready() > 0
}

func (s *Shard) loadHead(l *lane) error {
	var item queue.Item
	if l.Head(&item); item.Message != nil {
		return nil
	}
	return s.load(l, item.Position)
}

// load caches the block of a position. It lets go of the lock meanwhile.
func (s *Shard) load(l *lane, position uint64) error {
	load := l.PlanLoad(position)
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
