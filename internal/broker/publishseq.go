package broker

// A PublishSeq stands for a client's publishes up to some moment. Later ones have higher numbers.
type PublishSeq uint64

// Committed is the highest sequence whose messages are in their queues, the persistent ones on disk. Any goroutine may call it.
func (c *Client) Committed() PublishSeq { return PublishSeq(c.committed.Load()) }

// Await returns once everything that the client has submitted is in its queues.
func (c *Client) Await() error { return c.submitter.await() }

// Sync returns once the settlements that the client has submitted are on disk too.
func (c *Client) Sync() error { return c.submitter.sync() }

// Throttle holds a publisher back while the disks catch up. It returns false if cancel was closed
// first.
func (c *Client) Throttle(cancel <-chan struct{}) bool {
	return c.broker.budget.Wait(cancel) && c.submitter.throttle(cancel)
}

// Refused returns the tokens of the messages that other nodes have refused or lost since it was last called.
// It has all those of a sequence by the time that this is committed. Any goroutine may call it.
func (c *Client) Refused() (tokens []uint64) { return c.submitter.takeRefused() }
