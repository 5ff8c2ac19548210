package raftgroup

import (
	"slices"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
)

// Raft runs with AsyncStorageWrites, and no goroutine is its own. Whoever gives it a message, a tick or a proposal, under
// Host.mu, goes on to call advanceLocked, which waits for nothing: it sends messages, and queues the rest for the commit loop
// and the group's applier.

// advanceLocked takes all that Raft has ready, and wakes the commit loop if there is something to write.
func (h *Host) advanceLocked(g *group) {
	for g.node.HasReady() {
		h.dispatchLocked(g, g.node.Ready())
	}
	if g.queued.needed {
		h.Wake()
	}
}

// placeholder stands for a proposal's data until Raft hands the entry back, because Raft copies whatever it is given.
var placeholder = []byte{0}

// proposeLocked has Raft append a machine's proposals, and sends them to the followers, which so write while the leader does.
func (h *Host) proposeLocked(g *group) error {
	proposals := g.Machine.Proposals(h.proposals[:0])
	defer clear(proposals)
	h.proposals = proposals
	if len(proposals) == 0 {
		return nil
	}
	m := &raftpb.Message{Type: raftpb.MsgProp.Enum(), From: new(uint64(g.Self))}
	m.Entries = slices.Repeat([]*raftpb.Entry{{Data: placeholder}}, len(proposals))
	if err := g.node.Step(m); err != nil {
		return err
	}
	// Raft's log and its messages point to these very entries.
	ready := g.node.Ready()
	for i, e := range ready.Entries[len(ready.Entries)-len(proposals):] {
		e.Data = proposals[i].Data
		g.proposed = append(g.proposed, proposed{e.GetIndex(), proposals[i].Context})
	}
	h.dispatchLocked(g, ready)
	return nil
}

func (h *Host) dispatchLocked(g *group, ready raft.Ready) {
	if hard := ready.HardState; !raft.IsEmptyHardState(hard) {
		g.mu.Lock()
		g.hard = hardState{hard.GetTerm(), hard.GetVote(), hard.GetCommit()}
		if ready.Snapshot != nil {
			g.hard.commit = g.applied.Index // the snapshot is committed, but the logged entries below its index may not be
		}
		g.mu.Unlock()
		g.hardUnlogged = true // a new commit index alone can wait for the next entries
	}
	g.queued.needed = g.queued.needed || ready.MustSync || ready.Snapshot != nil
	for _, m := range ready.Messages {
		switch m.GetType() {
		case raftpb.MsgStorageAppend:
			h.queueWriteLocked(g, m)
		case raftpb.MsgStorageApply:
			g.queueCommitted(m)
		default:
			h.sendLocked(g, m)
		}
	}
	if h.cluster != nil {
		h.noteLeadershipLocked(g, &ready)
	}
}

// queueWriteLocked adds Raft's request to the group's next write. Its responses wait for the last write that is under way or
// queued, if there is one.
func (h *Host) queueWriteLocked(g *group, request *raftpb.Message) {
	switch w := &g.queued; {
	case w.needed:
		w.entries, w.responses = append(w.entries, request.Entries...), append(w.responses, request.Responses...)
		for _, e := range request.Entries {
			w.weight += int64(len(e.Data)) + entryCost
		}
		if request.Snapshot != nil {
			w.snapshot = request.Snapshot
		}
	case g.writing.needed:
		g.writing.responses = append(g.writing.responses, request.Responses...)
	default:
		h.respondLocked(g, request.Responses)
	}
}

// respondLocked delivers the responses to requests that have been carried out.
func (h *Host) respondLocked(g *group, responses []*raftpb.Message) {
	for i, m := range responses {
		switch {
		case ID(m.GetTo()) == g.Self:
			_ = g.node.Step(m) // it refuses only a response from a replica that is no longer a member
		case !slices.ContainsFunc(responses[i+1:min(i+3, len(responses))], func(later *raftpb.Message) bool { return supersedes(later, m) }):
			h.sendLocked(g, m)
		}
	}
}

// supersedes says that one acknowledgement of entries says all that another does. A follower gets several appends during a sync.
func supersedes(later, m *raftpb.Message) bool {
	acknowledges := func(m *raftpb.Message) bool { return m.GetType() == raftpb.MsgAppResp && !m.GetReject() }
	return acknowledges(m) && acknowledges(later) && later.GetTerm() == m.GetTerm() && later.GetIndex() >= m.GetIndex()
}
