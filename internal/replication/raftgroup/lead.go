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

// leadership is what a group has only in a cluster.
type leadership struct {
	leading bool   // its machine has been told to Lead
	term    uint64 // in which it was
	known   struct {
		leader ID
		eras   int
	}
	ambition int // ticks for which the first founder goes on standing for election

	floor     uint64 // no replica needs the entries up to this
	followers map[ID]*follower
	wish      TargetConfig
	changing  uint64 // the index of a change of members that is under way

	reads    []*read
	lastRead uint64
}

// A read waits for proof that its node still leads, and then for all that was committed by then.
type read struct {
	number, index uint64
	done          chan error
}

func (h *Host) tick() {
	h.offers.expire(false)
	h.turn.Lock()
	defer h.turn.Unlock()
	for _, g := range h.groups {
		if g.incoming.installing() {
			continue
		}
		g.ambition--
		if g.ambition > 0 && g.known.leader == 0 && g.node.BasicStatus().RaftState != raft.StateCandidate {
			_ = g.node.Campaign() // the other founders may not have been ready for the last
		}
		g.node.Tick()
		if g.stillLeads() {
			g.steer()
		}
	}
}

// stillLeads tells the machine if it no longer does.
func (g *group) stillLeads() bool {
	if !g.leading {
		return false
	}
	if status := g.node.BasicStatus(); status.RaftState != raft.StateLeader || status.GetTerm() != g.term {
		g.resign()
	}
	return g.leading
}

func (g *group) resign() {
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
		g.leading, g.term, g.changing, g.followers = true, status.GetTerm(), 0, nil
		for _, id := range slices.Concat(g.members().Voters, g.members().Learners) {
			g.follower(id).heard = time.Now() // or it would be given up on before it could speak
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

	leader := g.known.leader
	if soft := g.ready.SoftState; soft != nil {
		leader = ID(soft.Lead)
	}
	if leader != g.known.leader || len(g.eras) != g.known.eras {
		g.known.leader, g.known.eras = leader, len(g.eras)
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
	h.turn.Lock()
	if g := h.find(shard); g == nil || !g.stillLeads() {
		r.done <- ErrNotLeader
	} else {
		g.lastRead++
		r.number, g.reads = g.lastRead, append(g.reads, r)
		g.node.ReadIndex(binary.BigEndian.AppendUint64(nil, r.number))
	}
	h.turn.Unlock()
	h.Wake()
	select {
	case err := <-r.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
