package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/usagi-mq/usagi/internal/wire"
)

// consuming passes on deliveries until the client leaves, and then those that it still has, so that it leaves none unsettled.
func (tr *traffic) consuming(c *client, request wire.BasicConsume, prefetch uint16, handle func([]delivery) error) error {
	in, err := c.consume(request, prefetch)
	for more := true; more && err == nil; {
		if more = tr.goesOn(c, 100*time.Millisecond); !more {
			err = in.cancel()
		}
		got, cancelled := in.take()
		if cancelled {
			return fmt.Errorf("the consumer of %s was cancelled", request.Queue)
		}
		if len(got) > 0 {
			err = cmp.Or(err, handle(got))
		}
	}
	return err
}

func (tr *traffic) ack(c *client, queue string, got []delivery) {
	if closed(c.ended) {
		return
	}
	tr.mu.Lock()
	for _, d := range got {
		tr.acked[queue][d.id] = true
	}
	tr.mu.Unlock()
	c.settle(got, ack)
}

// work gives some of its deliveries back.
func (tr *traffic) work(c *client) error {
	return tr.consuming(c, wire.BasicConsume{Queue: "work"}, 10, func(got []delivery) error {
		tr.noteFresh(got)
		if tr.roll(4) == 0 {
			c.settle(got, nack)
		} else {
			tr.ack(c, "work", got)
		}
		return nil
	})
}

func (tr *traffic) noteFresh(got []delivery) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, d := range got {
		if !d.redelivered {
			tr.fresh[d.id]++
		}
	}
}

// hoard always has many deliveries in hand, and acks every one in the end.
func (tr *traffic) hoard(c *client) error {
	return tr.consuming(c, wire.BasicConsume{Queue: "careful"}, 300, func(got []delivery) error {
		time.Sleep(tr.upTo(2 * time.Second))
		tr.ack(c, "careful", got)
		return nil
	})
}

var errStale = errors.New("a commit was refused, since a delivery in it had been taken back")

// ship publishes a message for each that it acks, in one transaction.
func (tr *traffic) ship(c *client) error {
	if err := c.selectTransactions(); err != nil {
		return err
	}
	err := tr.consuming(c, wire.BasicConsume{Queue: "orders"}, 100, func(got []delivery) error {
		for _, d := range got {
			c.publish("", "shipped", d.id)
		}
		c.settle(got, ack)
		time.Sleep(tr.upTo(300 * time.Millisecond))
		err := c.commit()
		tr.mu.Lock()
		defer tr.mu.Unlock()
		for _, d := range got {
			tr.commits[d.id] = append(tr.commits[d.id], err)
		}
		return err
	})
	if closedWith(err, wire.PreconditionFailed) {
		return errStale
	}
	return err
}

// fail gives everything back, to be retried until the delivery limit.
func (tr *traffic) fail(c *client) error {
	return tr.consuming(c, wire.BasicConsume{Queue: "ranked"}, 3, func(got []delivery) error {
		c.settle(got, nack)
		return nil
	})
}

// choke rejects everything, in a queue that has only the default delivery limit.
func (tr *traffic) choke(c *client) error {
	return tr.consuming(c, wire.BasicConsume{Queue: "poison"}, 50, func(got []delivery) error {
		tr.mu.Lock()
		for _, d := range got {
			tr.rejected[d.id]++
		}
		tr.mu.Unlock()
		c.settle(got, reject)
		return nil
	})
}

// follow reads the stream from near the furthest that any has read.
func (tr *traffic) follow(c *client) error {
	tr.mu.Lock()
	next := max(len(tr.offsets)-tr.roll(100), 0)
	tr.mu.Unlock()
	return tr.consuming(c, fromOffset("stream", next), 50, func(got []delivery) error {
		defer c.settle(got, ack)
		tr.mu.Lock()
		defer tr.mu.Unlock()
		for _, d := range got {
			if before, seen := tr.offsets[d.offset]; d.offset != uint64(next) || seen && before != d.id {
				return fmt.Errorf("%v came at offset %d; next was %d, and there had been %v", d.id, d.offset, next, before)
			}
			tr.offsets[d.offset], next = d.id, next+1
		}
		return nil
	})
}
