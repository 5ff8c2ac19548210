package replica

import (
	"fmt"
	"io"
	"log"
	"sync"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/raftpb"

	"github.com/usagi-mq/usagi/internal/wal"
)

// self is the Raft id of a node that was never part of a cluster.
const self = 1

// Group describes one Raft group of the node.
type Group struct {
	ID       uint64
	Manifest string // the path of its checkpoint
	Machine  Machine
}

// A group belongs to the commit loop, but for what mu guards.
type group struct {
	Group
	voters  []uint64
	node    *raft.RawNode
	storage *raft.MemoryStorage
	applied Position

	tail     []*raftpb.Entry // during replay: in the log, but not known to be committed
	contexts []any           // of this term's proposals that are not yet applied
	ready    raft.Ready
	hasReady bool
	unlogged bool // hard has changed since it was last written

	mu   sync.Mutex
	hard hardState
}

// replayEntry takes an entry from the write-ahead log.
func (g *group) replayEntry(e *raftpb.Entry) error {
	if e.GetIndex() <= g.applied.Index {
		return nil
	}
	offset := e.GetIndex() - g.applied.Index - 1
	if offset > uint64(len(g.tail)) {
		return fmt.Errorf("%s ends before entry %d, where the log goes on: part of the log is missing, or the manifest is an old copy",
			g.Manifest, e.GetIndex())
	}
	g.tail = append(g.tail[:offset], e) // an entry replaces any at or after its index
	return nil
}

// replayHardState applies what is now known to be committed, so that replay needs little memory.
func (g *group) replayHardState(hard hardState) error {
	if hard.term >= g.hard.term {
		g.hard.term, g.hard.vote = hard.term, hard.vote
	}
	for len(g.tail) > 0 && g.tail[0].GetIndex() <= hard.commit {
		if err := g.apply(g.tail[0]); err != nil {
			return err
		}
		g.tail[0], g.tail = nil, g.tail[1:]
	}
	return nil
}

// campaign hands what was replayed to Raft and stands for election.
func (g *group) campaign() (err error) {
	g.hard.commit = g.applied.Index
	g.storage = raft.NewMemoryStorage()
	snapshot := &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{
		Index: new(g.applied.Index), Term: new(g.applied.Term), ConfState: &raftpb.ConfState{Voters: g.voters},
	}}
	if err := g.storage.ApplySnapshot(snapshot); err != nil {
		return err
	}
	if err := g.storage.Append(g.tail); err != nil {
		return err
	}
	g.tail = nil
	hard := &raftpb.HardState{Term: new(g.hard.term), Vote: new(g.hard.vote), Commit: new(g.hard.commit)}
	if err := g.storage.SetHardState(hard); err != nil {
		return err
	}
	g.node, err = raft.NewRawNode(&raft.Config{
		ID: self, Storage: g.storage, Applied: g.applied.Index,
		ElectionTick: 10, HeartbeatTick: 1, PreVote: true, CheckQuorum: true,
		MaxSizePerMsg: 1 << 20, MaxCommittedSizePerReady: 64 << 20, MaxInflightMsgs: 256,
		// A lone voter's elections are not news.
		Logger: &raft.DefaultLogger{Logger: log.New(io.Discard, "", 0)},
	})
	if err != nil {
		return err
	}
	return g.node.Campaign()
}

func (g *group) propose(proposals []Proposal) error {
	for _, p := range proposals {
		if err := g.node.Propose(p.Data); err != nil {
			return err
		}
		g.contexts = append(g.contexts, p.Context)
	}
	return nil
}

// write takes Raft's next Ready and appends its part for the disk. It returns the bytes of entries.
func (g *group) write(to *wal.Log) (written int) {
	g.ready = g.node.Ready()
	if hard := g.ready.HardState; !raft.IsEmptyHardState(hard) {
		g.mu.Lock()
		g.hard = hardState{hard.GetTerm(), hard.GetVote(), hard.GetCommit()}
		g.mu.Unlock()
		g.unlogged = true
	}
	if !g.ready.MustSync {
		return 0 // a new commit index alone can wait for the next entries
	}
	var scratch [64]byte
	for _, e := range g.ready.Entries {
		head := appendEntryHead(scratch[:0], g.ID, e)
		to.Append(head, e.Data)
		written += len(head) + len(e.Data)
	}
	if g.unlogged {
		to.Append(appendHardState(scratch[:0], g.ID, g.hard), nil)
		g.unlogged = false
	}
	return written
}

// finish completes the Ready once the log is synced.
func (g *group) finish() error {
	if err := g.storage.Append(g.ready.Entries); err != nil {
		return err
	}
	committed := g.ready.CommittedEntries
	for _, e := range committed {
		if err := g.apply(e); err != nil {
			return err
		}
	}
	g.node.Advance(g.ready)
	g.ready = raft.Ready{}
	if len(committed) == 0 {
		return nil
	}
	return g.storage.Compact(g.applied.Index) // no follower will ask for these
}

func (g *group) apply(e *raftpb.Entry) error {
	if e.GetType() != raftpb.EntryNormal {
		return fmt.Errorf("entry %d of %s changes the membership of a cluster, which this usagi cannot join", e.GetIndex(), g.Manifest)
	}
	entry := Entry{Position: Position{e.GetIndex(), e.GetTerm()}, Data: e.Data}
	if len(e.Data) > 0 && len(g.contexts) > 0 {
		// Nothing is proposed until all earlier entries are applied, and a lone voter stays leader.
		entry.Context = g.contexts[0]
		g.contexts[0], g.contexts = nil, g.contexts[1:]
	}
	if err := g.Machine.Apply(entry); err != nil {
		return fmt.Errorf("applying entry %d to %s: %w", entry.Index, g.Manifest, err)
	}
	g.applied = entry.Position
	return nil
}
