package amqp

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/wire"
)

// A confirm is due to a channel, for its publishes up to a number, once a ticket is committed.
// A connection's confirms go out in order, one basic.ack for all that fall due together.
type confirm struct {
	ticket  broker.Ticket
	channel *channel
	upTo    uint64
}

func (ch *channel) selectConfirms() error {
	if ch.tx != nil {
		return raise(wire.PreconditionFailed, "cannot switch from tx to confirm mode")
	}
	ch.confirmMode = true
	return nil
}

// number counts a publish that has joined the connection's batch.
func (ch *channel) number() {
	if ch.publishes++; !ch.inBatch {
		ch.inBatch = true
		ch.confirming = append(ch.confirming, ch)
	}
}

// confirmAt notes the ticket of the batch that was just submitted.
func (c *connection) confirmAt(ticket broker.Ticket) {
	c.out.Lock()
	defer c.out.Unlock()
	for i, ch := range c.confirming {
		c.confirms = append(c.confirms, confirm{ticket, ch, ch.publishes})
		ch.inBatch, c.confirming[i] = false, nil
	}
	c.confirming = c.confirming[:0]
	c.sendConfirms() // it may be committed already, or have needed no commit
}

// committed is called by the broker when more tickets are committed.
func (c *connection) committed() {
	c.out.Lock()
	defer c.out.Unlock()
	c.sendConfirms()
}

func (c *connection) sendConfirms() {
	committed, due := c.client.Committed(), 0
	for ; due < len(c.confirms) && c.confirms[due].ticket <= committed; due++ {
		c.confirms[due].channel.confirmable = c.confirms[due].upTo
	}
	for _, confirm := range c.confirms[:due] {
		if ch := confirm.channel; ch.confirmable > ch.confirmed {
			c.out.method(ch.id, &wire.BasicAck{DeliveryTag: ch.confirmable, Multiple: ch.confirmable > ch.confirmed+1})
			ch.confirmed = ch.confirmable
		}
	}
	if due > 0 {
		c.confirms = slices.Delete(c.confirms, 0, due)
		c.out.flush()
	}
}
