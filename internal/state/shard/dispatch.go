package shard

import (
	"cmp"
	"time"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// wake has a queue dispatched and tended when the lock is released, if there can be any use in it.
func (s *Shard) wake(q *liveQueue) {
	if !q.woken && (len(q.turns) > 0 || q.watched) {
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
		if q.watched {
			s.tend(q)
		}
	}
	for i, c := range s.served {
		c.served, s.served[i] = false, nil
		c.sink.Flush()
	}
	s.woken, s.served = s.woken[:0], s.served[:0]
	s.delivery = Delivery{}
}

// dispatch hands out a queue's messages in turn until it runs out of them or of takers, or has to
// wait for the disk. Sinks are bounded, so that is soon.
func (s *Shard) dispatch(q *liveQueue) {
	if q.Stream != nil {
		s.dispatchStream(q)
		return
	}
	var item backlog.Item
	for len(q.turns) > 0 && q.ready.count > 0 {
		c, l := q.turns.first(), q.first()
		l.Head(&item)
		if !s.leased(l, &item, c) {
			break
		}
		if item.Message == nil {
			s.requestLoad(l)
			break
		}
		if q.watched && l.expiry(&item) <= s.now() {
			s.takeOut(l, &item, message.Expired)
			continue
		}
		if !c.sink.Deliver(s.offer(c, l, &item)) {
			q.stall(c)
			continue
		}
		s.serve(c)
		if c.next != c {
			q.turns.pass()
		}
		s.handedOver(c, l, &item)
	}
	for _, l := range q.lanes {
		s.renewLease(l)
	}
}

func (q *liveQueue) stall(c *Consumer) {
	c.stalled = true
	q.review(c)
}

// describe fills in the receipt for a message that is in memory, and returns its parts.
func describe(r *Receipt, l *lane, item *backlog.Item) (route, properties, body []byte) {
	route, properties, body = message.Stored(item.Message).Parts()
	r.lane, r.position, r.size, r.returns, r.transient = l, item.Position, uint32(len(body)), item.Returns, item.Transient
	if l.retried() {
		r.returns = returnsOf(l, item)
	}
	return route, properties, body
}

// returnsOf includes those from before a retry, which the message itself carries.
func returnsOf(l *lane, item *backlog.Item) uint32 {
	if item.Returns == 0 && (l.retried() || l.held()) {
		return message.Stored(item.Message).Extras().Returns
	}
	return item.Returns
}

func (s *Shard) offer(c *Consumer, l *lane, item *backlog.Item) *Delivery {
	d, q := &s.delivery, c.queue
	d.Receipt.consumer = c
	d.Route, d.Properties, d.Body = describe(&d.Receipt, l, item)
	d.Redelivered, d.Earlier = item.Redelivered || d.Receipt.returns > 0, 0
	if d.Redelivered && q.countsDeliveries() {
		d.Earlier = int(d.Receipt.returns)
	}
	d.InStream, d.Timeout = false, 0
	if !c.AutoAck {
		d.Time, d.Timeout = s.clock(), c.timeout()
	}
	return d
}

func (c *Consumer) timeout() time.Duration {
	return cmp.Or(c.Timeout, time.Duration(max(c.queue.ConsumerTimeout, 0))*time.Millisecond)
}

// handedOver takes the message that was just offered.
func (s *Shard) handedOver(c *Consumer, l *lane, item *backlog.Item) {
	q := c.queue
	l.take(item, int(s.delivery.Receipt.size))
	q.countTurn(l)
	q.traffic.CountDelivery(c.sink != nil, c.AutoAck, s.delivery.Redelivered)
	if c.AutoAck && c.lent == nil {
		s.remove(&s.delivery.Receipt)
		return
	}
	c.hold(&s.delivery)
}

// hold notes a delivery that the consumer is to settle.
func (c *Consumer) hold(d *Delivery) {
	c.queue.unacked.add(1, int64(d.Receipt.size))
	if c.lent != nil {
		c.lend(d)
	}
	c.held++
	if c.held == c.Prefetch {
		c.queue.review(c)
	}
}
