package shard

import (
	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// MeanSize is the mean size of the bodies of a queue's ready messages, or zero.
func (s *Shard) MeanSize(id uint64) int {
	s.lock()
	defer s.unlock()
	if q := s.lookup(id); q != nil && q.ready.count > 0 {
		return int(q.ready.bytes / int64(q.ready.count))
	}
	return 0
}

// Get takes a queue's first ready message, if there is one, and passes it to deliver under the
// shard's lock, with the number that remain.
func (s *Shard) Get(id uint64, autoAck bool, deliver func(d *Delivery, remaining int)) (found bool, err error) {
	return s.GetRemote(id, autoAck, RemoteSubscription{}, deliver)
}

// GetRemote is Get for a client on another node.
func (s *Shard) GetRemote(id uint64, autoAck bool, remote RemoteSubscription, deliver func(d *Delivery, remaining int)) (found bool, err error) {
	c := &Consumer{Subscription: Subscription{AutoAck: autoAck, Prefetch: 1, Remote: remote}, shard: s}
	for again := true; again && err == nil; {
		s.lock()
		c.queue, err = s.openToTake(id)
		if err != nil {
			s.unlock()
			break
		}
		found, again, err = s.getAndUnlock(c, deliver)
	}
	return found, err
}

func (s *Shard) getAndUnlock(c *Consumer, deliver func(*Delivery, int)) (found, again bool, err error) {
	q := c.queue
	q.used, q.recent.Fetched, q.recent.Active = s.monotonic(), s.now(), s.now()
	if q.ready.count == 0 {
		q.traffic[counters.GetEmpty]++
		s.unlock()
		return false, false, nil
	}
	var item backlog.Item
	l := q.nextLane()
	l.Head(&item)
	if !s.mayDeliver(l, &item, c) {
		return false, true, s.unlockAndSync()
	}
	defer s.unlock()
	if item.Message == nil {
		return false, true, s.load(l, item.Position)
	}
	s.registerRemote(c)
	deliver(s.fillDelivery(c, l, &item), q.ready.count-1)
	s.takeDelivered(c, l, &item)
	s.wake(q) // its consumers may have been waiting behind this message
	return true, false, nil
}
