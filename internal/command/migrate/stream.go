package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

const (
	streamOffset = "x-stream-offset"
	// emptyAfter is how long a stream that is counted as empty has to show that it is not. RabbitMQ's count lags.
	emptyAfter = time.Second
)

// copy goes on from where the node says that it was, as far as the stream reaches when it begins.
func (m *migration) copy(ctx context.Context, l *link, q *queue) error {
	state, err := m.open(ctx, q, q.Name)
	if err != nil {
		return err
	}
	counted := q.Left
	end, err := l.measure(q, state.CopiedBelow)
	m.progress.Total += q.Left - counted
	if err != nil || end <= state.CopiedBelow {
		q.copied = end > 0
		return err
	}
	m.warn(q.String(), state)
	if _, err := l.subscribe(q.Name, m.Batch, fieldtable.Table{}.With(streamOffset, fieldtable.Int64(int64(state.CopiedBelow)))); err != nil {
		return err
	}
	c := streamCargo{cargo: cargo{migration: m, queue: q, state: state}}
	for c.next < end && err == nil {
		for n := 0; n < m.Batch && c.next < end && err == nil && c.err == nil; n++ {
			var d *delivery
			d, err = l.receive(patience)
			if err == nil {
				err = c.add(ctx, d)
			}
		}
		c.flush(ctx)
		err = cmp.Or(err, c.err, c.ack(l), context.Cause(ctx))
	}
	if err != nil {
		return err
	}
	if q.maxBytes != unlimited && c.copiedBytes > q.maxBytes {
		m.notes.add("Streams had more than their max-length-bytes, as RabbitMQ lets them. Here they lose their oldest, so let consumers catch up there",
			fmt.Sprintf("%s: %d bytes, with a limit of %d", q, c.copiedBytes, q.maxBytes))
	}
	q.Left, q.copied = 0, true
	return l.CloseChannel()
}

// A streamCargo notes where offsets here part from the source's. RabbitMQ spends some on records of its
// own, as a rule one in each segment, while a stream here has no gaps.
type streamCargo struct {
	cargo
	first, next uint64 // the offsets that have been added since the last flush, which have no gap
	shift       int64
	copiedBytes int64 // of bodies
}

func (c *streamCargo) add(ctx context.Context, d *delivery) error {
	if err := takeOffset(d); err != nil {
		return err
	}
	if d.Offset != c.next {
		c.flush(ctx)
		c.first = d.Offset
	}
	c.next, c.copiedBytes = d.Offset+1, c.copiedBytes+int64(len(d.Body))
	c.cargo.add(ctx, d)
	return nil
}

func (c *streamCargo) flush(ctx context.Context) {
	c.cargo.flush(ctx)
	if shift := int64(c.state.NextOffset - c.state.CopiedBelow); c.first < min(c.next, c.state.CopiedBelow) && shift != c.shift {
		c.notes.add("Offsets here differ from the source's, so consumers must adjust those that they have stored",
			fmt.Sprintf("%s: by %+d from offset %d there", c.queue, shift, c.first))
		c.shift = shift
	}
	c.first = c.next
}

// countUncopied leaves out of a stream's count what the node has already.
func (m *migration) countUncopied(ctx context.Context, l *link, q *queue) error {
	state, err := m.load(ctx, q.Vhost, q.Name, nil)
	if err == nil || isObstacle(err) { // in a dry run it may not be here yet
		_, err = l.measure(q, state.CopiedBelow)
	}
	return err
}

// takeOffset moves the offset out of the headers, where the source has put it.
func takeOffset(d *delivery) error {
	if err := d.Check(); err != nil {
		return obstacle("the next message cannot come: " + err.Error())
	}
	value, _ := message.Headers(d.Properties).Get(streamOffset)
	offset, given := value.Int()
	if !given {
		return obstacle("the source gives no offsets")
	}
	d.Offset, d.Properties = uint64(offset), message.WithoutHeader(d.Properties, streamOffset)
	return nil
}

// measure gives the offset after a stream's last message, or zero if it has none, and counts those from an
// offset on. RabbitMQ's "last" is a whole chunk, all of which it sends before it answers a cancel.
func (l *link) measure(q *queue, from uint64) (end uint64, _ error) {
	tag, err := l.subscribe(q.Name, math.MaxUint16, fieldtable.Table{}.With(streamOffset, fieldtable.Text("last")))
	if err != nil {
		return 0, err
	}
	wait := emptyAfter
	if q.Left > 0 {
		wait = listedWithin // but retention may have just emptied it
	}
	var fault error
	note := func(d *delivery) {
		fault = cmp.Or(fault, takeOffset(d))
		end = d.Offset + 1
	}
	if d, err := l.receive(wait); err == nil {
		note(d)
	} else if !errors.Is(err, amqpclient.ErrSilent) {
		return 0, err
	}
	if err := l.cancel(tag, note); err != nil || fault != nil {
		return 0, cmp.Or(err, fault)
	}
	switch {
	case end == 0 && q.Left > 0:
		return 0, obstacle("the source counts messages in it, but sends none")
	case end > 0 && end < from:
		return 0, obstacle("it is shorter there than what has been copied, so it was made anew: delete it here to copy it again")
	case end > 0:
		q.Left = int(min(end-from, cmp.Or(uint64(q.Left), end)))
	}
	return end, l.CloseChannel()
}
