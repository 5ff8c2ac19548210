package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/beat"
	"github.com/usagi-mq/usagi/internal/shard"
	"github.com/usagi-mq/usagi/internal/transport"
)

const outboxMethod = "outbox.take"

// A consignment is the oldest shipments of an outbox, with the first one's waybill.
type consignment struct {
	To        uint32
	Waybill   shard.Waybill
	Shipments []shard.Shipment
}

// shipOutboxes keeps one goroutine on each outbox that has anything, so that a shard without a leader
// holds up only what is meant for it.
func (n *Node) shipOutboxes() {
	var busy sync.Map
	for n.await(n.outgoing) {
		for from, s := range n.Shards() {
			for _, to := range s.Owed() {
				if _, taken := busy.LoadOrStore([2]uint32{from, to}, true); taken {
					continue
				}
				n.workers.Go(func() {
					if n.ship(s, from, to) != nil {
						beat.Pause(n.life, retryEvery)
					}
					busy.Delete([2]uint32{from, to})
					signal(n.outgoing)
				})
			}
		}
	}
}

func (n *Node) ship(s *shard.Shard, from, to uint32) error {
	if err := n.Current(); err != nil {
		return err
	}
	w, shipments, err := s.Outgoing(to, n.Layout().Shards[from].Era)
	if err != nil || len(shipments) == 0 {
		return err
	}
	ctx, cancel := context.WithTimeout(n.life, Patience)
	defer cancel()
	if _, err := ask[bool](ctx, n, to, outboxMethod, consignment{to, w, shipments}); err != nil {
		return err
	}
	return s.Delivered(to, w.Answered+uint64(len(shipments)))
}

func (n *Node) takeOutbox(ctx context.Context, _ transport.Identity, c consignment) (bool, error) {
	s := n.Shard(c.To)
	if s == nil {
		return false, shard.ErrElsewhere
	}
	outcomes := make(chan error, len(c.Shipments))
	for _, shipment := range c.Shipments {
		if err := n.Accept(ctx, s, c.Waybill, shipment, func(_ []uint64, err error) { outcomes <- err }); err != nil {
			return false, err
		}
		c.Waybill.Number++
	}
	n.host.Wake() // somebody waits, even for an ack
	for range c.Shipments {
		select {
		case err := <-outcomes:
			if err != nil {
				return false, err
			}
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	return true, nil
}

// Accept is [shard.Shard.Accept], once this node knows the shipment's queues and none of them is sealed.
func (n *Node) Accept(ctx context.Context, s *shard.Shard, w shard.Waybill, shipment shard.Shipment, done func([]uint64, error)) error {
	if err := n.AwaitRevision(ctx, shipment.Revision()); err != nil {
		return err
	}
	for {
		if err := s.Accept(w, shipment, done); !errors.Is(err, shard.ErrSealed) || !beat.Pause(ctx, time.Millisecond) {
			return err
		}
	}
}
