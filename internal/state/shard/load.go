package shard

import (
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// loads lists who waits for a block from disk. One goroutine, the block reader, serves them in order and then exits.
type loads struct {
	wanted   []blockWaiter
	deferred []blockWaiter // could not be read for lack of descriptors; Tick tries again
	reading  bool          // the block reader is running
}

// A blockWaiter is a queue, or a consumer of a stream.
type blockWaiter interface {
	// loadBlock reads its block, if that is still wanted. It may release the lock meanwhile.
	loadBlock(*Shard) error
	// loadEnded ends its wait.
	loadEnded(*Shard)
}

// requestLoad has a lane's head read from disk in the background, and then wakes its queue.
func (s *Shard) requestLoad(l *lane) {
	q := l.owner
	q.unread = l
	if !q.loading {
		q.loading = true
		s.queueLoad(q)
	}
}

func (s *Shard) queueLoad(b blockWaiter) {
	if s.closed {
		return
	}
	s.wanted = append(s.wanted, b)
	if !s.reading {
		s.reading = true
		s.blockReaders.Go(s.runLoads)
	}
}

func (s *Shard) runLoads() {
	s.lock()
	defer s.unlock()
	for len(s.wanted) > 0 && !s.closed {
		b := s.wanted[0]
		s.wanted[0], s.wanted = nil, s.wanted[1:]
		if b.loadBlock(s) != nil {
			s.deferred = append(s.deferred, b)
			continue
		}
		b.loadEnded(s)
		s.dispatchWoken() // before the next load can evict this one
	}
	s.reading = false
}

func (q *liveQueue) loadBlock(s *Shard) error {
	if !q.stillWantsLoad() {
		return nil
	}
	return s.loadHead(q.unread)
}

func (q *liveQueue) loadEnded(s *Shard) {
	q.loading = false
	s.wake(q)
}

// stillWantsLoad keeps many queues with one slow client from churning the cache for nothing.
func (q *liveQueue) stillWantsLoad() bool {
	for len(q.rotation) > 0 && !q.rotation.first().sink.Ready() {
		q.stallConsumer(q.rotation.first())
	}
	return (len(q.rotation) > 0 || q.maintained) && q.unread.Ready() > 0
}

func (s *Shard) loadHead(l *lane) error {
	var item backlog.Item
	l.Head(&item)
	if item.Message != nil {
		return nil
	}
	return s.load(l, item.Position)
}

// load reads the block of a position into the cache. It releases the lock meanwhile.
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
	for _, b := range s.deferred {
		b.loadEnded(s)
	}
	s.deferred = nil
}
