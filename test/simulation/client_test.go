package simulation

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/protocol/amqp091"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// An id is a message's publisher, which is one connection, and its number there.
type id struct{ publisher, number uint32 }

func (i id) String() string { return fmt.Sprint(i.publisher, ".", i.number) }

// body can be checked from the id alone. Now and then it is larger than a block.
func (i id) body() []byte {
	size := int(i.number * 37 % 300)
	if i.number%97 == 0 {
		size = 5000
	}
	head := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, i.publisher), i.number)
	return append(head, bytes.Repeat([]byte{byte(i.publisher + i.number)}, size)...)
}

func (m *machine) connect() *client {
	m.t.Helper()
	c, err := connect(m.server())
	m.must(err)
	return c
}

// defining wraps a request that AMQP does not have, as the HTTP API would.
func defining(b *broker.Broker, request func() error) error {
	if err := b.AwaitCatalog(); err != nil {
		return err
	}
	if err := request(); err != nil {
		return err
	}
	return b.AwaitPropagation()
}

// asOwner is for what only the HTTP API and Kafka's protocol can ask.
func asOwner(b *broker.Broker) (*broker.Client, error) {
	return b.Connect(catalog.Owner, broker.DefaultVhost, func() {})
}

// arguments are names and values in turn.
func arguments(pairs ...any) (table fieldtable.Table) {
	for i := 0; i < len(pairs); i += 2 {
		switch name := pairs[i].(string); value := pairs[i+1].(type) {
		case string:
			table = table.With(name, fieldtable.Text(value))
		case int:
			table = table.With(name, fieldtable.Int64(int64(value)))
		case bool:
			table = table.With(name, fieldtable.Bool(value))
		}
	}
	return table
}

func (c *client) declare(request amqpwire.QueueDeclare) (ready int, _ error) {
	c.send(&request)
	ok, err := c.reply()
	if err != nil {
		return 0, err
	}
	return int(ok.(*amqpwire.QueueDeclareOk).MessageCount), nil
}

func (c *client) count(queue string) (int, error) {
	return c.declare(amqpwire.QueueDeclare{Queue: queue, Passive: true})
}

func (c *client) bind(exchange, key, queue string) error {
	return c.call(&amqpwire.QueueBind{Exchange: exchange, RoutingKey: key, Queue: queue})
}

func (w *world) declare(name string, pairs ...any) {
	w.t.Helper()
	c := w.up()[0].connect()
	_, err := c.declare(amqpwire.QueueDeclare{Queue: name, Durable: true, Arguments: arguments(pairs...)})
	w.must(errors.Join(err, c.close()))
}

// publish buffers a persistent, mandatory message for the next flush. Outside a transaction it asks for a confirm.
func (c *client) publish(exchange, key string, i id, headers ...any) {
	properties := []byte{0x18, 0, 2, byte(i.number % 4)} // persistent, with a priority
	if len(headers) > 0 {
		properties = message.WithHeaders(properties, arguments(headers...))
	}
	c.publishContent(exchange, key, properties, i.body())
}

func (c *client) publishContent(exchange, key string, properties, body []byte) {
	if !c.transacted {
		if c.published == 0 {
			c.send(&amqpwire.ConfirmSelect{NoWait: true})
		}
		c.published++
	}
	c.send(&amqpwire.BasicPublish{Exchange: exchange, RoutingKey: key, Mandatory: true})
	c.unsent = amqpwire.AppendBody(amqpwire.AppendContentHeader(c.unsent, channel, len(body), properties), channel, body, amqp091.LargestFrame)
}

var (
	errUnrouted = errors.New("a message reached no queue")
	errRefused  = errors.New("a message was nacked")
)

// confirmed counts the publishes that have been confirmed, and fails if one was nacked or returned.
func (c *client) confirmed() (uint64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.returned > 0:
		return 0, errUnrouted
	case c.refused > 0:
		return 0, errRefused
	}
	return c.answered, nil
}

// confirm returns once all that the client has published is confirmed.
func (c *client) confirm() error {
	c.flush()
	for {
		failure := c.failure()
		if n, err := c.confirmed(); err != nil || n == c.published {
			return err
		}
		if failure != nil {
			return failure
		}
		select {
		case <-c.progress:
		case <-c.ended:
		}
	}
}

func (c *client) selectTransactions() error {
	err := c.call(&amqpwire.TxSelect{})
	c.transacted = err == nil
	return err
}

func (c *client) commit() error {
	if err := c.call(&amqpwire.TxCommit{}); err != nil {
		return err
	}
	_, err := c.confirmed()
	return err
}

// fill publishes so many messages of one publisher.
func (c *client) fill(queue string, publisher uint32, n int) (ids []id, _ error) {
	for number := range uint32(n) {
		ids = append(ids, id{publisher, number + 1})
		c.publish("", queue, ids[number])
		if number%20 == 19 {
			c.flush()
		}
	}
	return ids, c.confirm()
}

type delivery struct {
	id
	intact, redelivered bool
	offset, tag         uint64
	queue               string
}

func identify(body []byte) delivery {
	i := id{binary.BigEndian.Uint32(body), binary.BigEndian.Uint32(body[4:])}
	return delivery{id: i, intact: bytes.Equal(body, i.body())}
}

func newDelivery(m *amqpwire.BasicDeliver, properties, body []byte) delivery {
	d := identify(body)
	value, _ := message.Headers(properties).Get("x-stream-offset")
	offset, _ := value.Int()
	d.redelivered, d.offset, d.tag = m.Redelivered, uint64(offset), m.DeliveryTag
	return d
}

// An inbox has a consumer's deliveries, without a bound.
type inbox struct {
	queue  string
	cancel func() error

	mu        sync.Mutex
	got       []delivery
	cancelled bool
}

func (in *inbox) add(d delivery) {
	in.mu.Lock()
	defer in.mu.Unlock()
	d.queue = in.queue
	in.got = append(in.got, d)
}

func (in *inbox) noteCancelled() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.cancelled = true
}

// take returns what has come since it was last called.
func (in *inbox) take() (got []delivery, cancelled bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	got, in.got = in.got, nil
	return got, in.cancelled
}

// gather takes until nothing has come for a second.
func (in *inbox) gather() (all []delivery) {
	for {
		time.Sleep(time.Second)
		got, _ := in.take()
		all = append(all, got...)
		if len(got) == 0 {
			return all
		}
	}
}

func (c *client) consume(request amqpwire.BasicConsume, prefetch uint16) (*inbox, error) {
	in := &inbox{queue: request.Queue, cancel: func() error { return c.call(&amqpwire.BasicCancel{ConsumerTag: request.ConsumerTag}) }}
	c.mu.Lock()
	request.ConsumerTag = fmt.Sprint("consumer ", len(c.inboxes))
	c.inboxes[request.ConsumerTag] = in
	c.mu.Unlock()
	if err := c.call(&amqpwire.BasicQos{PrefetchCount: prefetch}); err != nil {
		return nil, err
	}
	return in, c.call(&request)
}

// subscribe starts a consumer that acks by hand, with no prefetch limit.
func (c *client) subscribe(queue string) (*inbox, error) {
	return c.consume(amqpwire.BasicConsume{Queue: queue}, 0)
}

func fromOffset(stream string, offset int) amqpwire.BasicConsume {
	return amqpwire.BasicConsume{Queue: stream, Arguments: arguments("x-stream-offset", offset)}
}

// The ways to settle a delivery.
func ack(tag uint64) amqpwire.Method  { return &amqpwire.BasicAck{DeliveryTag: tag} }
func nack(tag uint64) amqpwire.Method { return &amqpwire.BasicNack{DeliveryTag: tag, Requeue: true} }
func reject(tag uint64) amqpwire.Method {
	return &amqpwire.BasicReject{DeliveryTag: tag, Requeue: true}
}

func (c *client) settle(got []delivery, how func(tag uint64) amqpwire.Method) {
	for _, d := range got {
		c.send(how(d.tag))
	}
	c.flush()
}

// takeAll empties some queues at once, or reads whole streams.
func (c *client) takeAll(queues ...string) (map[string][]delivery, error) {
	inboxes, got := map[string]*inbox{}, map[string][]delivery{}
	for _, queue := range queues {
		request := amqpwire.BasicConsume{Queue: queue, NoAck: true}
		if q := c.broker.Catalog().Queue(broker.DefaultVhost, queue); q != nil && q.Type() == catalog.Stream {
			request = fromOffset(queue, 0)
		}
		in, err := c.consume(request, math.MaxUint16)
		if err != nil {
			return nil, err
		}
		inboxes[queue] = in
	}
	for more := true; more; {
		time.Sleep(time.Second)
		more = false
		for queue, in := range inboxes {
			came, _ := in.take()
			got[queue], more = append(got[queue], came...), more || len(came) > 0
		}
	}
	return got, c.close()
}

// drain empties a queue, or reads a whole stream, through some node.
func (w *world) drain(queue string) []delivery {
	w.t.Helper()
	got, err := w.other().connect().takeAll(queue)
	w.must(err)
	return got[queue]
}

func idsOf(got []delivery) (ids []id) {
	for _, d := range got {
		ids = append(ids, d.id)
	}
	return ids
}
