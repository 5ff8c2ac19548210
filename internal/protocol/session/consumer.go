package session

import (
	"cmp"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/protocol/sockio"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A Sink is a protocol's consumer. It embeds a [Consumer], which supplies every method but Deliver and the two below.
// Deliver takes the output lock, calls [Consumer.Accept], and if that agrees appends the message to the output.
type Sink interface {
	shard.Sink
	shard.CreditLimited
	// AppendStarted and AppendCancelled tell the client that the subscription has begun, and that its queue
	// was deleted. The output lock is held.
	AppendStarted()
	AppendCancelled()

	consumer() *Consumer
}

// A Consumer is what every protocol's consumer has in common. The protocol sets the exported fields before it subscribes.
type Consumer struct {
	Name      string // no other consumer of its Deliveries has it
	Queue     string
	Arguments fieldtable.Table // only shown to operators

	deliveries  *Deliveries
	out         *sockio.Output
	sink        Sink
	autoAck     bool
	unsubscribe func() error

	// Guarded by the output lock.
	handle *shard.Consumer // nil if it takes direct replies
	waiter sockio.Waiter
}

func (c *Consumer) consumer() *Consumer { return c }

func (d *Deliveries) adopt(sink Sink, autoAck bool) *Consumer {
	c := sink.consumer()
	c.deliveries, c.out, c.sink, c.autoAck = d, d.session.out, sink, autoAck
	return c
}

// Subscribe starts a consumer of its queue.
func (d *Deliveries) Subscribe(sink Sink, subscription shard.Subscription) (err error) {
	c := d.adopt(sink, subscription.AutoAck)
	c.unsubscribe, err = d.session.Client().Consume(c.Queue, subscription, sink)
	return err
}

// Cancel ends the consumer with a name, if there is one. Nothing is delivered to it afterwards, but what it
// has not settled stays unsettled.
func (d *Deliveries) Cancel(name string) error {
	c := d.find(name)
	if c == nil {
		return nil
	}
	err := c.unsubscribe()
	c.out.Lock()
	defer c.out.Unlock()
	c.leaveLocked()
	return err
}

// HasConsumer reports whether a name is taken.
func (d *Deliveries) HasConsumer(name string) bool { return d.find(name) != nil }

func (d *Deliveries) find(name string) *Consumer {
	d.session.out.Lock()
	defer d.session.out.Unlock()
	return d.consumers[name]
}

// ConsumerCount includes a consumer of direct replies.
func (d *Deliveries) ConsumerCount() int { return len(d.listConsumers()) }

func (d *Deliveries) listConsumers() []*Consumer {
	d.session.out.Lock()
	defer d.session.out.Unlock()
	return slices.Collect(maps.Values(d.consumers))
}

// queueConsumers is listConsumers without a consumer of direct replies.
func (d *Deliveries) queueConsumers() []*Consumer {
	return slices.DeleteFunc(d.listConsumers(), func(c *Consumer) bool { return c.handle == nil })
}

// describeConsumers lists the consumers of queues, sorted by name. Any goroutine may call it, without the output lock.
func (d *Deliveries) describeConsumers() (described []connections.Consumer) {
	for _, c := range d.queueConsumers() {
		one := c.describe()
		one.Active, one.RemoteToken = c.handle.Active()
		described = append(described, one)
	}
	slices.SortFunc(described, func(a, b connections.Consumer) int { return cmp.Compare(a.Tag, b.Tag) })
	return described
}

// describe has what never changes about a consumer of a queue.
func (c *Consumer) describe() connections.Consumer {
	h := c.handle
	return connections.Consumer{
		Tag: c.Name, Queue: c.Queue, AutoAck: h.AutoAck, Exclusive: h.Exclusive, Prefetch: h.Prefetch, Timeout: h.Timeout, Arguments: c.Arguments,
	}
}

// Accept returns the tag of a delivery that is about to be appended to the output. If there is no room or no credit
// for it, it returns zero, and the consumer is resumed when there is. The output lock must be held.
func (c *Consumer) Accept(m *shard.Delivery) (tag uint64) {
	if c.mustWaitLocked() {
		c.waitLocked()
		return 0
	}
	if s := c.deliveries.session; len(m.Body) >= bufferquota.Bulk && !s.reserveLocked(len(m.Body)) {
		s.large.waiting.Join(&c.waiter)
		return 0
	}
	return c.deliveries.recordLocked(m, true, c.autoAck)
}

// mustWaitLocked is apart from waitLocked so that the compiler inlines it.
func (c *Consumer) mustWaitLocked() bool {
	return c.deliveries.ending || c.out.Full() || !c.autoAck && c.deliveries.credit.exhausted()
}

// waitLocked has the consumer resumed when there is room in the output, or else when there is credit.
func (c *Consumer) waitLocked() {
	switch {
	case c.deliveries.ending:
	case c.out.Full():
		c.out.Stalled.Join(&c.waiter)
		c.out.Flush()
	default:
		c.deliveries.credit.waiting.Join(&c.waiter)
	}
}

// Started implements [shard.Sink].
func (c *Consumer) Started(handle *shard.Consumer) {
	d := c.deliveries
	c.out.Lock()
	defer c.out.Unlock()
	if d.consumers == nil {
		d.consumers = map[string]*Consumer{}
	}
	d.consumers[c.Name], c.handle, c.waiter.Consumer = c, handle, handle
	c.sink.AppendStarted()
	c.announceLocked(true)
}

// Ready implements [shard.Sink].
func (c *Consumer) Ready() bool {
	c.out.Lock()
	defer c.out.Unlock()
	if c.mustWaitLocked() {
		c.waitLocked()
		return false
	}
	return true
}

// Cancelled implements [shard.Sink].
func (c *Consumer) Cancelled() {
	c.out.Lock()
	defer c.out.Unlock()
	c.leaveLocked()
	c.sink.AppendCancelled()
}

// Flush implements [shard.Sink].
func (c *Consumer) Flush() {
	c.out.Lock()
	defer c.out.Unlock()
	c.out.Flush()
}

func (c *Consumer) announceLocked(created bool) {
	if d := c.deliveries; c.handle != nil {
		d.session.Client().AnnounceConsumer(created, d.number, c.describe())
	}
}

func (c *Consumer) leaveLocked() {
	if c.deliveries.consumers[c.Name] == c { // its queue's deletion may have come first
		c.announceLocked(false)
	}
	delete(c.deliveries.consumers, c.Name)
	c.waiter.Leave()
}
