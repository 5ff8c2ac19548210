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

// A snapshot is fetched a piece at a time into a directory beside the replica's own files, which stay
// as they are meanwhile. A file gets its name there once it is whole and synced, and is not fetched
// again if the transfer is broken off and begun anew from the same source. The manifest is written last, as a draft,
// and gets its name when Raft accepts the snapshot. From then on the snapshot is the replica's state, and after a crash the
// move is only finished. So the commit loop, which cannot undo that acceptance, needs no disk space to install one.
const (
	incomingDir = "incoming"
	sourceFile  = "source"
	partFile    = "part"
	draftFile   = "draft"
)

var errNoRoom = errors.New("the disk has no room for it")

type incoming struct {
	cancel         context.CancelFunc
	over           chan struct{}
	fetched, total atomic.Int64

	// These are set, under the turn, as Raft is shown the snapshot. It hears of nothing else meanwhile.
	offered *offerReply
	shown   chan struct{}
}

func (in *incoming) installing() bool { return in != nil && in.offered != nil }

// beginFetch needs the turn.
func (h *Host) beginFetch(g *group, invitation *raftpb.Message) {
	if g.incoming != nil {
		return
	}
	ctx, cancel := context.WithCancel(h.peers.life)
	in := &incoming{cancel: cancel, over: make(chan struct{})}
	g.incoming = in
	h.peers.workers.Go(func() {
		defer close(in.over)
		defer cancel()
		from := ID(invitation.GetFrom()).Node()
		offered, err := h.fetch(ctx, g, in, from)
		if err == nil {
			h.takeSnapshot(ctx, g, offered, invitation)
		} else if ctx.Err() == nil {
			h.options.Logger.Warn("cannot copy a shard just now", "shard", g.Shard, "error", err)
		}
		h.turn.Lock()
		defer h.turn.Unlock()
		if !in.installing() {
			g.incoming = nil
		}
	})
}

func (h *Host) fetch(ctx context.Context, g *group, in *incoming, from uint64) (*offerReply, error) {
	request := offerRequest{g.Shard, g.Self}
	offered, err := peernet.Call[offerReply](ctx, h.cluster.Mesh, from, offerMethod, request)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(filepath.Dir(g.Manifest), incomingDir)
	have, err := resume(h.options.FS, dir, &offered)
	if err != nil {
		return nil, err
	}
	var missing []offeredFile
	for _, file := range offered.Files {
		in.total.Add(file.Size)
		if slices.Contains(have, file.Name) {
			in.fetched.Add(file.Size)
		} else {
			missing = append(missing, file)
		}
	}
	h.options.Logger.Info("copying a shard from its leader", "shard", g.Shard, "bytes", in.total.Load(), "already_here", in.fetched.Load())
	for _, file := range missing {
		err := writeInPieces(h.options.FS, dir, file, func(offset int64) ([]byte, error) {
			if left, room := in.total.Load()-in.fetched.Load(), h.cluster.Headroom().Disk; left > room {
				return nil, fmt.Errorf("%w: it needs %d bytes more, and there are %d", errNoRoom, left, max(0, room))
			}
			piece, err := peernet.Call[[]byte](ctx, h.cluster.Mesh, from, pieceMethod, pieceRequest{request, offered.Applied, file.Name, offset})
			in.fetched.Add(int64(len(piece)))
			return piece, err
		})
		if errors.Is(err, errNoRoom) { // what it has so far is no use while the rest does not fit
			_, clearing := resume(h.options.FS, dir, new(offerReply))
			err = errors.Join(err, clearing)
		}
		if err != nil {
			return nil, err
		}
	}
	// This also syncs the directory. A later term or vote than the manifest's will be in the log.
	return &offered, vfs.WriteAtomic(h.options.FS, filepath.Join(dir, draftFile), g.manifestOf(offered.Applied, offered.Members, offered.State))
}

// resume leaves in the directory only what is part of the snapshot, and lists that.
func resume(files vfs.FS, dir string, offered *offerReply) (have []string, err error) {
	if err := files.MkdirAll(dir); err != nil {
		return nil, err
	}
	names, err := files.List(dir)
	source, _ := vfs.ReadFile(files, filepath.Join(dir, sourceFile)) // without it nothing is kept
	wanted := map[string]bool{sourceFile: true}
	for _, file := range offered.Files {
		wanted[file.Name] = true
	}
	for _, name := range names {
		if string(source) == offered.Source && wanted[name] {
			have = append(have, name)
		} else {
			err = errors.Join(err, files.Remove(filepath.Join(dir, name)))
		}
	}
	if err == nil {
		err = files.SyncDir(dir)
	}
	if err == nil {
		err = vfs.WriteAtomic(files, filepath.Join(dir, sourceFile), []byte(offered.Source))
	}
	return have, err
}

func writeInPieces(files vfs.FS, dir string, file offeredFile, pieceAt func(offset int64) ([]byte, error)) error {
	part, err := files.Create(filepath.Join(dir, partFile))
	if err != nil {
		return err
	}
	for offset := int64(0); offset < file.Size && err == nil; offset += pieceSize {
		var piece []byte
		piece, err = pieceAt(offset)
		if err == nil && int64(len(piece)) != min(pieceSize, file.Size-offset) {
			err = fmt.Errorf("%s has changed its size", file.Name)
		} else if err == nil {
			_, err = part.WriteAt(piece, offset)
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

// takeSnapshot shows Raft a snapshot that has been fetched, and waits while the commit loop installs
// it, if Raft still has use for it.
func (h *Host) takeSnapshot(ctx context.Context, g *group, offered *offerReply, m *raftpb.Message) {
	h.files.Lock()
	defer h.files.Unlock()
	h.offers.withdraw(g)
	h.turn.Lock()
	in := g.incoming
	in.offered, in.shown = offered, make(chan struct{})
	if status := g.node.BasicStatus(); status.Lead != 0 && ID(status.Lead) != g.Self && status.GetTerm() > m.GetTerm() {
		m.From, m.Term = new(status.Lead), new(status.GetTerm()) // what is committed is so for any leader
	}
	m.Snapshot = offered.Members.snapshotAt(offered.Applied)
	_ = g.node.Step(m) // it refuses only answers
	h.turn.Unlock()
	h.Wake()
	select {
	case <-in.shown:
	case <-ctx.Done():
	}
}

// concludeFetch lets takeSnapshot go, once Raft has asked for all that it will because of the snapshot.
func (g *group) concludeFetch() {
	if g.incoming.installing() && !g.node.HasReady() {
		close(g.incoming.shown)
		g.incoming = nil
	}
}

// install makes the snapshot the replica's state. It is for the commit loop, while takeSnapshot waits.
func (g *group) install() error {
	files, offered := g.attic.fs, g.incoming.offered
	dir := filepath.Join(filepath.Dir(g.Manifest), incomingDir)
	if err := files.Rename(filepath.Join(dir, draftFile), filepath.Join(dir, filepath.Base(g.Manifest))); err != nil {
		return err
	}
	if err := files.SyncDir(dir); err != nil {
		return err
	}
	err := g.Machine.(Replicated).Replace(offered.Applied, offered.State, func() error { return FinishInstalling(files, g.Manifest) })
	if err != nil {
		return fmt.Errorf("installing a snapshot in %s: %w", g.Manifest, err)
	}
	g.applied = offered.Applied
	g.reset(offered.Applied)
	g.beginEra(offered.Applied.Index, offered.Members)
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
