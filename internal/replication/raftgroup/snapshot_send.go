package raftgroup

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
)

// A follower pulls a snapshot: it opens one on its leader, and then reads the files a chunk at a time. This file serves
// those two calls, and snapshot_fetch.go makes them.

const (
	openSnapshotMethod = "snapshot.open"
	readChunkMethod    = "snapshot.chunk"
	chunkSize          = 1 << 20
	// snapshotIdleTimeout is how long a snapshot that nobody reads is kept, with the entries that follow it.
	snapshotIdleTimeout = 10 * time.Second
)

var errSnapshotReleased = errors.New("the snapshot is no longer available")

type snapshotRequest struct {
	Shard uint64
	For   ID
}

type snapshotInfo struct {
	// Source is the same for two snapshots only if files of the same name have the same bytes.
	Source  string
	Applied EntryID
	Members Members
	State   []byte
	Files   []snapshotFile
}

type snapshotFile struct {
	Name string
	Size int64
}

type chunkRequest struct {
	Snapshot snapshotRequest
	Applied  EntryID
	File     string
	Offset   int64
}

// outgoingSnapshots are those that other replicas are reading. Their mu is taken after Host.mu.
type outgoingSnapshots struct {
	mu      sync.Mutex
	open    map[snapshotRequest]*outgoingSnapshot
	sources map[*group]string
}

type outgoingSnapshot struct {
	group  *group
	from   uint64    // the entries after this index are kept
	pinned *Snapshot // nil until it is pinned
	used   time.Time
}

func (h *Host) serveSnapshots() {
	h.outgoing.open, h.outgoing.sources = map[snapshotRequest]*outgoingSnapshot{}, map[*group]string{}
	peernet.Handle(h.cluster.Mesh, openSnapshotMethod, h.openSnapshot)
	peernet.Handle(h.cluster.Mesh, readChunkMethod, h.readChunk)
}

func (h *Host) openSnapshot(_ context.Context, _ peernet.Identity, r snapshotRequest) (reply snapshotInfo, err error) {
	h.filesMu.Lock()
	defer h.filesMu.Unlock()
	h.mu.Lock()
	g := h.findLocked(r.Shard)
	if g == nil || !h.running {
		h.mu.Unlock()
		return reply, errSnapshotReleased
	}
	o := &outgoingSnapshot{group: g, from: g.applied.Index}
	reply.Source = h.outgoing.put(r, o)
	h.mu.Unlock()

	snapshot, err := g.Machine.(Replicated).Pin()
	h.outgoing.mu.Lock()
	o.pinned, o.used = snapshot, time.Now()
	h.outgoing.mu.Unlock()
	if err != nil {
		return reply, err
	}
	reply.Applied, reply.Members, reply.State = snapshot.Applied, g.membersAt(snapshot.Applied.Index), snapshot.State
	for _, name := range snapshot.Files {
		file, err := h.options.FS.Open(filepath.Join(filepath.Dir(g.Manifest), name))
		if err != nil {
			return reply, err
		}
		size, err := file.Size()
		err = errors.Join(err, file.Close())
		if err != nil {
			return reply, err
		}
		reply.Files = append(reply.Files, snapshotFile{name, size})
	}
	return reply, nil
}

func (h *Host) readChunk(_ context.Context, _ peernet.Identity, r chunkRequest) ([]byte, error) {
	o := h.outgoing.use(r)
	switch {
	case o == nil || !slices.Contains(o.pinned.Files, r.File):
		return nil, errSnapshotReleased
	case r.Offset == 0: // damage must not spread
		if err := o.pinned.Verify(r.File); err != nil {
			if record.IsDamage(err) && h.outgoing.use(r) == o {
				h.cluster.Fail(err)
			}
			return nil, err
		}
	}
	file, err := h.options.FS.Open(filepath.Join(filepath.Dir(o.group.Manifest), r.File))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	chunk := make([]byte, chunkSize)
	n, err := file.ReadAt(chunk, r.Offset)
	if h.outgoing.use(r) != o { // it was released meanwhile, so another file may have taken the name
		return nil, errSnapshotReleased
	} else if errors.Is(err, io.EOF) {
		err = nil
	}
	return chunk[:n], err
}

// put records a snapshot in place of any earlier one for the same replica, and returns its snapshotInfo.Source.
func (s *outgoingSnapshots) put(r snapshotRequest, o *outgoingSnapshot) string {
	s.releaseIf(func(key snapshotRequest, _ *outgoingSnapshot) bool { return key == r })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[r] = o
	if s.sources[o.group] == "" {
		s.sources[o.group] = rand.Text()
	}
	return s.sources[o.group]
}

func (s *outgoingSnapshots) use(r chunkRequest) *outgoingSnapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.open[r.Snapshot]
	if o == nil || o.pinned == nil || o.pinned.Applied != r.Applied {
		return nil
	}
	o.used = time.Now()
	return o
}

// oldestNeeded returns the index after which a group's open snapshots need its entries, or the highest if it has none.
func (s *outgoingSnapshots) oldestNeeded(g *group) uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	oldest := uint64(math.MaxUint64)
	for _, o := range s.open {
		if o.group == g {
			oldest = min(oldest, o.from)
		}
	}
	return oldest
}

func (s *outgoingSnapshots) expire(all bool) {
	s.releaseIf(func(_ snapshotRequest, o *outgoingSnapshot) bool {
		return all || !o.used.IsZero() && time.Since(o.used) > snapshotIdleTimeout
	})
}

// releaseInstalled releases a replica's snapshot once it has the log up to match, so that no entries are kept for that.
func (s *outgoingSnapshots) releaseInstalled(r snapshotRequest, match uint64) {
	s.releaseIf(func(key snapshotRequest, o *outgoingSnapshot) bool {
		return key == r && o.pinned != nil && o.pinned.Applied.Index <= match
	})
}

// releaseGroup is for a group whose files are about to go.
func (s *outgoingSnapshots) releaseGroup(g *group) {
	s.releaseIf(func(_ snapshotRequest, o *outgoingSnapshot) bool { return o.group == g })
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sources, g)
}

func (s *outgoingSnapshots) releaseIf(over func(snapshotRequest, *outgoingSnapshot) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, o := range s.open {
		if over(key, o) {
			delete(s.open, key)
			if o.pinned != nil {
				o.pinned.Release()
			}
		}
	}
}
