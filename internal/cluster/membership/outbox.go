package membership

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

const outboxMethod = "outbox.take"

// forwardOutboxes keeps one goroutine on each outbox that has anything, so that a shard without a leader holds up only what is
// meant for it.
func (n *Node) forwardOutboxes() {
	var busy sync.Map
	for n.await(n.wakeOutboxes) {
		for from, s := range n.Shards() {
			for _, to := range s.OutboxTargets() {
				if _, taken := busy.LoadOrStore([2]uint32{from, to}, true); taken {
					continue
				}
				n.workers.Go(func() {
					if n.forwardChunk(s, from, to) != nil {
						clock.Pause(n.life, retryEvery)
					}
					busy.Delete([2]uint32{from, to})
					notify.Signal(n.wakeOutboxes)
				})
			}
		}
	}
}

func (n *Node) forwardChunk(s *shard.Shard, from, to uint32) error {
	if err := n.AwaitCatalog(); err != nil {
		return err
	}
	c, err := s.Outgoing(to, n.Layout().Shards[from].Recoveries)
	if err != nil || len(c.Batches) == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(n.life, LeaderTimeout)
	defer cancel()
	refused, err := callLeader[[][]uint64](ctx, n, to, outboxMethod, c)
	if err != nil {
		return err
	}
	if !c.Declinable() {
		refused = nil
	}
	return s.Delivered(&c, refused)
}

// serveOutbox commits an outbox chunk, and returns the refused tokens of each of its batches.
func (n *Node) serveOutbox(ctx context.Context, _ peernet.Identity, c shard.OutboxChunk) ([][]uint64, error) {
	s := n.Shard(c.To)
	if s == nil {
		return nil, shard.ErrElsewhere
	}
	refused, outcomes := make([][]uint64, len(c.Batches)), make(chan error, len(c.Batches))
	for i, batch := range c.Batches {
		done := func(tokens []uint64, err error) {
			refused[i] = tokens
			outcomes <- err
		}
		if err := n.Accept(ctx, s, c.Seq, slices.Clip(batch), done); err != nil {
			return nil, err
		}
		c.Seq.Number++
	}
	n.host.Wake() // the caller waits, even for a batch of acks, which the host would otherwise put off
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

// Accept calls [shard.Shard.Accept] once this node knows the batch's queues, and none of them is sealed for a relocation.
func (n *Node) Accept(ctx context.Context, s *shard.Shard, seq shard.BatchSeq, batch shard.ForwardedBatch, done func([]uint64, error)) error {
	if err := n.AwaitRevision(ctx, batch.Revision()); err != nil {
		return err
	}
	for {
		if err := s.Accept(seq, batch, done); !errors.Is(err, shard.ErrSealed) || !clock.Pause(ctx, time.Millisecond) {
			return err
		}
	}
}
