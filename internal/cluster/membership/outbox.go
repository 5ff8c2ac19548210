package membership

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// Both hand over a consignment. The second answers with what has been refused.
const (
	outboxMethod = "outbox.take"
	offerMethod  = "outbox.offer"
)

// shipOutboxes keeps one goroutine on each outbox that has anything, so that a shard without a leader
// holds up only what is meant for it.
func (n *Node) shipOutboxes() {
	var busy sync.Map
	for n.await(n.outgoing) {
		for from, s := range n.Shards() {
			for _, to := range s.OutboxTargets() {
				if _, taken := busy.LoadOrStore([2]uint32{from, to}, true); taken {
					continue
				}
				n.workers.Go(func() {
					if n.ship(s, from, to) != nil {
						clock.Pause(n.life, retryEvery)
					}
					busy.Delete([2]uint32{from, to})
					notify.Signal(n.outgoing)
				})
			}
		}
	}
}

func (n *Node) ship(s *shard.Shard, from, to uint32) error {
	if err := n.AwaitCatalog(); err != nil {
		return err
	}
	c, err := s.Outgoing(to, n.Layout().Shards[from].Era)
	if err != nil || len(c.Batches) == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(n.life, LeaderTimeout)
	defer cancel()
	var refused [][]uint64
	if c.Declinable() {
		refused, err = ask[[][]uint64](ctx, n, to, offerMethod, c)
	} else {
		_, err = ask[bool](ctx, n, to, outboxMethod, c)
	}
	if err != nil {
		return err
	}
	return s.Delivered(&c, refused)
}

func (n *Node) takeOutbox(ctx context.Context, from peernet.Identity, c shard.OutboxChunk) (bool, error) {
	_, err := n.takeOffer(ctx, from, c)
	return err == nil, err
}

// takeOffer gives the refused tokens of each shipment.
func (n *Node) takeOffer(ctx context.Context, _ peernet.Identity, c shard.OutboxChunk) ([][]uint64, error) {
	s := n.Shard(c.To)
	if s == nil {
		return nil, shard.ErrElsewhere
	}
	refused, outcomes := make([][]uint64, len(c.Batches)), make(chan error, len(c.Batches))
	for i, shipment := range c.Batches {
		done := func(tokens []uint64, err error) {
			refused[i] = tokens
			outcomes <- err
		}
		if err := n.Accept(ctx, s, c.Seq, shipment, done); err != nil {
			return nil, err
		}
		c.Seq.Number++
	}
	n.host.Wake() // somebody waits, even for an ack
	for range c.Batches {
		select {
		case err := <-outcomes:
			if err != nil {
				return nil, err
			}
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return refused, nil
}

// Accept is [shard.Shard.Accept], once this node knows the shipment's queues and none of them is sealed.
func (n *Node) Accept(ctx context.Context, s *shard.Shard, w shard.BatchSeq, shipment shard.ForwardedBatch, done func([]uint64, error)) error {
	if err := n.AwaitRevision(ctx, shipment.Revision()); err != nil {
		return err
	}
	for {
		if err := s.Accept(w, shipment, done); !errors.Is(err, shard.ErrSealed) || !clock.Pause(ctx, time.Millisecond) {
			return err
		}
	}
}
