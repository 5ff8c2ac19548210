package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
)

const queueColumns = "vhost,name,type,durable,auto_delete,exclusive,arguments,policy,state," +
	"messages,messages_ready,messages_unacknowledged,messages_delayed,messages_parked"

// listed is a queue, or a delayed exchange, in the source's HTTP API. RabbitMQ asks a classic queue for its figures.
// Those of other types are as of their last tick, and zero before the first.
type listed struct {
	Vhost, Name, Type, State string
	Durable                  bool
	Exclusive                flag
	AutoDelete               bool `json:"auto_delete"`
	Arguments                any
	Policy                   word
	// Messages is all that it has, in whatever state, but for those that usagi has parked.
	Messages count
	Ready    figure `json:"messages_ready"`
	Unacked  figure `json:"messages_unacknowledged"`
	Delayed  count  `json:"messages_delayed"`
	Parked   figure `json:"messages_parked"`
}

// A figure is zero where RabbitMQ has a word in place of a number, as for a queue that is down.
type figure int

func (f *figure) UnmarshalJSON(text []byte) error {
	n, _ := json.Number(text).Int64()
	*f = figure(n)
	return nil
}

// A count is a figure whose absence must not be taken for zero.
type count struct {
	n     int
	given bool
}

func (c *count) UnmarshalJSON(text []byte) error {
	n, err := json.Number(text).Int64()
	*c = count{int(n), err == nil}
	return nil
}

// A flag is likewise false for anything but true.
type flag bool

func (f *flag) UnmarshalJSON(text []byte) error {
	*f = string(text) == "true"
	return nil
}

// A word is likewise empty for anything but a string.
type word string

func (w *word) UnmarshalJSON(text []byte) error {
	_ = json.Unmarshal(text, (*string)(w))
	return nil
}

// A queue is one of the source's, with what has become of it so far.
type queue struct {
	Queue
	listed                                listed
	deliveryLimit, ttl, expires, maxBytes int64 // at the source
	consumers                             int
	held                                  int // there, and not ready; not part of Left until the report is made
	heldBecause                           string
	files                                 []string // with its saved messages
	copied                                bool     // it is a stream, and the node has all that it had at its turn
	gone                                  bool     // the source has said that it has no such queue
}

func (q *queue) String() string { return named("queue", q.Name, q.Vhost) }

func (q *queue) stream() bool { return q.Type == "stream" }

// counted says that the source adds a header to a message that it delivers again.
func (q *queue) counted() bool { return q.Type == "quorum" || q.deliveryLimit >= 0 }

// list gives the queues or the exchanges that are in scope, sorted.
func (m *migration) list(ctx context.Context, what, columns string) (all []listed, err error) {
	err = m.source.get(ctx, m.source.listPath(what, columns), &all)
	all = slices.DeleteFunc(all, func(l listed) bool { return !m.inScope(l.Vhost) })
	slices.SortFunc(all, func(a, b listed) int {
		return cmp.Or(strings.Compare(a.Vhost, b.Vhost), strings.Compare(a.Name, b.Name))
	})
	return all, err
}

func newQueue(l listed) *queue {
	return &queue{
		Queue:  Queue{Vhost: l.Vhost, Name: l.Name, Type: cmp.Or(l.Type, "classic"), Left: int(l.Ready)},
		listed: l, deliveryLimit: unlimited, ttl: unlimited, expires: unlimited, maxBytes: unlimited,
	}
}

func (m *migration) listQueues(ctx context.Context) error {
	all, err := m.list(ctx, "queues", queueColumns)
	for _, l := range all {
		if q := newQueue(l); l.Exclusive {
			m.notes.add("Exclusive queues are not moved, since only their own connection can read them, and they end with it", q.String())
		} else {
			m.queues = append(m.queues, q)
		}
	}
	return err
}
