package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

const (
	consumerTag = "usagi-consume"
	// ackEvery is how long a message that is out may wait for others to share its ack.
	ackEvery = 50 * time.Millisecond
)

// A consumer writes a queue's messages to an outlet. Delivery tags count from 1, so its counts are
// tags too.
type consumer struct {
	*session
	count, prefetch int // a count of zero has no end
	idle            time.Duration
	out             outlet
	format          func(*amqp091.Delivery) ([]byte, error)

	written, acked int
}

// consume closes the session, which gives back what was not written.
func (c *consumer) consume(ctx context.Context, queue string, arguments amqp091.Table) error {
	defer c.close(closeTimeout) // if it fails, closing the channel has shown that the acks arrived
	if c.count > 0 {
		c.prefetch = min(c.prefetch, c.count)
	}
	if err := c.Qos(c.prefetch, 0, false); err != nil {
		return plainly(err)
	}
	deliveries, err := c.Consume(queue, consumerTag, false, false, false, false, arguments)
	if err != nil {
		return plainly(err)
	}
	err = c.relay(ctx, deliveries)
	if errors.Is(err, syscall.EPIPE) || errors.Is(err, context.Canceled) {
		err = nil
	}
	finished := make(chan error, 1)
	go func() { finished <- c.finish() }()
	select {
	case failed := <-finished:
		return cmp.Or(err, c.whyClosed(failed))
	case <-time.After(closeTimeout):
		return cmp.Or(err, errors.New("the node does not answer, so the last messages may be delivered again"))
	}
}

// finish cancels before the last ack, which would make room for more.
func (c *consumer) finish() error {
	if err := c.Cancel(consumerTag, false); err != nil {
		return err
	}
	return cmp.Or(c.ackUpTo(c.written), c.Close())
}

func (c *consumer) relay(ctx context.Context, deliveries <-chan amqp091.Delivery) error {
	tick := time.NewTicker(ackEvery)
	defer tick.Stop()
	for last := time.Now(); c.count == 0 || c.written < c.count; {
		select {
		case <-ctx.Done():
			return nil
		case d, open := <-deliveries:
			if !open {
				return c.whyClosed(errors.New("the node cancelled the consumer: the queue was deleted, or may no longer be read"))
			}
			if err := c.write(ctx, &d); err != nil {
				return err
			}
			if last = time.Now(); c.written-c.acked <= c.prefetch/2 {
				continue
			}
		case <-tick.C:
			// While acks are due, the silence may be only the node's waiting for them.
			if c.acked < c.mayAck() {
				last = time.Now()
			} else if c.idle > 0 && time.Since(last) >= c.idle || c.out.abandoned() {
				return nil
			}
		}
		if err := c.ackUpTo(c.mayAck()); err != nil {
			return c.whyClosed(err)
		}
	}
	return nil
}

func (c *consumer) write(ctx context.Context, d *amqp091.Delivery) error {
	text, err := c.format(d)
	if err == nil {
		err = c.out.write(ctx, text)
	}
	if err != nil {
		return fmt.Errorf("cannot write a message, which stays in the queue: %w", err)
	}
	c.written++
	return nil
}

// mayAck holds back the acks that would fetch more than the count: a message that is given back is
// marked as redelivered.
func (c *consumer) mayAck() int {
	if c.count > 0 {
		return min(c.written, c.count-c.prefetch)
	}
	return c.written
}

func (c *consumer) ackUpTo(tag int) error {
	if tag <= c.acked {
		return nil
	}
	if err := c.out.sync(); err != nil {
		c.written = c.acked // a second sync might succeed without the data
		return fmt.Errorf("cannot sync the output, so its last messages stay in the queue: %w", err)
	}
	c.acked = tag
	return c.Ack(uint64(tag), true)
}
