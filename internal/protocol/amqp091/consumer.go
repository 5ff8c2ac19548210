package amqp091

import (
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/protocol/session"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A consumer is the [session.Sink] that turns a queue's messages into basic.deliver.
type consumer struct {
	session.Consumer
	channel *channel
	noWait  bool
}

func (c *consumer) AppendStarted() {
	if !c.noWait {
		c.channel.appendMethod(c.channel.id, &amqpwire.BasicConsumeOk{ConsumerTag: c.Name})
	}
}

func (c *consumer) AppendCancelled() {
	if c.channel.hearsCancel {
		c.channel.appendMethod(c.channel.id, &amqpwire.BasicCancel{ConsumerTag: c.Name, NoWait: true})
	}
}

func (c *consumer) Deliver(d *shard.Delivery) bool {
	out := c.channel.out
	out.Lock()
	tag := c.Accept(d)
	if tag != 0 {
		c.appendDelivery(d, tag)
	}
	out.Unlock()
	return tag != 0
}

func (c *consumer) appendDelivery(d *shard.Delivery, tag uint64) {
	ch := c.channel
	ch.out.Extend(amqpwire.AppendDeliver(ch.out.Reserve(methodRoom), ch.id, c.Name, tag, d.Redelivered, d.Route))
	if d.InStream {
		ch.appendWithOffset(d)
		return
	}
	ch.appendContent(withDeliveryCount(d.Properties, d.Earlier), d.Body, true)
}

func withDeliveryCount(properties []byte, earlier int) []byte {
	if earlier == 0 {
		return properties
	}
	var parsed message.Properties
	_ = parsed.Parse(properties) // they were checked when they were published
	return message.WithHeaders(properties, parsed.Headers.With("x-delivery-count", fieldtable.Int64(int64(earlier))))
}
