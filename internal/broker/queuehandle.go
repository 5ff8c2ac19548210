package broker

import (
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A queueHandle reaches a queue's messages and consumers, on this node or through the forwarder.
type queueHandle interface {
	Counts() (shard.Counts, error)
	Purge() (int, error)
	FinishMoves() error
	Close(ifUnused, ifEmpty bool) (shard.Closed, error)
	Get(autoAck bool, deliver func(d *shard.Delivery, remaining int)) (found bool, err error)
	Consume(shard.Subscription, shard.Sink) (cancel func() (last bool), err error)
}

type localHandle struct {
	shard *shard.Shard
	id    uint64
}

func (n localHandle) Counts() (shard.Counts, error) { return n.shard.Counts(n.id) }
func (n localHandle) Purge() (int, error)           { return n.shard.Purge(n.id) }
func (n localHandle) FinishMoves() error            { return n.shard.FinishMoves(n.id) }

func (n localHandle) Close(ifUnused, ifEmpty bool) (shard.Closed, error) {
	return n.shard.CloseQueue(n.id, ifUnused, ifEmpty)
}

func (n localHandle) Get(autoAck bool, deliver func(*shard.Delivery, int)) (bool, error) {
	return n.shard.Get(n.id, autoAck, deliver)
}

func (n localHandle) Consume(subscription shard.Subscription, sink shard.Sink) (func() bool, error) {
	consumer, err := n.shard.Consume(n.id, subscription, sink)
	return consumer.Cancel, err
}

// closeQueue begins a deletion. The catalog calls it for one deletion of a queue at a time.
func (b *Broker) closeQueue(q *catalog.Queue, ifUnused, ifEmpty bool) (messages int, _ error) {
	closed, err := b.handleOf(q).Close(ifUnused, ifEmpty)
	if err != nil {
		return 0, err
	}
	b.noteClosed(q, closed)
	return closed.Messages, nil
}

// noteClosed tells the catalog what a closed queue had, and has it leave a remnant of one that still has dead letters.
func (b *Broker) noteClosed(q *catalog.Queue, closed shard.Closed) {
	q.ClosedWith(closed.Messages + closed.Unacked)
	if closed.Remnant {
		b.logger.Warn("a deleted queue's dead letters wait for disk space", "vhost", q.Vhost, "queue", q.Name, "kept_in", q.LeaveRemnant())
	}
}

// finishMoves waits for a queue's dead letters to leave before it is deleted. That may take long, so it is done before
// the deletion begins. Its error is ignored, since the deletion will meet the same.
func (b *Broker) finishMoves(q *catalog.Queue) { _ = b.handleOf(q).FinishMoves() }
