package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/beat"
)

// visit goes through the queues that are chosen and have met no obstacle, a vhost at a time.
func (m *migration) visit(ctx context.Context, chosen func(*queue) bool, do func(*link, []*queue) error) error {
	queues := slices.DeleteFunc(slices.Clone(m.queues), func(q *queue) bool { return q.Reason != "" || !chosen(q) })
	for len(queues) > 0 && ctx.Err() == nil {
		n := 1
		for n < len(queues) && queues[n].Vhost == queues[0].Vhost {
			n++
		}
		l, err := m.source.enter(ctx, queues[0].Vhost)
		if isObstacle(err) {
			for _, q := range queues[:n] {
				q.Reason = err.Error()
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

// each is visit for work on one queue, for which an obstacle becomes the reason.
func (m *migration) each(ctx context.Context, chosen func(*queue) bool, do func(context.Context, *link, *queue) error) error {
	return m.visit(ctx, chosen, func(l *link, queues []*queue) error {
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
	err := m.visit(ctx, func(q *queue) bool { return !q.copied }, func(l *link, queues []*queue) error { return l.count(queues...) })
	m.progress.Total = m.progress.Moved
	for _, q := range m.queues {
		if q.Reason == "" {
			m.progress.Total += q.Left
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
// on. Queues that are only in memory here come last, since a restart of the node would empty them.
func (m *migration) moveAll(ctx context.Context) error {
	waiting := func(durable bool) func(*queue) bool {
		return func(q *queue) bool { return !q.stream() && q.Left > 0 && q.listed.Durable == durable }
	}
	for round := range 2 {
		// A stream that is counted as empty may not be.
		uncopied := func(q *queue) bool { return q.stream() && !q.copied && (round == 0 || q.Left > 0) }
		if err := m.census(ctx); err != nil {
			return err
		}
		if err := m.each(ctx, waiting(true), m.move); err != nil {
			return err
		}
		if err := m.each(ctx, uncopied, m.copy); err != nil {
			return err
		}
		if err := m.each(ctx, waiting(false), m.move); err != nil {
			return err
		}
	}
	if err := m.census(ctx); err != nil {
		return err
	}
	return m.settleUp(ctx)
}

// settleUp adds what only the HTTP API knows: messages that others hold, and queues that have come or gone.
// It also has the last word on a quorum queue, which over AMQP is counted as empty if it is slow to answer.
func (m *migration) settleUp(ctx context.Context) error {
	known, began := map[[2]string]*queue{}, time.Now()
	for _, q := range m.queues {
		known[[2]string{q.Vhost, q.Name}] = q
	}
	disputed := func(l listed, q *queue) bool { return q.Type == "quorum" && q.Left == 0 && l.Ready > 0 }
	mayBeStale := func(l listed) bool {
		q := known[[2]string{l.Vhost, l.Name}]
		switch lag := m.source.lag; {
		case q == nil || q.Reason != "" || q.stream():
			return false
		case l.Unacked > 0 && q.consumers == 0: // whoever held them, such as a run that was killed, may just have gone
			return time.Since(began) < lag
		case l.Unacked > 0: // they may be a batch of this run's
			return time.Since(q.taken) < lag
		case q.consumers > 0: // they may have just taken some
			return time.Since(began) < lag/2
		default:
			return disputed(l, q) && time.Since(began) < lag
		}
	}
	all, err := m.list(ctx)
	for err == nil && slices.ContainsFunc(all, mayBeStale) && beat.Pause(ctx, time.Second) {
		all, err = m.list(ctx)
	}
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return err
	}
	for _, l := range all {
		q := known[[2]string{l.Vhost, l.Name}]
		delete(known, [2]string{l.Vhost, l.Name})
		switch held := int(l.Unacked + l.Delayed); {
		case bool(l.Exclusive):
		case q == nil:
			q = newQueue(l)
			q.Reason, m.queues = "it was declared during the run", append(m.queues, q)
		case q.Reason != "", q.copied:
		case slices.Contains([]string{"down", "minority", "crashed", "stopped"}, l.State):
			q.Reason = fmt.Sprintf("its state at the source is '%s'", l.State)
		case held > 0:
			q.Left, q.Reason = q.Left+held, "some are held there, by consumers that have not acked them or for a delay"
		case disputed(l, q):
			q.Left, q.Reason = int(l.Ready), "the source's HTTP API still counts some"
		case q.Left > 0:
			q.Reason = "they came during the run: stop its publishers"
		}
		if q != nil && q.consumers > 0 {
			m.notes.add(stillConsumed, q.String())
		}
	}
	for _, q := range known {
		q.Left, q.Reason = 0, "" // it has been deleted
	}
	return nil
}

const stillConsumed = "Consumers are still attached at the source. They compete for messages, and what they give back needs another run"

// rehearse takes the HTTP API's word for a queue with x-expires, whose life a count over AMQP would lengthen.
func (m *migration) rehearse(ctx context.Context) error {
	err := m.visit(ctx, func(*queue) bool { return true }, func(l *link, queues []*queue) error {
		return l.count(slices.DeleteFunc(slices.Clone(queues), func(q *queue) bool { return q.listed.limit("expires", unlimited) != unlimited })...)
	})
	if err == nil {
		err = m.each(ctx, (*queue).stream, m.rehearseCopy)
	}
	for _, q := range m.queues {
		if q.consumers > 0 {
			m.notes.add(stillConsumed, q.String())
		}
		if q.Reason != "" || q.Left == 0 {
			continue
		}
		if problem := m.checkSource(q); problem != nil {
			q.Reason = problem.Error()
			continue
		}
		q.Moved, q.Left = q.Left, 0
		m.warn(q, q.listed.Durable, q.listed.limit("message-ttl", unlimited), q.listed.limit("expires", unlimited))
	}
	return err
}
