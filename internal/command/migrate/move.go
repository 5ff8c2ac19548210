package migrate

import (
	"cmp"
	"context"
	"time"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

const (
	// batchBytes makes batches of large messages smaller, since the source reads a whole one into memory.
	batchBytes = 64 << 20
	// batchGrowth is how many times larger a batch may be than the one before.
	batchGrowth = 10

	// Fewer messages come than were counted if they expire, or if another consumer takes them.
	silenceAlone  = 5 * time.Second
	silenceShared = 500 * time.Millisecond
)

// checkSource says why a queue must not be read.
func (m *migration) checkSource(q *queue) error {
	switch {
	case q.deliveryLimit == 0 && !m.RiskLimitZero:
		return queueError("its delivery limit is 0, so a crash would cost the batch in hand: --risk-limit-zero moves it all the same")
	case q.consumers > 0 && entryOf(q.listing.Arguments)["x-single-active-consumer"] == true:
		return queueError("it has a single active consumer, which is to be alone in taking its messages: stop its consumers")
	}
	return nil
}

// checkTarget makes sure that a queue at the node, as a rule that of the same name, will keep q's messages as the
// source did.
func (m *migration) checkTarget(ctx context.Context, q *queue, name string) (apitypes.Load, error) {
	state, err := m.load(ctx, q.Vhost, name, nil)
	switch {
	case err != nil:
	case state.Stream != q.isStream():
		err = queueError("it is a stream on one side and not on the other")
	case q.listing.Durable && !state.Durable:
		err = queueError("it is durable there, and not here")
	}
	return state, err
}

// warn notes what may become of a queue's messages once they are here.
func (m *migration) warn(subject string, here apitypes.Load) {
	switch {
	case here.Stream:
		m.notes.add("Streams are copied, and stay at the source. Their messages count as having arrived at the time of the copy", subject)
		return
	case !here.Durable:
		m.notes.add("Queues that are not durable lose their messages if usagi restarts, as they would have at the source", subject)
	}
	if here.MessageTTL != unlimited {
		m.notes.add("The time to live of moved messages begins again", subject)
	}
	if here.Expires != unlimited {
		m.notes.add("Queues that expire are kept until the run ends, and then need a consumer in time, as at the source", subject)
	}
}

// move takes what earlier runs have saved, and then as many messages as are ready when it begins, a batch at a time.
func (m *migration) move(ctx context.Context, conn *connection, q *queue) error {
	if err := conn.count(q); err != nil || q.Reason != "" || q.Left+q.Saved == 0 {
		return err
	}
	state, err := m.checkTarget(ctx, q, q.Name)
	if err != nil {
		return err
	}
	m.warn(q.String(), state)
	state, err = m.loadSaved(ctx, q, state)
	if err != nil || q.Left == 0 {
		return err
	}
	if err := m.checkSource(q); err != nil {
		return err
	}
	// Batches begin with one message, since nothing says how large they are. And if the first cannot come,
	// run after run must not use up the deliveries of those behind it.
	n := 1
	for goal := q.Moved + q.Left; q.Moved < goal && q.Left > 0 && q.Reason == ""; {
		if state.Room == 0 && !m.hashing[q.Vhost] {
			return errFull
		}
		n = min(n, q.Left)
		if state.Room > 0 {
			n = int(min(int64(n), state.Room))
		}
		b, before := batch{migration: m, queue: q, state: state}, q.Moved
		bytes, err := b.moveBatch(ctx, conn, n)
		if err != nil {
			return err
		}
		state, n = b.state, max(min(m.Batch, n*batchGrowth, batchBytes*(q.Moved-before)/max(bytes, 1)), 1)
		// The reply also shows that the ack has arrived, before the next batch is taken.
		if err := cmp.Or(conn.count(q), context.Cause(ctx)); err != nil {
			return err
		}
		if q.Moved == before && q.Left > 0 {
			return queueError("the source gives its messages to other consumers, or to none")
		}
	}
	return nil
}

// moveBatch passes on what has come even if the source then fails, since that may have been its last delivery.
func (b *batch) moveBatch(ctx context.Context, conn *connection, n int) (bytes int, err error) {
	add := func(d *delivery) {
		bytes += d.Size()
		b.add(ctx, d)
	}
	switch q := b.queue; {
	case q.listing.AutoDelete:
		err = conn.get(q.Name, n, add)
	case q.consumers > 0:
		err = conn.consume(q.Name, n, silenceShared, add)
	default:
		err = conn.consume(q.Name, n, silenceAlone, add)
	}
	b.flush(ctx)
	unsaved := b.saveStranded()
	return bytes, cmp.Or(unsaved, err, b.ack(conn), b.err)
}
