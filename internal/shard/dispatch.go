package shard

import "github.com/usagi-mq/usagi/internal/queue"

// wake has a queue dispatched when the lock is released, if anyone could take a message.
func (s *Shard) wake(q *liveQueue) {
	if !q.woken && len(q.turns) > 0 {
		q.woken = true
		s.woken = append(s.woken, q)
	}
}

// serve has a consumer's sink flushed when the lock is released.
func (s *Shard) serve(c *Consumer) {
	if !c.served {
		c.served = true
		s.served = append(s.served, c)
	}
}

func (s *Shard) dispatchWoken() {
	for i, q := range s.woken {
		q.woken, s.woken[i] = false, nil
		s.dispatch(q)
	}
	for i, c := range s.served {
		c.served, s.served[i] = false, nil
		c.sink.Flush()
	}
	s.woken, s.served = s.woken[:0], s.served[:0]
}

// dispatch hands out a queue's messages in turn until it runs out of them or of takers, or has to
// wait for the disk. Sinks are bounded, so that is soon.
func (s *Shard) dispatch(q *liveQueue) {
	var item queue.Item
	var acked autoAcked
	for len(q.turns) > 0 && q.backlog.Ready() > 0 {
		c := q.turns.first()
		q.backlog.Head(&item)
		if !s.leased(q, &item, c) {
			break
		}
		if item.Message == nil {
			s.requestLoad(q)
			break
		}
		if !c.sink.Deliver(s.offer(c, &item)) {
			q.stall(c)
			continue
		}
		q.backlog.Take()
		s.serve(c)
		if c.next != c {
			q.turns.pass()
		}
		if c.AutoAck {
			acked.add(s, q, &item)
		} else if c.held++; c.held == c.Prefetch {
			q.review(c)
		}
	}
	acked.settle(s, q)
	s.delivery = Delivery{}
	s.renewLease(q)
}

func (q *liveQueue) stall(c *Consumer) {
	c.stalled = true
	q.review(c)
}

func (s *Shard) offer(c *Consumer, item *queue.Item) *Delivery {
	d := &s.delivery
	d.Receipt = Receipt{consumer: c, position: item.Position, returns: item.Returns, transient: item.Transient}
	d.Message, d.Redelivered, d.Earlier = item.Message, item.Redelivered, 0
	if c.queue.settings.CountDeliveries {
		d.Earlier = int(item.Returns)
	}
	return d
}

// autoAcked is a run of messages that were settled by being delivered.
type autoAcked struct {
	queue.Range
	transient bool
}

func (a *autoAcked) add(s *Shard, q *liveQueue, item *queue.Item) {
	if a.To != item.Position || a.transient != item.Transient {
		a.settle(s, q)
		a.From, a.transient = item.Position, item.Transient
	}
	a.To = item.Position + 1
}

func (a *autoAcked) settle(s *Shard, q *liveQueue) {
	switch {
	case a.From == a.To:
	case a.transient:
		q.backlog.Settle(a.Range)
	default:
		s.settle(q, []queue.Range{a.Range})
	}
}

// Get takes a queue's first ready message, if there is one, and passes it to deliver under the
// shard's lock, with the number that remain.
func (s *Shard) Get(id uint64, autoAck bool, deliver func(d *Delivery, remaining int)) (found bool, err error) {
	c := &Consumer{Subscription: Subscription{AutoAck: autoAck, Prefetch: 1}, shard: s}
	var item queue.Item
	for {
		s.lock()
		q, err := s.open(id)
		if err != nil || q.backlog.Ready() == 0 {
			s.unlock()
			return false, err
		}
		c.queue = q
		switch q.backlog.Head(&item); {
		case !s.leased(q, &item, c):
			err = s.unlockAndSync()
		case item.Message == nil:
			err = s.load(q)
			s.unlock()
		default:
			s.handOver(c, &item, deliver)
			s.unlock()
			return true, nil
		}
		if err != nil {
			return false, err
		}
	}
}

func (s *Shard) handOver(c *Consumer, item *queue.Item, deliver func(*Delivery, int)) {
	q := c.queue
	deliver(s.offer(c, item), q.backlog.Ready()-1)
	s.delivery = Delivery{}
	q.backlog.Take()
	if c.AutoAck {
		var acked autoAcked
		acked.add(s, q, item)
		acked.settle(s, q)
	} else {
		c.held++
	}
	s.wake(q) // its consumers may have been waiting behind this message
}
