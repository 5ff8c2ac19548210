package raftgroup

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
)

// Raft's messages go one way along a link, each in a frame:
//
//	shard | index up to which no replica needs entries | the message, in Raft's own encoding
//
// Entries have a link to themselves, so that a huge one holds up no heartbeat. Raft copes with any
// message being lost, so one that cannot go at once is dropped.
const (
	raftService = "raft"
	maxQueued   = 4 * maxLag
	hugeEntry   = maxLag / 2
	repeatAfter = 5 * time.Second
)

// transport has the links on which this node sends Raft's messages. Host.mu guards it.
type transport struct {
	running bool
	links   map[linkKey]*peerLink
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
}

type linkKey struct {
	node    uint64
	entries bool
}

type peerLink struct {
	link    *peernet.Link // nil while it is being dialled
	waiting [][]byte      // frames to send once it is up
	// lastHuge is the latest message with a huge entry.
	lastHuge   appendID
	lastHugeAt time.Time
}

type appendID struct{ shard, to, term, index uint64 }

func (h *Host) serveRaft() {
	h.transport.links = map[linkKey]*peerLink{}
	h.transport.ctx, h.transport.cancel = context.WithCancel(context.Background())
	h.cluster.Mesh.Serve(raftService, func(link *peernet.Link) {
		for {
			frame, err := link.Receive()
			fields, m := record.NewReader(frame), new(raftpb.Message)
			shard, unneededUpTo := fields.Uint(), fields.Uint()
			if err != nil || proto.Unmarshal(fields.Take(fields.Len()), m) != nil {
				return
			}
			h.receive(shard, unneededUpTo, m)
			h.Wake()
		}
	})
}

func (h *Host) receive(shard, unneededUpTo uint64, m *raftpb.Message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	g := h.findLocked(shard)
	if !h.transport.running || g == nil || ID(m.GetTo()) != g.Self || g.incoming.installing() {
		return
	}
	switch m.GetType() {
	case raftpb.MsgSnap:
		// A notice that is out of date goes on to Raft, which replies with where it stands. The leader may have missed that
		// this replica has installed a snapshot, and on an idle shard would never learn it otherwise.
		if m.Snapshot.GetMetadata().GetIndex() > g.applied.Index {
			h.beginFetchLocked(g, m)
			return
		}
	case raftpb.MsgHeartbeat:
		if m.GetCommit() > g.last() {
			h.cluster.Fail(fmt.Errorf("%s had promised to keep entries up to %d, and those after %d are %w", g.Manifest, m.GetCommit(), g.last(), record.ErrMissing))
			return
		}
		g.unneededUpTo = unneededUpTo
	case raftpb.MsgApp:
		g.unneededUpTo = unneededUpTo
	case raftpb.MsgAppResp, raftpb.MsgHeartbeatResp:
		g.follower(ID(m.GetFrom())).lastHeard = time.Now()
	}
	_ = g.node.Step(m) // it refuses only a response from a replica that is no longer a member
}

// send passes on those of a Ready's messages that may go before its sync, or else the others. A leader
// writes its entries while its followers do, and counts itself only afterwards.
func (h *Host) send(g *group, synced bool) {
	for _, m := range g.ready.Messages {
		carriesEntries := m.GetType() == raftpb.MsgApp
		if early := g.leading && (carriesEntries || m.GetType() == raftpb.MsgHeartbeat); early == synced {
			continue
		}
		l := h.linkTo(linkKey{ID(m.GetTo()).Node(), carriesEntries})
		if l == nil || !l.accepts(m) {
			g.node.ReportUnreachable(m.GetTo())
		} else if !l.repeats(g.Shard, m) {
			frame, _ := proto.MarshalOptions{}.MarshalAppend(record.AppendUints(nil, g.Shard, g.unneededUpTo), m) // it has no field that can be invalid
			l.send(frame)
		}
	}
}

// linkTo returns a link, and begins to dial it if need be. It returns nil while the commit loop is not running.
func (h *Host) linkTo(to linkKey) *peerLink {
	if h.transport.links[to] == nil && h.transport.running {
		l := new(peerLink)
		h.transport.links[to] = l
		h.transport.workers.Go(func() { h.runLink(to, l) })
	}
	return h.transport.links[to]
}

// accepts says whether the link has room for a message. An append without entries may always wait behind a huge one, or Raft
// would take that for lost too.
func (l *peerLink) accepts(m *raftpb.Message) bool {
	if l.link == nil {
		return len(l.waiting) < electionTicks
	}
	return l.link.Queued() < maxQueued || len(m.Entries) == 0 && m.GetType() == raftpb.MsgApp
}

// repeats says that a message has a huge entry which has lately been sent to the same replica. Raft resends that at every
// heartbeat until it is acknowledged, and the copying would hold up the heartbeats themselves.
func (l *peerLink) repeats(shard uint64, m *raftpb.Message) bool {
	if len(m.Entries) == 0 || len(m.Entries[0].Data) < hugeEntry {
		return false
	}
	info := appendID{shard, m.GetTo(), m.GetTerm(), m.GetIndex()}
	if l.lastHuge == info && time.Since(l.lastHugeAt) < repeatAfter {
		return true
	}
	l.lastHuge, l.lastHugeAt = info, time.Now()
	return false
}

func (l *peerLink) send(frame []byte) {
	if l.link == nil {
		l.waiting = append(l.waiting, frame)
	} else {
		l.link.Send(frame)
	}
}

// runLink dials, and forgets the link when it ends or the dial fails. The next message then makes another.
func (h *Host) runLink(to linkKey, l *peerLink) {
	link, err := h.cluster.Mesh.Open(h.transport.ctx, to.node, raftService)
	if err == nil {
		h.mu.Lock()
		for _, frame := range l.waiting {
			link.Send(frame)
		}
		l.link, l.waiting = link, nil
		h.mu.Unlock()
		select {
		case <-link.Done():
		case <-h.transport.ctx.Done():
			link.Close()
		}
	} else {
		clock.Pause(h.transport.ctx, tickEvery)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.transport.links, to)
}

func (h *Host) startTransport() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.transport.running = true
	h.Wake()
}

// stopTransport makes every machine follow, and waits for the links and the fetches of snapshots to end.
func (h *Host) stopTransport() {
	h.mu.Lock()
	h.transport.running = false
	h.transport.cancel()
	for _, g := range h.groups {
		g.stepDown()
	}
	h.mu.Unlock()
	h.transport.workers.Wait()
}
