package simulation

import (
	"errors"
	"fmt"
	"slices"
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
	c := w.up()[0].connect()
	for _, queue := range []string{"ledger", "copy", "stream", "work", "doomed"} {
		w.must(c.Bind(catalog.Binding{Source: "amq.fanout", Destination: queue}))
	}
	tr := &traffic{
		world: w, confirmed: map[string][]id{}, fresh: map[id]int{}, worked: map[id]bool{}, offsets: map[uint64]id{}, offered: map[int]map[id]bool{},
	}
	for _, role := range []func(*client) error{tr.broadcast, tr.broadcast, tr.transact, tr.schedule, tr.repeat, tr.work, tr.work, tr.follow, tr.bindAndUse} {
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

// check comes once the cluster is well again. It empties every queue.
func (tr *traffic) check() {
	tr.end()
	time.Sleep(longestDelay)
	tr.await("end to the moves", func() string {
		for _, m := range tr.up() {
			if moving := m.node().Moving(); len(moving) > 0 {
				return fmt.Sprintf("%s has %+v", moving[0], moving[0].Placement())
			}
		}
		return ""
	})
	held := map[string][]id{}
	for _, queue := range []string{"ledger", "copy", "stream", "work", "graveyard", "debit", "credit", "later", "unique"} {
		got := tr.drain(queue)
		held[queue] = idsOf(got)
		found := tr.distinct(queue, held[queue])
		switch queue {
		case "work":
			tr.noteWork(got)
			found = tr.worked
		case "stream":
			for i, d := range got {
				if before, seen := tr.offsets[uint64(i)]; d.offset != uint64(i) || seen && before != d.id {
					tr.t.Fatalf("the stream's message %d is %v at offset %d, and had been %v", i, d.id, d.offset, before)
				}
			}
		}
		if tr.account(queue, got, tr.confirmed[queue], found); queue != "later" && queue != "graveyard" {
			tr.checkOrder(queue, held[queue])
		}
	}
	for i, times := range tr.fresh {
		if times > 1 {
			tr.t.Errorf("%v was delivered %d times without being marked as redelivered", i, times)
		}
	}
	tr.checkTransactions(held)
	for key, offers := range tr.offered {
		kept, confirmed := 0, false
		for i, answered := range offers {
			if confirmed = confirmed || answered; slices.Contains(held["unique"], i) {
				kept++
			}
		}
		if kept > 1 || kept == 0 && confirmed {
			tr.t.Errorf("%d messages with the de-duplication id %d were kept", kept, key)
		}
	}
	if len(tr.confirmed["ledger"]) == 0 || len(tr.confirmed["debit"]) == 0 {
		tr.t.Error("too little was confirmed to prove anything")
	}
	tr.note("%d messages were confirmed, and %d transactions", len(tr.confirmed["ledger"]), len(tr.confirmed["debit"]))
}

func (tr *traffic) account(queue string, got []delivery, confirmed []id, found map[id]bool) {
	if i := slices.IndexFunc(got, func(d delivery) bool { return !d.intact }); i >= 0 {
		tr.t.Errorf("%s has altered %v", queue, got[i].id)
	}
	if lost := slices.DeleteFunc(slices.Clone(confirmed), func(i id) bool { return found[i] }); len(lost) > 0 {
		tr.t.Errorf("%s has lost %d of %d confirmed messages: %v", queue, len(lost), len(confirmed), lost[:min(len(lost), 10)])
	}
}

func (tr *traffic) checkTransactions(held map[string][]id) {
	byID := func(a, b id) int { return int(a.publisher)<<32 + int(a.number) - int(b.publisher)<<32 - int(b.number) }
	if !slices.Equal(slices.SortedFunc(slices.Values(held["debit"]), byID), slices.SortedFunc(slices.Values(held["credit"]), byID)) {
		tr.t.Errorf("transactions left %d debits and %d credits, or not the same", len(held["debit"]), len(held["credit"]))
	}
}

func (tr *traffic) distinct(queue string, ids []id) map[id]bool {
	found := map[id]bool{}
	for _, i := range ids {
		if found[i] {
			tr.t.Errorf("%s has %v twice", queue, i)
			break
		}
		found[i] = true
	}
	return found
}

func (tr *traffic) checkOrder(queue string, ids []id) {
	last := map[uint32]uint32{}
	for _, i := range ids {
		if i.number < last[i.publisher] {
			tr.t.Errorf("%s has %v after %d", queue, i, last[i.publisher])
			return
		}
		last[i.publisher] = i.number
	}
}
