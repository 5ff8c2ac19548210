package amqp091

import (
	"context"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/alarms"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// This file is where the reader passes its work on, and every place where it waits. Not reading
// the socket is the only flow control that AMQP has.

// submit hands the batch to the broker.
func (c *connection) submit() {
	ticket, refused := c.client.Submit(&c.batch)
	if len(c.publishing) > 0 {
		c.confirmAt(ticket, refused)
	}
	for i, ch := range c.relieved {
		ch.resumeLimited()
		c.relieved[i] = nil
	}
	c.relieved = c.relieved[:0]
}

// barrier waits until all that the client has sent so far has taken effect, and is confirmed.
func (c *connection) barrier() error {
	c.submit()
	err := c.client.Await()
	c.committed() // Await may return before the shard has called this
	return err
}

// catchUp submits the batch, and waits if the disk or the client has fallen behind.
func (c *connection) catchUp() error {
	c.submit()
	if c.published {
		c.published = false
		if err := c.awaitQuorum(); err != nil {
			return err
		}
		if !c.client.Throttle(c.life.Done()) {
			return context.Cause(c.life)
		}
	}
	return c.flushReplies()
}

// reply sends an answer.
func (c *connection) reply(channel uint16, m amqpwire.Method) error {
	c.out.Lock()
	c.out.method(channel, m)
	c.out.Unlock()
	return c.flushReplies()
}

// flushReplies has the output written, and waits while too many answers lie unread. Deliveries do
// not count: a client may well finish a long write before it reads them.
func (c *connection) flushReplies() error {
	// Its heartbeats go unread meanwhile, so it shows that it is alive by reading.
	c.pulse.listen()
	defer c.pulse.pause()
	if !c.out.waitFor(func() bool { return c.out.replies <= replyWindow }, c.life.Done()) {
		return context.Cause(c.life)
	}
	return nil
}

// block holds a publisher back until wait returns true, or the connection ends.
func (c *connection) block(reason string, wait func() bool) error {
	c.submit() // the acks in it may be what ends the shortage
	c.blocked.Store(true)
	defer func() {
		c.blocked.Store(false)
		c.unblocked = time.Now()
	}()
	if c.hearsBlocked {
		c.out.send(&amqpwire.ConnectionBlocked{Reason: reason})
	}
	if c.heartbeat == 0 {
		defer c.probe()()
	}
	for !wait() {
		if c.life.Err() != nil {
			return context.Cause(c.life)
		}
	}
	if c.hearsBlocked {
		c.out.send(&amqpwire.ConnectionUnblocked{})
	}
	return nil
}

func (c *connection) awaitAlarm(alarm *alarms.Alarm) error {
	return c.block(alarm.Reason, c.until(alarm.Cleared))
}

// awaitLease returns once the node has every change of definitions that was finished before the last read, so
// that what the read brought may be routed. Unlike an alarm, it makes no exception for a transaction.
func (c *connection) awaitLease() error {
	if renewed := c.server.broker.CheckLease(); renewed != nil {
		c.submit()
		select {
		case <-renewed:
		case <-time.After(broker.Failover):
			if err := c.block(broker.CutOff, c.until(renewed)); err != nil {
				return err
			}
		case <-c.life.Done():
			return context.Cause(c.life)
		}
	}
	c.leaseChecked = true
	return nil
}

// until makes a wait, for block, of a channel that will be closed.
func (c *connection) until(over <-chan struct{}) func() bool {
	return func() bool {
		select {
		case <-over:
			return true
		case <-c.life.Done():
			return false
		}
	}
}

// awaitQuorum tells a publisher why its confirms do not come, if a shard has long been without a leader.
func (c *connection) awaitQuorum() error {
	return c.client.AwaitQuorum(func(o *broker.Obstacle) error {
		c.server.complaints.Do(func() { c.server.logger.Warn("publisher blocked", "peer", c.peer(), "cause", o.Reason) })
		return c.block(o.Reason, c.polling(o.Gone))
	})
}

// polling makes a wait, for block, of a condition that nobody announces.
func (c *connection) polling(holds func() bool) func() bool {
	return func() bool {
		select {
		case <-time.After(100 * time.Millisecond):
			return holds()
		case <-c.life.Done():
			return false
		}
	}
}

// reserveDisk waits until the disk has room for something large. Call release once it is submitted.
func (c *connection) reserveDisk(bytes int) (release func(), err error) {
	return c.server.broker.AwaitDiskSpace(bytes, func(o *broker.Obstacle) error {
		c.server.logger.Warn("publisher blocked: the disk has no room for its message or transaction", "peer", c.peer(), "bytes", bytes)
		return c.block(o.Reason, c.polling(o.Gone))
	})
}

// hold changes the memory that one of the client's unfinished messages or transactions ties up.
func (c *connection) hold(account *int, bytes int) error {
	more := bytes - *account
	*account = bytes
	if more == 0 {
		return nil
	}
	c.held += more
	if err := c.client.Hold(more, c.held); err != nil || more < 0 || c.held <= maxHeld {
		return err
	}
	return raise(amqpwire.PreconditionFailed, "this connection's open transactions and unfinished messages exceed %d bytes", maxHeld)
}
