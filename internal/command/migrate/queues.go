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

// A listing is a queue, or a delayed exchange, in the source's HTTP API. RabbitMQ asks a classic queue for its figures.
// Those of other types are as of their last statistics tick, and zero before the first.
type listing struct {
	Vhost, Name, Type, State string
	Durable                  bool
	Exclusive                lenientBool
	AutoDelete               bool `json:"auto_delete"`
	Arguments                any
	Policy                   lenientString
	// Messages is all that it has, in whatever state, but for those that usagi has parked.
	Messages optionalInt
	Ready    optionalInt `json:"messages_ready"`
	Unacked  optionalInt `json:"messages_unacknowledged"`
	Delayed  optionalInt `json:"messages_delayed"`
	Parked   optionalInt `json:"messages_parked"`
}

// An optionalInt is zero, and not given, if it is absent or if RabbitMQ has a word in its place, as for a queue that is down.
type optionalInt struct {
	n     int
	given bool
}

func (c *optionalInt) UnmarshalJSON(text []byte) error {
	n, err := json.Number(text).Int64()
	*c = optionalInt{int(n), err == nil}
	return nil
}

// A lenientBool is false for anything but true.
type lenientBool bool

func (f *lenientBool) UnmarshalJSON(text []byte) error {
	*f = string(text) == "true"
	return nil
}

// A lenientString is empty for anything but a string.
type lenientString string

func (w *lenientString) UnmarshalJSON(text []byte) error {
	_ = json.Unmarshal(text, (*string)(w))
	return nil
}

// A queue is one of the source's, with what has become of it so far.
type queue struct {
	Queue
	listing                               listing
	deliveryLimit, ttl, expires, maxBytes int64 // at the source
	consumers                             int
	held                                  int // there, and not ready; not part of Left until the report is made
	heldBecause                           string
	files                                 []string // with its saved messages
	copied                                bool     // it is a stream, and the node has all that it had at its turn
	gone                                  bool     // the source has said that it has no such queue
}

func (q *queue) String() string { return named("queue", q.Name, q.Vhost) }

func (q *queue) isStream() bool { return q.Type == "stream" }

// countsDeliveries says that the source adds a header to a message that it delivers again.
func (q *queue) countsDeliveries() bool { return q.Type == "quorum" || q.deliveryLimit >= 0 }

// list returns the queues or the exchanges that are in scope, sorted.
func (m *migration) list(ctx context.Context, what, columns string) (all []listing, err error) {
	err = m.source.get(ctx, m.source.listPath(what, columns), &all)
	all = slices.DeleteFunc(all, func(l listing) bool { return !m.inScope(l.Vhost) })
	slices.SortFunc(all, func(a, b listing) int {
		return cmp.Or(strings.Compare(a.Vhost, b.Vhost), strings.Compare(a.Name, b.Name))
	})
	return all, err
}

func newQueue(l listing) *queue {
	return &queue{
		Queue:   Queue{Vhost: l.Vhost, Name: l.Name, Type: cmp.Or(l.Type, "classic"), Left: l.Ready.n},
		listing: l, deliveryLimit: unlimited, ttl: unlimited, expires: unlimited, maxBytes: unlimited,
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
