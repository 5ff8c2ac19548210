package membership

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

const (
	renewMethod = "lease.renew"
	renewEvery  = 400 * time.Millisecond
	retryEvery  = 100 * time.Millisecond
	// leaseLength is how long the leader counts a lease to last. The holder counts leaseHeld, from the moment when it asked,
	// which allows for a slow clock.
	leaseLength = 1500 * time.Millisecond
	leaseHeld   = leaseLength * 19 / 20

	// handShardsAfter is a time without a lease that no election explains.
	handShardsAfter = 3 * time.Second

	// LeaderTimeout is how long a request waits for a group to have a leader that this node can reach.
	LeaderTimeout = 10 * time.Second
)

// CutOff describes a node without a lease, in messages.
const CutOff = "cut off from the cluster's majority"

var errCutOff = refusal.New(refusal.Unavailable, "the node is "+CutOff)

type renewal struct {
	Report       Report
	PeersVersion uint64 // that of the sender's peer list
}

// A renewalResponse is the response to a renewal. It is a lease only if it has a View, and then only once its Revision has been applied.
type renewalResponse struct {
	Peers                peerList // if it is newer than the sender's
	View                 View
	Revision, Propagated uint64
	Leased               bool // the node that responds, which does not lead, has a lease itself
}

// Leased says whether the node has a lease, and so every change of the catalog that has been finished.
func (n *Node) Leased() bool { return n.lapse() < 0 }

// JustRejoined says that the node has a lease, but was without one less than LeaderTimeout ago. The shards, which need a
// leader with a lease, may then be about to have one again.
func (n *Node) JustRejoined() bool {
	return n.Leased() && time.Since(n.openedAt)-time.Duration(n.leasedSince.Load()) < LeaderTimeout
}

// lapse is how long the node has been without a lease. It is negative while it has one.
func (n *Node) lapse() time.Duration {
	return time.Since(n.openedAt) - time.Duration(n.leasedUntil.Load())
}

// AwaitCatalog returns nil once the node has a lease, or an error once it has had none for LeaderTimeout.
func (n *Node) AwaitCatalog() error { return n.AwaitCatalogWithin(LeaderTimeout) }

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
	return n.renewed.Next()
}

// AwaitCatalogWithin is AwaitCatalog with another limit on the time without a lease.
func (n *Node) AwaitCatalogWithin(longestLapse time.Duration) error {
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

// runRenewer renews the lease with the catalog's leader. After each failure it also asks some other member, which may know of
// members that this node does not.
func (n *Node) runRenewer() {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for attempt := 0; ; attempt++ {
		select {
		case <-timer.C:
		case <-n.wakeRenewer:
		case <-n.life.Done():
			return
		}
		leader, termLife := n.Leader(Catalog)
		if leader != 0 && n.renew(termLife, leader) {
			timer.Reset(clock.UntilTick(renewEvery))
			continue
		}
		if members := slices.Sorted(maps.Keys(n.identity.Load().Peers.Addresses)); len(members) > 0 && members[attempt%len(members)] != leader {
			n.renew(termLife, members[attempt%len(members)])
		}
		timer.Reset(retryEvery)
	}
}

func (n *Node) renew(ctx context.Context, from uint64) (granted bool) {
	asked := time.Now()
	ctx, cancel := context.WithTimeout(ctx, leaseHeld)
	defer cancel()
	n.renewing <- struct{}{}
	request := renewal{n.refreshReport(), n.identity.Load().Peers.Version}
	g, err := peernet.Call[renewalResponse](ctx, n.mesh, from, renewMethod, request)
	<-n.renewing
	switch {
	case refusal.Is(err, refusal.NotFound):
		n.options.Fail(errors.Join(err, vfs.WriteAtomic(n.options.FS, n.path(removedFile), nil))) // see admit
	case refusal.Is(err, refusal.Denied):
		n.warnings.Do(func() {
			n.options.Logger.Warn("the node at a member's address is not that member", "cause", err.Error())
		})
	}
	if err == nil && g.Leased && g.View == nil && n.lapse() > handShardsAfter {
		n.handShardsTo(from)
	}
	if err != nil || n.failUnlessTransient(n.updatePeers(g.Peers)) != nil || g.View == nil {
		return false
	}
	n.mu.Lock()
	if !slices.Equal(n.view.underMaintenance(), g.View.underMaintenance()) {
		notify.Signal(n.wakeReconciler)
	}
	n.view, n.viewedAt = g.View, time.Now()
	for _, s := range g.View {
		n.noteLeadersLocked(s.Replicas)
	}
	n.mu.Unlock()
	n.notePropagated(g.Propagated)
	if n.AwaitRevision(ctx, g.Revision) != nil || request.Report.Stopped {
		return false
	}
	regained := !n.Leased()
	if regained {
		n.leasedSince.Store(int64(time.Since(n.openedAt)))
	}
	n.mu.Lock()
	if !n.report.Stopped {
		n.leasedUntil.Store(int64(asked.Sub(n.openedAt) + leaseHeld))
	}
	if n.Leased() { // a lease that took too long to arrive has run out already
		n.renewed.Broadcast()
	}
	n.mu.Unlock()
	if regained {
		for _, worker := range []chan struct{}{n.wakeReconciler, n.wakeCleaner, n.wakeRelocator, n.wakeOutboxes} {
			notify.Signal(worker)
		}
	}
	return true
}

// handShardsTo hands the data shards that this node leads to a node that has a lease. Without one, a leader can take nothing
// that was routed by newer definitions, and moves no message, though it may well reach a majority of its shard.
func (n *Node) handShardsTo(node uint64) {
	if m := n.Layout().Member(node); m == nil || m.State != Active || n.View()[node].Maintenance { // it would hand them back
		return
	}
	for number := range n.Shards() {
		_ = n.host.TransferLeadership(uint64(number), node) // it fails for those that this node does not lead
	}
}

// serveRenewal grants a lease if this node leads the catalog. It records the lease before it reads the revision, so any change
// either is in that revision or waits for the holder.
func (n *Node) serveRenewal(ctx context.Context, from peernet.Identity, r renewal) (g renewalResponse, _ error) {
	members := n.identity.Load().Peers
	if members.Version > r.PeersVersion {
		g.Peers = members
	}
	state := n.leaderState.Load()
	if state == nil {
		g.Leased = n.Leased()
		return g, n.admit(from)
	}
	state.receive(from.Node, r.Report)
	if n.host.ConfirmLeadership(ctx, Catalog) == nil && n.machine.catchUp() == nil && state.life.Err() == nil {
		state.mu.Lock()
		g.Propagated = state.propagated
		state.mu.Unlock()
		g.Revision, g.View = n.revision.Load(), state.view(members)
		notify.Signal(n.wakeController)
	}
	return g, n.admit(from)
}
