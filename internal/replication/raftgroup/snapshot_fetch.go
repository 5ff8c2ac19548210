package raftgroup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"sync/atomic"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// A snapshot is fetched a chunk at a time into a directory beside the replica's own files, which stay as they are meanwhile.
// A file gets its name there once it is whole and synced, and is not fetched again if the copy is broken off and begun anew
// from the same source. The manifest is written last, as a draft, and gets its name when Raft accepts the snapshot, so the
// commit loop needs no disk space to install one. From then on the snapshot is the replica's state: after a crash,
// [FinishInstalling] moves in what is left.
const (
	incomingDir = "incoming"
	sourceFile  = "source"
	partFile    = "part"
	draftFile   = "draft"
)

var errNoDiskSpace = errors.New("the disk has no room for it")

type incomingSnapshot struct {
	cancel         context.CancelFunc
	done           chan struct{}
	fetched, total atomic.Int64

	// These are set, under Host.mu, when the snapshot is submitted to Raft, which gets no other message or tick until it is
	// processed.
	info      *snapshotInfo
	processed chan struct{}
}

func (in *incomingSnapshot) installing() bool { return in != nil && in.info != nil }

// beginFetchLocked starts to fetch the snapshot that a leader's notice calls for, unless a fetch is under way.
func (h *Host) beginFetchLocked(g *group, notice *raftpb.Message) {
	if g.incoming != nil {
		return
	}
	ctx, cancel := context.WithCancel(h.life)
	in := &incomingSnapshot{cancel: cancel, done: make(chan struct{})}
	g.incoming = in
	h.workers.Go(func() {
		defer close(in.done)
		defer cancel()
		from := ID(notice.GetFrom()).Node()
		info, err := h.fetch(ctx, g, in, from)
		if err == nil {
			h.submitSnapshot(ctx, g, info, notice)
		} else if ctx.Err() == nil {
			h.options.Logger.Warn("cannot copy a shard just now", "shard", g.Shard, "error", err)
		}
		h.mu.Lock()
		defer h.mu.Unlock()
		if !in.installing() {
			g.incoming = nil
		}
	})
}

func (h *Host) fetch(ctx context.Context, g *group, in *incomingSnapshot, from uint64) (*snapshotInfo, error) {
	request := snapshotRequest{g.Shard, g.Self}
	info, err := peernet.Call[snapshotInfo](ctx, h.cluster.Mesh, from, openSnapshotMethod, request)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(filepath.Dir(g.Manifest), incomingDir)
	have, err := resume(h.options.FS, dir, &info)
	if err != nil {
		return nil, err
	}
	var missing []snapshotFile
	for _, file := range info.Files {
		in.total.Add(file.Size)
		if slices.Contains(have, file.Name) {
			in.fetched.Add(file.Size)
		} else {
			missing = append(missing, file)
		}
	}
	h.options.Logger.Info("copying a shard from its leader", "shard", g.Shard, "bytes", in.total.Load(), "already_here", in.fetched.Load())
	for _, file := range missing {
		err := writeInChunks(h.options.FS, dir, file, func(offset int64) ([]byte, error) {
			if left, headroom := in.total.Load()-in.fetched.Load(), h.cluster.Headroom().Disk; left > headroom {
				return nil, fmt.Errorf("%w: it needs %d bytes more, and there are %d", errNoDiskSpace, left, max(0, headroom))
			}
			chunk, err := peernet.Call[[]byte](ctx, h.cluster.Mesh, from, readChunkMethod, chunkRequest{request, info.Applied, file.Name, offset})
			in.fetched.Add(int64(len(chunk)))
			return chunk, err
		})
		if errors.Is(err, errNoDiskSpace) { // what it has so far is no use while the rest does not fit
			_, clearing := resume(h.options.FS, dir, new(snapshotInfo))
			err = errors.Join(err, clearing)
		}
		if err != nil {
			return nil, err
		}
	}
	// This also syncs the directory. A later term or vote than the manifest's will be in the log.
	return &info, vfs.WriteAtomic(h.options.FS, filepath.Join(dir, draftFile), g.manifestOf(info.Applied, info.Members, info.State))
}

// resume leaves in the directory only what is part of the snapshot, and lists that.
func resume(files vfs.FS, dir string, info *snapshotInfo) (have []string, err error) {
	if err := files.MkdirAll(dir); err != nil {
		return nil, err
	}
	names, err := files.List(dir)
	source, _ := vfs.ReadFile(files, filepath.Join(dir, sourceFile)) // without it nothing is kept
	wanted := map[string]bool{sourceFile: true}
	for _, file := range info.Files {
		wanted[file.Name] = true
	}
	for _, name := range names {
		if string(source) == info.Source && wanted[name] {
			have = append(have, name)
		} else {
			err = errors.Join(err, files.Remove(filepath.Join(dir, name)))
		}
	}
	if err == nil {
		err = files.SyncDir(dir)
	}
	if err == nil {
		err = vfs.WriteAtomic(files, filepath.Join(dir, sourceFile), []byte(info.Source))
	}
	return have, err
}

func writeInChunks(files vfs.FS, dir string, file snapshotFile, chunkAt func(offset int64) ([]byte, error)) error {
	part, err := files.Create(filepath.Join(dir, partFile))
	if err != nil {
		return err
	}
	for offset := int64(0); offset < file.Size && err == nil; offset += chunkSize {
		var chunk []byte
		chunk, err = chunkAt(offset)
		if err == nil && int64(len(chunk)) != min(chunkSize, file.Size-offset) {
			err = fmt.Errorf("%s has changed its size", file.Name)
		} else if err == nil {
			_, err = part.WriteAt(chunk, offset)
		}
	}
	if err == nil {
		err = part.Sync()
	}
	err = errors.Join(err, part.Close())
	if err != nil {
		return err
	}
	return files.Rename(filepath.Join(dir, partFile), filepath.Join(dir, filepath.Base(file.Name)))
}

// submitSnapshot passes Raft a snapshot that has been fetched, and waits while the commit loop installs it, if Raft still
// has use for it.
func (h *Host) submitSnapshot(ctx context.Context, g *group, info *snapshotInfo, m *raftpb.Message) {
	h.filesMu.Lock()
	defer h.filesMu.Unlock()
	h.outgoing.releaseGroup(g)
	h.mu.Lock()
	if g.removed {
		h.mu.Unlock()
		return
	}
	in := g.incoming
	in.info, in.processed = info, make(chan struct{})
	if status := g.node.BasicStatus(); status.Lead != 0 && ID(status.Lead) != g.Self && status.GetTerm() > m.GetTerm() {
		m.From, m.Term = new(status.Lead), new(status.GetTerm()) // what is committed is so for any leader
	}
	m.Snapshot = info.Members.snapshotAt(info.Applied)
	_ = g.node.Step(m) // it refuses only responses
	h.advanceLocked(g)
	if g.queued.snapshot == nil {
		g.concludeFetch()
	}
	h.mu.Unlock()
	select {
	case <-in.processed:
	case <-ctx.Done():
	}
}

// concludeFetch lets submitSnapshot return, once the snapshot is installed or Raft has declined it.
func (g *group) concludeFetch() {
	close(g.incoming.processed)
	g.incoming = nil
}

// install makes the snapshot the replica's state. The commit loop calls it, while submitSnapshot holds Host.filesMu.
func (h *Host) install(g *group, stop <-chan struct{}) error {
	g.machineMu.Lock()
	defer g.machineMu.Unlock()
	h.mu.Lock()
	info, removed := g.incoming.info, g.removed
	g.stepDown()
	h.mu.Unlock()
	if removed {
		return nil
	}

	files, dir := h.options.FS, filepath.Join(filepath.Dir(g.Manifest), incomingDir)
	moveIn := func() error { return FinishInstalling(files, g.Manifest) }
	for _, step := range []func() error{
		func() error {
			return files.Rename(filepath.Join(dir, draftFile), filepath.Join(dir, filepath.Base(g.Manifest)))
		},
		func() error { return files.SyncDir(dir) },
		func() error { return g.Machine.(Replicated).Replace(info.Applied, info.State, moveIn) },
	} {
		if err := h.retryWhileFull(stop, step); err != nil {
			return fmt.Errorf("installing a snapshot in %s: %w", g.Manifest, err)
		}
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	g.applied, g.committed = info.Applied, nil
	g.reset(info.Applied)
	g.setMembers(info.Applied.Index, info.Members)
	h.reportAppliedLocked(g)
	return nil
}

// FinishInstalling moves a whole snapshot into the place of a replica's files, if there is one. It
// comes before the replica's machine is opened, in case a crash cut the move short.
func FinishInstalling(files vfs.FS, manifest string) error {
	home, last := filepath.Dir(manifest), filepath.Base(manifest)
	dir := filepath.Join(home, incomingDir)
	names, err := files.List(dir)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !slices.Contains(names, last) {
		return nil
	}
	for _, name := range names {
		if err == nil && name != last && name != sourceFile {
			err = files.Rename(filepath.Join(dir, name), filepath.Join(home, name))
		}
	}
	sync := func() error { return errors.Join(files.SyncDir(home), files.SyncDir(dir)) }
	if err == nil {
		err = sync()
	}
	if err == nil {
		err = files.Rename(filepath.Join(dir, last), manifest)
	}
	if err == nil {
		err = sync()
	}
	return err
}
