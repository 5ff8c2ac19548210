package raftgroup

import (
	"slices"
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

// inviteEvery is how often a follower that needs a snapshot is told so.
const inviteEvery = 2 * time.Second

// TargetConfig is what a group should become. Whoever leads it takes it there, a step at a time.
type TargetConfig struct {
	Members
	// Unfit are the nodes that should not lead, if another can.
	Unfit []uint64
}

// SetTarget sets the wish for a shard, if the node has a replica of it.
func (h *Host) SetTarget(shard uint64, wish TargetConfig) {
	h.turn.Lock()
	defer h.turn.Unlock()
	if g := h.find(shard); g != nil {
		g.wish = wish
		if g.stillLeads() {
			g.steer()
			h.Wake()
		}
	}
}

// TransferLeadership has a shard's leader begin to make way for its replica on a node, even if its machine has not taken the lead.
func (h *Host) TransferLeadership(shard, node uint64) error {
	h.turn.Lock()
	defer h.turn.Unlock()
	g := h.find(shard)
	if g == nil || g.node.BasicStatus().RaftState != raft.StateLeader {
		return ErrNotLeader
	}
	for _, id := range g.inStep() {
		if id.Node() == node && id != g.Self {
			g.node.TransferLeader(uint64(id))
			h.Wake()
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

func (g *group) steer() {
	g.eachFollower(func(id ID, f *follower, progress *tracker.Progress) {
		if progress.State == tracker.StateSnapshot && time.Since(f.invited) >= inviteEvery {
			f.invited = time.Now()
			g.node.ReportSnapshot(uint64(id), raft.SnapshotFailure) // which has it asked again
		}
	})
	if len(g.wish.Voters) == 0 || g.node.BasicStatus().LeadTransferee != 0 || g.applied.Index < g.changing {
		return
	}
	inStep := g.inStep()
	if heir := g.heir(inStep); heir != 0 {
		g.node.TransferLeader(uint64(heir))
	} else if kind, id := g.nextChange(inStep); id != 0 {
		if g.node.ProposeConfChange(&raftpb.ConfChange{Type: kind.Enum(), NodeId: new(uint64(id))}) == nil {
			g.changing = g.last() + 1 // at least; Raft passes over a second change while the first is pending
		}
	}
}

// heir is the replica that should lead in place of this one, if any.
func (g *group) heir(inStep []ID) ID {
	fit := func(id ID) bool {
		return slices.Contains(g.wish.Voters, id) && slices.Contains(g.members().Voters, id) && !slices.Contains(g.wish.Unfit, id.Node())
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

// nextChange never leaves a group less able to bear a failure than it must: a replica votes only once
// it has caught up, and one that works goes only after those that replace it have come.
func (g *group) nextChange(inStep []ID) (raftpb.ConfChangeType, ID) {
	now, wish := g.members(), g.wish
	for _, id := range now.Learners {
		if !wish.Has(id) {
			return raftpb.ConfChangeRemoveNode, id
		}
		if slices.Contains(wish.Voters, id) && slices.Contains(inStep, id) {
			return raftpb.ConfChangeAddNode, id
		}
	}
	for _, id := range slices.Concat(wish.Voters, wish.Learners) {
		if !now.Has(id) {
			return raftpb.ConfChangeAddLearnerNode, id
		}
	}
	replaced := !slices.ContainsFunc(wish.Voters, func(id ID) bool { return !slices.Contains(now.Voters, id) })
	for _, id := range now.Voters {
		if id == g.Self || slices.Contains(wish.Voters, id) || !replaced && g.follower(id).present() {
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
		if wish.Has(id) {
			return raftpb.ConfChangeAddLearnerNode, id
		}
		return raftpb.ConfChangeRemoveNode, id
	}
	return 0, 0
}
