package broker

import (
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A consumer is lost with its node's link, but subscribes anew if that node was only paused or cut off. Its queue
// must not be deleted as unused meanwhile.
const (
	// silenceAllowed is how long such a node is waited for, as by RabbitMQ's net_ticktime.
	silenceAllowed = time.Minute
	// comeBackWithin is how long its consumers then have to subscribe.
	comeBackWithin = 5 * time.Second
)

// awaitLostConsumers returns once those that will come back have done so, or with false if the broker stops.
func (b *Broker) awaitLostConsumers() bool {
	deadline := time.Now().Add(silenceAllowed)
	mustWait := func() bool { return b.someNodeIsSilent() && time.Now().Before(deadline) }
	for {
		for mustWait() {
			if !clock.Pause(b.ctx, time.Second) {
				return false
			}
		}
		if !clock.Pause(b.ctx, comeBackWithin) {
			return false
		}
		if !mustWait() { // a link can break before its node is known to be silent
			return true
		}
	}
}

// lastConsumerLeft deletes an auto-delete queue, at once unless it has messages and may have a lost consumer too.
func (b *Broker) lastConsumerLeft(q *catalog.Queue) error {
	doubtful := b.someNodeIsSilent()
	err := b.deleteUnused(q, doubtful)
	if doubtful && b.catalog.Has(q) {
		go b.deleteUnlessConsumersReturn(q)
	}
	return err
}

// lastConsumerLost is called for a queue whose last consumer was lost with its link.
func (b *Broker) lastConsumerLost(owner any) {
	if q := owner.(*shardQueue).Queue; q.AutoDelete {
		go b.deleteUnlessConsumersReturn(q)
	}
}

func (b *Broker) deleteUnlessConsumersReturn(q *catalog.Queue) {
	for b.awaitLostConsumers() {
		if b.deleteUnused(q, false) == nil {
			return
		}
	}
}

// deleteUnused deletes a queue, unless another consumer has come meanwhile.
func (b *Broker) deleteUnused(q *catalog.Queue, ifEmpty bool) error {
	b.finishMoves(q)
	return b.catalog.DeleteQueueIf(q, func(*catalog.Queue) bool {
		_, err := b.closeQueue(q, true, ifEmpty)
		return err == nil
	})
}

// deleteIdle deletes the queues that have been unused for their x-expires, until the broker stops.
func (b *Broker) deleteIdle() {
	for {
		select {
		case <-b.queuesIdle:
		case <-b.ctx.Done():
			return
		}
		if b.someNodeIsSilent() && !b.awaitLostConsumers() {
			return
		}
		for _, s := range b.allShards() {
			for _, owner := range s.Idle() {
				closeIdle := func(q *catalog.Queue) bool {
					closed, err := s.CloseIdle(q.ID)
					if err == nil {
						b.noteClosed(q, closed)
					}
					return err == nil
				}
				q := owner.(*shardQueue).Queue
				for b.finishMoves(q); b.catalog.DeleteQueueIf(q, closeIdle) != nil; { // the catalog has no leader
					if !clock.Pause(b.ctx, b.options.Sizes.Tick) {
						return
					}
				}
			}
		}
	}
}
