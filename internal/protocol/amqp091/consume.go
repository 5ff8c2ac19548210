package amqp091

import (
	"bytes"
	"crypto/rand"
	"time"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/protocol/session"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

func (ch *channel) consume(m *amqpwire.BasicConsume) error {
	if argument, given := m.Arguments.Get(apitypes.SurveyArgument); given {
		return ch.survey(m, argument)
	}
	c := &consumer{channel: ch, noWait: m.NoWait}
	c.Name = m.ConsumerTag
	if c.Name == "" {
		c.Name = "amq.ctag-" + rand.Text()
	}
	if ch.deliveries.HasConsumer(c.Name) {
		return raise(amqpwire.NotAllowed, "attempt to reuse consumer tag '%s'", c.Name)
	}
	if limit := ch.server.options.ConsumerMax; limit > 0 && ch.deliveries.ConsumerCount() >= limit {
		return raise(amqpwire.NotAllowed, "reached maximum (%d) of consumers per channel", limit)
	}
	if m.Queue == broker.ReplyQueue {
		return ch.consumeReplies(c, m.NoAck)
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
	c.Queue, c.Arguments = name, bytes.Clone(m.Arguments)
	return ch.deliveries.Subscribe(c, subscription)
}

func (ch *channel) invalidArgument(queue, name string, value fieldtable.Value, allowed string) error {
	return raise(amqpwire.PreconditionFailed, "invalid arg '%s' for queue '%s' in vhost '%s': got '%.32s' (type %s), but it must be %s",
		name, queue, ch.client.Vhost(), value, value.TypeName(), allowed)
}

func (ch *channel) consumeReplies(c *consumer, autoAck bool) error {
	if !autoAck {
		return raise(amqpwire.PreconditionFailed, "reply consumer cannot acknowledge")
	}
	if ch.deliveries.ReplyAddress() != "" {
		return raise(amqpwire.PreconditionFailed, "reply consumer already set")
	}
	ch.deliveries.SubscribeToReplies(c, func(d shard.Delivery, tag uint64) { c.appendDelivery(&d, tag) })
	return nil
}

func (ch *channel) qos(m *amqpwire.BasicQos) error {
	if m.PrefetchSize != 0 {
		return raise(amqpwire.NotImplemented, "prefetch_size!=0 (%d)", m.PrefetchSize)
	}
	if m.Global {
		ch.deliveries.SetLimit(int(m.PrefetchCount))
		return nil
	}
	ch.deliveries.SetLimit(0) // as in RabbitMQ
	ch.out.Lock()
	defer ch.out.Unlock()
	ch.prefetch = int(m.PrefetchCount)
	return nil
}

func (c *connection) Forbidden(d *session.Deliveries, refused error) error {
	return c.channels[d.Number()].fail(imposed(refused))
}

// get returns get-empty, or nothing if it has sent a message.
func (ch *channel) get(m *amqpwire.BasicGet) (amqpwire.Method, error) {
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return nil, err
	}
	if found, err := ch.deliveries.Get(name, m.NoAck, ch); found || err != nil {
		return nil, refusal.Naming("basic.get", err)
	}
	return &amqpwire.BasicGetEmpty{}, nil
}

func (ch *channel) AppendGot(d *shard.Delivery, tag uint64, remaining int) {
	keyAt := 1 + int(d.Route[0])
	ch.appendMethod(ch.id, &amqpwire.BasicGetOk{
		DeliveryTag: tag, Redelivered: d.Redelivered, MessageCount: count(remaining),
		Exchange: string(d.Route[1:keyAt]), RoutingKey: string(d.Route[keyAt+1:]),
	})
	ch.appendReplyContent(withDeliveryCount(d.Properties, d.Earlier), d.Body, true)
}
