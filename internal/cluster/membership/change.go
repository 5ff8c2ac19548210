package membership

import (
	"bytes"
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
)

// This file implements [catalog.Cluster], by which any node changes the catalog through its leader. The node takes the
// leader's change lock, plans the change on its own copy, and has the leader commit it, which releases the lock.

const (
	reserveMethod = "catalog.reserve"
	commitMethod  = "catalog.commit"
	awaitMethod   = "catalog.await"
	// changeLockTimeout frees the change lock if its holder has died.
	changeLockTimeout = 2 * time.Second
)

// A commitRequest has the leader commit Batch, if there is one, and release the change lock, if LockToken holds it. The
// response comes once every holder of a lease has Revision.
type commitRequest struct {
	LockToken, Revision uint64
	Batch               []byte
}

// Reserve takes the change lock, and waits until this node has every earlier change. The catalog calls it for one change at a
// time.
func (n *Node) Reserve() (release func(), err error) {
	if err := n.AwaitCatalog(); err != nil {
		return func() {}, err
	}
	ctx, cancel := context.WithTimeout(n.life, LeaderTimeout)
	defer cancel()
	n.lockToken = rand.Uint64() | 1
	revision, err := callLeader[uint64](ctx, n, Catalog, reserveMethod, n.lockToken)
	if err == nil {
		err = n.AwaitRevision(ctx, revision)
	}
	return func() {
		if leader, termLife := n.Leader(Catalog); n.lockToken != 0 && leader != 0 {
			ctx, cancel := context.WithTimeout(termLife, changeLockTimeout) // by when the lock has expired anyway
			defer cancel()
			_, _ = peernet.Call[bool](ctx, n.mesh, leader, commitMethod, commitRequest{LockToken: n.lockToken})
		}
	}, n.explainChangeError(err)
}

// Propose commits a batch after Reserve, and returns once every holder of a lease has the revision.
func (n *Node) Propose(batch []byte, revision uint64) error {
	token := n.lockToken
	n.lockToken = 0
	return n.requestCommit(commitRequest{token, revision, batch})
}

// AwaitPropagation returns once every holder of a lease has all that this node has seen of the catalog. It is for a request
// that found its work already done, by another request that may not have finished yet.
func (n *Node) AwaitPropagation() error {
	if revision := n.catalog.Revision(); revision > n.propagated.Load() {
		return n.requestCommit(commitRequest{Revision: revision})
	}
	return nil
}

func (n *Node) requestCommit(c commitRequest) error {
	ctx, cancel := context.WithTimeout(n.life, LeaderTimeout)
	defer cancel()
	_, err := callLeader[bool](ctx, n, Catalog, commitMethod, c)
	if err == nil {
		n.notePropagated(c.Revision)
		err = n.AwaitRevision(ctx, c.Revision)
	}
	return n.explainChangeError(err)
}

func (n *Node) notePropagated(revision uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.propagated.Store(max(n.propagated.Load(), revision))
}

// changeLayout revises the layout, and returns the result. revise may be called more than once.
func (n *Node) changeLayout(revise func(*Layout) error) (l *Layout, _ error) {
	err := n.catalog.ChangeLayout(func(old []byte) (_ []byte, err error) {
		l, err = decodeLayout(old)
		if err == nil {
			err = revise(l)
		}
		if err != nil || bytes.Equal(l.encode(), old) {
			return nil, err
		}
		l.Version++
		return l.encode(), nil
	})
	return l, err
}

// The rest runs on the catalog's leader, but for serveAwait, which that calls on the other nodes.

// serveReserve takes the change lock for a token, and returns the revision on which the change is to be planned.
func (n *Node) serveReserve(ctx context.Context, _ peernet.Identity, token uint64) (revision uint64, _ error) {
	state, ctx, cancel, err := n.asLeader(ctx)
	if err != nil {
		return 0, err
	}
	defer cancel()
	select {
	case state.changeLock <- struct{}{}:
	case <-ctx.Done():
		return 0, errNotCatalogLeader
	}
	state.mu.Lock()
	state.lockToken = token
	state.mu.Unlock()
	time.AfterFunc(changeLockTimeout, func() { state.unlockChanges(token) })
	if err := n.machine.catchUp(); err != nil {
		return 0, err
	}
	firstNew := n.Layout().LastNode + 1
	state.mu.Lock()
	defer state.mu.Unlock()
	state.firstNewNode = cmp.Or(state.firstNewNode, firstNew)
	return n.revision.Load(), nil
}

func (state *leaderState) unlockChanges(token uint64) {
	state.mu.Lock()
	defer state.mu.Unlock()
	if token != 0 && state.lockToken == token {
		state.lockToken = 0
		<-state.changeLock
	}
}

func (n *Node) serveCommit(ctx context.Context, _ peernet.Identity, c commitRequest) (bool, error) {
	state, ctx, cancel, err := n.asLeader(ctx)
	if err != nil {
		return false, err
	}
	defer cancel()
	if c.Batch != nil && n.revision.Load() < c.Revision {
		n.machine.propose(c.Batch)
	}
	err = n.AwaitRevision(ctx, c.Revision)
	state.unlockChanges(c.LockToken)
	if err == nil {
		n.awaitLeaseHolders(ctx, state, c.Revision)
	}
	if ctx.Err() != nil || state.life.Err() != nil {
		return false, errNotCatalogLeader
	}
	state.mu.Lock()
	defer state.mu.Unlock()
	state.propagated = max(state.propagated, c.Revision)
	return true, nil
}

// awaitLeaseHolders waits for each node to apply a revision, or for the lease that it has now to run out.
func (n *Node) awaitLeaseHolders(ctx context.Context, state *leaderState, revision uint64) {
	var holders sync.WaitGroup
	for _, m := range n.Layout().Members {
		end := state.leaseEnd(m.ID)
		if m.ID == n.id || revision == 0 || !time.Now().Before(end) {
			continue
		}
		holders.Go(func() {
			ctx, cancel := context.WithDeadline(ctx, end)
			defer cancel()
			for ctx.Err() == nil {
				if _, err := peernet.Call[bool](ctx, n.mesh, m.ID, awaitMethod, revision); err == nil {
					return
				}
				clock.Pause(ctx, retryEvery)
			}
		})
	}
	holders.Wait()
}

func (n *Node) serveAwait(ctx context.Context, _ peernet.Identity, revision uint64) (bool, error) {
	return true, n.AwaitRevision(ctx, revision)
}
