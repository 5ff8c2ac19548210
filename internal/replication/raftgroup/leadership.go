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
	leading bool   // its machine has been told to Lead
	term    uint64 // in which its machine was told to Lead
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

func (h *Host) tick() {
	h.outgoing.expire(false)
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, g := range h.groups {
		if g.incoming.installing() {
			continue
		}
		g.campaignTicks--
		if g.campaignTicks > 0 && g.announced.leader == 0 && g.node.BasicStatus().RaftState != raft.StateCandidate {
			_ = g.node.Campaign() // the other founders may not have been ready for the last
		}
		g.node.Tick()
		if g.stillLeads() {
			g.reconfigure()
		}
	}
}

// stillLeads reports whether the machine leads. If Raft has lost the lead, it first tells the machine to follow.
func (g *group) stillLeads() bool {
	if !g.leading {
		return false
	}
	if status := g.node.BasicStatus(); status.RaftState != raft.StateLeader || status.GetTerm() != g.term {
		g.stepDown()
	}
	return g.leading
}

func (g *group) stepDown() {
	if !g.leading {
		return
	}
	g.leading, g.proposed = false, nil
	for _, r := range g.reads {
		r.done <- ErrNotLeader
	}
	g.reads = nil
	g.Machine.(Replicated).Follow()
}

// mayPropose tells a machine to lead once it may, and says whether its proposals are wanted now.
func (h *Host) mayPropose(g *group) bool {
	g.concludeFetch()
	status := g.node.BasicStatus()
	if !g.stillLeads() && status.RaftState == raft.StateLeader && g.applied.Term == status.GetTerm() {
		if !h.cluster.MayLead(g.Shard) {
			h.WakeSoon()
			return false
		}
		g.leading, g.term, g.pendingChange, g.followers = true, status.GetTerm(), 0, nil
		for _, id := range slices.Concat(g.members().Voters, g.members().Learners) {
			g.follower(id).lastHeard = time.Now() // or it would count as away before it could reply
		}
		h.options.Logger.Info("took the lead of a shard", "shard", g.Shard, "term", g.term)
		g.Machine.(Replicated).Lead()
		notify.Signal(h.cluster.Changed)
	}
	return g.leading && status.LeadTransferee == 0 && !g.outrunsFollower()
}

func (h *Host) beforeSync(g *group) {
	g.stillLeads() // before another leader's entries are applied
	h.send(g, false)
}

func (h *Host) afterSync(g *group) {
	h.send(g, true)
	for _, state := range g.ready.ReadStates {
		for _, r := range g.reads {
			if r.index == 0 && r.number <= binary.BigEndian.Uint64(state.RequestCtx) {
				r.index = state.Index
			}
		}
	}
	for len(g.reads) > 0 && g.reads[0].index != 0 && g.reads[0].index <= g.applied.Index {
		g.reads[0].done <- nil
		g.reads = g.reads[1:]
	}
	h.retain(g)

	leader := g.announced.leader
	if soft := g.ready.SoftState; soft != nil {
		leader = ID(soft.Lead)
	}
	if leader != g.announced.leader || len(g.configurations) != g.announced.configurations {
		g.announced.leader, g.announced.configurations = leader, len(g.configurations)
		notify.Signal(h.cluster.Changed)
	}
	if leader == g.Self && !g.leading || g.incoming.installing() {
		h.Wake()
	}
}

// ConfirmLeadership returns once a majority has shown that this node led a shard at some time during the call,
// and it has applied all that was committed by then.
func (h *Host) ConfirmLeadership(ctx context.Context, shard uint64) error {
	r := &read{done: make(chan error, 1)}
	h.mu.Lock()
	if g := h.findLocked(shard); g == nil || !g.stillLeads() {
		r.done <- ErrNotLeader
	} else {
		g.lastRead++
		r.number, g.reads = g.lastRead, append(g.reads, r)
		g.node.ReadIndex(binary.BigEndian.AppendUint64(nil, r.number))
	}
	h.mu.Unlock()
	h.Wake()
	select {
	case err := <-r.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
