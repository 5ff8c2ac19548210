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
	errStreamRehashed = obstacle("a consistent hash sends some of its keys elsewhere here, and a stream's messages cannot follow " +
		"without losing their offsets: let its consumers catch up there, and copy it with --keep-queues")
	errSeveralHomes = obstacle("a consistent hash sends some of its keys to an exchange with several queues here, " +
		"and nothing says which of them stands for it: let its consumers empty it there" + orKeepQueues)
)

// findHashes notes the vhosts in which messages may have to change queue.
func (m *migration) findHashes(definitions file) {
	m.hashing = map[string]bool{}
	for _, x := range definitions["exchanges"] {
		if x.text("type") != routing.ConsistentHash && entryOf(x["arguments"]).text(routing.DelayedType) != routing.ConsistentHash {
			continue
		}
		note := "usagi hashes otherwise, so a key's new messages may overtake its moved ones from another queue"
		if !m.KeepQueues {
			note = "usagi hashes otherwise, so each message goes to the queue that gets its key here, and each key keeps its order"
			m.hashing[x.text("vhost")] = true
		}
		m.notes.add(note, named("exchange", x.text("name"), x.text("vhost")))
	}
}

// A share is the items that go to one queue, in their order.
type share struct {
	queue string
	items []*item
}

// share divides items among their queues, as far as the first that can go to none. The error is that one's.
func (c *cargo) share(ctx context.Context, items []*item) (shares []share, _ error) {
	if !c.hashing[c.queue.Vhost] {
		return []share{{c.queue.Name, items}}, nil
	}
	homes, err := c.rehash(ctx, items)
	if err != nil {
		return nil, err
	}
	places := map[string]int{}
	for n, i := range items {
		name := homes[n][0]
		if len(homes[n]) > 1 {
			return shares, errSeveralHomes
		}
		if _, known := places[name]; !known {
			if err := c.checkHome(ctx, name); err != nil {
				return shares, err
			}
			places[name], shares = len(shares), append(shares, share{queue: name})
		}
		s := &shares[places[name]]
		s.items = append(s.items, i)
	}
	return shares, nil
}

func (c *cargo) rehash(ctx context.Context, items []*item) (homes [][]string, _ error) {
	var heads []byte
	for _, i := range items {
		heads = (&message.Portable{Exchange: i.Exchange, Key: i.Key, Properties: i.Properties}).AppendTo(heads)
	}
	request := nodeclient.Request{Method: http.MethodPost, Path: nodeclient.Path("usagi", "queues", c.queue.Vhost, c.queue.Name, "rehash"), Body: heads}
	err := c.keepTrying(ctx, func(bool) error { return c.call(ctx, request, &homes) })
	return homes, err
}

// checkHome makes sure that a queue here will keep the cargo's messages as their own did.
func (c *cargo) checkHome(ctx context.Context, name string) error {
	switch {
	case name == c.queue.Name:
		return nil
	case c.queue.stream():
		return errStreamRehashed
	}
	state, err := c.open(ctx, c.queue, name)
	if err == nil {
		c.warn(named("queue", name, c.queue.Vhost), state)
	}
	return aboutSibling(name, err)
}

// aboutSibling says that an obstacle is that of another queue than the one being moved.
func aboutSibling(name string, err error) error {
	if isObstacle(err) {
		return obstacle(fmt.Sprintf("a consistent hash sends some of its keys to queue '%s' here, and %v", name, err))
	}
	return err
}
