package amqp091

import (
	"container/list"

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A consumer is the [shard.Sink] that turns a queue's messages into basic.deliver.
type consumer struct {
	channel         *channel
	tag             string
	queue           string
	arguments       fieldtable.Table
	autoAck, noWait bool
	handle          *shard.Consumer
	unsubscribe     func() error

	line  *line // in which it waits for room, if it does
	place *list.Element
}

func (c *consumer) Started(handle *shard.Consumer) {
	ch := c.channel
	ch.out.Lock()
	defer ch.out.Unlock()
	if ch.consumers == nil {
		ch.consumers = map[string]*consumer{}
	}
	ch.consumers[c.tag], c.handle = c, handle
	if !c.noWait {
		ch.out.method(ch.id, &amqpwire.BasicConsumeOk{ConsumerTag: c.tag})
	}
}

func (c *consumer) Ready() bool {
	c.channel.out.Lock()
	defer c.channel.out.Unlock()
	return c.admit()
}

// admit says whether there is room for a delivery, and if not, gets in line for it.
func (c *consumer) admit() bool {
	ch, out := c.channel, &c.channel.out
	switch {
	case ch.leaving:
	case out.size() >= deliveryWindow || out.dead:
		out.stalled.join(c)
		out.flush()
	case !c.autoAck && ch.shared.full():
		ch.shared.waiting.join(c)
	default:
		return true
	}
	return false
}

func (c *consumer) Deliver(d *shard.Delivery) bool {
	ch := c.channel
	ch.out.Lock()
	admitted := c.admit()
	if admitted && len(d.Body) >= bufferquota.Bulk && !ch.claim(len(d.Body)) {
		admitted = false
		ch.bulk.waiting.join(c)
	}
	if admitted {
		c.write(d)
		if !c.autoAck {
			ch.track(d, true)
			ch.shared.held++
		}
	}
	ch.out.Unlock()
	return admitted
}

func (c *consumer) write(d *shard.Delivery) {
	ch, out := c.channel, &c.channel.out
	ch.lastTag++
	ch.traffic.CountDelivery(true, c.autoAck, d.Redelivered)
	out.reserve(methodRoom)
	out.tail = amqpwire.AppendDeliver(out.tail, ch.id, c.tag, ch.lastTag, d.Redelivered, d.Route)
	if d.InStream {
		ch.writeWithOffset(d)
		return
	}
	out.content(ch.id, withDeliveryCount(d.Properties, d.Earlier), d.Body, ch.frameMax, true)
}

func withDeliveryCount(properties []byte, earlier int) []byte {
	if earlier == 0 {
		return properties
	}
	var parsed message.Properties
	_ = parsed.Parse(properties) // they were checked when they were published
	return message.WithHeaders(properties, parsed.Headers.With("x-delivery-count", fieldtable.Int64(int64(earlier))))
}

func (c *consumer) deliverReply(reply message.Stored) (hadRoom bool) {
	ch := c.channel
	ch.out.Lock()
	defer ch.out.Unlock()
	switch {
	case ch.consumers[c.tag] != c:
	case ch.out.size() >= directReplyWindow || ch.out.size() >= bufferquota.Bulk && !ch.claim(len(reply)):
		ch.server.complaints.Do(func() {
			ch.server.logger.Warn("dropping direct replies to a client that does not read them", "peer", ch.peer())
		})
		return false
	default:
		var d shard.Delivery
		d.Route, d.Properties, d.Body = reply.Parts()
		c.write(&d)
		ch.out.flush()
	}
	return true
}

func (c *consumer) Cancelled() {
	ch := c.channel
	ch.out.Lock()
	defer ch.out.Unlock()
	c.leave()
	if ch.hearsCancel {
		ch.out.method(ch.id, &amqpwire.BasicCancel{ConsumerTag: c.tag, NoWait: true})
	}
}

// leave takes the consumer off its channel. It needs the output's lock.
func (c *consumer) leave() {
	delete(c.channel.consumers, c.tag)
	c.leaveLine()
}

func (c *consumer) Flush() {
	c.channel.out.Lock()
	defer c.channel.out.Unlock()
	c.channel.out.flush()
}
