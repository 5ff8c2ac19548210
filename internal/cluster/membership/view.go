package membership

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// Report is what a node says of itself, as it renews its lease.
type Report struct {
	Address string
	// Layout is the version of the layout that the node has acted on.
	Layout   uint64
	Replicas []raftgroup.Status
	// Alarm is why the node's publishers must wait, and so those of all nodes.
	Alarm string
	// Attributes are what the broker and the protocols tell the other nodes about this one, by name.
	Attributes map[string]string
	// Stopping says that it is handing its work over, and Stopped that this is its last report.
	Stopping, Stopped bool
	// Maintenance says that it should lead nothing, and serves no clients.
	Maintenance bool
}

// LastReport is a node's last report. It is zero if none is known.
type LastReport struct {
	Report
	// Silence is how old the report was when the catalog's leader made the View.
	Silence time.Duration
}

// Up says whether the node is running, and has reported within the length of a lease.
func (s LastReport) Up() bool { return s.Address != "" && !s.Stopped && s.Silence < leaseLength }

// Replica is the node's status of a shard, if it has one.
func (s LastReport) Replica(number uint32) (_ raftgroup.Status, ok bool) {
	if i := slices.IndexFunc(s.Replicas, func(r raftgroup.Status) bool { return r.Shard == uint64(number) }); i >= 0 {
		return s.Replicas[i], true
	}
	return raftgroup.Status{}, false
}

// View has the last report of each member, by number. It is never changed.
type View map[uint64]LastReport

// Leader returns the status of the replica that leads a shard, if any does.
func (v View) Leader(number uint32) (leader raftgroup.Status, ok bool) {
	for _, s := range v {
		if r, _ := s.Replica(number); s.Up() && r.Leading && r.Term > leader.Term {
			leader = r
		}
	}
	return leader, leader.Leading
}

// View returns what the catalog's leader last told this node. Without a lease that is out of date.
func (n *Node) View() View {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.view
}

// SetAttribute sets an attribute in this node's reports.
func (n *Node) SetAttribute(name, value string) {
	n.updateReport(func(r *Report) {
		attributes := map[string]string{}
		maps.Copy(attributes, r.Attributes)
		attributes[name], r.Attributes = value, attributes
	})
}

// SetAlarm says why this node's publishers must wait. An empty reason clears the alarm.
func (n *Node) SetAlarm(reason string) { n.updateReport(func(r *Report) { r.Alarm = reason }) }

func (n *Node) updateReport(change func(*Report)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change(&n.report)
	notify.Signal(n.wakeRenewer)
}

// Alarm returns the alarm of some other node that is up, with that node's name, if any has one.
func (n *Node) Alarm() (reason, node string) {
	view := n.View()
	for _, m := range n.Layout().Members {
		if s := view[m.ID]; m.ID != n.id && s.Up() && s.Alarm != "" {
			return s.Alarm, m.Name
		}
	}
	return "", ""
}

// A leaderTerm is the time for which one node is believed to lead a shard. It may span several of Raft's terms.
type leaderTerm struct {
	node, term uint64
	life       context.Context
	end        context.CancelFunc
}

// Leader returns the node that was last known to lead a shard, or zero, and a context that ends when another is known to, or
// this node stops. A local shard is always led by its own node.
func (n *Node) Leader(number uint32) (node uint64, termLife context.Context) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.leaders[number] == nil {
		node, local := catalog.NodeOf(number)
		if !local {
			node = 0
		}
		n.setLeaderLocked(number, node, 0)
	}
	return n.leaders[number].node, n.leaders[number].life
}

// LeaderAndTerm returns the node that was last known to lead a shard, and the Raft term in which it did. If none has been known,
// the node is zero, and the term is the highest that any replica has reported.
func (n *Node) LeaderAndTerm(number uint32) (node, term uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if known := n.leaders[number]; known != nil && known.node != 0 {
		return known.node, known.term
	}
	for _, report := range n.view {
		replica, _ := report.Replica(number)
		term = max(term, replica.Term)
	}
	return 0, term
}

// setLeaderLocked records a shard's leader, and ends the last one's context. The caller holds n.mu.
func (n *Node) setLeaderLocked(number uint32, node, term uint64) {
	old := n.leaders[number]
	switch {
	case old == nil:
	case old.node == node:
		old.term = term
		return
	default:
		old.end()
	}
	r := &leaderTerm{node: node, term: term}
	r.life, r.end = context.WithCancel(n.life)
	n.leaders[number] = r
}

// noteLeadersLocked records the leaders that some replicas know of, where that is news. The caller holds n.mu.
func (n *Node) noteLeadersLocked(statuses []raftgroup.Status) {
	for _, s := range statuses {
		number := uint32(s.Shard)
		old := n.leaders[number]
		if s.Leader != 0 && (old == nil || s.Term > old.term || s.Term == old.term && s.Leader == s.Self) {
			n.setLeaderLocked(number, s.Leader.Node(), s.Term)
		}
	}
}

// refreshReport puts the state of this node's replicas in its report, and returns that.
func (n *Node) refreshReport() Report {
	statuses := n.host.Statuses()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.report.Replicas = statuses
	n.noteLeadersLocked(statuses)
	return n.report
}

// runWatcher reports each change in the node's replicas at once, so that the others find a new leader without delay.
func (n *Node) runWatcher() {
	for n.await(n.wakeWatcher) {
		n.refreshReport()
		notify.Signal(n.wakeRenewer)
		notify.Signal(n.wakeRelocator)
	}
}

// ConfirmLeadership proves that what this node has just read from a shard was not out of date: a leader that has been
// replaced may not know it yet.
func (n *Node) ConfirmLeadership(ctx context.Context, number uint32) error {
	if number != n.LocalShard() && n.host.ConfirmLeadership(ctx, uint64(number)) != nil {
		return shard.ErrElsewhere
	}
	return nil
}
