package amqp091

import (
	"bytes"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

func (ch *channel) consume(m *amqpwire.BasicConsume) error {
	c := &consumer{channel: ch, tag: m.ConsumerTag, autoAck: m.NoAck, noWait: m.NoWait}
	if c.tag == "" {
		c.tag = "amq.ctag-" + rand.Text()
	}
	if ch.consumer(c.tag) != nil {
		return raise(amqpwire.NotAllowed, "attempt to reuse consumer tag '%s'", c.tag)
	}
	if limit := ch.server.options.ConsumerMax; limit > 0 && len(ch.listConsumers()) >= limit {
		return raise(amqpwire.NotAllowed, "reached maximum (%d) of consumers per channel", limit)
	}
	if m.Queue == broker.ReplyQueue {
		return ch.consumeReplies(c)
	}
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return err
	}
	q, err := ch.client.ReadQueue(name)
	if err != nil {
		return err
	}
	subscription := shard.Subscription{AutoAck: m.NoAck, Exclusive: m.Exclusive}
	subscription.Cursor, err = ch.cursorFor(q, m)
	if err != nil {
		return err
	}
	if !m.NoAck {
		subscription.Prefetch = ch.prefetch
	}
	if value, given := m.Arguments.Get("x-priority"); given {
		var ok bool
		subscription.Priority, ok = value.Int()
		if !ok {
			return ch.invalidArgument(name, "x-priority", value, "a whole number")
		}
	}
	if value, given := m.Arguments.Get("x-consumer-timeout"); given {
		timeout, _ := value.Int()
		if timeout < 1 {
			return ch.invalidArgument(name, "x-consumer-timeout", value, "a whole number of milliseconds, 1 or more")
		}
		subscription.Timeout = time.Duration(min(timeout, maxTimeout)) * time.Millisecond
	}
	c.queue, c.arguments = name, bytes.Clone(m.Arguments)
	c.unsubscribe, err = ch.client.Consume(name, subscription, c)
	return err
}

func (ch *channel) invalidArgument(queue, name string, value fieldtable.Value, allowed string) error {
	return raise(amqpwire.PreconditionFailed, "invalid arg '%s' for queue '%s' in vhost '%s': got '%.32s' (type %s), but it must be %s",
		name, queue, ch.client.Vhost(), value, value.TypeName(), allowed)
}

func (ch *channel) consumeReplies(c *consumer) error {
	if !c.autoAck {
		return raise(amqpwire.PreconditionFailed, "reply consumer cannot acknowledge")
	}
	if ch.replyAddress != "" {
		return raise(amqpwire.PreconditionFailed, "reply consumer already set")
	}
	address, closeAddress := ch.client.OpenReplyAddress(c.deliverReply)
	ch.replyAddress = address
	c.unsubscribe = func() error {
		ch.replyAddress = ""
		closeAddress()
		return nil
	}
	c.Started(nil)
	return nil
}

func (ch *channel) consumer(tag string) *consumer {
	ch.out.Lock()
	defer ch.out.Unlock()
	return ch.consumers[tag]
}

// cancel ends a consumer, if there is one with that tag. Nothing is delivered to it afterwards.
func (ch *channel) cancel(tag string) error {
	c := ch.consumer(tag)
	if c == nil {
		return nil
	}
	err := c.unsubscribe()
	ch.out.Lock()
	defer ch.out.Unlock()
	c.leave()
	return err
}

func (ch *channel) listConsumers() []*consumer {
	ch.out.Lock()
	defer ch.out.Unlock()
	return slices.Collect(maps.Values(ch.consumers))
}

// stopDeliveries comes before cancelConsumers. Otherwise the end of a single active consumer would
// give the queue's messages to the next in line, which is leaving too.
func (ch *channel) stopDeliveries() {
	ch.out.Lock()
	defer ch.out.Unlock()
	ch.leaving = true
}

func (ch *channel) cancelConsumers() (err error) {
	for _, c := range ch.listConsumers() {
		err = errors.Join(err, ch.cancel(c.tag))
	}
	return err
}

// closeForbidden closes each channel with a consumer that has lost the right to read its queue.
func (c *connection) closeForbidden() (err error) {
	if !c.doubted.Swap(false) {
		return nil
	}
	for _, ch := range c.channels {
		for _, consumer := range ch.listConsumers() {
			if consumer.handle == nil {
				continue // it takes direct replies
			}
			if refused := c.client.CheckRead(consumer.queue); refused != nil && c.client.CheckAccess() == nil {
				err = errors.Join(err, ch.fail(imposed(refused)))
				break
			}
		}
	}
	return err
}

// get returns get-empty, or nothing if it has sent a message.
func (ch *channel) get(m *amqpwire.BasicGet) (amqpwire.Method, error) {
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return nil, err
	}
	room, err := ch.claimForGet(name)
	if err != nil {
		return nil, err
	}
	found, err := ch.client.Get(name, m.NoAck, func(d *shard.Delivery, remaining int) {
		keyAt := 1 + int(d.Route[0])
		ch.out.Lock()
		defer ch.out.Unlock()
		if room != nil {
			ch.keep(room, len(d.Body))
		}
		ch.traffic.CountDelivery(false, m.NoAck, d.Redelivered)
		ch.lastTag++
		if !m.NoAck {
			ch.track(d, false)
		}
		ch.out.answer(ch.id, &amqpwire.BasicGetOk{
			DeliveryTag: ch.lastTag, Redelivered: d.Redelivered, MessageCount: count(remaining),
			Exchange: string(d.Route[1:keyAt]), RoutingKey: string(d.Route[keyAt+1:]),
		}, withDeliveryCount(d.Properties, d.Earlier), d.Body, ch.frameMax, true)
	})
	if !found {
		room.Release()
	}
	if found || err != nil {
		return nil, refusal.Naming("basic.get", err)
	}
	ch.out.Lock()
	defer ch.out.Unlock()
	ch.traffic[counters.GetEmpty]++
	return &amqpwire.BasicGetEmpty{}, nil
}
