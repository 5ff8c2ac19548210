package migrate

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

const stillConsumed = "Consumers are still attached at the source. They compete for messages, and what they give back needs another run"

// audit finds out what the source still has, in whatever state. Afterwards a queue's Left is what is ready there, and
// whatever else is there has a reason. Only the HTTP API knows of messages that are not ready, and only AMQP is always
// current.
func (m *migration) audit(ctx context.Context) error {
	began := time.Now()
	if slices.ContainsFunc(m.queues, func(q *queue) bool { return q.Type != "classic" }) {
		clock.Pause(ctx, m.source.lag/2) // for a statistics tick that is later than all that this run did
	}
	for {
		// In the order in which a message passes through them, so that one that moves on meanwhile is not missed.
		exchanges, err := m.listDelayed(ctx)
		if err != nil {
			return err
		}
		queues, err := m.list(ctx, "queues", queueColumns)
		if err != nil {
			return err
		}
		listings := map[[2]string]listing{}
		for _, l := range queues {
			listings[[2]string{l.Vhost, l.Name}] = l
		}
		if err := m.recount(ctx, listings); err != nil {
			return err
		}
		if time.Since(began) < m.source.lag && m.mayBeStale(listings) && clock.Pause(ctx, time.Second) {
			continue
		}
		if err := m.forEachQueue(ctx, (*queue).isStream, m.countUncopied); err != nil {
			return err
		}
		m.explainRemaining(queues, listings, exchanges)
		return nil
	}
}

func (q *queue) key() [2]string { return [2]string{q.Vhost, q.Name} }

func (m *migration) listDelayed(ctx context.Context) ([]listing, error) {
	if !m.delays {
		return nil, nil
	}
	all, err := m.list(ctx, "exchanges", "vhost,name,type,messages_delayed")
	return slices.DeleteFunc(all, func(l listing) bool { return l.Type != routing.Delayed }), err
}

// recount counts over AMQP, and falls back on the HTTP API's figures. A dry run does not count a queue with x-expires
// over AMQP, which would lengthen its life.
func (m *migration) recount(ctx context.Context, listings map[[2]string]listing) error {
	for _, q := range m.queues {
		if l, found := listings[q.key()]; found && !q.isStream() {
			q.Left = l.Ready.n
		}
	}
	return m.forEachVhost(ctx, func(q *queue) bool {
		return !q.copied && (!q.isStream() || q.Reason == "") && (!m.DryRun || q.expires == unlimited)
	}, func(conn *connection, queues []*queue) error { return conn.count(queues...) })
}

// mayBeStale says whether figures may still include what has gone, such as the batch of a run that was killed.
func (m *migration) mayBeStale(listings map[[2]string]listing) bool {
	return slices.ContainsFunc(m.queues, func(q *queue) bool {
		l := listings[q.key()]
		return !q.isStream() && !q.gone && (!l.Messages.given || l.Messages.n > q.Left)
	})
}

func (m *migration) explainRemaining(queues []listing, listings map[[2]string]listing, exchanges []listing) {
	known := map[[2]string]bool{}
	for _, q := range m.queues {
		known[q.key()] = true
		if q.gone {
			q.explainDeletion()
		} else if !q.isStream() {
			q.explainHeld(listings[q.key()])
		}
		if q.consumers > 0 {
			m.notes.add(stillConsumed, q.String())
		}
	}
	for _, l := range queues {
		q := newQueue(l)
		switch {
		case known[q.key()], bool(l.Exclusive) && l.Ready.n+l.notReady() == 0:
			continue
		case bool(l.Exclusive):
			q.Reason = "it is exclusive, so only its own connection can read it: let that empty it"
		default:
			q.Reason = "it was declared during the run"
		}
		q.explainHeld(l)
		m.queues = append(m.queues, q)
	}
	for _, l := range exchanges {
		x := newQueue(l)
		x.held, x.Reason = l.Delayed.n, m.whyDelayed(l)
		if x.Reason != "" {
			m.queues = append(m.queues, x)
		}
	}
}

func (q *queue) explainDeletion() {
	switch {
	case q.Left > 0:
		q.Reason = fmt.Sprintf("it was deleted there during the run, and had %d to move when it was last counted", q.Left)
	case q.Saved == 0:
		q.Reason = ""
	}
	q.Left, q.consumers = 0, 0
}

// notReady counts a queue's other messages. Some sources have the delayed ones among their messages, and some do not.
func (l listing) notReady() int {
	counted := max(l.Messages.n-l.Ready.n, 0)
	return max(counted, min(l.Unacked.n, counted)+l.Delayed.n) + l.Parked.n
}

func (q *queue) explainHeld(l listing) {
	q.held = l.notReady()
	var reason string
	switch {
	case slices.Contains([]string{"down", "minority", "crashed", "stopped"}, l.State):
		reason = fmt.Sprintf("its state at the source is '%s'", l.State)
	case !l.Messages.given:
		reason = "the source's HTTP API does not say how many it has that are not ready"
	case l.Unacked.n > 0 && q.held > 0: // a stream of usagi's has its unacked messages among the ready ones
		reason = "some are held there by clients that have not acked them: stop those"
	case l.Delayed.n > 0:
		reason = "some wait there for a delay: run again once they are due"
	case l.Parked.n > 0:
		reason = "some are parked there: replay them"
	case q.held > 0: // a quorum queue counts these among its messages, and no figure that is always there counts them alone
		reason = "some are at-least-once dead letters, which it keeps until their target has taken them: " +
			"see that this exists there and has room, and run again after RabbitMQ's next try, which may take minutes"
	case q.Left == 0 && l.Ready.n > 0: // over AMQP a quorum queue is counted as empty if it is slow to reply
		q.held, reason = l.Ready.n, "the source's HTTP API still counts some"
	}
	q.heldBecause = reason
}

// whyDelayed says why an exchange is not known to be empty.
func (m *migration) whyDelayed(l listing) string {
	switch {
	case !l.Delayed.given:
		return "the source does not say how many messages wait in it, and they cannot be read: once all are due, delete it there"
	case l.Delayed.n > 0:
		return "messages wait in it, and cannot be read: keep the source until they are due, and run again"
	case m.source.nodes > 1 && !m.source.usagi:
		return "each node of the source counts only its own waiting messages: once a dry run finds none at any node, delete it there"
	}
	return ""
}
