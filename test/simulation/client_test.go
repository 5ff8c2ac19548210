package simulation

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/message"
	"github.com/usagi-mq/usagi/internal/shard"
	"github.com/usagi-mq/usagi/internal/wire"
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

// A client drives a node as a door would.
type client struct {
	*broker.Client
	broker *broker.Broker
	batch  broker.Batch
}

var errUnrouted = errors.New("the message reached no queue")

func connect(b *broker.Broker) (*client, error) {
	if b == nil {
		return nil, shard.ErrStopped
	}
	c, err := b.Connect(broker.DefaultUser, broker.DefaultVhost, func() {})
	return &client{Client: c, broker: b}, err
}

func (m *machine) connect() *client {
	c, err := connect(m.broker())
	m.must(err)
	return c
}

// defining wraps a request that depends on definitions.
func (c *client) defining(request func() error) error {
	if err := c.broker.Current(); err != nil {
		return err
	}
	if err := request(); err != nil {
		return err
	}
	return c.broker.Settled()
}

// arguments are names and values in turn.
func arguments(pairs ...any) (table wire.Table) {
	for i := 0; i < len(pairs); i += 2 {
		switch name := pairs[i].(string); value := pairs[i+1].(type) {
		case string:
			table = table.With(name, wire.Text(value))
		case int:
			table = table.With(name, wire.Int64(int64(value)))
		case bool:
			table = table.With(name, wire.Bool(value))
		}
	}
	return table
}

func (c *client) declare(spec catalog.QueueSpec) (counts shard.Counts, err error) {
	return counts, c.defining(func() error {
		_, counts, err = c.DeclareQueue(spec)
		return err
	})
}

func (w *world) declare(name string, pairs ...any) {
	w.t.Helper()
	_, err := w.up()[0].connect().declare(catalog.QueueSpec{Name: name, Durable: true, Arguments: arguments(pairs...)})
	w.must(err)
}

// publish adds a message to the batch, once no alarm forbids that.
func (c *client) publish(exchange, key string, i id, headers ...any) error {
	for c.broker.CheckLease() != nil || c.broker.Alarm() != nil {
		if closed(c.broker.Done()) {
			return shard.ErrStopped
		}
		time.Sleep(5 * time.Millisecond)
	}
	properties := []byte{0x18, 0, 2, byte(i.number % 4)} // persistent, with a priority
	m := message.Message{Exchange: []byte(exchange), Key: []byte(key), Properties: properties, Body: i.body()}
	if len(headers) > 0 {
		m.Properties = message.WithHeaders(m.Properties, arguments(headers...))
	}
	var parsed message.Properties
	if err := parsed.Parse(m.Properties); err != nil {
		return err
	}
	routed, err := c.Publish(&c.batch, &m, &parsed, uint64(i.number))
	if err == nil && !routed {
		return errUnrouted
	}
	return err
}

// confirm returns once all that the client has published is confirmed.
func (c *client) confirm() error {
	_, refused := c.Submit(&c.batch)
	c.Throttle(c.broker.Done())
	err := c.Await()
	if refused = append(refused, c.Refused()...); err == nil && len(refused) > 0 {
		return fmt.Errorf("messages %v were refused", refused)
	}
	return err
}

// fill publishes so many messages of one publisher.
func (c *client) fill(queue string, publisher uint32, n int) (ids []id, _ error) {
	for number := range uint32(n) {
		ids = append(ids, id{publisher, number + 1})
		if err := c.publish("", queue, ids[number]); err != nil {
			return nil, err
		}
		if number%20 == 19 {
			c.Submit(&c.batch)
			c.Throttle(c.broker.Done())
		}
	}
	return ids, c.confirm()
}

type delivery struct {
	id
	intact, redelivered bool
	offset              uint64
	receipt             shard.Receipt
}

// An inbox is a consumer's sink, without a bound.
type inbox struct {
	cancel func() error

	mu        sync.Mutex
	got       []delivery
	cancelled bool
}

func (*inbox) Started(*shard.Consumer) {}
func (*inbox) Ready() bool             { return true }
func (*inbox) Flush()                  {}

func (in *inbox) Cancelled() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.cancelled = true
}

func (in *inbox) Deliver(d *shard.Delivery) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	i := id{binary.BigEndian.Uint32(d.Body), binary.BigEndian.Uint32(d.Body[4:])}
	in.got = append(in.got, delivery{i, bytes.Equal(d.Body, i.body()), d.Redelivered, d.Offset, d.Receipt})
	return true
}

// take gives what has come since it was last called.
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
		if all = append(all, got...); len(got) == 0 {
			return all
		}
	}
}

var anything shard.Subscription

func (c *client) subscribe(queue string, subscription shard.Subscription) (in *inbox, err error) {
	in = new(inbox)
	if err = c.broker.Current(); err == nil {
		in.cancel, err = c.Consume(queue, subscription, in)
	}
	return in, err
}

func (c *client) settle(got []delivery, outcome shard.Outcome) {
	for _, d := range got {
		c.Settle(&c.batch, d.receipt, outcome)
	}
	c.Submit(&c.batch)
}

// drain empties a queue, or reads a whole stream, through some node.
func (w *world) drain(queue string) []delivery {
	w.t.Helper()
	in, err := pick(w, w.up()).connect().subscribe(queue, shard.Subscription{AutoAck: true, Cursor: &shard.Cursor{Start: shard.AtOffset}})
	w.must(err)
	got := in.gather()
	w.must(in.cancel())
	return got
}

func idsOf(got []delivery) (ids []id) {
	for _, d := range got {
		ids = append(ids, d.id)
	}
	return ids
}
