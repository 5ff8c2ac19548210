package raftgroup

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/usagi-mq/usagi/internal/base/notify"
)

// ErrNotLeader is for a request that only a group's leader can serve.
var ErrNotLeader = errors.New("this node does not lead the shard")

// leadership is the part of a group that is used only in a cluster.
type leadership struct {
	leading  bool   // its machine has been told to Lead
	term     uint64 // in which its machine was told to Lead
	heldBack bool   // its proposals wait for a follower, or for a transfer of the lead
	// announced is what Cluster.Changed was last signalled for.
	announced struct {
		leader         ID
		configurations int
	}
	campaignTicks int // ticks for which the first founder goes on standing for election

	unneededUpTo  uint64 // no replica needs the entries up to this index; a follower has it from its leader
	followers     map[ID]*follower
	target        TargetConfig
	pendingChange uint64 // the index of a change of members that is under way

	reads    []*read
	lastRead uint64
}

// A read waits for proof that its node still leads, and then for all that was committed by then.
type read struct {
	number, index uint64
	done          chan error
}

func (h *Host) runTicks() {
	for ticks, last := time.Tick(tickEvery), time.Now(); ; last = time.Now() {
		select {
		case <-ticks:
			h.tick()
			if gap := time.Since(last); gap > electionTicks*tickEvery {
				h.options.Logger.Warn("sent no heartbeat for so long that others may have taken this node's leads: "+
					"it was paused, or short of processor time or memory", "for", gap.Round(time.Millisecond))
			}
		case <-h.life.Done():
			return
		}
	}
}

func (h *Host) tick() {
	h.outgoing.expire(false)
	h.syncing.tick()
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, g := range h.groups {
		g.applying.tick()
		h.logIfNewlyStuck(g)
		if g.incoming.installing() || h.stuck(g) {
			continue
		}
		g.campaignTicks--
		if g.campaignTicks > 0 && g.announced.leader == 0 && g.node.BasicStatus().RaftState != raft.StateCandidate {
			_ = g.node.Campaign() // the other founders may not have been ready for the last
		}
		g.node.Tick()
		if g.leads() {
			g.reconfigure()
		}
		h.advanceLocked(g)
		h.resumeProposalsLocked(g)
		g.wakeApplier() // to let go of entries that the followers have got since
	}
}

// leads says that the machine has been told to Lead, and that Raft still leads in the same term.
func (g *group) leads() bool {
	if !g.leading {
		return false
	}
	status := g.node.BasicStatus()
	return status.RaftState == raft.StateLeader && status.GetTerm() == g.term
}

// followIfDeposed needs the group's machineMu and Host.mu, like the next two.
func (g *group) followIfDeposed() {
	if !g.leads() {
		g.stepDown()
	}
}

func (g *group) stepDown() {
	if g.leading {
		g.leading, g.proposed = false, nil
		g.finishReads()
		g.Machine.(Replicated).Follow()
	}
}

// leadIfElectedLocked tells the machine to lead once it has applied an entry of this leader's term. It says whether that
// waits only for [Cluster.MayLead].
func (h *Host) leadIfElectedLocked(g *group) (waits bool) {
	status := g.node.BasicStatus()
	if g.leading || status.RaftState != raft.StateLeader || g.applied.Term != status.GetTerm() {
		return false
	}
	if !h.cluster.MayLead(g.Shard) {
		return true
	}
	g.leading, g.term, g.pendingChange, g.followers = true, status.GetTerm(), 0, nil
	for _, id := range slices.Concat(g.members().Voters, g.members().Learners) {
		g.follower(id).lastHeard = time.Now() // or it would count as away before it could reply
	}
	h.options.Logger.Info("took the lead of a shard", "shard", g.Shard, "term", g.term)
	g.Machine.(Replicated).Lead()
	notify.Signal(h.cluster.Changed)
	h.Wake()
	return false
}

// mayProposeLocked says whether a machine's proposals are wanted now.
func (h *Host) mayProposeLocked(g *group) bool {
	if h.cluster == nil {
		return g.node.BasicStatus().RaftState == raft.StateLeader
	}
	leads := g.leads()
	g.heldBack = leads && (g.node.BasicStatus().LeadTransferee != 0 || g.outrunsFollower())
	return leads && !g.heldBack
}

// resumeProposalsLocked has the commit loop look again at a group whose proposals it has held back.
func (h *Host) resumeProposalsLocked(g *group) {
	if g.heldBack {
		h.Wake()
	}
}

// noteLeadershipLocked passes on what a Ready says about who leads.
func (h *Host) noteLeadershipLocked(g *group, ready *raft.Ready) {
	for _, state := range ready.ReadStates {
		for _, r := range g.reads {
			if r.index == 0 && r.number <= binary.BigEndian.Uint64(state.RequestCtx) {
				r.index = state.Index
			}
		}
	}
	g.finishReads()
	if ready.SoftState != nil {
		h.announceLocked(g, ID(ready.Lead))
		g.wakeApplier()
	}
}

// announceLocked signals [Cluster.Changed] if the leader or the members are new.
func (h *Host) announceLocked(g *group, leader ID) {
	if leader != g.announced.leader || len(g.configurations) != g.announced.configurations {
		g.announced.leader, g.announced.configurations = leader, len(g.configurations)
		notify.Signal(h.cluster.Changed)
	}
}

// finishReads answers the reads that need wait no longer.
func (g *group) finishReads() {
	for ; len(g.reads) > 0; g.reads = g.reads[1:] {
		switch r := g.reads[0]; {
		case !g.leads():
			r.done <- ErrNotLeader
		case r.index != 0 && r.index <= g.applied.Index:
			r.done <- nil
		default:
			return
		}
	}
}

// ConfirmLeadership returns once a majority has shown that this node led a shard at some time during the call,
// and it has applied all that was committed by then.
func (h *Host) ConfirmLeadership(ctx context.Context, shard uint64) error {
	r := &read{done: make(chan error, 1)}
	h.mu.Lock()
	if g := h.findLocked(shard); g == nil || !g.leads() {
		r.done <- ErrNotLeader
	} else {
		g.lastRead++
		r.number, g.reads = g.lastRead, append(g.reads, r)
		g.node.ReadIndex(binary.BigEndian.AppendUint64(nil, r.number))
		h.advanceLocked(g)
	}
	h.mu.Unlock()
	select {
	case err := <-r.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
