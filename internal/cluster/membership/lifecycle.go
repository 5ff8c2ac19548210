package membership

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

const (
	// A node that starts waits for a lease for up to leaseWait, in case the others are running. If it gets one, it waits for
	// up to catchUpWait for its replicas to catch up. After that it lets clients and operators in, ready or not.
	leaseWait       = 3 * time.Second
	catchUpWait     = 10 * time.Second
	handOverTimeout = 3 * time.Second
	pollEvery       = 20 * time.Millisecond
)

// AwaitReady returns once the node is ready, or has waited long enough for the others. It may then be asked what it is that
// holds it up: see [Node.Unready].
func (n *Node) AwaitReady() error {
	id, began := n.identity.Load(), time.Now()
	ctx, cancel := untilEither(n.options.Starting, n.life)
	defer cancel()
	if id.Founders != nil && !id.Alone {
		n.awaitFoundingLayout(ctx, id.Founders)
	} else if id.Alone || id.Node == raftgroup.First.Node() && n.Layout().Cluster == "" {
		if err := n.foundCluster(id); err != nil {
			return err
		}
	}
	if n.onlyMemberEver() && !strings.HasSuffix(n.options.Address, ":0") { // it may be a wiped member, whose address others know
		clock.Pause(ctx, listenFor-time.Since(began))
	}
	if pollWithin(ctx, leaseWait, n.Leased) {
		n.caughtUp.Store(pollWithin(ctx, catchUpWait, func() bool { return n.lacking() == "" }))
	}
	return cmp.Or(n.options.Starting.Err(), context.Cause(n.life))
}

// awaitFoundingLayout returns once a cluster that was founded by several nodes has a layout, without which a lease is of no use.
// Whichever founder leads the catalog writes it.
func (n *Node) awaitFoundingLayout(ctx context.Context, founders []founder) {
	began := time.Now()
	for n.identity.Load().Peers.Version == 0 && clock.Pause(ctx, pollEvery) {
		if n.leaderState.Load() != nil && n.Leased() {
			_, _ = n.changeLayout(func(l *Layout) error { // what fails is tried again
				if l.Cluster == "" {
					*l = *foundingLayout(founders)
				}
				return nil
			})
		} else if time.Since(began) > leaseWait {
			n.reportWaiting(fmt.Sprintf("a majority of the %d nodes with which it has founded a cluster", len(founders)))
		}
	}
}

// foundCluster writes the layout of a cluster of which this node is the only member.
func (n *Node) foundCluster(id *identity) error {
	self := Member{ID: id.Node, Name: id.Name, Address: n.refreshReport().Address, State: Active}
	if err := n.AwaitCatalogWithin(n.lapse() + LeaderTimeout); err != nil {
		return err
	}
	l, err := n.changeLayout(func(l *Layout) error {
		if l.Cluster == "" {
			*l = *firstLayout(id.Cluster, self)
		} else if l.Cluster != id.Cluster {
			l.keepOnly(id, self)
		}
		return nil
	})
	if err == nil && id.Alone {
		err = n.host.Checkpoint() // only a manifest can say that the other voters are gone
	}
	if err != nil {
		return err
	}
	defer notify.Signal(n.wakeReconciler)
	return n.updateIdentity(func(id *identity) { id.Peers, id.Alone = l.peers(), false })
}

// keepOnly makes a node the only member. Each shard of which it has no replica begins again, empty.
func (l *Layout) keepOnly(id *identity, self Member) {
	l.Cluster, l.Members, l.LastNode = id.Cluster, []Member{self}, max(l.LastNode, self.ID)
	for _, held := range id.Replicas {
		l.LastGeneration = max(l.LastGeneration, held.Generation())
	}
	for number := range l.Shards {
		l.recoverShard(uint32(number), id.Replicas[uint32(number)], self.ID)
		l.Shards[number].Survivor = 0
	}
}

// recoverShard makes survivor a shard's only replica. If survivor is zero, the shard begins again, empty, on node.
func (l *Layout) recoverShard(number uint32, survivor raftgroup.ID, node uint64) {
	s := &l.Shards[number]
	*s = (Shard{Recoveries: s.Recoveries + 1, Survivor: survivor})
	if survivor != 0 {
		s.Replicas = []raftgroup.ID{survivor}
		return
	}
	l.addReplica(number, node)
	s.Founders = slices.Clone(s.Replicas)
}

func (n *Node) poll(longest time.Duration, done func() bool) { pollWithin(n.life, longest, done) }

// pollWithin waits for a condition, and says whether it has been met.
func pollWithin(ctx context.Context, longest time.Duration, met func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	for !met() {
		if !clock.Pause(ctx, pollEvery) {
			return false
		}
	}
	return true
}

// StepDown begins a planned stop: it hands each group that the node leads to another replica, if any can take it.
func (n *Node) StepDown() {
	n.updateReport(func(r *Report) { r.Stopping = true })
	notify.Signal(n.wakeReconciler)
	n.poll(handOverTimeout, n.handedOver)
}

// Resign ends a planned stop, once the node's clients are gone. It gives up the lease, so that no change waits for that to run
// out, and returns the node's non-durable queues, which it has deleted.
func (n *Node) Resign() (deleted []*catalog.Queue) {
	if !n.Leased() {
		return nil
	}
	timeout := time.AfterFunc(handOverTimeout, n.end)
	defer timeout.Stop()
	deleted, _ = n.catalog.DeleteQueues(n.localQueues(n.id)) // or else the catalog's leader will
	n.updateReport(func(r *Report) {
		r.Stopped = true
		n.leasedUntil.Store(0)
	})
	leader, termLife := n.Leader(Catalog)
	n.renew(termLife, leader)
	return deleted
}
