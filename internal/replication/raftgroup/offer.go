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

// This file is the giving end of a snapshot, and fetch.go the taking one.

const (
	offerMethod = "snapshot.offer"
	pieceMethod = "snapshot.piece"
	pieceSize   = 1 << 20
	// offerLife is how long a snapshot that nobody asks about is kept, with the entries that follow it.
	offerLife = 10 * time.Second
)

var errNoOffer = errors.New("the snapshot is no longer on offer")

type offerRequest struct {
	Shard uint64
	For   ID
}

type offerReply struct {
	// Source is the same for two snapshots only if files of the same name have the same bytes.
	Source  string
	Applied Position
	Members Members
	State   []byte
	Files   []offeredFile
}

type offeredFile struct {
	Name string
	Size int64
}

type pieceRequest struct {
	Offer   offerRequest
	Applied Position
	File    string
	Offset  int64
}

type offers struct {
	mu      sync.Mutex
	open    map[offerRequest]*offer
	sources map[*group]string
}

type offer struct {
	group    *group
	from     uint64    // the entries after this index are kept
	snapshot *Snapshot // nil until it is pinned
	used     time.Time
}

func (h *Host) serveSnapshots() {
	h.offers.open, h.offers.sources = map[offerRequest]*offer{}, map[*group]string{}
	peernet.Handle(h.cluster.Mesh, offerMethod, h.offer)
	peernet.Handle(h.cluster.Mesh, pieceMethod, h.piece)
}

func (h *Host) offer(_ context.Context, _ peernet.Identity, r offerRequest) (reply offerReply, err error) {
	h.files.Lock()
	defer h.files.Unlock()
	h.turn.Lock()
	g := h.find(r.Shard)
	if g == nil || !h.peers.running {
		h.turn.Unlock()
		return reply, errNoOffer
	}
	o := &offer{group: g, from: g.applied.Index}
	reply.Source = h.offers.put(r, o)
	h.turn.Unlock()

	snapshot, err := g.Machine.(Replicated).Pin()
	h.offers.mu.Lock()
	o.snapshot, o.used = snapshot, time.Now()
	h.offers.mu.Unlock()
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
		reply.Files = append(reply.Files, offeredFile{name, size})
	}
	return reply, nil
}

func (h *Host) piece(_ context.Context, _ peernet.Identity, r pieceRequest) ([]byte, error) {
	o := h.offers.use(r)
	switch {
	case o == nil || !slices.Contains(o.snapshot.Files, r.File):
		return nil, errNoOffer
	case r.Offset == 0: // damage must not spread
		if err := o.snapshot.Verify(r.File); err != nil {
			if record.IsDamage(err) && h.offers.use(r) == o {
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
	piece := make([]byte, pieceSize)
	n, err := file.ReadAt(piece, r.Offset)
	if h.offers.use(r) != o { // another's file may have taken the name
		return nil, errNoOffer
	} else if errors.Is(err, io.EOF) {
		err = nil
	}
	return piece[:n], err
}

// put opens an offer in place of any earlier one to the same replica, and gives its source.
func (s *offers) put(r offerRequest, o *offer) string {
	s.end(func(key offerRequest, _ *offer) bool { return key == r })
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open[r] = o
	if s.sources[o.group] == "" {
		s.sources[o.group] = rand.Text()
	}
	return s.sources[o.group]
}

func (s *offers) use(r pieceRequest) *offer {
	s.mu.Lock()
	defer s.mu.Unlock()
	o := s.open[r.Offer]
	if o == nil || o.snapshot == nil || o.snapshot.Applied != r.Applied {
		return nil
	}
	o.used = time.Now()
	return o
}

// oldest is the index after which a group's offers need its entries, or the highest if it has none.
func (s *offers) oldest(g *group) uint64 {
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

func (s *offers) expire(all bool) {
	s.end(func(_ offerRequest, o *offer) bool { return all || !o.used.IsZero() && time.Since(o.used) > offerLife })
}

// withdraw is for a group whose files are about to go.
func (s *offers) withdraw(g *group) {
	s.end(func(_ offerRequest, o *offer) bool { return o.group == g })
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.sources, g)
}

func (s *offers) end(over func(offerRequest, *offer) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, o := range s.open {
		if over(key, o) {
			delete(s.open, key)
			if o.snapshot != nil {
				o.snapshot.Release()
			}
		}
	}
}
