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

// This file is how any node changes the catalog, through its leader: see [catalog.Cluster].

const (
	reserveMethod = "catalog.reserve"
	commitMethod  = "catalog.commit"
	awaitMethod   = "catalog.await"
	// longestTurn frees the turn of a node that has died with it.
	longestTurn = 2 * time.Second
)

// A commitment ends a turn, if it has a ticket, and is answered once a revision holds on every node.
type commitment struct {
	Ticket, Revision uint64
	Batch            []byte
}

// Reserve is for the catalog, which makes one change at a time on each node.
func (n *Node) Reserve() (release func(), err error) {
	if err := n.AwaitCatalog(); err != nil {
		return func() {}, err
	}
	ctx, cancel := context.WithTimeout(n.life, LeaderTimeout)
	defer cancel()
	n.ticket = rand.Uint64() | 1
	revision, err := ask[uint64](ctx, n, Catalog, reserveMethod, n.ticket)
	if err == nil {
		err = n.AwaitRevision(ctx, revision)
	}
	return func() {
		if leader, lasts := n.Leader(Catalog); n.ticket != 0 && leader != 0 {
			ctx, cancel := context.WithTimeout(lasts, longestTurn) // by when the turn has run out anyway
			defer cancel()
			_, _ = peernet.Call[bool](ctx, n.mesh, leader, commitMethod, commitment{Ticket: n.ticket})
		}
	}, n.blame(err)
}

// Propose is for the catalog, after Reserve.
func (n *Node) Propose(batch []byte, revision uint64) error {
	ticket := n.ticket
	n.ticket = 0
	return n.conclude(commitment{ticket, revision, batch})
}

// AwaitPropagation returns once every node has all that this one has seen of the catalog. It is for a request that
// found its work done, by another that may not have been answered yet.
func (n *Node) AwaitPropagation() error {
	if revision := n.catalog.Revision(); revision > n.settled.Load() {
		return n.conclude(commitment{Revision: revision})
	}
	return nil
}

func (n *Node) conclude(c commitment) error {
	ctx, cancel := context.WithTimeout(n.life, LeaderTimeout)
	defer cancel()
	_, err := ask[bool](ctx, n, Catalog, commitMethod, c)
	if err == nil {
		n.noteSettled(c.Revision)
		err = n.AwaitRevision(ctx, c.Revision)
	}
	return n.blame(err)
}

func (n *Node) noteSettled(revision uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.settled.Store(max(n.settled.Load(), revision))
}

// change revises the layout, and gives the result. revise may be called more than once.
func (n *Node) change(revise func(*Layout) error) (l *Layout, _ error) {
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

// The rest is the leader's side.

func (n *Node) giveTurn(ctx context.Context, _ peernet.Identity, ticket uint64) (revision uint64, _ error) {
	o, ctx, leave, err := n.enter(ctx)
	if err != nil {
		return 0, err
	}
	defer leave()
	select {
	case o.turn <- struct{}{}:
	case <-ctx.Done():
		return 0, errNotInOffice
	}
	o.mu.Lock()
	o.holder = ticket
	o.mu.Unlock()
	time.AfterFunc(longestTurn, func() { o.endTurn(ticket) })
	if err := n.definitions.catchUp(); err != nil {
		return 0, err
	}
	newcomers := n.Layout().LastNode + 1
	o.mu.Lock()
	defer o.mu.Unlock()
	o.newcomers = cmp.Or(o.newcomers, newcomers)
	return n.revision.Load(), nil
}

func (o *office) endTurn(ticket uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if ticket != 0 && o.holder == ticket {
		o.holder = 0
		<-o.turn
	}
}

func (n *Node) commit(ctx context.Context, _ peernet.Identity, c commitment) (bool, error) {
	o, ctx, leave, err := n.enter(ctx)
	if err != nil {
		return false, err
	}
	defer leave()
	if c.Batch != nil && n.revision.Load() < c.Revision {
		n.definitions.propose(c.Batch)
	}
	err = n.AwaitRevision(ctx, c.Revision)
	o.endTurn(c.Ticket)
	if err == nil {
		n.spread(ctx, o, c.Revision)
	}
	if ctx.Err() != nil || o.lasts.Err() != nil {
		return false, errNotInOffice
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.settled = max(o.settled, c.Revision)
	return true, nil
}

// spread waits for each node to apply a revision, or for the lease that it has now to run out.
func (n *Node) spread(ctx context.Context, o *office, revision uint64) {
	var holders sync.WaitGroup
	for _, m := range n.Layout().Members {
		end := o.leaseEnd(m.ID)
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

func (n *Node) confirmApplied(ctx context.Context, _ peernet.Identity, revision uint64) (bool, error) {
	return true, n.AwaitRevision(ctx, revision)
}
