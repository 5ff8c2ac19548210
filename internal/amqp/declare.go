package amqp

import (
	"math"

	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/wire"
)

func (ch *channel) declareExchange(m *wire.ExchangeDeclare) error {
	return ch.client.DeclareExchange(catalog.ExchangeSpec{
		Name: m.Exchange, Type: m.Type, Arguments: m.Arguments,
		Passive: m.Passive, Durable: m.Durable, AutoDelete: m.AutoDelete, Internal: m.Internal,
	})
}

func exchangeBinding(source, destination, key string, arguments wire.Table) catalog.Binding {
	return catalog.Binding{Source: source, Destination: destination, ToExchange: true, Key: key, Arguments: arguments}
}

func (ch *channel) declareQueue(m *wire.QueueDeclare) (wire.Method, error) {
	name, counts, err := ch.client.DeclareQueue(catalog.QueueSpec{
		Name: m.Queue, Arguments: m.Arguments,
		Passive: m.Passive, Durable: m.Durable, Exclusive: m.Exclusive, AutoDelete: m.AutoDelete,
	})
	if err != nil {
		return nil, err
	}
	ch.lastQueue = name
	return &wire.QueueDeclareOk{Queue: name, MessageCount: count(counts.Ready), ConsumerCount: count(counts.Consumers)}, nil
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
	return "", raise(wire.NotFound, "no previously declared queue")
}

func (ch *channel) bindQueue(change func(catalog.Binding) error, exchange, queue, key string, arguments wire.Table) error {
	name, err := ch.queueName(queue)
	if err != nil {
		return err
	}
	if queue == "" && key == "" {
		key = name
	}
	return change(catalog.Binding{Source: exchange, Destination: name, Key: key, Arguments: arguments})
}

func (ch *channel) purgeQueue(m *wire.QueuePurge) (wire.Method, error) {
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return nil, err
	}
	purged, err := ch.client.Purge(name)
	return &wire.QueuePurgeOk{MessageCount: count(purged)}, err
}

func (ch *channel) deleteQueue(m *wire.QueueDelete) (wire.Method, error) {
	name, err := ch.queueName(m.Queue)
	if err != nil {
		return nil, err
	}
	deleted, err := ch.client.DeleteQueue(name, m.IfUnused, m.IfEmpty)
	return &wire.QueueDeleteOk{MessageCount: count(deleted)}, err
}
