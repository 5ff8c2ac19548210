package migrate

import (
	"cmp"
	"context"
	"time"

	"github.com/usagi-mq/usagi/internal/answer"
)

const (
	// batchBytes makes batches of large messages smaller, since the source reads a whole one into memory.
	batchBytes = 64 << 20

	// Fewer messages come than were counted if they expire, or if another consumer takes them.
	silenceAlone  = 5 * time.Second
	silenceShared = 500 * time.Millisecond
)

// checkSource says why a queue must not be read.
func (m *migration) checkSource(q *queue) error {
	switch {
	case q.deliveryLimit == 0 && !m.RiskLimitZero:
		return obstacle("its delivery limit is 0, so a crash would cost the batch in hand: --risk-limit-zero moves it all the same")
	case q.consumers > 0 && entryOf(q.listed.Arguments)["x-single-active-consumer"] == true:
		return obstacle("it has a single active consumer, which is to be alone in taking its messages: stop its consumers")
	}
	return nil
}

// open makes sure that the queue of that name here will keep messages as the source did.
func (m *migration) open(ctx context.Context, q *queue) (answer.Load, error) {
	state, err := m.load(ctx, q, nil)
	switch {
	case err != nil:
	case state.Stream != q.stream():
		err = obstacle("it is a stream on one side and not on the other")
	case q.listed.Durable && !state.Durable:
		err = obstacle("it is durable there, and not here")
	}
	return state, err
}

// warn notes what may become of a queue's messages once they are here.
func (m *migration) warn(q *queue, durable bool, ttl, expires int64) {
	switch {
	case q.stream():
		m.notes.add("Streams are copied, and stay at the source. Their messages count as having arrived at the time of the copy", q.String())
		return
	case !durable:
		m.notes.add("Queues that are not durable lose their messages if usagi restarts, as they would have at the source", q.String())
	}
	if ttl != unlimited {
		m.notes.add("The time to live of moved messages begins again", q.String())
	}
	if expires != unlimited {
		m.notes.add("Queues that expire are deleted here, with their messages, unless a consumer comes in time", q.String())
	}
}

// move takes as many messages as are ready when it begins, a batch at a time.
func (m *migration) move(ctx context.Context, l *link, q *queue) error {
	if err := l.count(q); err != nil || q.Reason != "" || q.Left == 0 {
		return err
	}
	if err := m.checkSource(q); err != nil {
		return err
	}
	state, err := m.open(ctx, q)
	if err != nil {
		return err
	}
	m.warn(q, state.Durable, state.MessageTTL, state.Expires)
	batch := m.Batch
	if q.listed.Bytes > 0 {
		batch = min(batch, max(batchBytes*int(q.listed.Messages)/int(q.listed.Bytes), 1))
	}
	n := batch
	if q.deliveryLimit != unlimited {
		n = 1 // if the first cannot come, run after run must not use up the deliveries of those behind it
	}
	for goal := q.Moved + q.Left; q.Moved < goal && q.Left > 0 && q.Reason == ""; n = batch {
		if state.Room == 0 {
			return errFull
		}
		n = int(min(uint64(min(n, q.Left)), uint64(state.Room))) // unlimited is the largest
		before := q.Moved
		if state, err = m.moveBatch(ctx, l, q, n, state); err != nil {
			return err
		}
		// Its answer also shows that the ack has been heard, before the next batch is taken.
		if err := cmp.Or(l.count(q), context.Cause(ctx)); err != nil {
			return err
		}
		if q.Moved == before && q.Left > 0 {
			return obstacle("the source gives its messages to other consumers, or to none")
		}
	}
	return nil
}

// moveBatch passes on what has come even if the source then fails, since that may have been its last delivery.
func (m *migration) moveBatch(ctx context.Context, l *link, q *queue, n int, state answer.Load) (_ answer.Load, err error) {
	c := cargo{migration: m, queue: q, state: state}
	add := func(d *delivery) { c.add(ctx, d) }
	switch {
	case q.listed.AutoDelete:
		err = l.get(q.Name, n, add)
	case q.consumers > 0:
		err = l.take(q.Name, n, silenceShared, add)
	default:
		err = l.take(q.Name, n, silenceAlone, add)
	}
	c.flush(ctx)
	q.taken = time.Now()
	return c.state, cmp.Or(err, l.ack(c.landed), c.err)
}
