package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/usagi-mq/usagi/internal/answer"
	"github.com/usagi-mq/usagi/internal/message"
)

const deliveryCount = "x-delivery-count"

const errFull = obstacle("it is full here, and would drop its oldest: consume some, or raise its limit")

// A cargo is deliveries on their way to the node. Once one has failed no later one is sent, since it
// would overtake. They go back to the source instead, but for those that it would drop: see rescue.
type cargo struct {
	*migration
	queue *queue
	state answer.Load // as the node last gave it

	body   []byte
	items  []item
	landed uint64 // the tag of the last delivery that the node has
	err    error
}

type item struct {
	tag        uint64
	start, end int  // in the body
	last       bool // the source will not deliver it again
}

func (c *cargo) add(ctx context.Context, d *delivery) {
	problem, earlier := d.Check(), int64(0)
	if problem == nil && d.Redelivered && c.queue.counted() {
		count, _ := message.Headers(d.Properties).Get(deliveryCount)
		earlier, _ = count.Int()
		d.Properties = message.WithoutHeader(d.Properties, deliveryCount)
	}
	if problem == nil && len(d.Body) > c.state.MaxMessageSize {
		problem = fmt.Errorf("it has %d bytes, and max_message_size is %d here", len(d.Body), c.state.MaxMessageSize)
	}
	if problem != nil && c.err == nil {
		c.flush(ctx)
		c.err = cmp.Or[error](c.err, obstacle("the next message cannot come: "+problem.Error()))
	}
	last := c.queue.deliveryLimit >= 0 && earlier >= c.queue.deliveryLimit
	if c.err != nil && !last {
		return
	}
	start := len(c.body)
	c.body = d.AppendTo(c.body)
	if c.items = append(c.items, item{d.Tag, start, len(c.body), last}); len(c.body) >= message.LoadBytes {
		c.flush(ctx)
	}
}

func (c *cargo) flush(ctx context.Context) {
	rest := c.items
	if c.err == nil && len(rest) > 0 {
		var state answer.Load
		if state, c.err = c.load(ctx, c.queue, c.body); c.err == nil {
			if c.state = state; state.Loaded > 0 {
				c.landed, rest = rest[state.Loaded-1].tag, rest[state.Loaded:]
				c.advance(c.queue, state.Loaded)
			}
			if len(rest) > 0 {
				c.err = errFull
			}
		}
	}
	c.rescue(rest)
	c.body, c.items = nil, nil // a call that has failed may still be reading the body
}

// rescue writes to a file the messages that the node has not taken, and that have had their last delivery.
func (c *cargo) rescue(items []item) {
	var load []byte
	n := 0
	for _, i := range items {
		if i.last {
			load, n = append(load, c.body[i.start:i.end]...), n+1
		}
	}
	if n == 0 {
		return
	}
	saved, err := os.CreateTemp(cmp.Or(c.RescueDir, "."), "usagi-migrate-*.load")
	if err == nil {
		_, err = saved.Write(load)
		err = errors.Join(err, saved.Sync(), saved.Close())
	}
	const what = "Messages that could not come here had reached their delivery limit, so the source dead-letters or drops them"
	if err != nil {
		c.notes.add(what+". They could not be saved", fmt.Sprintf("%d of %s: %v", n, c.queue, err))
	} else {
		c.notes.add(what+". They are saved, and docs/migrating.md says how to load them", fmt.Sprintf("%d of %s, in %s", n, c.queue, saved.Name()))
	}
}
