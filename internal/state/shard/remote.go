package shard

import (
	"sync/atomic"

	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// A consumer on another node is lent its deliveries. The shard keeps their receipts, even if the client
// wants no acks, until that node claims them or is lost. There a proxy stands in for the consumer.

// RemoteSubscription marks a subscription or a get as another node's.
type RemoteSubscription struct {
	// Token is that node's name for it, chosen at random. Link is the same for all that end together.
	Token, Link uint64
}

// RemoteSink is what the Sink of a loan must be.
type RemoteSink interface {
	Sink
	// Evicted says that the queue is no longer served here, and all that was lent will be delivered again.
	Evicted()
}

// CreditLimited is a Sink that knows how many more deliveries it would take, so that no more are lent to it.
type CreditLimited interface {
	// Credit is negative if there is no limit. After zero, [Consumer.Resume] says when there is some.
	Credit() int
}

func (s *Shard) registerRemote(c *Consumer) {
	if c.Remote.Token != 0 {
		c.remoteReceipts, s.remoteConsumers[c.Remote.Token] = map[Location]Receipt{}, c
	}
}

func (s *Shard) forgetRemoteIfDone(c *Consumer) {
	if c.remoteReceipts != nil && c.seq == 0 && len(c.remoteReceipts) == 0 {
		delete(s.remoteConsumers, c.Remote.Token)
	}
}

func (c *Consumer) keepRemoteReceipt(d *Delivery) {
	r := d.Receipt
	r.redelivered = d.Redelivered
	c.remoteReceipts[d.Location()] = r
}

// Location is where the message lies. In a stream its position is the offset.
func (d *Delivery) Location() Location {
	if d.InStream {
		return Location{Position: d.Offset}
	}
	_, at := d.Receipt.Location()
	return at
}

// resolveRemote finds the receipts that claims are for, and itself settles the claims whose loans have ended.
func (s *Shard) resolveRemote(remote []remoteSettlement) []settlement {
	settlements := make([]settlement, 0, len(remote))
	for _, done := range remote {
		c := s.remoteConsumers[done.token]
		if c == nil {
			if done.token != 0 || !s.settlePrepared(done.location, done.outcome) {
				s.settleLate(done)
			}
		} else if r, held := c.remoteReceipts[done.Location]; held {
			delete(c.remoteReceipts, done.Location)
			s.forgetRemoteIfDone(c)
			// What was lent and never seen may have been overtaken meanwhile, and only a redelivery may come out of order.
			r.redelivered = r.redelivered || done.outcome == Untouched && c.hasCompetitors()
			settlements = append(settlements, settlement{Receipt: r, outcome: done.outcome})
		}
	}
	return settlements
}

// settleLate lets an ack or a rejection outlive its loan: the message has been dealt with, and need not be
// delivered again unless that has already happened.
func (s *Shard) settleLate(done remoteSettlement) {
	q, err := s.find(done.queue)
	if err != nil || q.Stream != nil || !done.outcome.removes() && done.outcome != prepared {
		return
	}
	var item backlog.Item
	if l := q.lane(done.Lane); l != nil && l.Withdraw(done.Position, &item) {
		l.count(-1, int(done.size), item.Transient)
		s.applyOutcome(&Receipt{lane: l, position: done.Position, size: done.size, returns: item.Returns, transient: item.Transient}, done.outcome)
		s.wake(q)
	}
}

func (c *Consumer) hasCompetitors() bool {
	return c.seq == 0 || !c.queue.SingleActiveConsumer && c.queue.consumers.Len() > 1
}

// RequeueRemote takes back what was lent over a link, whose consumers have been cancelled. That is no fault of theirs.
func (s *Shard) RequeueRemote(link uint64) {
	s.lock()
	defer s.unlock()
	var settlements []settlement
	for token, c := range s.remoteConsumers {
		if c.Remote.Link == link {
			for _, r := range c.remoteReceipts {
				settlements = append(settlements, settlement{Receipt: r, outcome: Released})
			}
			delete(s.remoteConsumers, token)
		}
	}
	s.settle(settlements, new(verdict))
}

// ProxyTarget is the way from a proxy to its consumer.
type ProxyTarget interface {
	Resume()
	CreditChanged()
	Active() (active bool, loan uint64)
}

// Proxy stands in for a consumer of a queue in the shard of that number.
func Proxy(shard uint32, id uint64, subscription Subscription, sink Sink, remote ProxyTarget) *Consumer {
	return &Consumer{Subscription: subscription, queue: &liveQueue{id: id}, sink: sink, proxy: &proxyState{remote, shard, new(atomic.Int64)}}
}

// CreditChanged says that the limit of the consumer's [CreditLimited] sink has changed.
func (c *Consumer) CreditChanged() {
	if c.proxy != nil {
		c.proxy.CreditChanged()
	}
}

// Successor is the proxy for a consumer's next loan.
func (c *Consumer) Successor(shard uint32, token uint64) *Consumer {
	next := *c
	next.Remote.Token, next.proxy = token, &proxyState{c.proxy.ProxyTarget, shard, c.proxy.lastSettled}
	return &next
}

type proxyState struct {
	ProxyTarget
	shard       uint32
	lastSettled *atomic.Int64
}

// ProxyReceipt gives a proxy's receipt for a delivery.
func (c *Consumer) ProxyReceipt(at Location, size, returns int) Receipt {
	return Receipt{consumer: c, proxyLane: uint16(at.Lane), position: at.Position, size: uint32(size), returns: uint32(returns)}
}

// Shard is the number of the shard that the receipt must go back to.
func (r Receipt) Shard() uint32 {
	if far := r.consumer.proxy; far != nil {
		return far.shard
	}
	return r.consumer.shard.options.Number
}
