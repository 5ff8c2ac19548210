package shard

import (
	"math"

	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// Maintenance is a queue's expiry, length limits, retention, held messages and x-expires. A queue that has any of these
// is maintained after every event, and when its timer fires. runMaintenance works out what to do, and when to come
// back, from the queue's state alone, so no event can leave the timer unarmed. A plain queue pays nothing.

const never = math.MaxInt64

func (q *liveQueue) needsMaintenance() bool {
	if q.MessageTTL != backlog.Unlimited || q.Expires != backlog.Unlimited || q.dropsHead() ||
		q.Stream != nil && (q.Stream.MaxAge != backlog.Unlimited || q.Stream.MaxBytes != backlog.Unlimited) ||
		q.schedule != nil && q.schedule.total.count > 0 {
		return true
	}
	for _, l := range q.lanes {
		l.Expiring = l.Expiring && !l.Empty()
		if l.Expiring {
			return true
		}
	}
	return false
}

func (q *liveQueue) dropsHead() bool {
	return !q.RejectPublish && (q.MaxLength != backlog.Unlimited || q.MaxBytes != backlog.Unlimited)
}

// noteTimed turns maintenance on, when a lane has gained a message that is held or has its own time to live.
func (l *lane) noteTimed() {
	if !l.held() {
		l.Expiring = true
	} else if l.Ready() == 1 {
		l.owner.schedule.filled.ReplaceOrInsert(l)
	}
	l.owner.maintained = l.owner.serving && !l.owner.closed
}

func (s *Shard) runMaintenance(q *liveQueue) {
	unread, next := s.dropExpiredAndOverflow(q)
	if unread != nil {
		s.requestLoad(unread)
	}
	if q.Stream != nil {
		next = min(next, s.enforceRetention(q))
	}
	if q.schedule != nil && q.moves.waiters == 0 {
		if opens := min(q.schedule.next(q.moves.stalledLevels), s.nextSorting(q)); opens <= s.now() {
			s.requestMover(q)
		} else {
			next = min(next, opens)
		}
	}
	if unused := s.unusedUntil(q); unused <= s.now() {
		s.reportIdle(q)
	} else {
		next = min(next, unused)
	}
	// A timer that fires early costs less than moving it for every message.
	if next != never && (q.timer == 0 || next < q.timer) {
		s.setTimer(q, next)
	}
	q.maintained = q.needsMaintenance()
}

// dropExpiredAndOverflow evicts the heads that have expired or exceed the queue's limit. It returns a lane whose head
// must be read from disk before it can go on, or else when the next head expires.
func (s *Shard) dropExpiredAndOverflow(q *liveQueue) (unread *lane, next int64) {
	var item backlog.Item
	for trimmed := true; trimmed; {
		next = never
		for _, l := range q.lanes {
			expires, read := s.expire(l)
			if !read {
				return l, never
			}
			next = min(next, expires)
		}
		// While a consumer has credit, the excess is about to be delivered.
		for trimmed = false; len(q.rotation) == 0 && q.dropsHead() && q.exceeds(q.ready); trimmed = true {
			l := q.nextLane()
			l.Head(&item)
			if item.Message == nil {
				return l, never
			}
			s.evictHead(l, &item, message.Overflowed)
			q.countPriority(l)
		}
	}
	return nil, next
}

// expire evicts a lane's expired heads, and returns when the next expires. read is false if that head is on disk only.
func (s *Shard) expire(l *lane) (next int64, read bool) {
	var item backlog.Item
	for l.Ready() > 0 && (l.Expiring || l.owner.MessageTTL != backlog.Unlimited) {
		l.Head(&item)
		if item.Message == nil && l.expiryOf != item.Position+1 && !l.consumerWasWaiting(&item) {
			return never, false
		}
		if expires := l.expiry(&item); expires > s.now() {
			return expires, true
		}
		if item.Message == nil {
			return never, false
		}
		s.evictHead(l, &item, message.Expired)
	}
	return never, true
}

// consumerWasWaiting says that a consumer has had credit ever since the lane's head arrived. The message is then
// delivered however short its time to live, which is what one of zero is for.
func (l *lane) consumerWasWaiting(item *backlog.Item) bool {
	return len(l.owner.rotation) > 0 && item.Position >= l.waitedBelow && !item.Redelivered && !l.retried()
}

// expiry is when a lane's head expires. The result is cached, so that its block need not stay in memory.
func (l *lane) expiry(item *backlog.Item) int64 {
	if l.consumerWasWaiting(item) {
		return never
	}
	if l.expiryOf != item.Position+1 {
		stored := message.Stored(item.Message)
		ttl := limit(l.owner.TTLOf(stored.Time()))
		if stored.HasTTL() {
			ttl = min(ttl, stored.Extras().TTL)
		}
		l.expiryOf, l.expires = item.Position+1, ttl // zero is always past, and no limit is never
		if ttl != 0 && ttl != never {
			l.expires = stored.Time() + ttl + 1 // both times are rounded down
		}
	}
	return l.expires
}

// evictHead dead-letters or drops a lane's head, which must be in memory.
func (s *Shard) evictHead(l *lane, item *backlog.Item, reason message.DeathReason) {
	var r Receipt
	fillReceipt(&r, l, item)
	l.take(item, int(r.size))
	s.moveOrDrop(&r, reason)
}

// unusedUntil is when x-expires deletes a queue, unless it is used first. Setting the wall clock does not hasten that.
func (s *Shard) unusedUntil(q *liveQueue) int64 {
	if q.Expires == backlog.Unlimited || q.consumers != nil {
		return never
	}
	return s.now() + q.used + q.Expires + 1 - s.monotonic()
}

func (s *Shard) reportIdle(q *liveQueue) {
	if !q.idle {
		q.idle = true
		s.idle = append(s.idle, q.Owner)
		notify.Signal(s.options.Idle)
	}
}

// Idle returns the owners of the queues that have gone unused for too long since it was last called.
func (s *Shard) Idle() (owners []any) {
	s.lock()
	defer s.unlock()
	owners, s.idle = s.idle, nil
	return owners
}

// CloseIdle is CloseQueue for a queue that Idle returned. It returns ErrInUse if the queue has been used since.
func (s *Shard) CloseIdle(id uint64) (Closed, error) {
	s.lock()
	defer s.unlock()
	if q := s.lookup(id); q != nil && q.closedAt != 0 {
		return q.closeOutcome, nil
	}
	q, err := s.find(id)
	if err != nil {
		return Closed{}, err
	}
	q.idle = false
	s.wake(q)
	if err := s.awaitMover(q); err != nil {
		return Closed{}, err
	}
	if q.Remnant && (q.moves.ended < q.moves.begun || q.waiting().count > 0) {
		q.used = s.monotonic()
	}
	if s.unusedUntil(q) > s.now() {
		return Closed{}, ErrInUse
	}
	return s.closeForDeletion(q, q.waiting().count+q.parked.count)
}
