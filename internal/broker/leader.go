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

// There are two ways to reach a leader. One queue is followed from leader to leader until it is served (atLeader).
// Many are asked about in rounds, with one call for each shard, and the caller keeps what each round brings and
// chooses what to ask in the next (askLeaders).
const (
	leaderEvery   = 20 * time.Millisecond // between the attempts of the first
	askAgainAfter = 25 * time.Millisecond // between the rounds of the second
)

// atLeader makes attempts with the node that is thought to serve a queue, for as long as they give
// ErrElsewhere and a failover may take. lasts ends when another node is known to lead.
func (b *Broker) atLeader(q *catalog.Queue, attempt func(lasts context.Context, node uint64) error) error {
	for began := time.Now(); b.catalog.Has(q); {
		if node, lasts := b.cluster.Leader(q.Shard()); node != 0 {
			if err := attempt(lasts, node); !errors.Is(err, shard.ErrElsewhere) {
				return err
			}
		}
		if time.Since(began) > Failover || !clock.Pause(b.ctx, leaderEvery) {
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
	peernet.Handle(b.cluster.Mesh(), qq.method, func(ctx context.Context, _ peernet.Identity, r queueRequest[Q]) (a queueAnswer[A], err error) {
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
		ctx, cancel := context.WithTimeout(lasts, membership.LeaderTimeout)
		defer cancel()
		a, err := peernet.Call[queueAnswer[A]](ctx, b.cluster.Mesh(), node, qq.method, qq.about(b, q, request))
		answer = a.Answer
		switch {
		case a.Absent:
			return shard.ErrNoQueue
		case a.Elsewhere, errors.Is(err, peernet.ErrUnreachable), err != nil && ctx.Err() != nil:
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
	a, _ := call[queueAnswer[A]](lasts, b, node, qq.method, qq.about(b, q, request))
	return a.Answer
}

func (queueQuestion[Q, A]) about(b *Broker, q *catalog.Queue, request Q) queueRequest[Q] {
	return queueRequest[Q]{q.Shard(), q.ID, b.catalog.Revision(), request}
}

// askLeaders puts a request to the leader of each of some shards, all at once, and gives the answers that
// came. It fails unless all did. A lone node has the method's handler answer.
func askLeaders[Q, A any](
	ctx context.Context, b *Broker, method string, handle func(context.Context, peernet.Identity, Q) (A, error), requests map[uint32]Q,
) (answers map[uint32]A, failure error) {
	var mu sync.Mutex
	var askers sync.WaitGroup
	answers = map[uint32]A{}
	note := func(number uint32, answer A, err error) {
		mu.Lock()
		defer mu.Unlock()
		failure = cmp.Or(failure, err)
		if err == nil {
			answers[number] = answer
		}
	}
	for number, request := range requests {
		if b.cluster == nil {
			answer, err := handle(ctx, peernet.Identity{}, request)
			note(number, answer, err)
			continue
		}
		askers.Go(func() {
			leader, lasts := b.cluster.Leader(number)
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			defer context.AfterFunc(lasts, cancel)()
			answer, err := peernet.Call[A](ctx, b.cluster.Mesh(), leader, method, request)
			if err != nil {
				err = shard.ErrElsewhere
			}
			note(number, answer, err)
		})
	}
	askers.Wait()
	return answers, failure
}

func (b *Broker) mayAskAgain(ctx context.Context) bool {
	return clock.Pause(b.ctx, askAgainAfter) && ctx.Err() == nil
}

func (b *Broker) replicaOf(number uint32) (*shard.Shard, error) {
	if b.cluster == nil {
		return b.shards[number], nil
	}
	if s := b.cluster.Shard(number); s != nil {
		return s, nil
	}
	return nil, shard.ErrElsewhere
}

func (b *Broker) confirmedReplica(ctx context.Context, number uint32) (*shard.Shard, error) {
	s, err := b.replicaOf(number)
	if err != nil {
		return nil, err
	}
	return s, b.ConfirmLeadership(ctx, s)
}

// confirmWithin is longer than a leader lasts that does not hear from a majority.
const confirmWithin = 3 * time.Second

// ConfirmLeadership fails unless a shard that Serving gave has all that was committed before the call. A leader that
// has been deposed, and does not know it yet, has only true records, but may be wrong about where they end.
func (b *Broker) ConfirmLeadership(ctx context.Context, s *shard.Shard) error {
	if b.cluster == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, confirmWithin)
	defer cancel()
	return b.cluster.ConfirmLeadership(ctx, s.Number())
}
