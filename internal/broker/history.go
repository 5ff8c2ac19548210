package broker

import (
	"errors"
	"slices"
	"strconv"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// This file fills the hidden queues of x-recent-history exchanges, and copies them along new bindings.

// keepInHistories adds a message to some histories. As in RabbitMQ it stays there through a restart whatever its mode, and does
// not expire: its time to live begins again in each queue that it is copied to.
func keepInHistories(batch *Batch, m message.Message, histories []*catalog.Queue) {
	if e := m.Extras; e != nil {
		m.Extras = &message.Extras{Died: e.Died, SoleKey: e.SoleKey, BCC: e.BCC}
	}
	for _, q := range histories {
		enqueue(batch, q, shard.ReadyLane(q.Settings(), 0, false), &m, q.Durable)
	}
}

// historyPageSize is the bytes after which a page of a history ends.
const historyPageSize = mib

// A historyPage is a piece of a history. Rest are the positions that follow, up to where the history ended at its first page.
type historyPage struct {
	Messages []message.Stored
	Bytes    int
	Rest     positions
}

// positions are a range in a history's one lane. The zero value asks for all that it has.
type positions struct{ Lane, From, To uint64 }

var historyCall = NewQueueCall("broker.history", func(s *shard.Shard, queue uint64, wanted positions) (page historyPage, _ error) {
	var from *shard.Location
	if wanted.To != 0 {
		from = &shard.Location{Lane: wanted.Lane, Position: wanted.From}
	} else if err := s.Sync(); err != nil { // for the messages that were routed just before the binding was there
		return page, err
	}
	browser, err := s.Browse(queue, shard.Ready, from)
	if err != nil {
		return page, err
	}
	err = browser.Each(shard.NoTimeout, func(m *shard.BrowsedMessage) bool {
		if wanted.To == 0 {
			wanted.To = m.Position + uint64(browser.Total)
		}
		switch {
		case m.Position >= wanted.To:
			return false
		case page.Bytes >= historyPageSize:
			page.Rest = positions{m.Lane, m.Position, wanted.To}
			return false
		}
		page.Messages, page.Bytes = append(page.Messages, slices.Clone(m.Message)), page.Bytes+len(m.Message)
		return true
	})
	return page, err
})

// replayHistory is the ReplayHistory of [catalog.Options]. It holds a page at a time, and returns once the copies are in their queues.
func (b *Broker) replayHistory(history *catalog.Queue, along catalog.Binding) error {
	r := replay{Client: b.newClient(nil, func() {}), history: history, along: along}
	r.router = b.catalog.RouterFor(history)
	for wanted, first := (positions{}), true; first || wanted.To != 0; first = false {
		page, err := historyCall.Ask(b, history, wanted)
		if errors.Is(err, shard.ErrNoQueue) { // the exchange has been deleted
			return nil
		}
		if err == nil {
			err = r.copyPage(page, first)
		}
		if refusal.Is(err, refusal.Unavailable) {
			return refusal.New(refusal.Unavailable, "the binding was added, but not all of the history of %s followed: %v", history, err)
		} else if err != nil {
			return QueueError(history, err)
		}
		wanted = page.Rest
	}
	return nil
}

// A replay copies a history along one binding.
type replay struct {
	*Client
	batch   Batch
	history *catalog.Queue
	along   catalog.Binding
}

// copyPage lets a first page of ordinary size through an alarm, during which consumers must still be able to subscribe.
func (r *replay) copyPage(page historyPage, first bool) error {
	if len(page.Messages) == 0 {
		return nil
	}
	if !first || page.Bytes > 2*historyPageSize {
		release, err := r.broker.Admit(page.Bytes, Refuse)
		if err != nil {
			return err
		}
		defer release()
	}
	if err := r.submitter.begin(&r.batch); err != nil {
		return err
	}
	now := clock.Now()
	for _, stored := range page.Messages {
		r.copyMessage(stored, now)
	}
	r.Submit(&r.batch) // a full queue refuses them as it would any others
	return r.Await()
}

func (r *replay) copyMessage(stored message.Stored, now int64) {
	m, extras := stored.Message(), stored.Extras()
	var properties message.Properties
	_ = properties.Parse(m.Properties) // these three were checked when it was published
	if properties.Expiration != nil {
		extras.TTL, _ = strconv.ParseInt(string(properties.Expiration), 10, 64)
		extras.HasTTL = true
	}
	if !extras.Died {
		extras.Due, _ = dueTime(properties.Headers, m.Time, now)
	}
	m.Time, m.Extras = now, &extras
	how := placement{persistent: properties.Persistent, deduplicate: !extras.Died}
	if !r.along.ToExchange {
		if q := r.broker.catalog.Queue(r.history.Vhost, r.along.Destination); q != nil {
			r.place(&r.batch, &m, &properties, []*catalog.Queue{q}, how)
		}
		return
	}
	queues, err := r.router.Route([]byte(r.along.Destination), m.Key, routingHeaders(properties.Headers, &extras), m.Properties)
	if err != nil { // the destination has been deleted
		return
	}
	r.place(&r.batch, &m, &properties, queues, how)
	keepInHistories(&r.batch, m, slices.DeleteFunc(slices.Clone(r.router.Histories()), func(q *catalog.Queue) bool { return q == r.history }))
}
