package shard

import (
	"math"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// The cleaner takes this replica's streams to their goals (cleaning.go), one pass at a time (cleaningpass.go). It works in short
// steps, in the turns of [Shard.Compact], so that no flush waits long for it. A node has one pass at a time, which bounds its memory.

// cleaningStep is how many blocks a step reads.
const cleaningStep = 32

type cleaner struct {
	watched map[uint64]struct{} // the streams that the leader may set a goal for
	queue   []uint64            // those that have not reached theirs
	queued  map[uint64]struct{}
	pass    *pass // guarded by diskMu
}

func newCleaner() cleaner {
	return cleaner{watched: map[uint64]struct{}{}, queued: map[uint64]struct{}{}}
}

func (c *cleaner) enqueue(id uint64) {
	if _, queued := c.queued[id]; !queued {
		c.queue, c.queued[id] = append(c.queue, id), struct{}{}
	}
}

// mayClean says that a stream's positions may change. A relocation copies them in order.
func (s *Shard) mayClean(q *liveQueue) bool {
	return s.departures[q.id] == nil && q.relocation.stage != copying && q.relocation.servesHere()
}

// clean does one step, if there is any to do that needs at most room bytes of disk. Call it with diskMu, and without the lock.
func (s *Shard) clean(room int64) (worked bool, err error) {
	s.lock()
	defer s.unlock()
	if s.cleaner.pass == nil && room > 0 {
		s.beginPass()
	}
	p := s.cleaner.pass
	if p == nil {
		return false, nil
	}
	switch q := s.streamOf(p); {
	case q == nil:
		s.endPass()
	case p.phase == indexing:
		err = s.indexKeys(p, q.streamLane(), room)
	case p.phase == resolving:
		s.unlock()
		err = p.resolve()
		s.lock()
	case max(p.next, q.streamLane().First()) >= p.end():
		if !p.nextShare() {
			p.finish(q, s.now())
			s.endPass()
		}
	case room <= 0:
		return false, nil
	default:
		err = s.rewrite(p, q.streamLane(), min(room, int64(cleaningStep*s.options.BlockSize)))
	}
	if err != nil {
		s.endPass()
	}
	return true, err
}

// streamOf returns a pass's stream, or nil if the pass is of no more use.
func (s *Shard) streamOf(p *pass) *liveQueue {
	if q := s.queues[p.stream]; q != nil && q.cleaning == p.state && s.mayClean(q) {
		return q
	}
	return nil
}

func (s *Shard) beginPass() {
	c := &s.cleaner
	if len(c.queue) == 0 || !s.options.Budget.cleaning.CompareAndSwap(false, true) {
		return
	}
	for range len(c.queue) {
		id := c.queue[0]
		c.queue = c.queue[1:]
		delete(c.queued, id)
		switch q := s.queues[id]; {
		case q == nil || q.cleaning == nil || q.cleaning.goal == q.cleaning.reached:
		case !s.mayClean(q) || q.cleaning.nextGoal(s.now()) == q.cleaning.reached:
			c.enqueue(id)
		default:
			c.pass = newPass(q, &s.options, s.now())
			return
		}
	}
	s.options.Budget.cleaning.Store(false)
}

// endPass puts the pass's stream at the back of the queue, which it leaves if it has reached its goal.
func (s *Shard) endPass() {
	if p := s.cleaner.pass; p != nil {
		s.cleaner.pass = nil
		p.closeIndex()
		s.cleaner.enqueue(p.stream)
		s.options.Budget.cleaning.Store(false)
	}
}

// indexKeys reads some blocks into a pass's index. It releases the lock while it reads each.
func (s *Shard) indexKeys(p *pass, l *lane, room int64) error {
	for range cleaningStep {
		if s.streamOf(p) == nil {
			break
		}
		p.next = max(p.next, l.Front().Offset)
		if p.next >= p.goal.to {
			p.phase = resolving
			break
		}
		if p.isFull(room) {
			p.share = p.share.Halved()
			p.beginShare()
			break
		}
		at := l.locate(p.next)
		peek := l.PlanPeek(backlog.Range{From: at.Position, To: math.MaxUint64}, false)
		s.unlock()
		err := peek.Run() // no pack is removed without diskMu
		if err == nil {
			err = p.indexBlock(at.Offset, peek.Items)
		}
		peek.Close()
		s.lock()
		if err != nil {
			return err
		}
	}
	return nil
}

// rewrite cleans about so many bytes. It releases the lock meanwhile.
func (s *Shard) rewrite(p *pass, l *lane, bytes int64) error {
	job := l.PlanRewrite(backlog.Range{From: p.next, To: p.end()}, bytes)
	if job == nil { // what comes next is in memory only
		flush := s.store.PlanFlush()
		s.unlock()
		defer s.lock()
		return s.run(flush)
	}
	s.unlock()
	err := job.Run(backlog.Filter{
		Sift: p.sift, MaxGap: kafkabatch.MaxGap, Large: LargeMessage,
		Gap: func(offsets uint64, time int64) []byte { return kafkabatch.Gap(offsets, time) },
	})
	s.lock()
	if err != nil {
		return err
	}
	s.options.Budget.packed.Add(job.Size())
	if s.streamOf(p) == nil {
		job.Discard()
		return nil
	}
	job.Install()
	p.next = job.Next
	return nil
}
