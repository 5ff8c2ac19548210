package raftgroup

import (
	"errors"
	"fmt"
	"io/fs"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// manifestShare keeps the cost of checkpoints linear. A manifest grows with the backlog, so the
// log must grow by this many manifests before another is written.
const manifestShare = 8

// Due is signalled when a checkpoint may have fallen due.
func (h *Host) Due() <-chan struct{} { return h.due }

// CheckpointIsDue says that the log has grown enough to be worth cutting.
func (h *Host) CheckpointIsDue() bool {
	return h.Uncheckpointed() >= max(h.options.CheckpointEvery, manifestShare*h.ManifestBytes())
}

// Uncheckpointed is the bytes logged since the last checkpoint.
func (h *Host) Uncheckpointed() int64 { return h.written.Load() }

// SealedLog is the bytes of the log's files that a checkpoint would release.
func (h *Host) SealedLog() int64 { return h.log.Sealed() }

// ManifestBytes is the size of the states that the last checkpoint saved.
func (h *Host) ManifestBytes() int64 { return h.manifestBytes.Load() }

// LargestManifest is the bytes of the largest so far. A checkpoint needs room for a second copy of one at a time.
func (h *Host) LargestManifest() int64 { return h.largestManifest.Load() }

func (h *Host) noteManifest(state []byte) {
	h.largestManifest.Store(max(h.LargestManifest(), int64(len(state))))
}

// Checkpoint saves every machine and releases the log that they no longer need.
func (h *Host) Checkpoint() error {
	h.filesMu.Lock()
	defer h.filesMu.Unlock()
	// Read first: every state saved below includes at least what was applied by now.
	h.mu.Lock()
	mark, written, groups, tail := h.mark.Load(), h.written.Load(), h.groups, h.captureTailLocked()
	least := make([]uint64, len(groups))
	for i, g := range groups {
		least[i] = g.applied.Index
	}
	h.mu.Unlock()
	var total int64
	var noRoom error
	for i, g := range groups {
		err := g.Machine.Checkpoint(func(applied EntryID, state []byte) error {
			if applied.Index < least[i] { // the log that it lacks is about to go
				return fmt.Errorf("%s would go back from entry %d to %d", g.Manifest, least[i], applied.Index)
			}
			total += int64(len(state))
			h.noteManifest(state)
			return vfs.WriteAtomic(h.options.FS, g.Manifest, g.manifestOf(applied, g.membersAt(applied.Index), state))
		})
		if vfs.IsTransient(err) {
			noRoom = err // another group's checkpoint may free what this one needs
		} else if err != nil {
			return err
		}
	}
	if noRoom != nil {
		return noRoom
	}
	if h.cluster != nil { // a lone node's mark never passes an entry that is yet to be applied
		if err := vfs.WriteAtomic(h.options.FS, h.cluster.TailFile, encodeTail(tail)); err != nil {
			return err
		}
	}
	h.written.Add(-written)
	h.manifestBytes.Store(total)
	return h.log.Release(mark)
}

func (g *group) manifestOf(applied EntryID, members Members, state []byte) []byte {
	g.mu.Lock()
	m := manifest{group: g.key(), applied: applied, hard: g.hard, members: members, state: state}
	g.mu.Unlock()
	return m.encode()
}

// A groupTail is what no manifest covers: a group's vote, and its entries that are not yet applied.
type groupTail struct {
	key     uint64
	entries []*raftpb.Entry
	hard    hardState
}

func (h *Host) captureTailLocked() (tails []groupTail) {
	for _, g := range h.groups {
		tail := groupTail{key: g.key(), hard: hardState{term: g.hard.term, vote: g.hard.vote}}
		for i := g.applied.Index + 1; i <= g.last(); i++ {
			tail.entries = append(tail.entries, g.at(i).entry)
		}
		tails = append(tails, tail)
	}
	return tails
}

func encodeTail(tails []groupTail) []byte {
	file := tailFormat.AppendHeader(nil)
	for _, tail := range tails {
		for _, e := range tail.entries {
			head := appendEntryHead(nil, tail.key, e)
			file = append(append(record.AppendUint(file, uint64(len(head)+len(e.Data))), head...), e.Data...)
		}
		file = record.AppendBytes(file, appendHardState(nil, tail.key, tail.hard))
	}
	return tailFormat.Seal(file)
}

func (h *Host) replayTail() error {
	if h.cluster == nil {
		return nil
	}
	return readTail(h.options.FS, h.cluster.TailFile, h.replay)
}

func readTail(files vfs.FS, path string, replay func(payload []byte) error) error {
	data, err := vfs.ReadFile(files, path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		data, err = tailFormat.Unseal(path, data)
	}
	for records := record.NewReader(data); err == nil && records.Len() > 0; {
		err = replay(records.Bytes())
	}
	return err
}

// Trim deletes the log's spare files. It is for a node that has gone quiet.
func (h *Host) Trim() error { return h.log.Trim() }
