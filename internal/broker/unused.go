package broker

import "github.com/usagi-mq/usagi/internal/catalog"

// deleteUnused deletes an auto-delete queue, unless another consumer has come meanwhile.
func (b *Broker) deleteUnused(q *catalog.Queue) error {
	b.finishMoves(q)
	return b.catalog.DeleteQueueIf(q, func(*catalog.Queue) bool {
		_, err := b.backlogOf(q).Close(true, false)
		return err == nil
	})
}

// deleteIdle deletes the queues that x-expires has caught up with, until the broker stops.
func (b *Broker) deleteIdle() {
	for {
		select {
		case <-b.idle:
		case <-b.life.Done():
			return
		}
		for _, s := range b.allShards() {
			for _, owner := range s.Idle() {
				closeIdle := func(q *catalog.Queue) bool { return s.CloseIdle(q.ID) }
				q := owner.(*tenant).Queue
				for b.finishMoves(q); b.catalog.DeleteQueueIf(q, closeIdle) != nil; { // the catalog has no leader
					if !b.pause(b.options.Sizes.Tick) {
						return
					}
				}
			}
		}
	}
}
