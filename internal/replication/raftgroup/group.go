package raftgroup

import (
	"io"
	"log"
	"sync"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"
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
	// PastTerm, for a group that takes the place of a lost one, is a term that its own are to come after.
	PastTerm uint64
	// Urgent says that somebody waits for the followers to apply each entry, so they are told of every commit at once.
	Urgent bool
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

	proposed []proposed // in this term, and not yet applied

	// queued is for the next sync, and writing for the one under way. The commit loop reads the latter without Host.mu, all but
	// its responses.
	queued, writing write
	hardUnlogged    bool   // hard has changed since it was last written
	syncedCommit    uint64 // the commit index that is on disk

	committed   []*raftpb.Entry   // and not yet taken to be applied
	onApplied   []*raftpb.Message // Raft's responses for when entries have been
	applierWake chan struct{}
	applying    stopwatch
	// machineMu is held to call the machine's Apply, Lead, Follow or Replace, and to drop or spill entries.
	machineMu chanMutex
	taken     []Entry // scratch, under machineMu

	leadership
	incoming *incomingSnapshot

	mu             sync.Mutex // is held, besides Host.mu, to change the two below; either lock is enough to read them
	hard           hardState
	configurations []configuration
}

type proposed struct {
	index   uint64
	context any
}

// start hands what was replayed to Raft.
func (g *group) start() (err error) {
	g.hard.commit = g.applied.Index
	g.node, err = raft.NewRawNode(&raft.Config{
		ID: uint64(g.Self), Storage: g, Applied: g.applied.Index,
		ElectionTick: electionTicks, HeartbeatTick: heartbeatTicks, PreVote: true, CheckQuorum: true,
		AsyncStorageWrites: true, DisableProposalForwarding: true, StepDownOnRemoval: true,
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
