package shard

import (
	"time"

	"github.com/google/btree"

	"github.com/usagi-mq/usagi/internal/base/clock"
)

// timers wakes each queue at the time that it asked for, with one timer for the shard.
type timers struct {
	queues *btree.BTreeG[*liveQueue] // ordered by leaderState.timer
	timer  *time.Timer
	began  time.Time
	armed  int64 // the time for which timer is set, or zero
}

func newTimers() timers {
	return timers{began: time.Now(), queues: btree.NewG(16, func(a, b *liveQueue) bool {
		return a.timer < b.timer || a.timer == b.timer && a.id < b.id
	})}
}

// clock returns the time. It is read at most once each time the lock is held.
func (s *Shard) clock() time.Time {
	if s.millis == 0 {
		s.time = time.Now()
		s.millis = clock.Of(s.time)
	}
	return s.time
}

// now is the clock in Unix milliseconds.
func (s *Shard) now() int64 {
	if s.millis == 0 {
		s.clock()
	}
	return s.millis
}

// monotonic is the milliseconds since the shard was created, whatever happens to the wall clock. It is never zero.
func (s *Shard) monotonic() int64 { return s.clock().Sub(s.timers.began).Milliseconds() + 1 }

// setTimer has a queue woken at a time in Unix milliseconds. Zero cancels that.
func (s *Shard) setTimer(q *liveQueue, at int64) {
	if q.timer != 0 {
		s.timers.queues.Delete(q)
	}
	q.timer = at
	if at != 0 {
		s.timers.queues.ReplaceOrInsert(q)
		s.arm(at)
	}
}

func (s *Shard) arm(at int64) {
	t := &s.timers
	if s.closed || t.armed != 0 && t.armed <= at {
		return
	}
	t.armed = at
	wait := clock.Until(min(at, s.now()+time.Hour.Milliseconds()))
	if t.timer != nil {
		t.timer.Reset(wait)
		return
	}
	t.timer = time.AfterFunc(wait, func() {
		s.lock()
		defer s.unlock()
		s.fireTimers()
	})
}

// fireTimers wakes the queues whose time has come. Times are on the wall clock and the timer is
// not, so Tick calls this too, in case the clock has been set.
func (s *Shard) fireTimers() {
	s.timers.armed = 0
	for !s.closed {
		q, found := s.timers.queues.Min()
		if !found {
			return
		}
		if q.timer > s.now() {
			s.arm(q.timer)
			return
		}
		s.setTimer(q, 0)
		s.wake(q)
	}
}
