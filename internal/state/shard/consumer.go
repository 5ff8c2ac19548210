package shard

import (
	"time"

	"github.com/google/btree"

	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
)

// Sink is where a consumer's messages go. Its methods run under the shard's lock.
//
// A sink that returns false, because its client is slow or has enough, is skipped until [Consumer.Resume], and holds up
// nobody else.
type Sink interface {
	// Started comes first, before any delivery.
	Started(*Consumer)
	// Ready says whether Deliver would succeed. It is asked before reading from disk.
	Ready() bool
	// Deliver offers a message, and says whether it was taken.
	Deliver(*Delivery) bool
	// Cancelled says that the queue was deleted.
	Cancelled()
	// Flush follows a run of the other calls.
	Flush()
}

// Delivery is a message on offer. It is valid only during the call that offers it, but a Body of at
// least [LargeMessage] bytes may be kept.
type Delivery struct {
	Receipt Receipt
	// Route is the exchange and the routing key, as two short strings.
	Route, Properties, Body []byte
	Redelivered             bool
	// InStream says that the message stays where it is, at Offset.
	InStream bool
	Offset   uint64
	// Earlier is the number of earlier deliveries, if the queue counts them.
	Earlier int
	// Timeout, if not zero, is how long from Time the consumer has to settle it.
	Timeout time.Duration
	Time    time.Time // of the delivery, unless it needs no ack
}

// Receipt stands for a delivery until it is settled, which must happen exactly once.
type Receipt struct {
	consumer     *Consumer
	lane         *lane
	position     uint64
	size         uint32 // of the body
	returns      uint32
	transient    bool
	countsAsHeld bool // see moveProgress.countedAsHeld
	// redelivered is for putting back a message that was withdrawn.
	redelivered bool
	proxyLane   uint16 // in place of lane, for a proxy
}

// Subscription says how a consumer is to be served.
type Subscription struct {
	AutoAck   bool
	Exclusive bool
	Prefetch  int // the most unsettled deliveries; zero for no limit
	Priority  int64
	Timeout   time.Duration // in place of the queue's consumer timeout, if not zero
	Cursor    *Cursor       // for a stream; nil is the zero Cursor
	Remote    RemoteSubscription
}

// Consumer is a subscription to a queue.
type Consumer struct {
	Subscription
	// Since is the last entry that the shard had applied when the subscription began.
	Since raftgroup.EntryID

	shard *Shard
	queue *liveQueue
	sink  Sink

	seq         uint64    // the order of subscription; zero once cancelled
	prev, next  *Consumer // in the queue's rotation; nil while it cannot take a message
	unsettled   int
	stalled     bool
	needsFlush  bool
	operator    bool  // it stands for an operator, and owns the receipts of Withdraw
	lastSettled int64 // when it last settled a delivery

	remoteReceipts *remoteReceipts // nil unless it is a remote subscription
	proxy          *proxyState     // nil unless it is a proxy
}

// Consume subscribes a sink to a queue.
func (s *Shard) Consume(id uint64, subscription Subscription, sink Sink) (*Consumer, error) {
	s.lock()
	defer s.unlock()
	q, err := s.open(id)
	if err != nil {
		return nil, err
	}
	if q.Stream != nil {
		// Its consumers do not compete, so none can shut out another.
		subscription.Cursor, subscription.Exclusive = q.streamLane().newCursor(subscription.Cursor), false
	} else {
		subscription.Cursor = nil
	}
	if q.exclusive || subscription.Exclusive && (q.consumers != nil || q.SingleActiveConsumer) {
		return nil, ErrExclusive
	}
	s.consumerSeq++
	c := &Consumer{Subscription: subscription, Since: s.applied, shard: s, queue: q, sink: sink, seq: s.consumerSeq}
	if q.consumers == nil {
		q.consumers = btree.NewWithFreeListG(16, precedes, consumerNodes)
		q.capacity = Capacity{Since: s.now(), Average: 1, KeepsUp: true}
	}
	q.consumers.ReplaceOrInsert(c)
	q.exclusive = c.Exclusive
	s.registerRemote(c)
	sink.Started(c)
	s.flushLater(c)
	q.electActive()
	q.updateRotation(c)
	s.wake(q)
	return c, nil
}

// Cancel ends the subscription; its unsettled deliveries stay with it. It says whether that left
// the queue without consumers.
func (c *Consumer) Cancel() (last bool) {
	s, q := c.shard, c.queue
	s.lock()
	defer s.unlock()
	if c.seq == 0 {
		return false
	}
	q.removeConsumer(c)
	q.recent.Active = s.now()
	s.forgetRemoteIfDone(c)
	s.wake(q)
	if q.consumers != nil {
		return false
	}
	q.used = s.monotonic()
	for _, l := range q.lanes {
		s.retractMark(l)
	}
	return true
}

// Resume says that the consumer's sink can take messages again.
func (c *Consumer) Resume() {
	if c.proxy != nil {
		c.proxy.Resume()
		return
	}
	c.shard.lock()
	defer c.shard.unlock()
	c.stalled = false
	c.queue.updateRotation(c)
	c.shard.wake(c.queue)
}

func (q *liveQueue) removeConsumer(c *Consumer) {
	q.consumers.Delete(c)
	if q.consumers.Len() == 0 {
		q.consumers, q.capacity = nil, Capacity{}
	}
	c.seq, q.exclusive = 0, false
	q.updateRotation(c)
	if q.active == c {
		q.active = nil
	}
	q.electActive()
}

// returnCredit notes that a consumer has settled some deliveries.
func (q *liveQueue) returnCredit(c *Consumer, settled int) {
	c.unsettled -= settled
	if q.yielding && q.active == c && c.unsettled == 0 {
		q.electActive()
	}
	q.updateRotation(c)
}

// updateRotation makes sure that a consumer is in the rotation exactly when it can take a message.
func (q *liveQueue) updateRotation(c *Consumer) {
	able := c.seq != 0 && !c.stalled && (c.Prefetch == 0 || c.unsettled < c.Prefetch) &&
		(!q.SingleActiveConsumer || q.active == c && !q.yielding)
	if cursor := c.Cursor; cursor != nil {
		if cursor.caughtUp && !able {
			q.caughtUp.remove(c)
			cursor.caughtUp = false
		}
		if cursor.caughtUp {
			return
		}
		able = able && !cursor.loading
	}
	if listed := c.next != nil; able && !listed {
		if len(q.rotation) == 0 {
			for _, l := range q.lanes {
				l.waitedBelow = l.Next()
			}
		}
		q.rotation.add(c)
	} else if listed && !able {
		q.rotation.remove(c)
	}
}

var consumerNodes = btree.NewFreeListG[*Consumer](btree.DefaultFreeListSize)

// precedes orders the candidates for active consumer: by subscription, and in a quorum queue first by priority.
func precedes(a, b *Consumer) bool {
	if a.queue.Quorum && a.Priority != b.Priority {
		return a.Priority > b.Priority
	}
	return a.seq < b.seq
}

// electActive picks the active consumer under x-single-active-consumer. A displaced one first settles its deliveries,
// so that messages are still handled in order.
func (q *liveQueue) electActive() {
	if !q.SingleActiveConsumer || q.consumers == nil {
		return
	}
	old := q.active
	best, _ := q.consumers.Min()
	q.yielding = old != nil && best != old && old.unsettled > 0
	if !q.yielding {
		q.active = best
	}
	if old != nil {
		q.updateRotation(old)
	}
	if q.active != nil {
		q.updateRotation(q.active)
	}
}
