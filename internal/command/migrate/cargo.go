package migrate

import (
	"cmp"
	"context"
	"fmt"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
)

const deliveryCount = "x-delivery-count"

const errFull = obstacle("it is full here, and would drop its oldest: consume some, or raise its limit")

// A cargo is deliveries on their way to the node. Once one has failed no later one is sent, since it
// would overtake. They go back to the source instead, but for those that it would drop: see rescue.
type cargo struct {
	*migration
	queue *queue
	state apitypes.Load // as the node last gave it

	items []*item // in the order of their delivery, since the last acks
	sent  int     // how many of them a flush has dealt with
	bytes int     // of the others
	err   error
}

type item struct {
	message.Portable
	tag  uint64
	last bool // the source will not deliver it again
	safe bool // the node has it, or a file
}

func (c *cargo) add(ctx context.Context, d *delivery) {
	i, limit := &item{Portable: d.Portable, tag: d.Tag}, c.queue.deliveryLimit
	earlier := int64(0)
	if d.Redelivered && c.queue.counted() {
		earlier = limit // unless it says
		if new(message.Properties).Parse(i.Properties) == nil {
			count, _ := message.Headers(i.Properties).Get(deliveryCount)
			earlier, _ = count.Int()
			i.Properties = message.WithoutHeader(i.Properties, deliveryCount)
		}
	}
	i.last = limit != unlimited && earlier >= limit
	c.addItem(ctx, i)
}

func (c *cargo) addItem(ctx context.Context, i *item) {
	problem := i.Check()
	if problem == nil && len(i.Body) > c.state.MaxMessageSize {
		problem = fmt.Errorf("it has %d bytes, and usagi takes %d", len(i.Body), c.state.MaxMessageSize)
	}
	if problem != nil {
		c.flush(ctx)
		c.err = cmp.Or[error](c.err, obstacle("the next message cannot come: "+problem.Error()))
	}
	c.items, c.bytes = append(c.items, i), c.bytes+i.Size()
	if c.bytes >= message.LoadBytes {
		c.flush(ctx)
	}
}

func (c *cargo) flush(ctx context.Context) {
	items := c.items[c.sent:]
	c.sent, c.bytes = len(c.items), 0
	if c.err != nil || len(items) == 0 {
		return
	}
	shares, stop := c.share(ctx, items)
	for _, s := range shares {
		if c.err == nil {
			c.err = c.send(ctx, s)
		}
	}
	c.err = cmp.Or(c.err, stop)
}

func (c *cargo) send(ctx context.Context, s share) error {
	state, err := c.load(ctx, c.queue.Vhost, s.queue, loadOf(s.items))
	if err == nil {
		for _, i := range s.items[:state.Loaded] {
			i.Portable, i.safe = message.Portable{}, true
		}
		c.advance(c.queue, state.Loaded)
		if state.Loaded < len(s.items) {
			err = errFull
		}
		if s.queue == c.queue.Name {
			c.state = state
		} else {
			c.queue.Rehashed += state.Loaded
		}
	}
	if s.queue != c.queue.Name {
		return aboutSibling(s.queue, err)
	}
	return err
}

func loadOf(items []*item) (load []byte) {
	for _, i := range items {
		load = i.AppendTo(load)
	}
	return load
}

// ack has the source forget those that are safe. The others go back when the channel is closed.
func (c *cargo) ack(l *link) error {
	items := c.items
	c.items, c.sent = nil, 0
	var upTo uint64
	for ; len(items) > 0 && items[0].safe; items = items[1:] {
		upTo = items[0].tag
	}
	var others []amqpwire.Method
	for _, i := range items {
		if i.safe {
			others = append(others, &amqpwire.BasicAck{DeliveryTag: i.tag})
		}
	}
	if err := l.ack(upTo); err != nil || others == nil || !l.ChannelIsOpen() {
		return err
	}
	return l.Send(others...)
}
