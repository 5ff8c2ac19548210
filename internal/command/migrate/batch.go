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

const errFull = queueError("it is full here, and would drop its oldest: consume some, or raise its limit")

// A batch is deliveries on their way to the node. Once one has failed no later one is sent, since it would overtake.
// They are requeued at the source instead, except those that it would then drop: see saveStranded.
type batch struct {
	*migration
	queue *queue
	state apitypes.Load // as the node last reported it

	items []*item // in the order of their delivery, since the last acks
	sent  int     // how many of them a flush has dealt with
	bytes int     // of the others
	err   error
}

type item struct {
	message.Portable
	tag          uint64
	lastDelivery bool // the source will not deliver it again
	stored       bool // it is on disk, in the node or in a file
}

func (b *batch) add(ctx context.Context, d *delivery) {
	i, limit := &item{Portable: d.Portable, tag: d.Tag}, b.queue.deliveryLimit
	earlier := int64(0)
	if d.Redelivered && b.queue.countsDeliveries() {
		earlier = limit // unless its header says otherwise
		if new(message.Properties).Parse(i.Properties) == nil {
			count, _ := message.Headers(i.Properties).Get(deliveryCount)
			earlier, _ = count.Int()
			i.Properties = message.WithoutHeader(i.Properties, deliveryCount)
		}
	}
	i.lastDelivery = limit != unlimited && earlier >= limit
	b.addItem(ctx, i)
}

func (b *batch) addItem(ctx context.Context, i *item) {
	problem := i.Check()
	if problem == nil && len(i.Body) > b.state.MaxMessageSize {
		problem = fmt.Errorf("it has %d bytes, and usagi takes %d", len(i.Body), b.state.MaxMessageSize)
	}
	if problem != nil {
		b.flush(ctx)
		b.err = cmp.Or[error](b.err, queueError("the next message cannot come: "+problem.Error()))
	}
	b.items, b.bytes = append(b.items, i), b.bytes+i.Size()
	if b.bytes >= message.LoadBytes {
		b.flush(ctx)
	}
}

func (b *batch) flush(ctx context.Context) {
	items := b.items[b.sent:]
	b.sent, b.bytes = len(b.items), 0
	if b.err != nil || len(items) == 0 {
		return
	}
	parts, stop := b.splitByQueue(ctx, items)
	for _, p := range parts {
		if b.err == nil {
			b.err = b.send(ctx, p)
		}
	}
	b.err = cmp.Or(b.err, stop)
}

func (b *batch) send(ctx context.Context, p part) error {
	state, err := b.load(ctx, b.queue.Vhost, p.queue, loadOf(p.items))
	if err == nil {
		for _, i := range p.items[:state.Loaded] {
			i.Portable, i.stored = message.Portable{}, true
		}
		b.advance(b.queue, state.Loaded)
		if state.Loaded < len(p.items) {
			err = errFull
		}
		if p.queue == b.queue.Name {
			b.state = state
		} else {
			b.queue.Rehashed += state.Loaded
		}
	}
	if p.queue != b.queue.Name {
		return aboutOtherQueue(p.queue, err)
	}
	return err
}

func loadOf(items []*item) (load []byte) {
	for _, i := range items {
		load = i.AppendTo(load)
	}
	return load
}

// ack acknowledges the items that are stored. The others are requeued when the channel is closed.
func (b *batch) ack(conn *connection) error {
	items := b.items
	b.items, b.sent = nil, 0
	var upTo uint64
	for ; len(items) > 0 && items[0].stored; items = items[1:] {
		upTo = items[0].tag
	}
	var others []amqpwire.Method
	for _, i := range items {
		if i.stored {
			others = append(others, &amqpwire.BasicAck{DeliveryTag: i.tag})
		}
	}
	if err := conn.ack(upTo); err != nil || others == nil || !conn.ChannelIsOpen() {
		return err
	}
	return conn.Send(others...)
}
