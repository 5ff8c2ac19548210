package membership

import (
	"context"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

const (
	// A node that starts waits so long for a lease, in case the others are running. If they are, it waits
	// for its replicas to be of use too, so that an operator may then stop the next node.
	leaseWait   = 3 * time.Second
	settleWait  = 10 * time.Second
	handingOver = 3 * time.Second
	pollEvery   = 20 * time.Millisecond
)

// AwaitReady returns once the node is ready for clients, or has waited long enough for the others.
func (n *Node) AwaitReady() error {
	id := n.identity.Load()
	if id.Alone || id.Node == raftgroup.First.Node() && n.Layout().Cluster == "" {
		if err := n.found(id); err != nil {
			return err
		}
	}
	if n.awaitLease(n.lapse()+leaseWait) != nil {
		return context.Cause(n.life)
	}
	n.poll(settleWait, func() bool { return n.swept.Load() && n.pullsItsWeight() })
	return nil
}

// found writes the layout of a cluster of which this node is the only member.
func (n *Node) found(id *identity) error {
	self := Member{ID: id.Node, Name: id.Name, Address: n.observe().Address, State: Active}
	if err := n.awaitLease(n.lapse() + LeaderTimeout); err != nil {
		return err
	}
	l, err := n.change(func(l *Layout) error {
		if l.Cluster == "" {
			*l = *firstLayout(id.Cluster, self)
		} else if l.Cluster != id.Cluster {
			l.secede(id, self)
		}
		return nil
	})
	if err == nil && id.Alone {
		err = n.host.Checkpoint() // only a manifest can say that the other voters are gone
	}
	if err != nil {
		return err
	}
	defer notify.Signal(n.chores)
	return n.amend(func(id *identity) { id.Roll, id.Alone = l.roll(), false })
}

// secede leaves one member, with an empty shard in place of each that it has no replica of.
func (l *Layout) secede(id *identity, self Member) {
	l.Cluster, l.Members, l.LastNode = id.Cluster, []Member{self}, max(l.LastNode, self.ID)
	for _, held := range id.Replicas {
		l.LastGeneration = max(l.LastGeneration, held.Generation())
	}
	for number := range l.Shards {
		l.salvage(uint32(number), id.Replicas[uint32(number)], self.ID)
		l.Shards[number].Heir = 0
	}
}

// salvage leaves a shard to one replica, or with none has it begin again on a node.
func (l *Layout) salvage(number uint32, heir raftgroup.ID, node uint64) {
	s := &l.Shards[number]
	*s = (Shard{Era: s.Era + 1, Heir: heir})
	if heir != 0 {
		s.Replicas = []raftgroup.ID{heir}
		return
	}
	l.enlist(number, node)
	s.Founders = slices.Clone(s.Replicas)
}

// pullsItsWeight says that the node has all the replicas that it should, and each has caught up.
func (n *Node) pullsItsWeight() bool {
	l, seen := n.Layout(), n.View()
	if l.Member(n.id) == nil || !seen[n.id].Up() || l.unarranged(seen) {
		return false
	}
	for number, s := range l.Shards {
		leader, ok := seen.Leader(uint32(number))
		if self := s.On(n.id); slices.Contains(s.Replicas, self) && (!ok || !inStep(leader, self)) {
			return false
		}
	}
	return true
}

func inStep(leader raftgroup.Status, id raftgroup.ID) bool {
	return slices.Contains(leader.Voters, id) &&
		(id == leader.Self || slices.ContainsFunc(leader.Followers, func(f raftgroup.Follower) bool { return f.ID == id && f.InStep }))
}

func (n *Node) poll(longest time.Duration, done func() bool) {
	ctx, cancel := context.WithTimeout(n.life, longest)
	defer cancel()
	for !done() && clock.Pause(ctx, pollEvery) {
		continue
	}
}

// StepDown begins a planned stop: it hands each group that the node leads to another replica, if any can take it.
func (n *Node) StepDown() {
	n.revise(func(r *Report) { r.Stopping = true })
	notify.Signal(n.chores)
	n.poll(handingOver, func() bool {
		return !slices.ContainsFunc(n.observe().Replicas, func(s raftgroup.Status) bool {
			if s.Leader == 0 || s.Leader == s.Self && !s.Leading {
				return n.Leased() // it votes for its heir
			}
			return s.Leading && slices.ContainsFunc(s.Voters, func(id raftgroup.ID) bool { return id != s.Self && inStep(s, id) })
		})
	})
}

// Resign ends a planned stop, once the node's clients are gone. Nobody then waits for its lease to run out.
// It gives the non-durable queues that it has deleted.
func (n *Node) Resign() (deleted []*catalog.Queue) {
	if !n.Leased() {
		return nil
	}
	impatience := time.AfterFunc(handingOver, n.end)
	defer impatience.Stop()
	deleted, _ = n.catalog.DeleteQueues(n.localQueues(n.id)) // or else the catalog's leader will
	n.revise(func(r *Report) {
		r.Stopped = true
		n.leasedUntil.Store(0)
	})
	leader, lasts := n.Leader(Catalog)
	n.renew(lasts, leader)
	return deleted
}
