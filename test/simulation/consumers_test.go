package simulation

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/usagi-mq/usagi/internal/admin/transfer"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// consuming passes on deliveries until the client leaves, and then those that it still has, so that it leaves none unsettled.
func (tr *traffic) consuming(c *client, requests []amqpwire.BasicConsume, prefetch uint16, handle func([]delivery) error) (err error) {
	inboxes := make([]*inbox, len(requests))
	for i := 0; i < len(requests) && err == nil; i++ {
		inboxes[i], err = c.consume(requests[i], prefetch)
	}
	for more := true; more && err == nil; {
		more = tr.continueAfterPause(c, 100*time.Millisecond)
		var got []delivery
		for _, in := range inboxes {
			if !more {
				err = cmp.Or(err, in.cancel())
			}
			came, cancelled := in.take()
			if cancelled {
				return fmt.Errorf("the consumer of %s was cancelled", in.queue)
			}
			got = append(got, came...)
		}
		if len(got) > 0 {
			err = cmp.Or(err, handle(got))
		}
	}
	return err
}

func from(queues ...string) (requests []amqpwire.BasicConsume) {
	for _, queue := range queues {
		requests = append(requests, amqpwire.BasicConsume{Queue: queue})
	}
	return requests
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

// work acks most of its deliveries, and requeues the rest.
func (tr *traffic) work(c *client) error {
	return tr.consuming(c, from("work"), 10, func(got []delivery) error {
		tr.noteFresh(got)
		if tr.intN(4) == 0 {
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

// holdMany always has many deliveries in hand, and acks every one in the end.
func (tr *traffic) holdMany(c *client) error {
	return tr.consuming(c, from("careful"), 300, func(got []delivery) error {
		time.Sleep(tr.upTo(2 * time.Second))
		tr.ack(c, "careful", got)
		return nil
	})
}

var errStale = errors.New("a commit was refused, since a delivery in it had been taken back")

// ackAndPublish publishes a message for each that it acks, in one transaction. Half of its connections take from two queues.
func (tr *traffic) ackAndPublish(c *client) error {
	if err := c.selectTransactions(); err != nil {
		return err
	}
	err := tr.consuming(c, from([]string{"orders", "returns"}[:1+tr.intN(2)]...), 100, func(got []delivery) error {
		for _, d := range got {
			c.publish("", flowOf(d.queue).next, d.id)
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
	if closedWith(err, amqpwire.PreconditionFailed) {
		return errStale
	}
	return err
}

// alwaysRequeue requeues everything, to be retried until the delivery limit.
func (tr *traffic) alwaysRequeue(c *client) error {
	return tr.consuming(c, from("ranked"), 3, func(got []delivery) error {
		c.settle(got, nack)
		return nil
	})
}

// rejectUntilParked rejects everything, in a queue that has only the default delivery limit.
func (tr *traffic) rejectUntilParked(c *client) error {
	return tr.consuming(c, from("poison"), 50, func(got []delivery) error {
		tr.mu.Lock()
		for _, d := range got {
			tr.rejected[d.id]++
		}
		tr.mu.Unlock()
		c.settle(got, reject)
		return nil
	})
}

// transferMessages acts as an operator who keeps transferring what has gathered in one queue to another.
func (tr *traffic) transferMessages(c *client) error {
	owner, err := asOwner(c.broker)
	for err == nil && tr.continueAfterPause(c, 2*time.Second) {
		var move *transfer.Transfer
		move, err = transfer.Plan(owner, transfer.Move, "misplaced", apitypes.Selection{All: true, To: "placed"})
		if err == nil {
			_, err = move.Run(tr.t.Context(), func(apitypes.Transfer) {})
		}
	}
	return err
}

// readStream reads the stream from near the furthest that any has read.
func (tr *traffic) readStream(c *client) error {
	tr.mu.Lock()
	next := max(len(tr.offsets)-tr.intN(100), 0)
	tr.mu.Unlock()
	return tr.consuming(c, []amqpwire.BasicConsume{fromOffset("stream", next)}, 50, func(got []delivery) error {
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
