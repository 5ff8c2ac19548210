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

// callLeader calls whichever node leads a shard, and retries until one responds or ctx ends.
func callLeader[A, Q any](ctx context.Context, n *Node, number uint32, method string, request Q) (response A, err error) {
	for wait := time.Millisecond; ctx.Err() == nil; wait = min(2*wait, retryEvery) {
		leader, termLife := n.Leader(number)
		attempt, cancel := untilEither(ctx, termLife)
		if leader != 0 {
			response, err = peernet.Call[A](attempt, n.mesh, leader, method, request)
			if err == nil {
				cancel()
				return response, nil
			}
		}
		clock.Pause(attempt, wait)
		cancel()
	}
	return response, errors.Join(ctx.Err(), err)
}

// explainChangeError turns the failure of a call to the catalog's leader into an error for a client.
func (n *Node) explainChangeError(err error) error {
	switch {
	case err == nil:
		return nil
	case n.life.Err() != nil:
		return shard.ErrStopped
	}
	return refusal.New(refusal.Unavailable, "the node is %s, so a change may or may not take effect", CutOff)
}

// Unserved returns the error for a client whose shard has had no reachable leader for too long.
func (n *Node) Unserved(number uint32) error {
	if node, local := catalog.NodeOf(number); local {
		return refusal.New(refusal.Unavailable, "node %s cannot be reached", n.Layout().NameOf(node))
	}
	return refusal.New(refusal.Unavailable, "shard %d has no leader that this node can reach: a majority of its replicas must be up", number)
}

// isTemporary says whether the same call could succeed later.
func isTemporary(err error) bool {
	refused, is := errors.AsType[*refusal.Error](err)
	return !is || refused.Kind == refusal.Unavailable
}

// untilEither returns a context that ends when either of two does.
func untilEither(ctx, other context.Context) (_ context.Context, cancel func()) {
	ctx, end := context.WithCancel(ctx)
	stop := context.AfterFunc(other, end)
	return ctx, func() {
		stop()
		end()
	}
}
