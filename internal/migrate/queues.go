package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/client"
)

const (
	unlimited = -1
	// quorumDeliveryLimit is the default since RabbitMQ 4.0.
	quorumDeliveryLimit = 20
)

var queuesPath = client.Path("queues") + "?enable_queue_totals=true&columns=" +
	"vhost,name,type,durable,auto_delete,exclusive,arguments,effective_policy_definition," +
	"state,consumers,messages,messages_ready,messages_unacknowledged,messages_delayed,message_bytes"

// listed is a queue in the source's HTTP API. Its figures may be seconds old, or missing.
type listed struct {
	Vhost, Name, Type, State string
	Durable                  bool
	Exclusive                flag
	AutoDelete               bool `json:"auto_delete"`
	Arguments                any
	Policy                   any `json:"effective_policy_definition"`
	Consumers, Messages      figure
	Ready                    figure `json:"messages_ready"`
	Unacked                  figure `json:"messages_unacknowledged"`
	Delayed                  figure `json:"messages_delayed"`
	Bytes                    figure `json:"message_bytes"`
}

// A figure is zero where RabbitMQ has a word in place of a number, as for a queue that is down.
type figure int

func (f *figure) UnmarshalJSON(text []byte) error {
	n, _ := json.Number(text).Int64()
	*f = figure(n)
	return nil
}

// A flag is likewise false for anything but true.
type flag bool

func (f *flag) UnmarshalJSON(text []byte) error {
	*f = string(text) == "true"
	return nil
}

// limit is the lower of a queue's own value for a setting and its policy's. A negative one is none.
func (l *listed) limit(key string, otherwise int64) int64 {
	var given []uint64
	for _, value := range []any{entryOf(l.Arguments)["x-"+key], entryOf(l.Policy)[key]} {
		if number, ok := value.(json.Number); ok {
			n, _ := number.Int64()
			given = append(given, uint64(max(n, unlimited)))
		}
	}
	if given == nil {
		return otherwise
	}
	return int64(slices.Min(given))
}

// A queue is one of the source's, with what has become of it so far.
type queue struct {
	Queue
	listed        listed
	deliveryLimit int64
	consumers     int
	copied        bool      // it is a stream, and the node has all that it had at its turn
	taken         time.Time // when this run last held any of its messages
}

func (q *queue) String() string { return named("queue", q.Name, q.Vhost) }

func (q *queue) stream() bool { return q.Type == "stream" }

// counted says that the source adds a header to a message that it delivers again.
func (q *queue) counted() bool { return q.Type == "quorum" || q.deliveryLimit >= 0 }

func (m *migration) list(ctx context.Context) (all []listed, err error) {
	err = m.source.get(ctx, queuesPath, &all)
	all = slices.DeleteFunc(all, func(l listed) bool { return !m.inScope(l.Vhost) })
	slices.SortFunc(all, func(a, b listed) int {
		return cmp.Or(strings.Compare(a.Vhost, b.Vhost), strings.Compare(a.Name, b.Name))
	})
	return all, err
}

func newQueue(l listed) *queue {
	q := &queue{Queue: Queue{Vhost: l.Vhost, Name: l.Name, Type: cmp.Or(l.Type, "classic"), Left: int(l.Messages)}, listed: l, consumers: int(l.Consumers)}
	switch q.Type {
	case "stream":
		q.deliveryLimit = unlimited
	case "quorum":
		q.deliveryLimit = l.limit("delivery-limit", quorumDeliveryLimit)
	default:
		q.deliveryLimit = l.limit("delivery-limit", unlimited)
	}
	return q
}

func (m *migration) listQueues(ctx context.Context) error {
	all, err := m.list(ctx)
	for _, l := range all {
		if q := newQueue(l); l.Exclusive {
			m.notes.add("Exclusive queues are not moved, since only their own connection can read them, and they end with it", q.String())
		} else {
			m.queues = append(m.queues, q)
		}
	}
	return err
}
