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
	refused bool // the last of them gets a nack
}

func (ch *channel) selectConfirms() error {
	if ch.tx != nil {
		return raise(wire.PreconditionFailed, "cannot switch from tx to confirm mode")
	}
	ch.confirmMode = true
	return nil
}

// A token names a publish to the broker: the channel's id, and below it the publish's number.
const numberBits = 48

func (ch *channel) nextToken() uint64 { return uint64(ch.id)<<numberBits | (ch.publishes + 1) }

// number counts a publish that has joined the connection's batch.
func (ch *channel) number() {
	if ch.publishes++; !ch.inBatch {
		ch.inBatch = true
		ch.confirming = append(ch.confirming, ch)
	}
}

// confirmAt notes the ticket of the batch that was just submitted, and which publishes were refused.
func (c *connection) confirmAt(ticket broker.Ticket, refused []uint64) {
	c.out.Lock()
	defer c.out.Unlock()
	for _, token := range refused {
		if ch := c.channels[uint16(token>>numberBits)]; ch.confirmMode {
			c.confirms = append(c.confirms, confirm{ticket, ch, token & (1<<numberBits - 1), true})
		}
	}
	for i, ch := range c.confirming {
		c.confirms = append(c.confirms, confirm{ticket, ch, ch.publishes, false})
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
		next := &c.confirms[due]
		if ch := next.channel; next.refused {
			// In order, since clients take a multiple ack to cover even what was nacked ahead of it.
			ch.confirmable = next.upTo - 1
			ch.sendAck()
			c.out.method(ch.id, &wire.BasicNack{DeliveryTag: next.upTo})
			ch.confirmed = next.upTo
		} else {
			ch.confirmable = next.upTo
		}
	}
	for _, confirm := range c.confirms[:due] {
		confirm.channel.sendAck()
	}
	if due > 0 {
		c.confirms = slices.Delete(c.confirms, 0, due)
		c.out.flush()
	}
}

func (ch *channel) sendAck() {
	if ch.confirmable > ch.confirmed {
		ch.out.method(ch.id, &wire.BasicAck{DeliveryTag: ch.confirmable, Multiple: ch.confirmable > ch.confirmed+1})
		ch.confirmed = ch.confirmable
	}
}
