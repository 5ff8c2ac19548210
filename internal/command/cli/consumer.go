package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
)

const (
	consumerTag = "usagi-consume"
	// closeTimeout is how long a command waits for the node to acknowledge a close.
	closeTimeout = 5 * time.Second
	// ackEvery is how long a message that has been written may wait for others to share its ack.
	ackEvery = 50 * time.Millisecond
)

// A consumer writes a queue's messages to the output. Delivery tags count from 1, so its counts are tags too.
type consumer struct {
	conn            *amqpclient.Conn
	count, prefetch int // a count of zero has no end
	idle            time.Duration
	out             output
	format          func(*amqpclient.Delivery) ([]byte, error)

	incoming <-chan amqpwire.Method // has room for the whole prefetch

	written, acked int
}

// consume closes the connection, which requeues what was not written.
func (c *consumer) consume(ctx context.Context, queue string, arguments fieldtable.Table) error {
	defer c.conn.Close(closeTimeout)
	if c.count > 0 {
		c.prefetch = min(c.prefetch, c.count)
	}
	if err := c.subscribe(queue, arguments); err != nil {
		return err
	}
	c.incoming = c.conn.Incoming(c.prefetch)
	err := c.writeDeliveries(ctx)
	if errors.Is(err, syscall.EPIPE) || errors.Is(err, context.Canceled) {
		err = nil
	}
	return cmp.Or(err, c.finish())
}

func (c *consumer) subscribe(queue string, arguments fieldtable.Table) error {
	if err := c.conn.OpenChannel(); err != nil {
		return err
	}
	if _, err := amqpclient.Call[*amqpwire.BasicQosOk](c.conn, &amqpwire.BasicQos{PrefetchCount: uint16(c.prefetch)}); err != nil {
		return err
	}
	_, err := amqpclient.Call[*amqpwire.BasicConsumeOk](c.conn, &amqpwire.BasicConsume{Queue: queue, ConsumerTag: consumerTag, Arguments: arguments})
	return err
}

func (c *consumer) send(m amqpwire.Method) {
	if c.conn.ChannelIsOpen() {
		_ = c.conn.Send(m) // if it fails, so does the next read, and with the reason
	}
}

// finish cancels before the last ack, which would make room for more. The channel's closing shows that the acks arrived.
func (c *consumer) finish() error {
	c.send(&amqpwire.BasicCancel{ConsumerTag: consumerTag, NoWait: true})
	err := c.ackUpTo(c.written)
	closeErr := c.conn.StopListening(closeTimeout)
	if errors.Is(closeErr, amqpclient.ErrSilent) {
		closeErr = errors.New("the node does not answer, so the last messages may be delivered again")
	}
	return cmp.Or(err, closeErr)
}

func (c *consumer) writeDeliveries(ctx context.Context) error {
	tick := time.NewTicker(ackEvery)
	defer tick.Stop()
	for last := time.Now(); c.count == 0 || c.written < c.count; {
		select {
		case <-ctx.Done():
			return nil
		case m := <-c.incoming:
			switch m := m.(type) {
			case nil:
				return c.conn.Err()
			case *amqpwire.BasicCancel:
				return errors.New("the node cancelled the consumer: the queue was deleted, or may no longer be read")
			case *amqpclient.Delivery:
				if err := c.write(ctx, m); err != nil {
					return err
				}
			default:
				continue
			}
			last = time.Now()
			if c.written-c.acked <= c.prefetch/2 {
				continue
			}
		case <-tick.C:
			// While acks are due, the silence may be only the node's waiting for them.
			if c.acked < c.ackLimit() {
				last = time.Now()
			} else if c.idle > 0 && time.Since(last) >= c.idle || c.out.abandoned() {
				return nil
			}
		}
		if err := c.ackUpTo(c.ackLimit()); err != nil {
			return err
		}
	}
	return nil
}

func (c *consumer) write(ctx context.Context, d *amqpclient.Delivery) error {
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

// ackLimit is the last tag that may be acked. It holds back the acks that would fetch more than the count, since a
// requeued message is marked as redelivered.
func (c *consumer) ackLimit() int {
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
	c.send(&amqpwire.BasicAck{DeliveryTag: uint64(tag), Multiple: true})
	return nil
}
