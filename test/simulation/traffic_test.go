package simulation

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/refusal"
	"github.com/usagi-mq/usagi/internal/shard"
)

// traffic is clients of every kind, on nodes chosen at random, with all that they were told.
type traffic struct {
	*world
	clients    sync.WaitGroup
	over       atomic.Bool
	publishers atomic.Uint32

	mu        sync.Mutex
	confirmed map[string][]id     // by the queue that each should end up in
	fresh     map[id]int          // deliveries from "work" that were not marked as redelivered
	worked    map[id]bool         // and all from there
	offsets   map[uint64]id       // as readers of "stream" saw them
	offered   map[int]map[id]bool // to "unique", by de-duplication id; true if confirmed

	topic topicTraffic
}

// Queues that are declared in turn lie in different shards.
func (w *world) startTraffic() *traffic {
	w.declare("ledger")
	w.declare("copy", "x-queue-type", "quorum")
	w.declare("stream", "x-queue-type", "stream")
	w.declare("work")
	w.declare("doomed", "x-message-ttl", 150, "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "graveyard")
	w.declare("graveyard")
	w.declare("debit")
	w.declare("credit")
	w.declare("later")
	w.declare("unique", "x-message-deduplication", true)
	w.declare("ranked", "x-max-priority", 3, "x-delayed-retry-min", 50, "x-delivery-limit", 1,
		"x-dead-letter-exchange", "", "x-dead-letter-routing-key", deadLetters["ranked"])
	w.declare("bounded", "x-max-length", 5, "x-dead-letter-exchange", "", "x-dead-letter-routing-key", deadLetters["bounded"])
	w.declare("overflow")
	w.declare("exhausted")
	c := w.up()[0].connect()
	w.must(c.defining(func() error { return c.CreateTopic(catalog.TopicSpec{Name: "topic", Partitions: 1}) }))
	for queue := range deadLetters {
		w.must(c.Bind(catalog.Binding{Source: "amq.direct", Destination: queue, Key: "mortal"}))
	}
	for _, queue := range []string{"ledger", "copy", "stream", "work", "doomed"} {
		w.must(c.Bind(catalog.Binding{Source: "amq.fanout", Destination: queue}))
	}
	tr := &traffic{
		world: w, confirmed: map[string][]id{}, fresh: map[id]int{}, worked: map[id]bool{}, offsets: map[uint64]id{}, offered: map[int]map[id]bool{},
	}
	for _, role := range []func(*client) error{
		tr.broadcast, tr.broadcast, tr.transact, tr.schedule, tr.repeat, tr.work, tr.work, tr.follow, tr.bindAndUse, tr.overfill, tr.fail, tr.produce,
	} {
		tr.play(role)
	}
	return tr
}

// play has a client do its part until the traffic is over, on another node whenever one fails it.
func (tr *traffic) play(role func(*client) error) {
	tr.clients.Go(func() {
		for ; !tr.over.Load(); time.Sleep(100 * time.Millisecond) {
			c, err := connect(pick(tr.world, tr.all()).broker())
			if err != nil {
				continue
			}
			err = role(c)
			if excused := err == nil || errors.Is(err, shard.ErrStopped) || refusal.Is(err, refusal.Unavailable); !excused && !closed(c.broker.Done()) {
				tr.t.Errorf("%7.3f  a client of %s was told: %v", time.Since(tr.began).Seconds(), c.broker.Options().Name, err)
			}
		}
	})
}

// goesOn paces a client, and now and then has it move to another node.
func (tr *traffic) goesOn(c *client, pace time.Duration) bool {
	time.Sleep(tr.upTo(pace))
	return !tr.over.Load() && !closed(c.broker.Done()) && tr.roll(200) > 0
}

func (tr *traffic) promise(ids []id, queues ...string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, queue := range queues {
		tr.confirmed[queue] = append(tr.confirmed[queue], ids...)
	}
}

// broadcast has several batches under way at once, and waits through any outage of its node.
func (tr *traffic) broadcast(c *client) error {
	var unconfirmed []id
	for next := (id{tr.publishers.Add(1), 1}); tr.goesOn(c, 100*time.Millisecond); {
		for range 1 + tr.roll(4) {
			if err := c.publish("amq.fanout", "", next); err != nil {
				return err
			}
			unconfirmed = append(unconfirmed, next)
			next.number++
		}
		if c.Submit(&c.batch); tr.roll(4) > 0 {
			continue
		}
		if err := c.confirm(); err == nil {
			tr.promise(unconfirmed, "ledger", "copy", "stream", "work", "graveyard")
			unconfirmed = nil
		} else if !refusal.Is(err, refusal.Unavailable) {
			return err
		}
	}
	return nil
}

func (tr *traffic) transact(c *client) error {
	for next := (id{tr.publishers.Add(1), 1}); tr.goesOn(c, 300*time.Millisecond); next.number++ {
		c.batch.Transaction = true
		if err := errors.Join(c.publish("", "debit", next), c.publish("", "credit", next)); err != nil {
			return err
		}
		if taken, err := c.Commit(&c.batch); err != nil {
			return err
		} else if !taken {
			return errors.New("a transaction was refused")
		}
		tr.promise([]id{next}, "debit", "credit")
	}
	return nil
}

func (tr *traffic) schedule(c *client) error {
	for next := (id{tr.publishers.Add(1), 1}); tr.goesOn(c, 300*time.Millisecond); next.number++ {
		if err := c.publish("", "later", next, "x-deliver-after", 1+tr.roll(int(longestDelay.Milliseconds()))); err != nil {
			return err
		}
		if err := c.confirm(); err != nil {
			return err
		}
		tr.promise([]id{next}, "later")
	}
	return nil
}

const longestDelay = 6 * time.Second

// deadLetters names, for some queues, the one in which their messages may end up instead.
var deadLetters = map[string]string{"ranked": "exhausted", "bounded": "overflow"}

func (tr *traffic) overfill(c *client) error {
	for next := (id{tr.publishers.Add(1), 1}); tr.goesOn(c, 400*time.Millisecond); next.number++ {
		if err := c.publish("amq.direct", "mortal", next); err != nil {
			return err
		}
		if err := c.confirm(); err != nil {
			return err
		}
		tr.promise([]id{next}, "ranked", "bounded")
	}
	return nil
}

// fail gives everything back, to be retried until the delivery limit.
func (tr *traffic) fail(c *client) error {
	return tr.consuming(c, "ranked", shard.Subscription{Prefetch: 3}, func(got []delivery) error {
		c.settle(got, shard.Returned)
		return nil
	})
}

// repeat publishes under de-duplication ids that are likely to have been used.
func (tr *traffic) repeat(c *client) error {
	for next := (id{tr.publishers.Add(1), 1}); tr.goesOn(c, 300*time.Millisecond); next.number++ {
		tr.mu.Lock()
		key := tr.roll(len(tr.offered) + 20)
		if tr.offered[key] == nil {
			tr.offered[key] = map[id]bool{}
		}
		tr.offered[key][next] = false
		tr.mu.Unlock()
		if err := c.publish("", "unique", next, "x-deduplication-header", key); err != nil {
			return err
		}
		if err := c.confirm(); err != nil {
			return err
		}
		tr.mu.Lock()
		tr.offered[key][next] = true
		tr.mu.Unlock()
	}
	return nil
}

// consuming passes on deliveries until the client leaves, and returns those that it still holds then.
func (tr *traffic) consuming(c *client, queue string, subscription shard.Subscription, handle func([]delivery) error) error {
	in, err := c.subscribe(queue, subscription)
	if err != nil {
		return err
	}
	for err == nil && tr.goesOn(c, 100*time.Millisecond) {
		got, cancelled := in.take()
		if err = handle(got); cancelled {
			err = fmt.Errorf("the consumer of %s was cancelled", queue)
		}
	}
	err = errors.Join(err, in.cancel())
	got, _ := in.take()
	c.settle(got, shard.Returned)
	return err
}

func (tr *traffic) work(c *client) error {
	return tr.consuming(c, "work", shard.Subscription{Prefetch: 10}, func(got []delivery) error {
		defer c.settle(got, pick(tr.world, []shard.Outcome{shard.Acked, shard.Acked, shard.Acked, shard.Returned}))
		tr.noteWork(got)
		return nil
	})
}

func (tr *traffic) noteWork(got []delivery) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, d := range got {
		if tr.worked[d.id] = true; !d.redelivered {
			tr.fresh[d.id]++
		}
	}
}

// follow reads the stream from near the furthest that any has read.
func (tr *traffic) follow(c *client) error {
	tr.mu.Lock()
	next := uint64(max(len(tr.offsets)-tr.roll(100), 0))
	tr.mu.Unlock()
	subscription := shard.Subscription{Prefetch: 50, Cursor: &shard.Cursor{Start: shard.AtOffset, Offset: next}}
	return tr.consuming(c, "stream", subscription, func(got []delivery) error {
		defer c.settle(got, shard.Acked)
		tr.mu.Lock()
		defer tr.mu.Unlock()
		for _, d := range got {
			if before, seen := tr.offsets[d.offset]; d.offset != next || seen && before != d.id {
				return fmt.Errorf("%v came at offset %d; next was %d, and there had been %v", d.id, d.offset, next, before)
			}
			tr.offsets[d.offset], next = d.id, next+1
		}
		return nil
	})
}

// bindAndUse makes a route on one node, takes it at once on another, and deletes it.
func (tr *traffic) bindAndUse(c *client) error {
	for tr.goesOn(c, time.Second) {
		first := id{tr.publishers.Add(1), 1}
		name := fmt.Sprint("brief-", first.publisher)
		if _, err := c.declare(catalog.QueueSpec{Name: name, Durable: true}); err != nil {
			return err
		}
		if err := c.defining(func() error { return c.Bind(catalog.Binding{Source: "amq.direct", Destination: name, Key: name}) }); err != nil {
			return err
		}
		sent := false
		if other, err := connect(pick(tr.world, tr.all()).broker()); err == nil {
			if err = other.publish("amq.direct", name, first); errors.Is(err, errUnrouted) {
				return fmt.Errorf("%s was bound, but on %s %w", name, other.broker.Options().Name, err)
			}
			sent = err == nil && other.confirm() == nil
		}
		if counts, err := c.declare(catalog.QueueSpec{Name: name, Passive: true}); err != nil {
			return err
		} else if moved := c.broker.Catalog().Queue("/", name).Placement().Move != 0; sent && counts.Ready != 1 && !moved {
			return fmt.Errorf("%s has %d messages after one was confirmed", name, counts.Ready)
		}
		if _, err := c.DeleteQueue(name, false, false); err != nil {
			return err
		}
	}
	return nil
}

func (tr *traffic) end() {
	tr.over.Store(true)
	tr.clients.Wait()
}
