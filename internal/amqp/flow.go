package amqp

import (
	"context"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/wire"
)

// This file is where the reader passes its work on, and every place where it waits. Not reading
// the socket is the only flow control that AMQP has.

// submit hands the batch to the broker.
func (c *connection) submit() {
	ticket := c.client.Submit(&c.batch)
	if len(c.confirming) > 0 {
		c.confirmAt(ticket)
	}
	for i, ch := range c.relieved {
		ch.resumeLimited()
		c.relieved[i] = nil
	}
	c.relieved = c.relieved[:0]
}

// barrier waits until all that the client has sent so far has taken effect.
func (c *connection) barrier() error {
	c.submit()
	return c.client.Await()
}

// catchUp submits the batch, and waits if the disk or the client has fallen behind.
func (c *connection) catchUp() error {
	c.submit()
	if c.published {
		c.published = false
		if !c.client.Throttle(c.life.Done()) {
			return context.Cause(c.life)
		}
	}
	return c.flushReplies()
}

// reply sends an answer.
func (c *connection) reply(channel uint16, m wire.Method) error {
	c.out.Lock()
	c.out.method(channel, m)
	c.out.Unlock()
	return c.flushReplies()
}

// flushReplies has the output written, and waits while too many answers lie unread. Deliveries do
// not count: a client may well finish a long write before it reads them.
func (c *connection) flushReplies() error {
	if !c.out.waitFor(func() bool { return c.out.replies <= replyWindow }, c.life.Done()) {
		return context.Cause(c.life)
	}
	return nil
}

// block holds a publisher back until an alarm is over.
func (c *connection) block(alarm *broker.Alarm) error {
	c.submit() // the acks in it may be what ends the alarm
	if c.hearsBlocked {
		c.out.send(0, &wire.ConnectionBlocked{Reason: alarm.Reason})
	}
	select {
	case <-alarm.Cleared:
	case <-c.life.Done():
		return context.Cause(c.life)
	}
	if c.hearsBlocked {
		c.out.send(0, &wire.ConnectionUnblocked{})
	}
	return nil
}

// hold accounts for memory that only the client can free, by finishing what it began.
func (c *connection) hold(bytes int) error {
	if c.held += bytes; c.held > maxHeld {
		return raise(wire.PreconditionFailed,
			"this connection's open transactions and unfinished messages exceed %d bytes", maxHeld)
	}
	return nil
}
