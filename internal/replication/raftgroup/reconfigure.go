package raftgroup

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

// snapshotNoticeEvery is how often a follower that needs a snapshot is told so.
const snapshotNoticeEvery = 2 * time.Second

// TargetConfig is what a group should become. Whoever leads it takes it there, a step at a time.
type TargetConfig struct {
	Members
	// Unfit are the nodes that should not lead, if another can.
	Unfit []uint64
}

// SetTarget says what a shard's group should become, if the node has a replica of it. It is not stored.
func (h *Host) SetTarget(shard uint64, target TargetConfig) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if g := h.findLocked(shard); g != nil {
		g.target = target
		if g.leads() {
			g.reconfigure()
			h.advanceLocked(g)
		}
	}
}

// TransferLeadership has a shard's leader begin to hand over to the replica on a node, if that is in step. The leader's
// machine need not have been told to Lead.
func (h *Host) TransferLeadership(shard, node uint64) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	g := h.findLocked(shard)
	if g == nil || g.node.BasicStatus().RaftState != raft.StateLeader {
		return ErrNotLeader
	}
	for _, id := range g.inStep() {
		if id.Node() == node && id != g.Self {
			g.node.TransferLeader(uint64(id))
			h.advanceLocked(g)
		}
	}
	return nil
}

// inStep lists the replicas that answer and have next to everything, the leader first.
func (g *group) inStep() []ID {
	ids := []ID{g.Self}
	g.eachFollower(func(id ID, f *follower, progress *tracker.Progress) {
		if f.present() && progress.State == tracker.StateReplicate && progress.Match >= g.base.Index && g.lag(progress) <= maxLag {
			ids = append(ids, id)
		}
	})
	return ids
}

// reconfigure is a leader's periodic work: it repeats notices of snapshots, and takes one step towards the target.
func (g *group) reconfigure() {
	g.eachFollower(func(id ID, f *follower, progress *tracker.Progress) {
		if progress.State == tracker.StateSnapshot && time.Since(f.snapshotNoticeAt) >= snapshotNoticeEvery {
			f.snapshotNoticeAt = time.Now()
			g.node.ReportSnapshot(uint64(id), raft.SnapshotFailure) // which makes Raft send the notice again
		}
	})
	if len(g.target.Voters) == 0 || g.node.BasicStatus().LeadTransferee != 0 || g.applied.Index < g.pendingChange {
		return
	}
	inStep := g.inStep()
	if successor := g.successor(inStep); successor != 0 {
		g.node.TransferLeader(uint64(successor))
	} else if kind, id := g.nextChange(inStep); id != 0 {
		if g.node.ProposeConfChange(&raftpb.ConfChange{Type: kind.Enum(), NodeId: new(uint64(id))}) == nil {
			g.pendingChange = g.last() + 1 // at least; Raft passes over a second change while the first is pending
		}
	}
}

// successor returns the replica that should lead in place of this one, or zero.
func (g *group) successor(inStep []ID) ID {
	fit := func(id ID) bool {
		return slices.Contains(g.target.Voters, id) && slices.Contains(g.members().Voters, id) && !slices.Contains(g.target.Unfit, id.Node())
	}
	if fit(g.Self) {
		return 0
	}
	// Starting from a different one for each shard spreads a node's shards over the others.
	for i := range inStep {
		if id := inStep[(i+int(g.Shard))%len(inStep)]; fit(id) {
			return id
		}
	}
	return 0
}

// nextChange returns the next step towards the target, or a zero ID. It never leaves a group less able to bear a failure
// than it must: a replica votes only once it has caught up, and one that works goes only after those that replace it have
// come.
func (g *group) nextChange(inStep []ID) (raftpb.ConfChangeType, ID) {
	now, target := g.members(), g.target
	for _, id := range now.Learners {
		if !target.Has(id) {
			return raftpb.ConfChangeRemoveNode, id
		}
		if slices.Contains(target.Voters, id) && slices.Contains(inStep, id) {
			return raftpb.ConfChangeAddNode, id
		}
	}
	for _, id := range slices.Concat(target.Voters, target.Learners) {
		if !now.Has(id) {
			return raftpb.ConfChangeAddLearnerNode, id
		}
	}
	replaced := !slices.ContainsFunc(target.Voters, func(id ID) bool { return !slices.Contains(now.Voters, id) })
	for _, id := range now.Voters {
		if id == g.Self || slices.Contains(target.Voters, id) || !replaced && g.follower(id).present() {
			continue
		}
		working := 0
		for _, other := range now.Voters {
			if other != id && slices.Contains(inStep, other) {
				working++
			}
		}
		if 2*working <= len(now.Voters)-1 {
			continue
		}
		if target.Has(id) {
			return raftpb.ConfChangeAddLearnerNode, id
		}
		return raftpb.ConfChangeRemoveNode, id
	}
	return 0, 0
}
