package shard

import (
	"math"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// The cleaner takes this replica's streams to their goals (cleaning.go), one pass at a time. A pass first maps the keys of
// the records that have not been cleaned, as many as fit, to their latest offsets. It then rewrites the stream from its front
// to there, without the records that the map shows to be superseded. So an old value is always gone before its tombstone.
// A pass that is cut short leaves a valid stream, and is simply made again.
//
// It works in short steps, in the turns of [Shard.Compact], so that no flush waits long for it. A node has one pass at a time.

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

type pass struct {
	stream uint64
	state  *cleaningState // the stream's, by which it is known to be still the same
	// goal is what the pass achieves. It falls short of the stream's if the map fills.
	goal    cleaningGoal
	aborted abortedIndex
	keys    *keyMap // nil if it only removes aborted records
	sieve   kafkabatch.Sieve

	mapped, rewritten uint64 // the offsets below which each has been done
	firstTombstone    uint64
}

func (p *pass) end() uint64 {
	if p.keys == nil {
		return p.goal.abortedBelow
	}
	return p.goal.to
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
	case p.keys != nil && p.mapped < p.goal.to:
		err = s.mapKeys(p, q.streamLane())
	case max(p.rewritten, q.streamLane().First()) >= p.end():
		p.finish(q, s.now())
		s.endPass()
	case room <= 0:
		return false, nil
	default:
		err = s.rewrite(p, q.streamLane(), min(room, int64(cleaningStep*s.options.BlockSize)))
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
			c.pass = s.newPass(q)
			return
		}
	}
	s.options.Budget.cleaning.Store(false)
}

func (s *Shard) newPass(q *liveQueue) *pass {
	c, l := q.cleaning, q.streamLane()
	p := &pass{stream: q.id, state: c, goal: c.nextGoal(s.now()), aborted: q.aborted, mapped: max(c.reached.to, l.First())}
	if p.goal.to == c.reached.to && p.goal.tombstonesBelow == c.reached.tombstonesBelow {
		p.rewritten = p.end()
		for _, r := range q.aborted {
			p.rewritten = min(p.rewritten, r.first)
		}
		return p
	}
	p.keys = newKeyMap(p.mapped, max(p.goal.to, p.mapped)-p.mapped, s.options.Budget.keyMapSize())
	if p.mapped >= p.goal.to && c.firstTombstone > 0 { // only tombstones are to go
		p.rewritten = c.firstTombstone - 1
	}
	return p
}

// endPass puts the pass's stream at the back of the queue, which it leaves if it has reached its goal.
func (s *Shard) endPass() {
	if p := s.cleaner.pass; p != nil {
		s.cleaner.pass = nil
		s.cleaner.enqueue(p.stream)
		s.options.Budget.cleaning.Store(false)
	}
}

func (p *pass) finish(q *liveQueue, now int64) {
	reached := &p.state.reached
	if p.state.isLate() {
		p.state.keepTombstones = now + p.state.tombstoneLife
	}
	if p.keys == nil {
		reached.abortedBelow = p.goal.abortedBelow
	} else {
		reached.to, reached.tombstonesBelow = p.goal.to, p.goal.tombstonesBelow
		p.state.firstTombstone = p.firstTombstone
	}
	q.forgetAborted(p.end())
}

// mapKeys adds some blocks to the map of keys. It releases the lock while it reads each.
func (s *Shard) mapKeys(p *pass, l *lane) error {
	for range cleaningStep {
		p.mapped = max(p.mapped, l.First())
		if p.mapped >= p.goal.to || s.streamOf(p) == nil {
			break
		}
		at := l.locate(p.mapped)
		peek := l.PlanPeek(backlog.Range{From: at.Position, To: math.MaxUint64}, false)
		s.unlock()
		err := peek.Run() // no pack is removed without diskMu
		for i := 0; err == nil && i < len(peek.Items) && at.Offset < p.goal.to; i++ {
			m := message.Stored(peek.Items[i].Message)
			err = p.mapMessage(at.Offset, m)
			at = at.After(kafkabatch.Span(m))
		}
		peek.Close()
		s.lock()
		if err != nil {
			return err
		}
		p.mapped = at.Offset
	}
	return nil
}

// mapMessage ends the pass before the first record for which the map has no room.
func (p *pass) mapMessage(offset uint64, m message.Stored) error {
	if offset+kafkabatch.Span(m) <= p.mapped || kafkabatch.IsBlank(m) || p.aborted.has(offset, m) {
		return nil
	}
	_, _, err := p.sieve.Sift(m, func(delta uint64, key []byte, _ bool) bool {
		if at := offset + delta; key != nil && at >= p.mapped && at < p.goal.to && !p.keys.put(key, at) {
			p.goal.to = at
		}
		return true
	})
	return err
}

// rewrite cleans about so many bytes. It releases the lock meanwhile.
func (s *Shard) rewrite(p *pass, l *lane, bytes int64) error {
	job := l.PlanRewrite(backlog.Range{From: p.rewritten, To: p.end()}, bytes)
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
	p.rewritten = job.Next
	return nil
}

func (p *pass) sift(offset uint64, stored []byte) (backlog.Sifted, error) {
	m := message.Stored(stored)
	left := backlog.Sifted{Span: kafkabatch.Span(m)}
	var err error
	switch {
	case kafkabatch.IsGap(m):
		return left, nil
	case offset >= p.end(), p.keys == nil && !p.aborted.has(offset, m):
	case kafkabatch.IsBlank(m), p.aborted.has(offset, m):
		m, left.Changed = nil, true
	default:
		m, left.Changed, err = p.sieve.Sift(m, func(delta uint64, key []byte, tombstone bool) bool { return p.keeps(offset+delta, key, tombstone) })
	}
	if m != nil {
		left.Message, left.Stamp = m, kafkabatch.LatestTimestamp(m)
	}
	return left, err
}

// keeps judges a committed record. One without a key is superseded by none.
func (p *pass) keeps(offset uint64, key []byte, tombstone bool) bool {
	switch {
	case key == nil || offset >= p.goal.to:
		return true
	case p.keys.hasLater(key, offset), tombstone && offset < p.goal.tombstonesBelow:
		return false
	case tombstone:
		p.firstTombstone = earliest(p.firstTombstone, offset+1)
	}
	return true
}
