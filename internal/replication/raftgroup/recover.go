package raftgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/wal"
)

// origin is where the log of a new group begins.
var origin = EntryID{Index: 1, Term: 1}

// Recover restores each group from its manifest and replays the log. When it returns, a machine whose
// group has no other voter has applied everything that was ever committed.
func (h *Host) Recover(groups ...Group) error {
	if err := h.replayAll(groups); err != nil {
		return err
	}
	noRetry := make(chan struct{})
	close(noRetry) // a node that cannot write its log should say so rather than hang
	for h.hasWork() {
		if err := h.commitAndApply(noRetry); err != nil {
			return err
		}
	}
	return nil
}

func (h *Host) hasWork() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.ContainsFunc(h.groups, func(g *group) bool { return !g.idle() })
}

// idle says that the group has nothing to write or to apply.
func (g *group) idle() bool { return !g.queued.needed && !g.writing.needed && len(g.committed) == 0 }

func (h *Host) replayAll(groups []Group) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	segments, err := h.options.FS.List(h.options.LogDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, described := range groups {
		g, err := h.restore(described, len(segments) > 0)
		if err != nil {
			return err
		}
		h.groups = append(h.groups, g)
	}
	if err := h.replayTail(); err != nil {
		return err
	}
	options := wal.Options{SegmentSize: h.options.SegmentSize, Logger: h.options.Logger}
	h.log, err = wal.Open(h.options.FS, h.options.LogDir, options, h.replay)
	if err != nil {
		return err
	}
	for _, g := range h.groups {
		if g.gap != nil {
			return g.gap
		}
		if h.cluster != nil && h.cluster.Alone {
			g.standAlone()
		}
		if err := g.start(); err != nil {
			return err
		}
		h.advanceLocked(g)
	}
	h.mark.Store(h.log.Mark())
	return nil
}

// Prepare writes the manifest of a new replica.
func (h *Host) Prepare(g Group) error { return Bootstrap(h.options.FS, g, nil) }

// Bootstrap writes the manifest of a group that begins with a state, and with no log.
func Bootstrap(files vfs.FS, g Group, state []byte) error {
	m := &manifest{group: g.key(), state: state}
	if slices.Contains(g.Founders, g.Self) {
		m.applied, m.hard.term, m.members.Voters = origin, max(origin.Term, g.PastTerm), g.Founders
	}
	if err := files.MkdirAll(filepath.Dir(g.Manifest)); err != nil {
		return err
	}
	return vfs.WriteAtomic(files, g.Manifest, m.encode())
}

// restore loads a group's manifest. A first boot writes the manifests before the log, so that the
// loss of either is never mistaken for an empty node.
func (h *Host) restore(described Group, haveLog bool) (*group, error) {
	data, err := vfs.ReadFile(h.options.FS, described.Manifest)
	if errors.Is(err, fs.ErrNotExist) {
		if haveLog {
			return nil, fmt.Errorf("%s is %w, although there is a log in %s", described.Manifest, record.ErrMissing, h.options.LogDir)
		}
		err = h.Prepare(described)
		if err == nil {
			data, err = vfs.ReadFile(h.options.FS, described.Manifest)
		}
	}
	if err != nil {
		return nil, err
	}
	m, err := decodeManifest(described.Manifest, described.key(), data)
	if err != nil {
		return nil, err
	}
	if !haveLog && m.applied.Index > origin.Index {
		return nil, fmt.Errorf("the log in %s is %w, although %s has used it", h.options.LogDir, record.ErrMissing, described.Manifest)
	}
	if err := described.Machine.Restore(m.applied, m.state); err != nil {
		return nil, fmt.Errorf("restoring %s: %w", described.Manifest, err)
	}
	h.noteManifest(m.state)
	g := &group{
		Group: described, applied: m.applied, hard: m.hard, configurations: []configuration{{0, m.members}},
		applierWake: make(chan struct{}, 1), machineMu: make(chanMutex, 1),
	}
	g.spilled.fs = h.options.FS
	if h.cluster != nil {
		g.spilled.pathPrefix = filepath.Join(h.cluster.Scratch, fmt.Sprint(g.key()))
	}
	g.reset(m.applied)
	return g, nil
}

func (h *Host) replay(payload []byte) error {
	h.written.Add(int64(len(payload)))
	fields := record.NewReader(payload)
	key, kind := fields.Uint(), fields.UpTo(255)
	i := slices.IndexFunc(h.groups, func(g *group) bool { return g.key() == key })
	if i < 0 && h.cluster != nil {
		return nil // the node no longer has that replica
	} else if i < 0 {
		return fmt.Errorf("the log in %s has records of shard %d, which this node does not have", h.options.LogDir, key&MaxNode)
	}
	switch g := h.groups[i]; kind {
	case kindEntry:
		if e := readEntry(&fields); fields.Done() == nil {
			g.replayEntry(e)
			return nil
		}
	case kindHardState:
		if hard := readHardState(&fields); fields.Done() == nil {
			return h.replayHardState(g, hard)
		}
	case kindReset:
		if index := fields.Uint(); fields.Done() == nil {
			if index <= g.applied.Index { // or else the snapshot was never installed
				g.truncateAfter(g.applied.Index)
				g.gap = nil
			}
			return nil
		}
	default:
		return record.UnknownKind(record.Kind(kind))
	}
	return record.ErrMalformed
}

// replayEntry adds an entry in place of any at or after its index. The log may begin amid entries that a later leader
// replaced, so a gap is a fault only if nothing comes to close it.
func (g *group) replayEntry(e *raftpb.Entry) {
	switch index := e.GetIndex(); {
	case index <= g.applied.Index:
		g.truncateAfter(g.applied.Index)
		g.gap = nil
	case index <= g.last()+1:
		g.add(e)
		g.gap = nil
	case g.gap == nil:
		g.gap = gapBefore(g.Manifest, index)
	}
}

func gapBefore(manifest string, index uint64) error {
	return fmt.Errorf("%s ends before entry %d, where the log goes on: part of the log is %w, or the manifest is an old copy",
		manifest, index, record.ErrMissing)
}

// replayHardState applies what is now known to be committed, so that replay needs little memory.
func (h *Host) replayHardState(g *group, hard hardState) error {
	if hard.term >= g.hard.term {
		g.hard.term, g.hard.vote = hard.term, hard.vote
	}
	for g.applied.Index < min(hard.commit, g.last()) {
		entry, err := g.entryFor(g.at(g.applied.Index + 1).entry)
		if err == nil {
			err = g.apply(entry)
		}
		if err != nil {
			return err
		}
		g.applied = entry.EntryID
	}
	if h.cluster == nil {
		g.dropUpTo(g.applied.Index)
	} else {
		g.dropUpTo(g.oldestWithin(g.applied.Index, maxInMemory)) // a follower may be a little behind
	}
	return nil
}

// standAlone makes the replica its group's only member, and voids the changes that were under way.
func (g *group) standAlone() {
	g.setMembers(g.applied.Index, Members{Voters: []ID{g.Self}})
	for i := g.applied.Index + 1; i <= g.last(); i++ {
		if s := g.at(i); s.kind != raftpb.EntryNormal {
			s.entry = &raftpb.Entry{Index: new(i), Term: new(s.term)}
		}
	}
}
