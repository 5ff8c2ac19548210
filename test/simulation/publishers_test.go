package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

func (tr *traffic) noteConfirmed(i id, queues ...string) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, queue := range queues {
		tr.confirmed[queue] = append(tr.confirmed[queue], i)
	}
}

func boundTo(exchange string) (queues []string) {
	for _, f := range flows {
		if f.exchange == exchange {
			queues = append(queues, f.queue)
		}
	}
	return queues
}

// broadcast has several batches under way at once, and waits through any outage of its node.
func (tr *traffic) broadcast(c *client) (err error) {
	next, promised, queues := id{tr.publishers.Add(1), 1}, uint32(0), boundTo(busy)
	for more := true; more && err == nil; {
		for range 1 + tr.intN(4) {
			c.publish(busy, "", next)
			next.number++
		}
		c.flush()
		more = tr.continueAfterPause(c, 100*time.Millisecond)
		if !more || tr.intN(4) == 0 {
			err = c.confirm()
		}
		for confirmed, _ := c.confirmed(); uint64(promised) < confirmed; promised++ {
			tr.noteConfirmed(id{next.publisher, promised + 1}, queues...)
		}
	}
	return err
}

func (tr *traffic) trickle(c *client) error {
	for next := (id{tr.publishers.Add(1), 1}); tr.continueAfterPause(c, 400*time.Millisecond); next.number++ {
		c.publish(slow, "", next)
		if err := c.confirm(); err != nil {
			return err
		}
		tr.noteConfirmed(next, boundTo(slow)...)
	}
	return nil
}

// transact takes its time over some transactions, so that faults and alarms find them open.
func (tr *traffic) transact(c *client) error {
	if err := c.selectTransactions(); err != nil {
		return err
	}
	for next := (id{tr.publishers.Add(1), 1}); tr.continueAfterPause(c, 200*time.Millisecond); next.number++ {
		c.publish("", "debit", next)
		if tr.intN(2) == 0 {
			c.flush()
			time.Sleep(tr.upTo(200 * time.Millisecond))
		}
		c.publish("", "credit", next)
		if err := c.commit(); err != nil {
			return err
		}
		tr.noteConfirmed(next, "debit", "credit")
	}
	return nil
}

const longestDelay = 6 * time.Second

func (tr *traffic) schedule(c *client) error {
	for next := (id{tr.publishers.Add(1), 1}); tr.continueAfterPause(c, 300*time.Millisecond); next.number++ {
		c.publish("", "later", next, "x-deliver-after", 1+tr.intN(int(longestDelay.Milliseconds())))
		if err := c.confirm(); err != nil {
			return err
		}
		tr.noteConfirmed(next, "later")
	}
	return nil
}

// publishDuplicates publishes under de-duplication ids that are likely to have been used.
func (tr *traffic) publishDuplicates(c *client) error {
	for next := (id{tr.publishers.Add(1), 1}); tr.continueAfterPause(c, 300*time.Millisecond); next.number++ {
		tr.mu.Lock()
		key := tr.intN(len(tr.offered) + 20)
		if tr.offered[key] == nil {
			tr.offered[key] = map[id]bool{}
		}
		tr.offered[key][next] = false
		tr.mu.Unlock()
		c.publish("", "unique", next, "x-deduplication-header", key)
		if err := c.confirm(); err != nil {
			return err
		}
		tr.noteConfirmed(next, "unique")
		tr.mu.Lock()
		tr.offered[key][next] = true
		tr.mu.Unlock()
	}
	return nil
}

const brief = "brief-" // begins the names of the queues that bindAndUse deletes

// bindAndUse makes a route on one node, takes it at once on another, and deletes it. The other node's client
// has connected beforehand, and half of the time has begun a transaction.
func (tr *traffic) bindAndUse(c *client) error {
	for tr.continueAfterPause(c, 100*time.Millisecond) {
		if other, err := connect(pick(tr.world, tr.all()).server()); err == nil {
			err = tr.useNewRoute(c, other)
			other.end(errClosed)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (tr *traffic) useNewRoute(c, other *client) error {
	first, finish, want := id{tr.publishers.Add(1), 1}, other.confirm, 1
	name := fmt.Sprint(brief, first.publisher)
	if _, err := c.declare(amqpwire.QueueDeclare{Queue: name, Durable: true}); err != nil {
		return err
	}
	if tr.intN(2) == 0 && other.selectTransactions() == nil {
		other.publish("", name, first)
		other.flush()
		finish, want = other.commit, 2
	}
	time.Sleep(tr.upTo(time.Second))
	if err := c.bind(slow, name, name); err != nil {
		return err
	}
	other.publish(slow, name, first)
	failure := finish()
	if errors.Is(failure, errUnrouted) {
		return fmt.Errorf("%s was bound, but on %s %w", name, other.broker.Options().Name, failure)
	}
	ready, err := c.count(name)
	if err == nil && failure == nil && ready != want && (want == 1 || c.broker.Catalog().Queue("/", name).Placement().Relocation == 0) {
		err = fmt.Errorf("%s has %d messages after %d were confirmed", name, ready, want)
	}
	return cmp.Or(err, c.call(&amqpwire.QueueDelete{Queue: name}))
}
