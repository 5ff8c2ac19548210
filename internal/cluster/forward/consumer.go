package forward

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A consumer is a subscription that outlasts its queue's leaders, with one loan after another.
type consumer struct {
	queue     Queue
	sink      shard.Sink
	life      context.Context // ends with the subscription
	end       context.CancelFunc
	attaching sync.WaitGroup

	mu           sync.Mutex
	subscription shard.Subscription // in a stream, its cursor follows the deliveries
	proxy        *shard.Consumer    // the latest
	loan         *loan              // nil between two
	stalled      bool               // the sink has no room, and will say when it has
	delivery     shard.Delivery     // scratch
	acks         shard.Batch        // scratch
}

// Consume subscribes a sink, and returns the function that ends the subscription and says whether it may
// have been the queue's last.
func (q Queue) Consume(subscription shard.Subscription, sink shard.Sink) (cancel func() (last bool), _ error) {
	c := &consumer{queue: q, sink: sink, subscription: subscription}
	c.life, c.end = context.WithCancel(q.relay.life)
	if err := q.persist(c.attach); err != nil {
		c.end()
		return nil, err
	}
	return c.cancel, nil
}

// attach takes out a loan. Whatever comes for it before the reply has been handled is kept until then.
func (c *consumer) attach(l *line) error {
	lent := &loan{consumer: c, line: l, token: newToken()}
	c.mu.Lock()
	terms, _ := json.Marshal(termsOf(c.subscription)) // they have nothing without a form in JSON
	c.mu.Unlock()
	l.lend(lent.token, lent)
	given, err := l.ask(request{verb: verbConsume, queue: c.queue.ID, first: lent.token, data: terms})
	if err != nil {
		l.lend(lent.token, nil)
		return err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if offset, seeking := given.Uint(), given.Bool(); c.queue.Settings().Stream != nil && !seeking {
		var cursor shard.Cursor
		if c.subscription.Cursor != nil {
			cursor = *c.subscription.Cursor
		}
		cursor.Start, cursor.Offset, c.subscription.Cursor = shard.AtOffset, offset, &cursor
	} else if seeking {
		c.subscription.Cursor = new(*c.subscription.Cursor)
	}
	if c.proxy == nil {
		subscription := c.subscription
		subscription.Remote.Token, subscription.Cursor = lent.token, c.subscription.Cursor
		c.proxy = shard.Proxy(l.feed.shard, c.queue.ID, subscription, c.sink, c)
		c.sink.Started(c.proxy)
		c.sink.Flush()
	} else {
		c.proxy = c.proxy.Successor(l.feed.shard, lent.token)
	}
	c.loan = lent
	c.pump()
	return nil
}

// reattach goes on for as long as it takes, unless the queue is gone or will no longer have the consumer.
func (c *consumer) reattach() {
	defer c.attaching.Done()
	err := c.queue.relay.persist(c.life, 0, c.queue.locate, c.attach)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil && !errors.Is(err, shard.ErrStopped) {
		c.dismiss()
	}
}

// dismiss needs the lock.
func (c *consumer) dismiss() {
	if c.life.Err() == nil {
		c.end()
		c.sink.Cancelled()
		c.sink.Flush()
	}
}

func (c *consumer) cancel() (last bool) {
	c.mu.Lock()
	dismissed := c.life.Err() != nil
	c.end()
	c.mu.Unlock()
	c.attaching.Wait()
	c.mu.Lock()
	lent := c.loan
	c.mu.Unlock()
	if lent == nil {
		return !dismissed
	}
	return lent.close()
}

// Resume is for the proxy, like CreditChanged and Active.
func (c *consumer) Resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stalled = false
	c.pump()
}

func (c *consumer) CreditChanged() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pump()
}

func (c *consumer) Active() (active bool, loan uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.loan != nil {
		loan = c.loan.token
	}
	return !c.queue.Settings().SingleActiveConsumer, loan
}

// terms are a subscription in JSON, which can carry any bytes only as such.
type terms struct {
	shard.Subscription
	Filter [][]byte
}

func termsOf(s shard.Subscription) terms {
	t := terms{Subscription: s}
	if s.Cursor != nil && s.Cursor.Filter != nil {
		t.Cursor = new(*s.Cursor)
		t.Cursor.Filter = map[string]bool{}
		for value := range s.Cursor.Filter {
			t.Filter = append(t.Filter, []byte(value))
		}
	}
	return t
}

func (t terms) subscription() shard.Subscription {
	for _, value := range t.Filter {
		t.Cursor.Filter[string(value)] = true
	}
	return t.Subscription
}
