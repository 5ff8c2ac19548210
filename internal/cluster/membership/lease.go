package membership

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

const (
	renewMethod = "lease.renew"
	renewEvery  = 400 * time.Millisecond
	retryEvery  = 100 * time.Millisecond
	// leaseLength is as the leader counts it. The holder, which also begins sooner, allows for a slow clock.
	leaseLength = 1500 * time.Millisecond
	leaseHeld   = leaseLength * 19 / 20

	// makeWayAfter is a lapse that no election explains.
	makeWayAfter = 3 * time.Second

	// LeaderTimeout is how long a request waits for a group to have a leader that this node can reach.
	LeaderTimeout = 10 * time.Second
)

// CutOff is what a node without a lease is.
const CutOff = "cut off from the cluster's majority"

var errCutOff = refusal.New(refusal.Unavailable, "the node is "+CutOff)

type renewal struct {
	Report Report
	Roll   uint64 // the version that it has
}

// A grant is a lease only if it has a View, and then from when its Revision has been applied.
type grant struct {
	Roll              roll // if it is newer
	View              View
	Revision, Settled uint64
	Leased            bool // the node that answers has a lease itself
}

// Leased says whether the node has every change of the catalog that has been finished.
func (n *Node) Leased() bool { return n.lapse() < 0 }

// lapse is how long the node has been without a lease.
func (n *Node) lapse() time.Duration {
	return time.Since(n.began) - time.Duration(n.leasedUntil.Load())
}

// AwaitCatalog returns once the node has a lease, or has been without one for too long.
func (n *Node) AwaitCatalog() error { return n.awaitLease(LeaderTimeout) }

// AwaitCatalogWithin is AwaitCatalog for a caller that bears only so long a lapse.
func (n *Node) AwaitCatalogWithin(lapse time.Duration) error { return n.awaitLease(lapse) }

// CheckLease returns nil if the node has a lease, and else a channel that is closed when it is given the next.
// That lease covers every change that was finished before the call.
func (n *Node) CheckLease() (renewed <-chan struct{}) {
	if n.Leased() {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.Leased() {
		return nil
	}
	return n.renewed
}

func (n *Node) awaitLease(longestLapse time.Duration) error {
	for renewed := n.CheckLease(); renewed != nil; renewed = n.CheckLease() {
		select {
		case <-renewed:
		case <-time.After(longestLapse - n.lapse()):
			return errCutOff
		case <-n.life.Done():
			return shard.ErrStopped
		}
	}
	return nil
}

// keepLease asks the catalog's leader, and after each failure some other member too, who may know of
// members that this node does not.
func (n *Node) keepLease() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for turn := 0; ; turn++ {
		select {
		case <-timer.C:
		case <-n.news:
		case <-n.life.Done():
			return
		}
		leader, lasts := n.Leader(Catalog)
		if leader != 0 && n.renew(lasts, leader) {
			timer.Reset(clock.UntilTick(renewEvery))
			continue
		}
		if members := slices.Sorted(maps.Keys(n.identity.Load().Roll.Addresses)); len(members) > 0 && members[turn%len(members)] != leader {
			n.renew(lasts, members[turn%len(members)])
		}
		timer.Reset(retryEvery)
	}
}

func (n *Node) renew(ctx context.Context, from uint64) (granted bool) {
	asked := time.Now()
	ctx, cancel := context.WithTimeout(ctx, leaseHeld)
	defer cancel()
	n.renewing <- struct{}{}
	request := renewal{n.observe(), n.identity.Load().Roll.Version}
	g, err := peernet.Call[grant](ctx, n.mesh, from, renewMethod, request)
	<-n.renewing
	switch {
	case refusal.Is(err, refusal.NotFound):
		n.options.Fail(err) // see admit
	case refusal.Is(err, refusal.Denied):
		n.complaints.Do(func() { n.options.Logger.Warn("a member's address is answered by a stranger", "cause", err.Error()) })
	}
	if err == nil && g.Leased && g.View == nil && n.lapse() > makeWayAfter {
		n.makeWayFor(from)
	}
	if err != nil || n.check(n.learn(g.Roll)) != nil || g.View == nil {
		return false
	}
	n.mu.Lock()
	n.view, n.viewed = g.View, time.Now()
	for _, s := range g.View {
		n.noteLeaders(s.Replicas)
	}
	n.mu.Unlock()
	n.noteSettled(g.Settled)
	if n.AwaitRevision(ctx, g.Revision) != nil || request.Report.Stopped {
		return false
	}
	regained := !n.Leased()
	n.mu.Lock()
	if !n.report.Stopped {
		n.leasedUntil.Store(int64(asked.Sub(n.began) + leaseHeld))
	}
	if n.Leased() { // a grant that took too long to arrive has run out already
		close(n.renewed)
		n.renewed = make(chan struct{})
	}
	n.mu.Unlock()
	if regained {
		for _, worker := range []chan struct{}{n.chores, n.orphans, n.moves, n.outgoing} {
			notify.Signal(worker)
		}
	}
	return true
}

// makeWayFor hands the data shards that this node leads to one that has a lease. Without one, a leader can take nothing
// that was routed by newer definitions, and moves no message, though it may well reach a majority of its shard.
func (n *Node) makeWayFor(node uint64) {
	if m := n.Layout().Member(node); m == nil || m.State != Active { // it would hand them back
		return
	}
	for number := range n.Shards() {
		_ = n.host.TransferLeadership(uint64(number), node) // it fails for those that this node does not lead
	}
}

// grantLease is the leader's side. A lease is noted before its revision is read, so any change either is
// in that revision or waits for the holder.
func (n *Node) grantLease(ctx context.Context, from peernet.Identity, r renewal) (g grant, _ error) {
	members := n.identity.Load().Roll
	if members.Version > r.Roll {
		g.Roll = members
	}
	o := n.office.Load()
	if o == nil {
		g.Leased = n.Leased()
		return g, n.admit(from)
	}
	o.receive(from.Node, r.Report)
	if n.host.ConfirmLeadership(ctx, Catalog) == nil && n.definitions.catchUp() == nil && o.lasts.Err() == nil {
		o.mu.Lock()
		g.Settled = o.settled
		o.mu.Unlock()
		g.Revision, g.View = n.revision.Load(), o.view(members)
		notify.Signal(n.reports)
	}
	return g, n.admit(from)
}
