package catalog

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// An x-recent-history exchange keeps its last messages in a hidden queue, which has a length limit and never a consumer.
// The broker puts them there (see Router.Histories), and copies them along each new binding (see Options.ReplayHistory).

// newHistoryQueue defines that queue.
func newHistoryQueue(vhost string, x ExchangeSpec) *Queue {
	return &Queue{
		shard: shardFor(x.Durable), Vhost: vhost, Name: x.Name, Durable: x.Durable, Hidden: true,
		Arguments: fieldtable.Table(nil).With("x-max-length", fieldtable.Int64(routing.HistoryLength(x.Arguments))),
	}
}

// IsHistory reports whether this is the hidden queue of an x-recent-history exchange.
func (q *Queue) IsHistory() bool { return q.Hidden && !q.Delays }

// history returns nil unless the exchange keeps one. x may be nil.
func (x *exchange) history() *Queue {
	if x == nil || x.hidden == nil || !x.hidden.IsHistory() {
		return nil
	}
	return x.hidden
}

// Histories returns the hidden queues of the x-recent-history exchanges that are to keep the last message that was routed.
// They are not among the result of Route, since being kept does not count as reaching a queue.
func (r *Router) Histories() []*Queue { return r.histories }

// replayHistory is called once a binding has been added, with the history of its source, which may be nil.
func (c *Catalog) replayHistory(history *Queue, along Binding) error {
	if history == nil || c.options.ReplayHistory == nil {
		return nil
	}
	return c.options.ReplayHistory(history, along)
}

// replayHistories is replayHistory for an import, which may list a binding twice, and has been committed whatever happens here.
func (c *Catalog) replayHistories(added map[*Queue][]Binding) {
	for history, bindings := range added {
		slices.SortFunc(bindings, compareBindings)
		for _, b := range slices.CompactFunc(bindings, func(a, b Binding) bool { return compareBindings(a, b) == 0 }) {
			if err := c.replayHistory(history, b); err != nil {
				c.logger.Warn("an imported binding lacks some earlier messages", "error", err)
			}
		}
	}
}
