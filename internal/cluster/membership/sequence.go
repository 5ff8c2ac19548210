package membership

import (
	"context"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// This file is the leader's side of change.go: it hands out the turn, passes proposals to its term's sequencer, and waits for
// the other nodes. Only serveAwait runs on those.

// takeTurn waits for the turn. The first time in a term, it starts the sequencer.
func (n *Node) takeTurn(ctx context.Context, state *leaderState) error {
	select {
	case state.turn <- struct{}{}:
	case <-ctx.Done():
		return errNotCatalogLeader
	}
	if state.sequencer.Load() != nil {
		return nil
	}
	err := n.machine.catchUpThen(func() error {
		state.sequencer.Store(n.catalog.NewSequencer())
		return nil
	})
	if err != nil {
		<-state.turn
		return err
	}
	firstNew := n.Layout().LastNode + 1
	state.mu.Lock()
	defer state.mu.Unlock()
	state.firstNewNode = firstNew
	return nil
}

// serveReserve takes the turn for a token, and returns the revision on which the change is to be planned.
func (n *Node) serveReserve(ctx context.Context, _ peernet.Identity, token uint64) (revision uint64, _ error) {
	state, ctx, cancel, err := n.asLeader(ctx)
	if err != nil {
		return 0, err
	}
	defer cancel()
	if err := n.takeTurn(ctx, state); err != nil {
		return 0, err
	}
	state.mu.Lock()
	state.turnToken = token
	state.mu.Unlock()
	time.AfterFunc(turnTimeout, func() {
		if state.reclaimTurn(token) {
			<-state.turn
		}
	})
	revision = state.sequencer.Load().Last()
	if n.AwaitRevision(ctx, revision) != nil || state.life.Err() != nil {
		return 0, errNotCatalogLeader
	}
	return revision, nil
}

// reclaimTurn says whether a token holds the turn. If it does, the turn passes to the caller.
func (s *leaderState) reclaimTurn(token uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	held := token != 0 && s.turnToken == token
	if held {
		s.turnToken = 0
	}
	return held
}

func (n *Node) serveCommit(ctx context.Context, _ peernet.Identity, c commitRequest) (revision uint64, _ error) {
	state, ctx, cancel, err := n.asLeader(ctx)
	if err != nil {
		return 0, err
	}
	defer cancel()
	revision, err = n.sequence(ctx, state, c)
	if err != nil {
		return 0, err
	}
	revision = max(revision, c.Seen)
	if n.AwaitRevision(ctx, revision) != nil || !n.propagate(ctx, state, revision) {
		return 0, errNotCatalogLeader
	}
	return revision, nil
}

// sequence offers a request's proposals to the sequencer, and returns the revision that decides them.
func (n *Node) sequence(ctx context.Context, state *leaderState, c commitRequest) (revision uint64, err error) {
	proposals := make([]*catalog.Proposal, len(c.Proposals))
	for i, encoded := range c.Proposals {
		proposals[i], err = catalog.DecodeProposal(encoded)
		if err != nil {
			return 0, err
		}
	}
	if !state.reclaimTurn(c.TurnToken) {
		if len(proposals) == 0 {
			return 0, nil
		}
		if err := n.takeTurn(ctx, state); err != nil {
			return 0, err
		}
	}
	defer func() { <-state.turn }()
	if len(proposals) == 0 {
		return 0, nil
	}
	sequencer := state.sequencer.Load()
	for _, p := range proposals {
		sequencer.Admit(p)
	}
	n.host.Wake()
	return sequencer.Last(), nil
}

// A propagation is one wait for all holders of a lease to have a revision. Every change up to that revision shares it.
type propagation struct {
	revision uint64
	done     chan struct{}
}

// propagate returns true once every holder of a lease has a revision that this node has applied, if it still leads.
func (n *Node) propagate(ctx context.Context, state *leaderState, revision uint64) bool {
	state.mu.Lock()
	p := state.propagation
	if p.revision < revision {
		p = propagation{n.revision.Load(), make(chan struct{})}
		state.propagation = p
		n.workers.Go(func() { // beyond this call, which its caller may give up
			defer close(p.done)
			n.awaitLeaseHolders(state, p.revision)
			state.mu.Lock()
			defer state.mu.Unlock()
			if state.life.Err() == nil {
				state.propagated = max(state.propagated, p.revision)
			}
		})
	}
	pending := state.propagated < revision
	state.mu.Unlock()
	if pending {
		select {
		case <-p.done:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil && state.life.Err() == nil
}

// awaitLeaseHolders waits for each node to apply a revision, or for the lease that it has now to run out.
func (n *Node) awaitLeaseHolders(state *leaderState, revision uint64) {
	var holders sync.WaitGroup
	for _, m := range n.Layout().Members {
		end := state.leaseEnd(m.ID)
		if m.ID == n.id || !time.Now().Before(end) {
			continue
		}
		holders.Go(func() {
			ctx, cancel := context.WithDeadline(state.life, end)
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
