package migrate

import (
	"context"
	"fmt"
	"net/http"

	"github.com/usagi-mq/usagi/internal/command/nodeclient"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/routing"
)

// usagi's consistent hash is not RabbitMQ's, and cannot be made so: RabbitMQ's depends on the order in which the
// bindings were made, which its API does not tell. So a key's waiting messages go to the queue that will get its later ones.

const (
	orKeepQueues      = ", or give up each key's order with --keep-queues"
	errStreamRehashed = queueError("a consistent hash sends some of its keys elsewhere here, and a stream's messages cannot follow " +
		"without losing their offsets: let its consumers catch up there, and copy it with --keep-queues")
	errSeveralTargets = queueError("a consistent hash sends some of its keys to an exchange with several queues here, " +
		"and nothing says which of them stands for it: let its consumers empty it there" + orKeepQueues)
)

// findHashExchanges notes the vhosts in which messages may have to change queue.
func (m *migration) findHashExchanges(definitions definitionSet) {
	m.hashing = map[string]bool{}
	for _, x := range definitions["exchanges"] {
		kind, difference := x.text("type"), "usagi hashes otherwise"
		if kind == routing.Delayed {
			kind = entryOf(x["arguments"]).text(routing.DelayedType)
		}
		if kind == routing.ModulusHash {
			difference = "usagi numbers the queues by name, which RabbitMQ may not"
		} else if kind != routing.ConsistentHash {
			continue
		}
		note := difference + ", so a key's new messages may overtake its moved ones from another queue"
		if !m.KeepQueues {
			note = difference + ", so each message goes to the queue that gets its key here, and each key keeps its order"
			m.hashing[x.text("vhost")] = true
		}
		m.notes.add(note, named("exchange", x.text("name"), x.text("vhost")))
	}
}

// A part is those items of a batch that go to one queue, in their order.
type part struct {
	queue string
	items []*item
}

// splitByQueue divides items among their queues, up to the first that can go to none. The error is that item's.
func (b *batch) splitByQueue(ctx context.Context, items []*item) (parts []part, _ error) {
	if !b.hashing[b.queue.Vhost] {
		return []part{{b.queue.Name, items}}, nil
	}
	targets, err := b.rehash(ctx, items)
	if err != nil {
		return nil, err
	}
	places := map[string]int{}
	for n, i := range items {
		name := targets[n][0]
		if len(targets[n]) > 1 {
			return parts, errSeveralTargets
		}
		if _, known := places[name]; !known {
			if err := b.checkRehashTarget(ctx, name); err != nil {
				return parts, err
			}
			places[name], parts = len(parts), append(parts, part{queue: name})
		}
		p := &parts[places[name]]
		p.items = append(p.items, i)
	}
	return parts, nil
}

func (b *batch) rehash(ctx context.Context, items []*item) (targets [][]string, _ error) {
	var heads []byte
	for _, i := range items {
		heads = (&message.Portable{Exchange: i.Exchange, Key: i.Key, Properties: i.Properties}).AppendTo(heads)
	}
	request := nodeclient.Request{Method: http.MethodPost, Path: nodeclient.Path("usagi", "queues", b.queue.Vhost, b.queue.Name, "rehash"), Body: heads}
	err := b.retry(ctx, func(bool) error { return b.call(ctx, request, &targets) })
	return targets, err
}

// checkRehashTarget makes sure that a queue at the node will keep the batch's messages as their own queue did.
func (b *batch) checkRehashTarget(ctx context.Context, name string) error {
	switch {
	case name == b.queue.Name:
		return nil
	case b.queue.isStream():
		return errStreamRehashed
	}
	state, err := b.checkTarget(ctx, b.queue, name)
	if err == nil {
		b.warn(named("queue", name, b.queue.Vhost), state)
	}
	return aboutOtherQueue(name, err)
}

// aboutOtherQueue rewords a queueError that concerns another queue than the one being moved.
func aboutOtherQueue(name string, err error) error {
	if isQueueError(err) {
		return queueError(fmt.Sprintf("a consistent hash sends some of its keys to queue '%s' here, and %v", name, err))
	}
	return err
}
