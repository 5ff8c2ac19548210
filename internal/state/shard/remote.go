package shard

import (
	"sync/atomic"

	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// A consumer on another node has a remote subscription here, and a proxy there. The shard keeps the receipts of its
// deliveries, even if the client does not ack, until that node settles them or is lost.

// RemoteSubscription marks a subscription or a get as coming from another node.
type RemoteSubscription struct {
	// Token is that node's random name for it. Link identifies the link that it came over, and with which it ends.
	Token, Link uint64
}

// RemoteSink is the Sink that a remote subscription must have.
type RemoteSink interface {
	Sink
	// Evicted says that the queue is no longer served here, and that its unsettled deliveries will be made again.
	Evicted()
}

// CreditLimited is a Sink that knows how many more deliveries it would take, so that no more are sent to its node.
type CreditLimited interface {
	// Credit is negative if there is no limit. After zero, [Consumer.Resume] says when there is some.
	Credit() int
}

func (s *Shard) registerRemote(c *Consumer) {
	if c.Remote.Token != 0 {
		c.remoteReceipts, s.remoteConsumers[c.Remote.Token] = new(remoteReceipts), c
	}
}

func (s *Shard) forgetRemoteIfDone(c *Consumer) {
	if c.remoteReceipts != nil && c.seq == 0 && c.remoteReceipts.len() == 0 {
		delete(s.remoteConsumers, c.Remote.Token)
	}
}

func (c *Consumer) keepRemoteReceipt(d *Delivery) {
	r := d.Receipt
	r.redelivered = d.Redelivered
	c.remoteReceipts.add(d.Location(), r)
}

// Location is where the message lies. In a stream its position is the offset.
func (d *Delivery) Location() Location {
	if d.InStream {
		return Location{Position: d.Offset}
	}
	_, at := d.Receipt.Location()
	return at
}

// resolveRemote finds the receipts for remote settlements. Those whose subscriptions have ended it settles itself.
func (s *Shard) resolveRemote(remote []remoteSettlement) []settlement {
	settlements := make([]settlement, 0, len(remote))
	for _, done := range remote {
		c := s.remoteConsumers[done.token]
		if c == nil {
			if done.token != 0 || !s.settlePrepared(done.location, done.outcome) {
				s.settleLate(done)
			}
		} else if r, held := c.remoteReceipts.take(done.Location); held {
			s.forgetRemoteIfDone(c)
			// An unseen delivery may have been overtaken meanwhile, and only a redelivery may come out of order.
			r.redelivered = r.redelivered || done.outcome == Untouched && c.hasCompetitors()
			settlements = append(settlements, settlement{Receipt: r, outcome: done.outcome})
		}
	}
	return settlements
}

// settleLate honours an ack or a rejection that arrives after its subscription has ended, unless the message has
// already been delivered again.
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

// RequeueRemote requeues the unsettled deliveries of a lost link, whose consumers have been cancelled. That does not
// count against delivery limits.
func (s *Shard) RequeueRemote(link uint64) {
	s.lock()
	defer s.unlock()
	var settlements []settlement
	for token, c := range s.remoteConsumers {
		if c.Remote.Link == link {
			for r := range c.remoteReceipts.all {
				settlements = append(settlements, settlement{Receipt: r, outcome: Released})
			}
			delete(s.remoteConsumers, token)
		}
	}
	s.settle(settlements, new(verdict))
}

// A ProxyTarget passes a proxy's calls on to the real consumer.
type ProxyTarget interface {
	Resume()
	CreditChanged()
	Active() (active bool, token uint64)
}

// Proxy returns a Consumer that stands in for one on the leader of another node's shard.
func Proxy(shard uint32, id uint64, subscription Subscription, sink Sink, remote ProxyTarget) *Consumer {
	return &Consumer{Subscription: subscription, queue: &liveQueue{id: id}, sink: sink, proxy: &proxyState{remote, shard, new(atomic.Int64)}}
}

// CreditChanged says that the limit of the consumer's [CreditLimited] sink has changed.
func (c *Consumer) CreditChanged() {
	if c.proxy != nil {
		c.proxy.CreditChanged()
	}
}

// Successor returns the proxy for the consumer's next remote subscription, as after a change of leader.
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

// ProxyReceipt returns a proxy's receipt for a remote delivery.
func (c *Consumer) ProxyReceipt(at Location, size, returns int) Receipt {
	return Receipt{consumer: c, proxyLane: uint16(at.Lane), position: at.Position, size: uint32(size), returns: uint32(returns)}
}

// Shard is the number of the shard that the receipt must go back to.
func (r Receipt) Shard() uint32 {
	if proxy := r.consumer.proxy; proxy != nil {
		return proxy.shard
	}
	return r.consumer.shard.options.Number
}
