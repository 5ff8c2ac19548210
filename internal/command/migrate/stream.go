package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

// emptyAfter is how long a stream that is counted as empty has to show that it is not. RabbitMQ's count lags.
const emptyAfter = time.Second

// copyStream copies from where the node says that the last run stopped, to where the stream ends when the copy begins.
func (m *migration) copyStream(ctx context.Context, conn *connection, q *queue) error {
	state, err := m.checkTarget(ctx, q, q.Name)
	if err != nil {
		return err
	}
	counted := q.Left
	end, err := conn.findEnd(q, state.CopiedBelow)
	m.progress.Total += q.Left - counted
	if err != nil || end <= state.CopiedBelow {
		q.copied = end > 0
		return err
	}
	m.warn(q.String(), state)
	if _, err := conn.subscribe(q.Name, m.Batch, fieldtable.Table{}.With(definitions.StreamOffset, fieldtable.Int64(int64(state.CopiedBelow)))); err != nil {
		return err
	}
	b := streamBatch{batch: batch{migration: m, queue: q, state: state}}
	for b.next < end && err == nil {
		for n := 0; n < m.Batch && b.next < end && err == nil && b.err == nil; n++ {
			var d *delivery
			d, err = conn.receive(amqpclient.ReplyTimeout)
			if err == nil {
				err = b.add(ctx, d)
			}
		}
		b.flush(ctx)
		err = cmp.Or(err, b.err, b.ack(conn), context.Cause(ctx))
	}
	if err != nil {
		return err
	}
	if q.maxBytes != unlimited && b.copiedBytes > q.maxBytes {
		m.notes.add("Streams had more than their max-length-bytes, as RabbitMQ lets them. Here they lose their oldest, so let consumers catch up there",
			fmt.Sprintf("%s: %d bytes, with a limit of %d", q, b.copiedBytes, q.maxBytes))
	}
	q.Left, q.copied = 0, true
	return conn.CloseChannel()
}

// A streamBatch notes where the node's offsets diverge from the source's. RabbitMQ uses some for records of its own, as
// a rule one in each segment, while a stream here has no gaps.
type streamBatch struct {
	batch
	first, next uint64 // the offsets that have been added since the last flush, which have no gap
	shift       int64
	copiedBytes int64 // of bodies
}

func (b *streamBatch) add(ctx context.Context, d *delivery) error {
	if err := takeOffset(d); err != nil {
		return err
	}
	if d.Offset != b.next {
		b.flush(ctx)
		b.first = d.Offset
	}
	b.next, b.copiedBytes = d.Offset+1, b.copiedBytes+int64(len(d.Body))
	b.batch.add(ctx, d)
	return nil
}

func (b *streamBatch) flush(ctx context.Context) {
	b.batch.flush(ctx)
	if shift := int64(b.state.NextOffset - b.state.CopiedBelow); b.first < min(b.next, b.state.CopiedBelow) && shift != b.shift {
		b.notes.add("Offsets here differ from the source's, so consumers must adjust those that they have stored",
			fmt.Sprintf("%s: by %+d from offset %d there", b.queue, shift, b.first))
		b.shift = shift
	}
	b.first = b.next
}

// countUncopied leaves out of a stream's count what the node has already.
func (m *migration) countUncopied(ctx context.Context, conn *connection, q *queue) error {
	state, err := m.load(ctx, q.Vhost, q.Name, nil)
	if err == nil || isQueueError(err) { // in a dry run it may not be here yet
		_, err = conn.findEnd(q, state.CopiedBelow)
	}
	return err
}

// takeOffset moves the offset out of the headers, where the source has put it.
func takeOffset(d *delivery) error {
	if err := d.Check(); err != nil {
		return queueError("the next message cannot come: " + err.Error())
	}
	value, _ := message.Headers(d.Properties).Get(definitions.StreamOffset)
	offset, given := value.Int()
	if !given {
		return queueError("the source gives no offsets")
	}
	d.Offset, d.Properties = uint64(offset), message.WithoutHeader(d.Properties, definitions.StreamOffset)
	return nil
}

// findEnd returns the offset after a stream's last message, or zero if it has none, and sets q.Left to the number from
// an offset on. RabbitMQ's "last" is a whole chunk, all of which it sends before it replies to a cancel.
func (conn *connection) findEnd(q *queue, from uint64) (end uint64, _ error) {
	tag, err := conn.subscribe(q.Name, math.MaxUint16, fieldtable.Table{}.With(definitions.StreamOffset, fieldtable.Text("last")))
	if err != nil {
		return 0, err
	}
	wait := emptyAfter
	if q.Left > 0 {
		wait = statisticsLag // but retention may have just emptied it
	}
	var invalid error
	note := func(d *delivery) {
		invalid = cmp.Or(invalid, takeOffset(d))
		end = d.Offset + 1
	}
	if d, err := conn.receive(wait); err == nil {
		note(d)
	} else if !errors.Is(err, amqpclient.ErrSilent) {
		return 0, err
	}
	if err := conn.cancel(tag, note); err != nil || invalid != nil {
		return 0, cmp.Or(err, invalid)
	}
	switch {
	case end == 0 && q.Left > 0:
		return 0, queueError("the source counts messages in it, but sends none")
	case end > 0 && end < from:
		return 0, queueError("it is shorter there than what has been copied, so it was made anew: delete it here to copy it again")
	case end > 0:
		q.Left = int(min(end-from, cmp.Or(uint64(q.Left), end)))
	}
	return end, conn.CloseChannel()
}
