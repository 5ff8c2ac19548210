package broker

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// Client is one connection's use of a vhost. Exchanges and bindings concern only the catalog, so
// their methods are promoted from it. One goroutine uses it, except where a method says otherwise.
type Client struct {
	*catalog.Access
	broker *Broker
	router *catalog.Router
	entry  *connections.Entry // nil unless it is registered
	extras message.Extras     // scratch

	interceptor *interceptor // nil unless it has published, and messages are stamped

	publisher      uint32 // the number that its messages carry; zero until it publishes
	lastUnroutable string // the exchange at which a message last went nowhere

	announced *announcedConnection // nil unless the node publishes events

	submitted PublishSeq
	committed atomic.Uint64
	progress  chan struct{}
	announce  func()
	submitter submitter
	clustered bool // for what is decided for each message
}

// Connect opens a vhost for a principal. committed is called, under a shard's lock,
// whenever [Client.Committed] has grown; it must not block.
func (b *Broker) Connect(who catalog.Principal, vhost string, committed func()) (*Client, error) {
	identity, err := b.catalog.Connect(who, vhost)
	if err != nil {
		return nil, err
	}
	return b.newClient(identity, committed), nil
}

func (b *Broker) newClient(identity *catalog.Access, committed func()) *Client {
	c := &Client{Access: identity, broker: b, progress: make(chan struct{}, 1)}
	c.submitter, c.clustered = b.newSubmitter(c), b.cluster != nil
	c.announce = func() {
		committed()
		notify.Signal(c.progress)
	}
	return c
}

// Broker returns the broker that the client is connected to.
func (c *Client) Broker() *Broker { return c.broker }

// DeclareQueue creates a queue or checks the one that exists, and returns its name and its counts.
func (c *Client) DeclareQueue(spec catalog.QueueSpec) (string, shard.Counts, error) {
	if isReplyAddress(spec.Name) {
		return spec.Name, shard.Counts{Consumers: 1}, c.checkReplyAddress(spec.Name)
	}
	for {
		commits := c.Commits()
		q, err := c.Access.DeclareQueue(spec)
		if err != nil {
			return "", shard.Counts{}, err
		}
		if !spec.Passive {
			c.broker.catalog.Activity().QueuesDeclared.Add(1)
		}
		if c.Commits() > commits { // it is new, so its leader need not be asked
			return q.Name, shard.Counts{}, nil
		}
		counts, err := c.broker.handleOf(q).Counts()
		if !errors.Is(err, shard.ErrNoQueue) || spec.Passive {
			return q.Name, counts, QueueError(q, err)
		}
		// Its deletion began just now. The catalog will let that finish, and make a new one.
		if !clock.Pause(c.broker.ctx, time.Millisecond) { // the deletion may be another node's, so do not spin
			return "", shard.Counts{}, shard.ErrStopped
		}
	}
}

// DeleteQueue deletes a queue, if there is one, and returns how many messages waited in it.
func (c *Client) DeleteQueue(name string, ifUnused, ifEmpty bool) (messages int, err error) {
	if q, err := c.Access.DeclareQueue(catalog.QueueSpec{Name: name, Passive: true}); err == nil {
		c.broker.finishMoves(q)
	}
	for {
		var closeErr error
		err = c.Access.DeleteQueue(name, func(q *catalog.Queue) error {
			messages, closeErr = c.broker.closeQueue(q, ifUnused, ifEmpty)
			return QueueError(q, closeErr)
		})
		if !errors.Is(closeErr, shard.ErrNoQueue) {
			return messages, err
		}
		if !clock.Pause(c.broker.ctx, time.Millisecond) { // for another node's deletion to reach this one
			return 0, shard.ErrStopped
		}
	}
}

// Purge removes the messages that wait in a queue, and returns how many there were.
func (c *Client) Purge(name string) (int, error) {
	q, err := c.ReadQueue(name)
	if err != nil {
		return 0, err
	}
	entry := audit.Entry{Action: "messages.purged", Vhost: q.Vhost, Name: q.Name}
	purged, err := c.broker.catalog.As(c.Principal()).RecordRemoval(entry, c.broker.handleOf(q).Purge)
	return purged, QueueError(q, err)
}

// Get takes one message from a queue; see [shard.Shard.Get].
func (c *Client) Get(name string, autoAck bool, deliver func(d *shard.Delivery, remaining int)) (found bool, err error) {
	q, err := c.ReadQueue(name)
	if err != nil {
		return false, err
	}
	found, err = c.broker.handleOf(q).Get(autoAck, deliver)
	return found, QueueError(q, err)
}

// Consume subscribes a sink to a queue, and returns the function that ends the subscription.
func (c *Client) Consume(name string, subscription shard.Subscription, sink shard.Sink) (cancel func() error, err error) {
	q, err := c.ReadQueue(name)
	if err != nil {
		return nil, err
	}
	unsubscribe, err := c.broker.handleOf(q).Consume(subscription, sink)
	if err != nil {
		return nil, QueueError(q, err)
	}
	q.CountConsumer(1)
	return func() error {
		q.CountConsumer(-1)
		if last := unsubscribe(); !last || !q.AutoDelete || q.Durable && (c.broker.draining.Load() || c.broker.UnderMaintenance()) {
			return nil
		}
		return c.broker.lastConsumerLeft(q)
	}, nil
}

// QueueError turns a shard's error into a refusal that names the queue.
func QueueError(q *catalog.Queue, err error) error {
	switch {
	case errors.Is(err, shard.ErrNoQueue):
		return refusal.New(refusal.NotFound, "no %s", q)
	case errors.Is(err, shard.ErrInUse), errors.Is(err, shard.ErrNotEmpty):
		return refusal.New(refusal.Precondition, "%s %s", q, err)
	case errors.Is(err, shard.ErrElsewhere):
		return refusal.New(refusal.Unavailable, "%s is changing its leader or its shard: try again", q)
	case refusal.Is(err, refusal.Unavailable):
		return refusal.New(refusal.Unavailable, "%s is unavailable: %s", q, err)
	case errors.Is(err, shard.ErrStream):
		return refusal.New(refusal.Unsupported, "%s %s %s", refusal.Operation, err, q)
	case errors.Is(err, shard.ErrExclusive):
		return refusal.New(refusal.Denied, "%s %s", q, err)
	}
	return err
}
