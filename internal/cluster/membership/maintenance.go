package membership

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
)

// A node under maintenance keeps its replicas and its votes, and leads only what no other can. Unlike the state Drained, that
// is in the node's reports and not in the layout, so it needs no majority and ends with the process.

// SetMaintenance begins or ends this node's maintenance. It does not wait.
func (n *Node) SetMaintenance(on bool) {
	n.updateReport(func(r *Report) { r.Maintenance = on })
	notify.Signal(n.wakeReconciler)
}

// AwaitHandOver returns once a node under maintenance has handed over all that it can, and its view shows that.
func (n *Node) AwaitHandOver() error {
	if !pollWithin(n.life, LeaderTimeout, func() bool { return !n.refreshReport().Maintenance || n.handedOver() }) {
		return refusal.New(refusal.Unavailable, "the node is under maintenance, but has yet to hand over all that it leads: see 'usagi cluster status'")
	}
	n.letLeadersReport()
	n.poll(3*renewEvery, func() bool {
		own := n.View()[n.id]
		return own.Maintenance && !slices.ContainsFunc(own.Replicas, func(s raftgroup.Status) bool { return s.Leading })
	})
	return nil
}

// handedOver says that the node leads no group that another replica could take.
func (n *Node) handedOver() bool {
	unfit := n.View().underMaintenance()
	return !slices.ContainsFunc(n.refreshReport().Replicas, func(s raftgroup.Status) bool {
		if s.Leader == 0 || s.Leader == s.Self && !s.Leading {
			return n.Leased() // an election is under way, which may need this node's vote
		}
		return s.Leading && slices.ContainsFunc(s.Voters, func(id raftgroup.ID) bool {
			m := n.Layout().Member(id.Node())
			return id != s.Self && inStep(s, id) && m != nil && m.State == Active && !slices.Contains(unfit, id.Node())
		})
	})
}

// underMaintenance lists the nodes that are, in order.
func (v View) underMaintenance() (nodes []uint64) {
	for node, seen := range v {
		if seen.Up() && seen.Maintenance {
			nodes = append(nodes, node)
		}
	}
	slices.Sort(nodes)
	return nodes
}

// fitToLead lists the active nodes that are up, and not under maintenance.
func (l *Layout) fitToLead(view View) []uint64 {
	return slices.DeleteFunc(l.upMembersIn(Active, view), func(node uint64) bool { return view[node].Maintenance })
}
