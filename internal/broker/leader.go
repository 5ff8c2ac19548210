package broker

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// There are two ways to reach a leader. A [QueueCall] follows one queue from leader to leader until it is served.
// A shardCall asks about many queues in rounds, with one call for each shard; its caller keeps what each round
// brings, and chooses what to ask in the next.
const (
	attemptEvery = 20 * time.Millisecond // for the first
	roundEvery   = 25 * time.Millisecond // for the second
)

// AtLeader calls attempt with the node of the cluster that is thought to serve a queue. It does so again for as long as
// that returns [shard.ErrElsewhere] and a failover may take. leading ends when another node is known to lead.
func (b *Broker) AtLeader(q *catalog.Queue, attempt func(leading context.Context, node uint64) error) error {
	for began := time.Now(); b.catalog.Has(q); {
		if node, leading := b.cluster.Leader(q.Shard()); node != 0 {
			if err := attempt(leading, node); !errors.Is(err, shard.ErrElsewhere) {
				return err
			}
		}
		if time.Since(began) > Failover || !clock.Pause(b.ctx, attemptEvery) {
			return b.cluster.Unserved(q.Shard())
		}
	}
	return shard.ErrNoQueue
}

// A QueueCall is a request that only the node which serves a queue can handle. It may be repeated, so it
// must change nothing.
type QueueCall[Q, A any] struct {
	method string
	handle func(s *shard.Shard, queue uint64, request Q) (A, error)
}

// NewQueueCall returns a call whose requests and responses travel as gob.
func NewQueueCall[Q, A any](method string, handle func(s *shard.Shard, queue uint64, request Q) (A, error)) QueueCall[Q, A] {
	return QueueCall[Q, A]{method, handle}
}

type (
	queueRequest[Q any] struct {
		Shard           uint32
		Queue, Revision uint64
		Request         Q
	}
	queueResponse[A any] struct {
		Response          A
		Elsewhere, Absent bool
	}
)

func newQueueRequest[Q any](b *Broker, q *catalog.Queue, request Q) queueRequest[Q] {
	return queueRequest[Q]{q.Shard(), q.ID, b.catalog.Revision(), request}
}

func (c QueueCall[Q, A]) serve(b *Broker) {
	peernet.Handle(b.cluster.Mesh(), c.method, func(ctx context.Context, _ peernet.Identity, r queueRequest[Q]) (a queueResponse[A], err error) {
		err = shard.ErrElsewhere
		if s := b.cluster.Shard(r.Shard); s != nil && b.CatchUp(ctx, r.Revision) == nil {
			a.Response, err = c.handle(s, r.Queue, r.Request)
		}
		a.Elsewhere, a.Absent = errors.Is(err, shard.ErrElsewhere) || errors.Is(err, shard.ErrStopped), errors.Is(err, shard.ErrNoQueue)
		if a.Elsewhere || a.Absent {
			return a, nil
		}
		return a, err
	})
}

// Ask returns the errors that the queue's shard would, wherever that is.
func (c QueueCall[Q, A]) Ask(b *Broker, q *catalog.Queue, request Q) (response A, _ error) {
	if b.cluster == nil { // the topology cannot have a generic method
		return c.handle(b.Serving(q), q.ID, request)
	}
	err := b.AtLeader(q, func(leading context.Context, node uint64) error {
		ctx, cancel := context.WithTimeout(leading, membership.LeaderTimeout)
		defer cancel()
		a, err := peernet.Call[queueResponse[A]](ctx, b.cluster.Mesh(), node, c.method, newQueueRequest(b, q, request))
		response = a.Response
		switch {
		case a.Absent:
			return shard.ErrNoQueue
		case a.Elsewhere, errors.Is(err, peernet.ErrUnreachable), err != nil && ctx.Err() != nil:
			return shard.ErrElsewhere
		}
		return err
	})
	return response, err
}

// AskOnce does not wait for a leader, and returns the zero value if it finds none.
func (c QueueCall[Q, A]) AskOnce(b *Broker, q *catalog.Queue, request Q) A {
	if s := b.Serving(q); s != nil {
		response, _ := c.handle(s, q.ID, request)
		return response
	}
	node, leading := b.cluster.Leader(q.Shard())
	a, _ := callNode[queueResponse[A]](leading, b.cluster, node, c.method, newQueueRequest(b, q, request))
	return a.Response
}

// A shardCall is a request to the leader of a shard.
type shardCall[Q, A any] struct {
	method string
	handle func(context.Context, *Broker, Q) (A, error)
}

func (c shardCall[Q, A]) serve(b *Broker) {
	peernet.Handle(b.cluster.Mesh(), c.method, func(ctx context.Context, _ peernet.Identity, request Q) (A, error) {
		return c.handle(ctx, b, request)
	})
}

// askLeaders makes one round of calls, all at once, and returns the responses that came. It fails unless all did.
func (c shardCall[Q, A]) askLeaders(ctx context.Context, b *Broker, requests map[uint32]Q) (responses map[uint32]A, failure error) {
	var mu sync.Mutex
	var asking sync.WaitGroup
	responses = map[uint32]A{}
	collect := func(number uint32, response A, err error) {
		mu.Lock()
		defer mu.Unlock()
		failure = cmp.Or(failure, err)
		if err == nil {
			responses[number] = response
		}
	}
	for number, request := range requests {
		if b.cluster == nil { // the topology cannot have a generic method
			response, err := c.handle(ctx, b, request)
			collect(number, response, err)
			continue
		}
		asking.Go(func() {
			leader, leading := b.cluster.Leader(number)
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(leading, cancel)()
			response, err := peernet.Call[A](ctx, b.cluster.Mesh(), leader, c.method, request)
			if err != nil {
				err = shard.ErrElsewhere
			}
			collect(number, response, err)
		})
	}
	asking.Wait()
	return responses, failure
}

// awaitNextRound pauses, and reports whether there is time for another round.
func (b *Broker) awaitNextRound(ctx context.Context) bool {
	return clock.Pause(b.ctx, roundEvery) && ctx.Err() == nil
}

func (b *Broker) confirmedReplica(ctx context.Context, number uint32) (*shard.Shard, error) {
	s, err := b.Replica(number)
	if err != nil {
		return nil, err
	}
	return s, b.ConfirmLeadership(ctx, s)
}
