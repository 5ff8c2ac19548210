package forward

import (
	"context"
	"encoding/json"
	"errors"
	"sync"

	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A consumer is a client's subscription. It outlasts links and leaders, by making one remoteSubscription after another.
type consumer struct {
	queue         Queue
	sink          shard.Sink
	life          context.Context // ends with the subscription
	end           context.CancelFunc
	resubscribing sync.WaitGroup

	mu           sync.Mutex
	subscription shard.Subscription  // in a stream, its cursor follows the deliveries
	proxy        *shard.Consumer     // that of the latest remote subscription
	remote       *remoteSubscription // nil while it subscribes again
	stalled      bool                // the sink has no room, and will say when it has
	delivery     shard.Delivery      // scratch
	acks         shard.Batch         // scratch
}

// Consume subscribes a sink. The function that it returns ends the subscription, and says whether that may have been the
// queue's last.
func (q Queue) Consume(subscription shard.Subscription, sink shard.Sink) (cancel func() (last bool), _ error) {
	c := &consumer{queue: q, sink: sink, subscription: subscription}
	c.life, c.end = context.WithCancel(q.forwarder.life)
	if err := q.forwarder.retry(q.forwarder.life, membership.LeaderTimeout, q.locate, c.subscribe); err != nil {
		c.end()
		return nil, err
	}
	return c.cancel, nil
}

// subscribe makes a remote subscription over a link. Deliveries that arrive before the reply has been handled wait until then.
func (c *consumer) subscribe(l *leaderLink) error {
	remote := &remoteSubscription{consumer: c, leader: l, token: newToken()}
	c.mu.Lock()
	encoded, _ := json.Marshal(toJSON(c.subscription)) // it cannot fail for these types
	c.mu.Unlock()
	l.register(remote.token, remote)
	result, err := l.call(request{operation: opConsume, queue: c.queue.ID, first: remote.token, data: encoded})
	if err != nil {
		l.register(remote.token, nil)
		return err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	remote.since = raftgroup.EntryID{Index: result.Uint(), Term: result.Uint()}
	if offset, seeking := result.Uint(), result.Bool(); c.queue.Settings().Stream != nil && !seeking {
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
		subscription.Remote.Token, subscription.Cursor = remote.token, c.subscription.Cursor
		c.proxy = shard.Proxy(l.sender.shard, c.queue.ID, subscription, c.sink, c)
		c.sink.Started(c.proxy)
		c.sink.Flush()
	} else {
		c.proxy = c.proxy.Successor(l.sender.shard, remote.token)
	}
	c.remote = remote
	c.pumpLocked()
	return nil
}

// resubscribe retries for as long as it takes. If the queue is gone or refuses the consumer, that is cancelled.
func (c *consumer) resubscribe() {
	defer c.resubscribing.Done()
	err := c.queue.forwarder.retry(c.life, 0, c.queue.locate, c.subscribe)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil && !errors.Is(err, shard.ErrStopped) {
		c.dismissLocked()
	}
}

// dismissLocked tells the sink that it is cancelled, unless its client cancelled first. The caller holds the consumer's mu.
func (c *consumer) dismissLocked() {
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
	c.resubscribing.Wait()
	c.mu.Lock()
	remote := c.remote
	c.mu.Unlock()
	if remote == nil {
		return !dismissed
	}
	return remote.close()
}

// Resume, CreditChanged and Active implement [shard.ProxyTarget].
func (c *consumer) Resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stalled = false
	c.pumpLocked()
}

func (c *consumer) CreditChanged() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pumpLocked()
}

func (c *consumer) Active() (active bool, token uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.remote != nil {
		token = c.remote.token
	}
	return !c.queue.Settings().SingleActiveConsumer, token
}

// subscriptionJSON is a subscription in opConsume. A stream filter's values go as bytes, since JSON would mangle strings that
// are not UTF-8.
type subscriptionJSON struct {
	shard.Subscription
	Filter [][]byte
}

func toJSON(s shard.Subscription) subscriptionJSON {
	j := subscriptionJSON{Subscription: s}
	if s.Cursor != nil && s.Cursor.Filter != nil {
		j.Cursor = new(*s.Cursor)
		j.Cursor.Filter = map[string]bool{}
		for value := range s.Cursor.Filter {
			j.Filter = append(j.Filter, []byte(value))
		}
	}
	return j
}

func (j subscriptionJSON) subscription() shard.Subscription {
	for _, value := range j.Filter {
		j.Cursor.Filter[string(value)] = true
	}
	return j.Subscription
}
