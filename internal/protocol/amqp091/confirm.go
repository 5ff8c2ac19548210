package amqp091

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// A confirm is due to a channel, for its publishes up to a number, once a ticket is committed.
// A connection's confirms go out in order, one basic.ack for all that fall due together.
type confirm struct {
	ticket  broker.PublishSeq
	channel *channel
	upTo    uint64
}

func (ch *channel) selectConfirms() error {
	if ch.tx != nil {
		return raise(amqpwire.PreconditionFailed, "cannot switch from tx to confirm mode")
	}
	ch.out.Lock()
	defer ch.out.Unlock()
	ch.confirmMode = true
	return nil
}

// A token names a publish to the broker: the channel's id, and below it the publish's number.
const numberBits = 48

func (ch *channel) nextToken() uint64 { return uint64(ch.id)<<numberBits | (ch.publishes + 1) }

// countPublish counts a publish that has joined the connection's batch, or a transaction.
func (ch *channel) countPublish(routed, returned bool) {
	ch.uncounted.publishes++
	if ch.uncounted.publishes == 1 {
		ch.publishing = append(ch.publishing, ch)
	}
	if ch.confirmMode {
		ch.publishes++
	}
	if returned {
		ch.uncounted.returned++
	} else if !routed {
		ch.uncounted.dropped++
	}
}

// showPublishes lets other goroutines see what countPublish has counted. It needs the output's lock.
func (ch *channel) showPublishes() {
	ch.traffic[counters.Publish] += ch.uncounted.publishes
	ch.traffic[counters.Return] += ch.uncounted.returned
	ch.traffic[counters.Drop] += ch.uncounted.dropped
	ch.numbered = ch.publishes
	if ch.tx != nil {
		ch.uncommitted = ch.tx.messages
	}
	ch.uncounted.publishes, ch.uncounted.returned, ch.uncounted.dropped = 0, 0, 0
}

// confirmAt notes the ticket of the batch that was just submitted, and which publishes were refused.
func (c *connection) confirmAt(ticket broker.PublishSeq, refused []uint64) {
	c.out.Lock()
	defer c.out.Unlock()
	c.noteRefused(refused)
	for _, ch := range c.publishing {
		ch.showPublishes()
		if ch.confirmMode {
			c.confirms = append(c.confirms, confirm{ticket, ch, ch.publishes})
		}
	}
	clear(c.publishing)
	c.publishing = c.publishing[:0]
	c.sendConfirms() // it may be committed already, or have needed no commit
}

// noteRefused needs the output's lock. Several queues may refuse one message.
func (c *connection) noteRefused(tokens []uint64) {
	for _, token := range tokens {
		if ch, number := c.channels[uint16(token>>numberBits)], token&(1<<numberBits-1); ch != nil && ch.confirmMode {
			if i, known := slices.BinarySearch(ch.refused, number); !known {
				ch.refused = slices.Insert(ch.refused, i, number)
			}
		}
	}
}

// committed is called by the broker when more tickets are committed.
func (c *connection) committed() {
	c.out.Lock()
	defer c.out.Unlock()
	c.sendConfirms()
}

func (c *connection) sendConfirms() {
	committed, due := c.client.Committed(), 0
	c.noteRefused(c.client.Refused())
	for ; due < len(c.confirms) && c.confirms[due].ticket <= committed; due++ {
		ch, upTo := c.confirms[due].channel, c.confirms[due].upTo
		// In order, since clients take a multiple ack to cover even what was nacked ahead of it.
		for ; len(ch.refused) > 0 && ch.refused[0] <= upTo; ch.refused = ch.refused[1:] {
			ch.confirmable = ch.refused[0] - 1
			ch.sendAck()
			c.out.method(ch.id, &amqpwire.BasicNack{DeliveryTag: ch.refused[0], Requeue: true})
			ch.confirmed = ch.refused[0]
		}
		ch.confirmable = upTo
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
		ch.out.method(ch.id, &amqpwire.BasicAck{DeliveryTag: ch.confirmable, Multiple: ch.confirmable > ch.confirmed+1})
		ch.traffic[counters.Confirm] += ch.confirmable - ch.confirmed
		ch.confirmed = ch.confirmable
	}
}
