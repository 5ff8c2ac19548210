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

func (s *Shard) openLoan(c *Consumer) {
	if c.Remote.Token != 0 {
		c.lent, s.loans[c.Remote.Token] = map[Location]Receipt{}, c
	}
}

func (s *Shard) closeLoan(c *Consumer) {
	if c.lent != nil && c.arrival == 0 && len(c.lent) == 0 {
		delete(s.loans, c.Remote.Token)
	}
}

func (c *Consumer) lend(d *Delivery) {
	r := d.Receipt
	r.redelivered = d.Redelivered
	c.lent[d.Location()] = r
}

// Location is where the message lies. In a stream its position is the offset.
func (d *Delivery) Location() Location {
	if d.InStream {
		return Location{Position: d.Offset}
	}
	_, spot := d.Receipt.Location()
	return spot
}

// redeem finds the receipts that claims are for, and itself settles the claims whose loans have ended.
func (s *Shard) redeem(claims []claim) []settlement {
	settlements := make([]settlement, 0, len(claims))
	for _, claim := range claims {
		c := s.loans[claim.loan]
		if c == nil {
			if claim.loan != 0 || !s.conclude(claim.location, claim.outcome) {
				s.settleLate(claim)
			}
		} else if r, held := c.lent[claim.Location]; held {
			delete(c.lent, claim.Location)
			s.closeLoan(c)
			// What was lent and never seen may have been overtaken meanwhile, and only a redelivery may come out of order.
			r.redelivered = r.redelivered || claim.outcome == Untouched && c.hasRivals()
			settlements = append(settlements, settlement{Receipt: r, outcome: claim.outcome})
		}
	}
	return settlements
}

// settleLate lets an ack or a rejection outlive its loan: the message has been dealt with, and need not be
// delivered again unless that has already happened.
func (s *Shard) settleLate(claim claim) {
	q, err := s.find(claim.queue)
	if err != nil || q.Stream != nil || !claim.outcome.removes() && claim.outcome != prepared {
		return
	}
	var item backlog.Item
	if l := q.lane(claim.Lane); l != nil && l.Withdraw(claim.Position, &item) {
		l.count(-1, int(claim.size), item.Transient)
		s.end(&Receipt{lane: l, position: claim.Position, size: claim.size, returns: item.Returns, transient: item.Transient}, claim.outcome)
		s.wake(q)
	}
}

func (c *Consumer) hasRivals() bool {
	return c.arrival == 0 || !c.queue.SingleActiveConsumer && c.queue.consumers.Len() > 1
}

// RequeueRemote takes back what was lent over a link, whose consumers have been cancelled. That is no fault of theirs.
func (s *Shard) RequeueRemote(link uint64) {
	s.lock()
	defer s.unlock()
	var settlements []settlement
	for token, c := range s.loans {
		if c.Remote.Link == link {
			for _, r := range c.lent {
				settlements = append(settlements, settlement{Receipt: r, outcome: Released})
			}
			delete(s.loans, token)
		}
	}
	s.release(settlements, new(verdict))
}

// ProxyTarget is the way from a proxy to its consumer.
type ProxyTarget interface {
	Resume()
	CreditChanged()
	Active() (active bool, loan uint64)
}

// Proxy stands in for a consumer of a queue in the shard of that number.
func Proxy(shard uint32, id uint64, subscription Subscription, sink Sink, remote ProxyTarget) *Consumer {
	return &Consumer{Subscription: subscription, queue: &liveQueue{id: id}, sink: sink, remote: &far{remote, shard, new(atomic.Int64)}}
}

// CreditChanged says that the limit of the consumer's [CreditLimited] sink has changed.
func (c *Consumer) CreditChanged() {
	if c.remote != nil {
		c.remote.CreditChanged()
	}
}

// Successor is the proxy for a consumer's next loan.
func (c *Consumer) Successor(shard uint32, token uint64) *Consumer {
	next := *c
	next.Remote.Token, next.remote = token, &far{c.remote.ProxyTarget, shard, c.remote.settled}
	return &next
}

type far struct {
	ProxyTarget
	shard   uint32
	settled *atomic.Int64
}

// ProxyReceipt gives a proxy's receipt for a delivery.
func (c *Consumer) ProxyReceipt(spot Location, size, returns int) Receipt {
	return Receipt{consumer: c, farLane: uint16(spot.Lane), position: spot.Position, size: uint32(size), returns: uint32(returns)}
}

// Shard is the number of the shard that the receipt must go back to.
func (r Receipt) Shard() uint32 {
	if far := r.consumer.remote; far != nil {
		return far.shard
	}
	return r.consumer.shard.options.Number
}
