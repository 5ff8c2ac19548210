package kafkatxn

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// reviewedAtOnce is how many transactions a review ends at a time. Those share the log's syncs.
const reviewedAtOnce = 256

// Review aborts the transactions that have timed out, and returns them. It also finishes those that were left decided, and
// forgets ids that have long been idle. Call it at intervals.
func (c *Coordinator) Review(ctx context.Context) (timedOut []shard.Transaction) {
	var ending errgroup.Group
	ending.SetLimit(reviewedAtOnce)
	now := clock.Now()
	for _, e := range c.takeOverdue(now) {
		if e.Stage == shard.Ongoing {
			timedOut = append(timedOut, e.Transaction)
		}
		ending.Go(func() error {
			defer e.release()
			if e.Stage == shard.Ongoing {
				return c.fence(ctx, e, e.Producer)
			}
			return c.finish(ctx, e)
		})
	}
	_ = ending.Wait() // the next review tries again
	return timedOut
}

// takeOverdue returns the entries that need a review, with their turns.
func (c *Coordinator) takeOverdue(now int64) (overdue []*entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now-c.expired > time.Hour.Milliseconds() {
		c.expired = now
		c.forgetIdleLocked(now - idleLife.Milliseconds())
	}
	for _, e := range c.open {
		// After the clock has been set back, a transaction could otherwise hold up its readers for that much longer.
		if age := now - e.Began; (e.IsDecided() || max(age, -age) > e.Timeout) && e.tryTurn() {
			overdue = append(overdue, e)
		}
	}
	return overdue
}
