package replica

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/usagi-mq/usagi/internal/record"
	"github.com/usagi-mq/usagi/internal/vfs"
	"github.com/usagi-mq/usagi/internal/wal"
)

// origin is where the log of a new group begins.
var origin = Position{Index: 1, Term: 1}

// Recover restores each group from its manifest, replays the log and wins the elections. When it
// returns, every machine has applied everything that was ever committed.
func (h *Host) Recover(groups ...Group) error {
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
	options := wal.Options{SegmentSize: h.options.SegmentSize, Logger: h.options.Logger}
	if h.log, err = wal.Open(h.options.FS, h.options.LogDir, options, h.replay); err != nil {
		return err
	}
	for _, g := range h.groups {
		if err := g.campaign(); err != nil {
			return err
		}
	}
	impatient := make(chan struct{})
	close(impatient) // a node that cannot write its log should say so rather than hang
	return h.commit(impatient)
}

// restore loads a group's manifest. A first boot writes the manifests before the log, so that the
// loss of either is never mistaken for an empty node.
func (h *Host) restore(described Group, haveLog bool) (*group, error) {
	var m *manifest
	data, err := vfs.ReadFile(h.options.FS, described.Manifest)
	switch {
	case err == nil:
		m, err = decodeManifest(described.Manifest, described.ID, data)
	case errors.Is(err, fs.ErrNotExist) && haveLog:
		err = fmt.Errorf("%s is missing, although there is a log in %s", described.Manifest, h.options.LogDir)
	case errors.Is(err, fs.ErrNotExist):
		m = &manifest{group: described.ID, applied: origin, hard: hardState{term: origin.Term}, voters: []uint64{self}}
		if err = h.options.FS.MkdirAll(filepath.Dir(described.Manifest)); err == nil {
			err = vfs.WriteAtomic(h.options.FS, described.Manifest, m.encode())
		}
	}
	if err != nil {
		return nil, err
	}
	if !haveLog && m.applied != origin {
		return nil, fmt.Errorf("the log in %s is missing, although %s has used it", h.options.LogDir, described.Manifest)
	}
	if err := described.Machine.Restore(m.state); err != nil {
		return nil, fmt.Errorf("restoring %s: %w", described.Manifest, err)
	}
	return &group{Group: described, voters: m.voters, applied: m.applied, hard: m.hard}, nil
}

func (h *Host) replay(payload []byte) error {
	h.written.Add(int64(len(payload)))
	fields := record.NewReader(payload)
	id, kind := fields.Uint(), fields.UpTo(255)
	i := slices.IndexFunc(h.groups, func(g *group) bool { return g.ID == id })
	if i < 0 {
		return fmt.Errorf("the log in %s has records of shard %d, which this node does not have", h.options.LogDir, id)
	}
	switch kind {
	case kindEntry:
		if e := readEntry(&fields); fields.Done() == nil {
			return h.groups[i].replayEntry(e)
		}
	case kindHardState:
		if hard := readHardState(&fields); fields.Done() == nil {
			return h.groups[i].replayHardState(hard)
		}
	default:
		return record.UnknownKind(record.Kind(kind))
	}
	return record.ErrMalformed
}
