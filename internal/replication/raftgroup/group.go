package raftgroup

import (
	"fmt"
	"io"
	"log"
	"slices"
	"sync"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/usagi-mq/usagi/internal/storage/wal"
)

// Group describes the node's replica of one Raft group.
type Group struct {
	Shard    uint64
	Self     ID
	Manifest string // the path of its checkpoint
	Machine  Machine
	// Founders are the voters with which a new group begins; the first is meant to lead it. Any other replica begins with
	// nothing, and is sent a snapshot.
	Founders []ID
}

// key identifies the replica's records in the log, which may still have those of an earlier generation.
func (g *Group) key() uint64 { return g.Self.Generation()<<nodeBits | g.Shard }

// A group is a running replica. Host.mu guards it.
type group struct {
	Group
	retainedLog
	node    *raft.RawNode
	applied EntryID
	gap     error // see replayEntry
	removed bool

	proposed     []Proposal // in this term, and not yet applied; with their data only if Raft was given the placeholder
	ready        raft.Ready
	hasReady     bool
	hardUnlogged bool // hard has changed since it was last written

	leadership
	incoming *incomingSnapshot

	mu             sync.Mutex // is held, besides Host.mu, to change the two below; either lock is enough to read them
	hard           hardState
	configurations []configuration
}

// start hands what was replayed to Raft.
func (g *group) start() (err error) {
	g.hard.commit = g.applied.Index
	g.node, err = raft.NewRawNode(&raft.Config{
		ID: uint64(g.Self), Storage: g, Applied: g.applied.Index,
		ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks, PreVote: true, CheckQuorum: true,
		DisableProposalForwarding: true, StepDownOnRemoval: true,
		MaxSizePerMsg: 1 << 20, MaxCommittedSizePerReady: 64 << 20, MaxInflightMsgs: 1024, MaxInflightBytes: maxLag,
		// The host logs what matters in its own words.
		Logger: &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)},
	})
	if voters := g.members().Voters; err == nil && len(voters) == 1 && voters[0] == g.Self {
		err = g.node.Campaign()
	}
	return err
}

// InitialState implements [raft.Storage].
func (g *group) InitialState() (*raftpb.HardState, *raftpb.ConfState, error) {
	hard := &raftpb.HardState{Term: new(g.hard.term), Vote: new(g.hard.vote), Commit: new(g.hard.commit)}
	return hard, g.members().snapshotAt(g.applied).Metadata.ConfState, nil
}

// Snapshot implements [raft.Storage]. It has no data: it only tells a follower to fetch some.
func (g *group) Snapshot() (*raftpb.Snapshot, error) { return g.members().snapshotAt(g.applied), nil }

// placeholder stands for a proposal's data on a lone node. Raft would copy the real data, and has nobody to send it to.
var placeholder = []byte{0}

func (g *group) propose(proposals []Proposal, lone bool) error {
	for _, p := range proposals {
		data := placeholder
		if !lone {
			data, p.Data = p.Data, nil
		}
		if err := g.node.Propose(data); err != nil {
			return err
		}
		g.proposed = append(g.proposed, p)
	}
	return nil
}

// dataOf returns the data of an entry that is the i-th of g.proposed, in place of any placeholder.
func (g *group) dataOf(e *raftpb.Entry, i int) []byte {
	if i < len(g.proposed) && g.proposed[i].Data != nil {
		return g.proposed[i].Data
	}
	return e.Data
}

// write appends to the log what the Ready wants stored. It returns the bytes of entries.
func (g *group) write(to *wal.Log) (written int) {
	var scratch [64]byte
	if hard := g.ready.HardState; !raft.IsEmptyHardState(hard) {
		g.mu.Lock()
		g.hard = hardState{hard.GetTerm(), hard.GetVote(), hard.GetCommit()}
		if g.ready.Snapshot != nil {
			g.hard.commit = g.applied.Index // the snapshot is committed, but the logged entries below its index may not be
		}
		g.mu.Unlock()
		g.hardUnlogged = true
	}
	if g.ready.Snapshot != nil {
		to.Append(appendReset(scratch[:0], g.key(), g.ready.Snapshot.Metadata.GetIndex()), nil)
		g.ready.MustSync = true
	}
	// Raft would be safe with the old members after a crash, but they may have no majority where the new have.
	if slices.ContainsFunc(g.ready.CommittedEntries, changesMembers) {
		g.ready.MustSync = true
	}
	if !g.ready.MustSync {
		return 0 // a new commit index alone can wait for the next entries
	}
	for i, e := range g.ready.Entries {
		// A lone node applies all of one round before the next, so these are its proposals and no more.
		head, data := appendEntryHead(scratch[:0], g.key(), e), g.dataOf(e, i)
		to.Append(head, data)
		written += len(head) + len(data)
	}
	if g.hardUnlogged {
		to.Append(appendHardState(scratch[:0], g.key(), g.hard), nil)
		g.hardUnlogged = false
	}
	return written
}

// applyCommitted applies the Ready's committed entries. Before its sync it applies only those that are on disk already.
func (g *group) applyCommitted(synced bool) error {
	r := &g.ready
	for ; len(r.CommittedEntries) > 0; r.CommittedEntries = r.CommittedEntries[1:] {
		e := r.CommittedEntries[0]
		if !synced && (changesMembers(e) || len(r.Entries) > 0 && e.GetIndex() >= r.Entries[0].GetIndex()) {
			break
		}
		if err := g.apply(e); err != nil {
			return err
		}
	}
	return nil
}

// finish completes the Ready once the log is synced.
func (g *group) finish() error {
	if g.ready.Snapshot != nil {
		if err := g.install(); err != nil {
			return err
		}
	}
	for _, e := range g.ready.Entries {
		g.add(e)
	}
	if err := g.applyCommitted(true); err != nil {
		return err
	}
	g.node.Advance(g.ready)
	return nil
}

func (g *group) apply(e *raftpb.Entry) (err error) {
	entry := Entry{EntryID: EntryID{e.GetIndex(), e.GetTerm()}}
	if changesMembers(e) {
		err = g.changeMembers(e)
	} else {
		entry.Data = e.Data
		if len(e.Data) > 0 && len(g.proposed) > 0 {
			// Nothing is proposed until all earlier entries are applied, and a deposed leader forgets its proposals.
			entry.Data, entry.Context = g.dataOf(e, 0), g.proposed[0].Context
			g.proposed[0], g.proposed = Proposal{}, g.proposed[1:]
		}
	}
	if err == nil {
		err = g.Machine.Apply(entry)
	}
	if err != nil {
		return fmt.Errorf("applying entry %d to %s: %w", entry.Index, g.Manifest, err)
	}
	g.applied = entry.EntryID
	return nil
}

func changesMembers(e *raftpb.Entry) bool { return e.GetType() != raftpb.EntryNormal }

func (g *group) changeMembers(e *raftpb.Entry) error {
	change := new(raftpb.ConfChange)
	if err := proto.Unmarshal(e.Data, change); err != nil {
		return err
	}
	g.setMembers(e.GetIndex(), g.members().after(change))
	if g.node != nil {
		g.node.ApplyConfChange(change)
	}
	return nil
}
