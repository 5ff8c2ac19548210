package shard

import (
	"cmp"
	"time"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// wake has a queue dispatched, and maintained, when the lock is released, unless it has neither consumers nor a need for that.
func (s *Shard) wake(q *liveQueue) {
	if !q.woken && (q.consumers != nil || q.maintained) {
		q.woken = true
		s.woken = append(s.woken, q)
	}
}

// flushLater has a consumer's sink flushed when the lock is released.
func (s *Shard) flushLater(c *Consumer) {
	if !c.needsFlush {
		c.needsFlush = true
		s.toFlush = append(s.toFlush, c)
	}
}

func (s *Shard) dispatchWoken() {
	for i, q := range s.woken {
		q.woken, s.woken[i] = false, nil
		s.dispatch(q)
		if q.maintained {
			s.runMaintenance(q)
		}
		if q.consumers != nil {
			s.noteCapacity(q)
		}
	}
	for i, c := range s.toFlush {
		c.needsFlush, s.toFlush[i] = false, nil
		c.queue.recent.Active = s.now()
		c.sink.Flush()
	}
	s.woken, s.toFlush = s.woken[:0], s.toFlush[:0]
	s.delivery = Delivery{}
}

// dispatch delivers a queue's messages to its consumers in rotation, until it runs out of messages or of credit, or has
// to wait for the disk. Sinks are bounded, so that is soon.
func (s *Shard) dispatch(q *liveQueue) {
	if q.Stream != nil {
		s.dispatchStream(q)
		return
	}
	var item backlog.Item
	for len(q.rotation) > 0 && q.ready.count > 0 {
		c, l := q.rotation.first(), q.nextLane()
		l.Head(&item)
		if !s.mayDeliver(l, &item, c) {
			break
		}
		if item.Message == nil {
			s.requestLoad(l)
			break
		}
		if q.maintained && l.expiry(&item) <= s.now() {
			s.evictHead(l, &item, message.Expired)
			continue
		}
		if !c.sink.Deliver(s.fillDelivery(c, l, &item)) {
			q.stallConsumer(c)
			continue
		}
		s.flushLater(c)
		if c.next != c {
			q.rotation.advance()
		}
		s.takeDelivered(c, l, &item)
	}
	for _, l := range q.lanes {
		s.renewMark(l)
	}
}

func (q *liveQueue) stallConsumer(c *Consumer) {
	c.stalled = true
	q.updateRotation(c)
}

// fillReceipt fills in the receipt for a message that is in memory, and returns its parts.
func fillReceipt(r *Receipt, l *lane, item *backlog.Item) (route, properties, body []byte) {
	route, properties, body = message.Stored(item.Message).Parts()
	r.lane, r.position, r.size, r.returns, r.transient = l, item.Position, uint32(len(body)), item.Returns, item.Transient
	if l.retried() {
		r.returns = returnsOf(l, item)
	}
	return route, properties, body
}

// returnsOf is how often a message has been returned, including before a retry, which the message itself records.
func returnsOf(l *lane, item *backlog.Item) uint32 {
	if item.Returns == 0 && (l.retried() || l.held()) {
		return message.Stored(item.Message).Extras().Returns
	}
	return item.Returns
}

// fillDelivery describes a lane's head in the shard's one reusable Delivery.
func (s *Shard) fillDelivery(c *Consumer, l *lane, item *backlog.Item) *Delivery {
	d, q := &s.delivery, c.queue
	d.Receipt.consumer = c
	d.Route, d.Properties, d.Body = fillReceipt(&d.Receipt, l, item)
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

// takeDelivered takes the message of fillDelivery out of its lane, once the sink has accepted it.
func (s *Shard) takeDelivered(c *Consumer, l *lane, item *backlog.Item) {
	q := c.queue
	l.take(item, int(s.delivery.Receipt.size))
	q.countPriority(l)
	q.traffic.CountDelivery(c.sink != nil, c.AutoAck, s.delivery.Redelivered)
	if c.AutoAck && c.remoteReceipts == nil {
		s.removeMessage(&s.delivery.Receipt)
		return
	}
	c.countUnsettled(&s.delivery)
}

// countUnsettled notes a delivery that the consumer has yet to settle.
func (c *Consumer) countUnsettled(d *Delivery) {
	c.queue.unacked.add(1, int64(d.Receipt.size))
	if c.remoteReceipts != nil {
		c.keepRemoteReceipt(d)
	}
	c.unsettled++
	if c.unsettled == c.Prefetch {
		c.queue.updateRotation(c)
	}
}
