package broker

import (
	"context"
	"errors"
	"time"

	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/cluster"
	"github.com/usagi-mq/usagi/internal/shard"
	"github.com/usagi-mq/usagi/internal/transport"
)

// leaderEvery is how often a queue that is between two leaders is tried again.
const leaderEvery = 20 * time.Millisecond

// atLeader makes attempts with the node that is thought to serve a queue, for as long as they give
// ErrElsewhere and a failover may take. lasts ends when another node is known to lead.
func (b *Broker) atLeader(q *catalog.Queue, attempt func(lasts context.Context, node uint64) error) error {
	for began := time.Now(); b.catalog.Has(q); {
		if node, lasts := b.cluster.Leader(q.Shard()); node != 0 {
			if err := attempt(lasts, node); !errors.Is(err, shard.ErrElsewhere) {
				return err
			}
		}
		if time.Since(began) > failover || !b.pause(leaderEvery) {
			return b.cluster.Unserved(q.Shard())
		}
	}
	return shard.ErrNoQueue
}

// A queueQuestion is one that only the node which serves a queue can answer. It changes nothing, so it may be
// asked again.
type queueQuestion[Q, A any] struct {
	method string
	answer func(s *shard.Shard, queue uint64, request Q) (A, error)
}

type (
	queueRequest[Q any] struct {
		Shard           uint32
		Queue, Revision uint64
		Request         Q
	}
	queueAnswer[A any] struct {
		Answer            A
		Elsewhere, Absent bool
	}
)

func (qq queueQuestion[Q, A]) serve(b *Broker) {
	transport.Handle(b.cluster.Mesh(), qq.method, func(ctx context.Context, _ transport.Identity, r queueRequest[Q]) (a queueAnswer[A], err error) {
		err = shard.ErrElsewhere
		if s := b.cluster.Shard(r.Shard); s != nil && b.catchUp(ctx, r.Revision) == nil {
			a.Answer, err = qq.answer(s, r.Queue, r.Request)
		}
		a.Elsewhere, a.Absent = errors.Is(err, shard.ErrElsewhere) || errors.Is(err, shard.ErrStopped), errors.Is(err, shard.ErrNoQueue)
		if a.Elsewhere || a.Absent {
			return a, nil
		}
		return a, err
	})
}

// catchUp waits until this node has the definitions that another had when it asked.
func (b *Broker) catchUp(ctx context.Context, revision uint64) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout/2) // lest a node that lags be taken for silent
	defer cancel()
	return b.cluster.AwaitRevision(ctx, revision)
}

// ask gives the errors that the shard would, wherever it is.
func (qq queueQuestion[Q, A]) ask(b *Broker, q *catalog.Queue, request Q) (answer A, _ error) {
	if b.cluster == nil {
		return qq.answer(b.Serving(q), q.ID, request)
	}
	err := b.atLeader(q, func(lasts context.Context, node uint64) error {
		ctx, cancel := context.WithTimeout(lasts, cluster.Patience)
		defer cancel()
		a, err := transport.Call[queueAnswer[A]](ctx, b.cluster.Mesh(), node, qq.method, queueRequest[Q]{q.Shard(), q.ID, b.catalog.Revision(), request})
		switch answer = a.Answer; {
		case a.Absent:
			return shard.ErrNoQueue
		case a.Elsewhere, errors.Is(err, transport.ErrUnreachable), err != nil && ctx.Err() != nil:
			return shard.ErrElsewhere
		}
		return err
	})
	return answer, err
}

// askOnce does not wait for a leader, and gives nothing if it finds none.
func (qq queueQuestion[Q, A]) askOnce(b *Broker, q *catalog.Queue, request Q) A {
	if s := b.Serving(q); s != nil {
		answer, _ := qq.answer(s, q.ID, request)
		return answer
	}
	node, lasts := b.cluster.Leader(q.Shard())
	a, _ := call[queueAnswer[A]](lasts, b, node, qq.method, queueRequest[Q]{q.Shard(), q.ID, b.catalog.Revision(), request})
	return a.Answer
}
