package membership

import (
	"fmt"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
)

const (
	// Failover is a time without a lease that no election explains.
	Failover = 3 * time.Second
	// listenFor is how long it may take the members of a cluster to call an address that has come back to life.
	listenFor = 1500 * time.Millisecond

	calledByAnother = "called by members of another cluster"
)

// Unready says why the node is not ready, in words that follow "the node is", or else nothing. A node is ready once it can
// serve, and its replicas can stand in for those of the next node to stop. It stays so through elections and the failures of
// others, lest a load balancer drop every node when one fails.
func (n *Node) Unready() string {
	if reason := n.MustNotConfirm(); reason != "" {
		return reason
	}
	if len(n.ForeignCallers()) > 0 {
		return calledByAnother
	}
	if n.lapse() > Failover {
		n.caughtUp.Store(false)
	}
	if n.caughtUp.Load() {
		return ""
	}
	lacking := n.lacking()
	if lacking == "" {
		n.caughtUp.Store(true)
	}
	return lacking
}

// MustNotConfirm says why a cluster's first member should take no messages yet, if that is so: it is alone, and is not meant to be.
func (n *Node) MustNotConfirm() (reason string) {
	switch {
	case !n.onlyMemberEver():
		return ""
	case len(n.ForeignCallers()) > 0:
		return calledByAnother
	case n.AwaitsMembers():
		return fmt.Sprintf("the only one of its %d nodes so far", n.options.Size)
	}
	return ""
}

// AwaitsMembers says whether the node is meant to be one of several, and no other has ever joined it.
func (n *Node) AwaitsMembers() bool { return n.options.Size > 1 && n.onlyMemberEver() }

func (n *Node) onlyMemberEver() bool {
	return n.identity.Load().Peers.LastNode <= raftgroup.First.Node()
}

// ForeignCallers are the members of other clusters that have lately called this node's address, taking it for one of theirs.
func (n *Node) ForeignCallers() []peernet.Caller {
	return slices.DeleteFunc(n.mesh.Callers(), func(c peernet.Caller) bool { return c.Cluster == "" })
}

// lacking says what the node lacks to become ready, if anything.
func (n *Node) lacking() string {
	l, view := n.Layout(), n.View()
	switch {
	case !n.Leased():
		return CutOff
	case l.Member(n.id) == nil || !view[n.id].Up() || l.needsArranging(view):
		return "waiting to be given its replicas"
	case !n.orphansDeleted.Load():
		return "deleting the non-durable queues of its last run"
	}
	for number, s := range l.Shards {
		leader, led := view.Leader(uint32(number))
		switch holds := slices.Contains(s.Replicas, s.On(n.id)); {
		case holds && !led:
			return fmt.Sprintf("waiting for shard %d to have a leader", number)
		case holds && !inStep(leader, s.On(n.id)):
			return fmt.Sprintf("catching up with shard %d", number)
		case slices.ContainsFunc(leader.Voters, func(id raftgroup.ID) bool { return l.Member(id.Node()) == nil }):
			return fmt.Sprintf("waiting for shard %d to replace the replica of a former node", number) // which counts against its majority
		}
	}
	return ""
}

func inStep(leader raftgroup.Status, id raftgroup.ID) bool {
	return slices.Contains(leader.Voters, id) &&
		(id == leader.Self || slices.ContainsFunc(leader.Followers, func(f raftgroup.Follower) bool { return f.ID == id && f.InStep }))
}

// reportWaiting passes on what a node that has yet to serve is waiting for, if it is known.
func (n *Node) reportWaiting(what string) {
	if what != "" && n.options.Waiting != nil {
		n.options.Waiting("waiting for " + what)
	}
}
