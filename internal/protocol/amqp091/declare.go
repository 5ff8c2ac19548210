package amqp091

import (
	"math"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func (ch *channel) declareExchange(m *amqpwire.ExchangeDeclare) error {
	return ch.client.DeclareExchange(catalog.ExchangeSpec{
		Name: m.Exchange, Type: m.Type, Arguments: m.Arguments,
		Passive: m.Passive, Durable: m.Durable, AutoDelete: m.AutoDelete, Internal: m.Internal,
	})
}

func exchangeBinding(source, destination, key string, arguments fieldtable.Table) catalog.Binding {
	return catalog.Binding{Source: source, Destination: destination, ToExchange: true, Key: key, Arguments: arguments}
}

func (ch *channel) declareQueue(m *amqpwire.QueueDeclare) (amqpwire.Method, error) {
	name, counts, err := ch.client.DeclareQueue(catalog.QueueSpec{
		Name: m.Queue, Arguments: m.Arguments,
		Passive: m.Passive, Durable: m.Durable, Exclusive: m.Exclusive, AutoDelete: m.AutoDelete,
	})
	if err != nil {
		return nil, err
	}
	ch.lastQueue = name
	return &amqpwire.QueueDeclareOk{Queue: name, MessageCount: count(counts.Ready), ConsumerCount: count(counts.Consumers)}, nil
}

// count fits a number into a field of 32 bits, which a backlog can outgrow.
func count(n int) uint32 { return uint32(min(uint64(n), math.MaxUint32)) }

// queueName lets an empty name stand for the queue last declared on the channel.
func (ch *channel) queueName(name string) (string, error) {
	switch {
	case name != "":
		return name, nil
	case ch.lastQueue != "":
		return ch.lastQueue, nil
	}
	return "", raise(amqpwire.NotFound, "no previously declared queue")
}

func (ch *channel) bindQueue(change func(catalog.Binding) error, exchange, queue, key string, arguments fieldtable.Table) error {
	name, err := ch.queueName(queue)
	if err != nil {
		return err
	}
	if queue == "" && key == "" {
		key = name
	}
	return change(catalog.Binding{Source: exchange, Destination: name, Key: key, Arguments: arguments})
}

func (ch *channel) purgeQueue(m *amqpwire.QueuePurge) (amqpwire.Method, error) {
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return nil, err
	}
	purged, err := ch.client.Purge(name)
	return &amqpwire.QueuePurgeOk{MessageCount: count(purged)}, refusal.Naming("queue.purge", err)
}

func (ch *channel) deleteQueue(m *amqpwire.QueueDelete) (amqpwire.Method, error) {
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return nil, err
	}
	deleted, err := ch.client.DeleteQueue(name, m.IfUnused, m.IfEmpty)
	return &amqpwire.QueueDeleteOk{MessageCount: count(deleted)}, err
}
