package membership

import (
	"bytes"
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// This file implements [catalog.Cluster], by which any node changes the catalog through its leader. The node plans changes on
// its own copy, and sends the leader as many as are waiting in one call. For a broad change it first takes the turn, which the
// change's call gives back. The leader's side is in sequence.go.

const (
	reserveMethod = "catalog.reserve"
	commitMethod  = "catalog.commit"
	awaitMethod   = "catalog.await"
	// turnTimeout frees the turn if its holder has died.
	turnTimeout = 2 * time.Second
	// commitsInFlight is how many calls with proposals a node makes at a time. More would only make each carry fewer.
	commitsInFlight = 2
	// fullCommit is the size in bytes at which a call takes no more proposals.
	fullCommit = 1 << 20
)

// A commitRequest offers the leader some proposals, and gives back the turn if it has its token. The response is a revision that
// has decided them all, is no older than Seen, and has reached every holder of a lease.
type commitRequest struct {
	TurnToken, Seen uint64
	Proposals       [][]byte
}

func (c commitRequest) AppendBinary(b []byte) ([]byte, error) {
	b = record.AppendUints(b, c.TurnToken, c.Seen)
	for _, p := range c.Proposals {
		b = record.AppendBytes(b, p)
	}
	return b, nil
}

func (c *commitRequest) UnmarshalBinary(encoded []byte) error {
	in := record.NewReader(encoded)
	c.TurnToken, c.Seen = in.Uint(), in.Uint()
	for in.Len() > 0 {
		c.Proposals = append(c.Proposals, in.Bytes())
	}
	return in.Done()
}

// proposer is the part of a Node that gathers its proposals into calls.
type proposer struct {
	turnToken uint64        // while this node holds the turn; guarded by the catalog
	commits   chan struct{} // has an element for each call that is in flight

	gatheringMu sync.Mutex
	gathering   *pendingCommit // the call that still takes proposals, or nil
}

type pendingCommit struct {
	request commitRequest
	size    int
	done    chan struct{} // closed once err is set
	err     error
}

// Reserve takes the turn, and waits until this node has every earlier change.
func (n *Node) Reserve() (release func(), err error) {
	if err := n.AwaitCatalog(); err != nil {
		return func() {}, err
	}
	ctx, cancel := context.WithTimeout(n.life, LeaderTimeout)
	defer cancel()
	n.turnToken = rand.Uint64() | 1
	revision, err := callLeader[uint64](ctx, n, Catalog, reserveMethod, n.turnToken)
	if err == nil {
		err = n.AwaitRevision(ctx, revision)
	}
	return func() {
		token := n.takeTurnToken()
		if leader, termLife := n.Leader(Catalog); token != 0 && leader != 0 {
			ctx, cancel := context.WithTimeout(termLife, turnTimeout) // by when the turn has run out anyway
			defer cancel()
			_, _ = peernet.Call[uint64](ctx, n.mesh, leader, commitMethod, commitRequest{TurnToken: token})
		}
	}, n.explainChangeError(err)
}

func (n *Node) takeTurnToken() (token uint64) {
	token, n.turnToken = n.turnToken, 0
	return token
}

// Propose adds a proposal to the next call. The first of that call's proposers makes it, when it waits.
func (n *Node) Propose(p *catalog.Proposal) (wait func() error) {
	encoded := p.Encode()
	if token := n.takeTurnToken(); token != 0 { // the calls in flight may be waiting for this turn to end
		return func() error { return n.commitAlone(commitRequest{TurnToken: token, Proposals: [][]byte{encoded}}) }
	}
	n.gatheringMu.Lock()
	defer n.gatheringMu.Unlock()
	c := n.gathering
	first := c == nil || c.size >= fullCommit
	if first {
		c = &pendingCommit{done: make(chan struct{})}
		n.gathering = c
	}
	c.request.Proposals, c.size = append(c.request.Proposals, encoded), c.size+len(encoded)
	return func() error {
		if first {
			c.err = n.commitGathered(c)
			close(c.done)
		}
		<-c.done
		return c.err
	}
}

func (n *Node) commitGathered(c *pendingCommit) error {
	ctx, cancel := context.WithTimeout(n.life, LeaderTimeout)
	defer cancel()
	n.commits <- struct{}{} // those in flight began earlier, and so end within the timeout
	defer func() { <-n.commits }()
	runtime.Gosched() // so that whoever is about to propose shares this call
	n.gatheringMu.Lock()
	if n.gathering == c {
		n.gathering = nil
	}
	n.gatheringMu.Unlock()
	return n.commit(ctx, c.request)
}

// AwaitPropagation returns once every holder of a lease has all that this node has seen of the catalog. It is for a request
// that found its work already done, by another request that may not have finished yet.
func (n *Node) AwaitPropagation() error {
	if revision := n.catalog.Revision(); revision > n.propagated.Load() {
		return n.commitAlone(commitRequest{Seen: revision})
	}
	return nil
}

func (n *Node) commitAlone(c commitRequest) error {
	ctx, cancel := context.WithTimeout(n.life, LeaderTimeout)
	defer cancel()
	return n.commit(ctx, c)
}

func (n *Node) commit(ctx context.Context, c commitRequest) error {
	revision, err := callLeader[uint64](ctx, n, Catalog, commitMethod, c)
	if err == nil {
		n.notePropagated(revision)
		err = n.AwaitRevision(ctx, revision)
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
	err := n.catalog.ChangeLayout(func(old []byte) (_ []byte, _ []audit.Entry, err error) {
		l, err = decodeLayout(old)
		if err != nil {
			return nil, nil, err
		}
		before := slices.Clone(l.Members)
		if err := revise(l); err != nil || bytes.Equal(l.encode(), old) {
			return nil, nil, err
		}
		l.Version++
		return l.encode(), membershipChanges(before, l), nil
	})
	return l, err
}

// membershipChanges describes for the audit trail who has left, joined or changed state.
func membershipChanges(before []Member, after *Layout) (entries []audit.Entry) {
	add := func(action string, m Member, details ...any) {
		entries = append(entries, audit.Entry{Kind: audit.Administration, Action: action, Name: m.Name, Details: audit.Details(details...)})
	}
	for _, m := range before {
		if now := after.Member(m.ID); now == nil {
			add("member.left", m, "address", m.Address)
		} else if now.State != m.State {
			add("member.changed", m, "state", now.State)
		}
	}
	for _, m := range after.Members {
		if !slices.ContainsFunc(before, func(old Member) bool { return old.ID == m.ID }) {
			add("member.joined", m, "address", m.Address)
		}
	}
	return entries
}
