package broker

import (
	"cmp"
	"time"

	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A PublishSeq stands for a client's publishes up to some moment. Later ones have higher numbers.
type PublishSeq uint64

// Committed is the highest sequence whose messages are in their queues, the persistent ones on disk. Any goroutine may call it.
func (c *Client) Committed() PublishSeq { return PublishSeq(c.committed.Load()) }

// Await returns once everything that the client has submitted is in its queues.
func (c *Client) Await() error {
	for c.Committed() < c.submitted {
		var look <-chan time.Time
		if c.remote != nil {
			if err := c.remote.stuck(); err != nil {
				return err
			}
			look = time.After(pollEvery)
		}
		select {
		case <-c.progress:
		case <-look:
		case <-c.broker.stopped:
			return shard.ErrStopped
		}
	}
	if c.remote != nil {
		return c.remote.takeFault()
	}
	return nil
}

// Sync returns once the settlements that the client has submitted are on disk too.
func (c *Client) Sync() error {
	if c.remote != nil {
		return c.syncRemote()
	}
	return c.broker.allShards()[dataShard].Sync()
}

// Throttle holds a publisher back while the disks catch up. It returns false if cancel was closed
// first.
func (c *Client) Throttle(cancel <-chan struct{}) bool {
	return c.broker.budget.Wait(cancel) && (c.remote == nil || c.remote.throttle(cancel))
}

// Refused returns the tokens of the messages that other nodes have refused or lost since it was last called.
// It has all those of a sequence by the time that this is committed. Any goroutine may call it.
func (c *Client) Refused() (tokens []uint64) {
	if c.remote != nil {
		c.remote.mu.Lock()
		defer c.remote.mu.Unlock()
		tokens, c.remote.refused = c.remote.refused, nil
	}
	return tokens
}

// nextSeq issues a sequence in a cluster, where shards reply in any order.
func (c *Client) nextSeq() PublishSeq {
	c.remote.mu.Lock()
	defer c.remote.mu.Unlock()
	c.remote.answered = append(c.remote.answered, false)
	c.submitted++
	return c.submitted
}

// completeSeq records a shard's reply, and commits every sequence up to the first that has none yet.
func (c *Client) completeSeq(t PublishSeq, refused []uint64, fault error) {
	f := c.remote
	f.mu.Lock()
	f.answered[t-c.Committed()-1], f.refused, f.fault = true, append(f.refused, refused...), cmp.Or(f.fault, fault)
	n := 0
	for n < len(f.answered) && f.answered[n] {
		n++
	}
	f.answered = f.answered[n:]
	c.committed.Add(uint64(n))
	f.mu.Unlock()
	if n > 0 {
		c.announce()
	}
}
