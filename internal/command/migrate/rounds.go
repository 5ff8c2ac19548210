package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// forEachVhost connects to each vhost that has chosen queues, and passes those to do.
func (m *migration) forEachVhost(ctx context.Context, chosen func(*queue) bool, do func(*connection, []*queue) error) error {
	queues := slices.DeleteFunc(slices.Clone(m.queues), func(q *queue) bool { return !chosen(q) })
	for len(queues) > 0 && ctx.Err() == nil {
		n := 1
		for n < len(queues) && queues[n].Vhost == queues[0].Vhost {
			n++
		}
		conn, err := m.source.connect(ctx, queues[0].Vhost)
		if isQueueError(err) {
			for _, q := range queues[:n] {
				q.Reason = cmp.Or(q.Reason, err.Error())
			}
		} else if err != nil {
			return err
		} else if err := do(conn, queues[:n]); err != nil {
			return err
		}
		queues = queues[n:]
	}
	return context.Cause(ctx)
}

// forEachQueue calls do for each chosen queue that has no Reason yet. A queueError from do becomes its Reason.
func (m *migration) forEachQueue(ctx context.Context, chosen func(*queue) bool, do func(context.Context, *connection, *queue) error) error {
	return m.forEachVhost(ctx, func(q *queue) bool { return q.Reason == "" && chosen(q) }, func(conn *connection, queues []*queue) error {
		for _, q := range queues {
			err := context.Cause(ctx)
			if err == nil {
				err = do(ctx, conn, q)
			}
			if isQueueError(err) {
				q.Reason, err = err.Error(), conn.CloseChannel()
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (m *migration) countAll(ctx context.Context) error {
	err := m.forEachVhost(ctx, func(q *queue) bool { return q.Reason == "" && !q.copied }, func(conn *connection, queues []*queue) error { return conn.count(queues...) })
	m.progress.Total = m.progress.Moved
	for _, q := range m.queues {
		if q.Reason == "" {
			m.progress.Total += q.Left + q.Saved
		}
	}
	m.Progress(m.progress)
	return err
}

func (m *migration) advance(q *queue, messages int) {
	q.Moved, q.Left = q.Moved+messages, max(q.Left-messages, 0)
	m.progress.Moved += messages
	m.progress.Total = max(m.progress.Total, m.progress.Moved)
	m.Progress(m.progress)
}

// moveAll has a second round, for what came meanwhile, and no third, so that it ends though publishers go
// on. Queues that the source would delete for want of use come first. Those that are only in memory here come last,
// since a restart of the node would empty them.
func (m *migration) moveAll(ctx context.Context) error {
	defer m.keepInUse(ctx)()
	hasMessages := func(q *queue) bool { return !q.isStream() && q.Left+q.Saved > 0 }
	expiring := func(q *queue) bool { return hasMessages(q) && q.expires != unlimited }
	permanent := func(durable bool) func(*queue) bool {
		return func(q *queue) bool { return hasMessages(q) && q.expires == unlimited && q.listing.Durable == durable }
	}
	for round := range 2 {
		// A stream that is counted as empty may not be.
		uncopied := func(q *queue) bool { return q.isStream() && !q.copied && (round == 0 || q.Left > 0) }
		if err := m.countAll(ctx); err != nil {
			return err
		}
		if err := m.forEachQueue(ctx, expiring, m.move); err != nil {
			return err
		}
		if err := m.forEachQueue(ctx, permanent(true), m.move); err != nil {
			return err
		}
		if err := m.forEachQueue(ctx, uncopied, m.copyStream); err != nil {
			return err
		}
		if err := m.forEachQueue(ctx, permanent(false), m.move); err != nil {
			return err
		}
	}
	if err := m.audit(ctx); err != nil {
		return err
	}
	for _, q := range m.queues {
		if q.Reason == "" && q.Left > 0 {
			q.Reason = "they came during the run: stop its publishers"
		}
	}
	return nil
}

func (m *migration) simulate(ctx context.Context) error {
	err := m.audit(ctx)
	for _, q := range m.queues {
		if q.Reason != "" || q.Left+q.Saved == 0 {
			continue
		}
		q.Moved, q.Saved = q.Saved, 0
		if problem := m.checkSource(q); problem != nil && q.Left > 0 {
			q.Reason = problem.Error()
			continue
		}
		q.Moved, q.Left = q.Moved+q.Left, 0
		m.warn(q.String(), apitypes.Load{Stream: q.isStream(), Durable: q.listing.Durable, MessageTTL: q.ttl, Expires: q.expires})
	}
	return err
}

// reportRow returns what the report says of a queue.
func (m *migration) reportRow(q *queue) *Queue {
	if q.Rehashed > 0 {
		m.notes.add("Messages have gone to the queues that get their keys here", fmt.Sprintf("%d of %s", q.Rehashed, q))
	}
	row := q.Queue
	row.Left += q.held
	if row.Reason != "" && q.heldBecause != "" {
		row.Reason += "; and "
	}
	row.Reason += q.heldBecause
	return &row
}
