package broker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
)

// Some things are known to one node alone, such as its connections, and the others ask for them. A node
// that fails to answer is not waited for again until it has answered a ping.
const (
	pingMethod = "broker.ping"
	pingEvery  = 100 * time.Millisecond
	askTimeout = 2 * time.Second
)

var errSilent = errors.New("the node does not answer")

// servePeers comes before the mesh starts.
func (b *Broker) servePeers() {
	mesh := b.cluster.Mesh()
	peernet.Handle(mesh, pingMethod, func(context.Context, peernet.Identity, bool) (bool, error) { return true, nil })
	peernet.Handle(mesh, censusMethod, b.takeCensus)
	for _, q := range []interface{ serve(*Broker) }{
		addressQuestion, presenceQuestion, dismissalQuestion, shareQuestion, trafficQuestion, dropsQuestion, rosterQuestion, holdsQuestion,
		pageQuestion, oldestQuestion, stateQuestion, shovelsQuestion, restartQuestion, lastLengthsQuestion, lossQuestion, excessQuestion, headsQuestion,
	} {
		q.serve(b)
	}
	mesh.Serve(replyService, b.receiveReplies)
	mesh.Serve(transferService, b.serveTransfer)
	mesh.Serve(backupService, b.serveBackup)
}

// A question is one that any node answers promptly, from what it has itself.
type question[Q, A any] struct {
	method string
	answer func(*Broker, Q) A
}

func (q question[Q, A]) serve(b *Broker) {
	peernet.Handle(b.cluster.Mesh(), q.method, func(_ context.Context, _ peernet.Identity, request Q) (A, error) {
		return q.answer(b, request), nil
	})
}

func (q question[Q, A]) ask(b *Broker, node uint64, request Q) (A, error) {
	return call[A](b.ctx, b, node, q.method, request)
}

// askAll gives this node's answer, and then those of the others.
func (q question[Q, A]) askAll(b *Broker, request Q) []A {
	return append([]A{q.answer(b, request)}, q.askOthers(b, request)...)
}

// askOthers asks them all at once, and leaves out those that cannot be reached.
func (q question[Q, A]) askOthers(b *Broker, request Q) []A {
	answers, _ := q.pollOthers(b, request)
	return answers
}

// pollAll is askAll that also names the nodes which did not answer.
func (q question[Q, A]) pollAll(b *Broker, request Q) (answers []A, unanswered []string) {
	own := q.answer(b, request)
	answers, unanswered = q.pollOthers(b, request)
	return append([]A{own}, answers...), unanswered
}

func (q question[Q, A]) pollOthers(b *Broker, request Q) (answers []A, unanswered []string) {
	if b.cluster == nil {
		return nil, nil
	}
	members := b.cluster.Layout().Members
	heard := make([]*A, len(members))
	var asking sync.WaitGroup
	for i, m := range members {
		if m.ID != b.cluster.ID() {
			asking.Go(func() {
				if answer, err := q.ask(b, m.ID, request); err == nil {
					heard[i] = &answer
				}
			})
		}
	}
	asking.Wait()
	for i, answer := range heard {
		if answer != nil {
			answers = append(answers, *answer)
		} else if members[i].ID != b.cluster.ID() {
			unanswered = append(unanswered, members[i].Name)
		}
	}
	return answers, unanswered
}

func call[A, Q any](ctx context.Context, b *Broker, node uint64, method string, request Q) (answer A, err error) {
	if _, silent := b.silent.Load(node); silent || node == 0 {
		return answer, errSilent
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	answer, err = peernet.Call[A](ctx, b.cluster.Mesh(), node, method, request)
	if errors.Is(err, peernet.ErrUnreachable) || errors.Is(err, context.DeadlineExceeded) {
		if _, known := b.silent.LoadOrStore(node, true); !known {
			go b.awaitVoice(node)
		}
	}
	return answer, err
}

func (b *Broker) awaitVoice(node uint64) {
	defer b.silent.Delete(node)
	for b.member(node) != nil {
		if _, err := peernet.Call[bool](b.ctx, b.cluster.Mesh(), node, pingMethod, true); err == nil || !clock.Pause(b.ctx, pingEvery) {
			return
		}
	}
}

func (b *Broker) member(node uint64) *membership.Member { return b.cluster.Layout().Member(node) }
