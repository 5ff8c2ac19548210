package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// visit goes through the queues that are chosen, a vhost at a time.
func (m *migration) visit(ctx context.Context, chosen func(*queue) bool, do func(*link, []*queue) error) error {
	queues := slices.DeleteFunc(slices.Clone(m.queues), func(q *queue) bool { return !chosen(q) })
	for len(queues) > 0 && ctx.Err() == nil {
		n := 1
		for n < len(queues) && queues[n].Vhost == queues[0].Vhost {
			n++
		}
		l, err := m.source.enter(ctx, queues[0].Vhost)
		if isObstacle(err) {
			for _, q := range queues[:n] {
				q.Reason = cmp.Or(q.Reason, err.Error())
			}
		} else if err != nil {
			return err
		} else if err := do(l, queues[:n]); err != nil {
			return err
		}
		queues = queues[n:]
	}
	return context.Cause(ctx)
}

// each is visit for work on one queue that has met no obstacle. One that it meets now becomes its reason.
func (m *migration) each(ctx context.Context, chosen func(*queue) bool, do func(context.Context, *link, *queue) error) error {
	return m.visit(ctx, func(q *queue) bool { return q.Reason == "" && chosen(q) }, func(l *link, queues []*queue) error {
		for _, q := range queues {
			err := context.Cause(ctx)
			if err == nil {
				err = do(ctx, l, q)
			}
			if isObstacle(err) {
				q.Reason, err = err.Error(), l.CloseChannel()
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (m *migration) census(ctx context.Context) error {
	err := m.visit(ctx, func(q *queue) bool { return q.Reason == "" && !q.copied }, func(l *link, queues []*queue) error { return l.count(queues...) })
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
	waiting := func(q *queue) bool { return !q.stream() && q.Left+q.Saved > 0 }
	expiring := func(q *queue) bool { return waiting(q) && q.expires != unlimited }
	lasting := func(durable bool) func(*queue) bool {
		return func(q *queue) bool { return waiting(q) && q.expires == unlimited && q.listed.Durable == durable }
	}
	for round := range 2 {
		// A stream that is counted as empty may not be.
		uncopied := func(q *queue) bool { return q.stream() && !q.copied && (round == 0 || q.Left > 0) }
		if err := m.census(ctx); err != nil {
			return err
		}
		if err := m.each(ctx, expiring, m.move); err != nil {
			return err
		}
		if err := m.each(ctx, lasting(true), m.move); err != nil {
			return err
		}
		if err := m.each(ctx, uncopied, m.copy); err != nil {
			return err
		}
		if err := m.each(ctx, lasting(false), m.move); err != nil {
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

func (m *migration) rehearse(ctx context.Context) error {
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
		m.warn(q.String(), apitypes.Load{Stream: q.stream(), Durable: q.listed.Durable, MessageTTL: q.ttl, Expires: q.expires})
	}
	return err
}

// conclude gives what the report says of a queue.
func (m *migration) conclude(q *queue) *Queue {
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
