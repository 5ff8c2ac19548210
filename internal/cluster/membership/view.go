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
	// Layout is the version that it has acted on.
	Layout   uint64
	Replicas []raftgroup.Status
	// Alarm is why its publishers must wait, and so everybody's.
	Alarm string
	// Facts are whatever its doors have announced.
	Facts map[string]string
	// Stopping says that it is handing its work over, and Stopped that this is its last report.
	Stopping, Stopped bool
}

// LastReport is a node's last report. It is zero if none is known.
type LastReport struct {
	Report
	// Silence is how long it had been since then, when the catalog's leader was last asked.
	Silence time.Duration
}

// Up says whether the node is at work.
func (s LastReport) Up() bool { return s.Address != "" && !s.Stopped && s.Silence < leaseLength }

// Replica is the node's status of a shard, if it has one.
func (s LastReport) Replica(number uint32) (_ raftgroup.Status, ok bool) {
	if i := slices.IndexFunc(s.Replicas, func(r raftgroup.Status) bool { return r.Shard == uint64(number) }); i >= 0 {
		return s.Replicas[i], true
	}
	return raftgroup.Status{}, false
}

// View has the sightings of the members, by number. It is never changed.
type View map[uint64]LastReport

// Leader gives the status of the replica that leads a shard, if any does.
func (v View) Leader(number uint32) (leader raftgroup.Status, ok bool) {
	for _, s := range v {
		if r, _ := s.Replica(number); s.Up() && r.Leading && r.Term > leader.Term {
			leader = r
		}
	}
	return leader, leader.Leading
}

// View is what the catalog's leader last told this node. Without a lease that is out of date.
func (n *Node) View() View {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.view
}

// Announce adds a fact to this node's reports.
func (n *Node) Announce(name, value string) {
	n.revise(func(r *Report) {
		facts := map[string]string{}
		maps.Copy(facts, r.Facts)
		facts[name], r.Facts = value, facts
	})
}

// SetAlarm says why this node's publishers must wait, or with nothing that they need not.
func (n *Node) SetAlarm(reason string) { n.revise(func(r *Report) { r.Alarm = reason }) }

func (n *Node) revise(change func(*Report)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change(&n.report)
	notify.Signal(n.news)
}

// Alarm gives that of some other node, with its name, if any has one.
func (n *Node) Alarm() (reason, node string) {
	seen := n.View()
	for _, m := range n.Layout().Members {
		if s := seen[m.ID]; m.ID != n.id && s.Up() && s.Alarm != "" {
			return s.Alarm, m.Name
		}
	}
	return "", ""
}

// A reign is the time for which one node is taken to lead a shard.
type reign struct {
	node, term uint64
	lasts      context.Context
	end        context.CancelFunc
}

// Leader gives the node that was last known to lead a shard, or zero, and a context that ends when
// another is, or this node stops. A node's local shard is its own for as long as it is a member.
func (n *Node) Leader(number uint32) (node uint64, lasts context.Context) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.reigns[number] == nil {
		node, local := catalog.NodeOf(number)
		if !local {
			node = 0
		}
		n.crown(number, node, 0)
	}
	return n.reigns[number].node, n.reigns[number].lasts
}

// crown needs the lock.
func (n *Node) crown(number uint32, node, term uint64) {
	old := n.reigns[number]
	switch {
	case old == nil:
	case old.node == node:
		old.term = term
		return
	default:
		old.end()
	}
	r := &reign{node: node, term: term}
	r.lasts, r.end = context.WithCancel(n.life)
	n.reigns[number] = r
}

// noteLeaders takes in what some replicas know. It needs the lock.
func (n *Node) noteLeaders(statuses []raftgroup.Status) {
	for _, s := range statuses {
		number := uint32(s.Shard)
		old := n.reigns[number]
		if s.Leader != 0 && (old == nil || s.Term > old.term || s.Term == old.term && s.Leader == s.Self) {
			n.crown(number, s.Leader.Node(), s.Term)
		}
	}
}

// observe takes in the state of this node's replicas.
func (n *Node) observe() Report {
	statuses := n.host.Statuses()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.report.Replicas = statuses
	n.noteLeaders(statuses)
	return n.report
}

// watchReplicas passes on their news at once, so that a new leader is found without delay.
func (n *Node) watchReplicas() {
	for n.await(n.changed) {
		n.observe()
		notify.Signal(n.news)
		notify.Signal(n.moves)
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
