package membership

import (
	"context"
	"errors"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// ask calls whichever node leads a shard, again and again until one answers or ctx ends.
func ask[A, Q any](ctx context.Context, n *Node, number uint32, method string, request Q) (answer A, err error) {
	for wait := time.Millisecond; ctx.Err() == nil; wait = min(2*wait, retryEvery) {
		leader, lasts := n.Leader(number)
		attempt, cancel := within(ctx, lasts)
		if leader != 0 {
			answer, err = peernet.Call[A](attempt, n.mesh, leader, method, request)
			if err == nil {
				cancel()
				return answer, nil
			}
		}
		clock.Pause(attempt, wait)
		cancel()
	}
	return answer, errors.Join(ctx.Err(), err)
}

// blame says why the catalog's leader was not heard from in time.
func (n *Node) blame(err error) error {
	switch {
	case err == nil:
		return nil
	case n.life.Err() != nil:
		return shard.ErrStopped
	}
	return refusal.New(refusal.Unavailable, "the node is %s, so a change may or may not take effect", CutOff)
}

// Unserved says why a shard's leader was not heard from in time.
func (n *Node) Unserved(number uint32) error {
	if node, local := catalog.NodeOf(number); local {
		return refusal.New(refusal.Unavailable, "node %s cannot be reached", n.Layout().NameOf(node))
	}
	return refusal.New(refusal.Unavailable, "shard %d has no leader that this node can reach: a majority of its replicas must be up", number)
}

// mayPass says whether the same call could succeed later.
func mayPass(err error) bool {
	refused, is := errors.AsType[*refusal.Error](err)
	return !is || refused.Kind == refusal.Unavailable
}

// within gives a context that ends with either of two.
func within(ctx, other context.Context) (_ context.Context, cancel func()) {
	ctx, end := context.WithCancel(ctx)
	stop := context.AfterFunc(other, end)
	return ctx, func() {
		stop()
		end()
	}
}
