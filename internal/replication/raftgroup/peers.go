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

// peers are guarded by the turn.
type peers struct {
	running bool
	wires   map[wireKey]*wire
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
}

type wireKey struct {
	node    uint64
	entries bool
}

type wire struct {
	link    *peernet.Link // nil while it is being dialled
	waiting [][]byte      // for that
	// huge is the latest message with a huge entry.
	huge parcel
	sent time.Time
}

type parcel struct{ shard, to, term, index uint64 }

func (h *Host) servePeers() {
	h.peers.wires = map[wireKey]*wire{}
	h.peers.life, h.peers.end = context.WithCancel(context.Background())
	h.cluster.Mesh.Serve(raftService, func(link *peernet.Link) {
		for {
			frame, err := link.Receive()
			fields, m := record.NewReader(frame), new(raftpb.Message)
			shard, floor := fields.Uint(), fields.Uint()
			if err != nil || proto.Unmarshal(fields.Take(fields.Len()), m) != nil {
				return
			}
			h.receive(shard, floor, m)
			h.Wake()
		}
	})
}

func (h *Host) receive(shard, floor uint64, m *raftpb.Message) {
	h.turn.Lock()
	defer h.turn.Unlock()
	g := h.find(shard)
	if !h.peers.running || g == nil || ID(m.GetTo()) != g.Self || g.incoming.installing() {
		return
	}
	switch m.GetType() {
	case raftpb.MsgSnap:
		// Raft answers an invitation that is out of date with where it stands. The leader may have missed that it has
		// installed a snapshot, and on an idle shard would never learn it otherwise.
		if m.Snapshot.GetMetadata().GetIndex() > g.applied.Index {
			h.beginFetch(g, m)
			return
		}
	case raftpb.MsgHeartbeat:
		if m.GetCommit() > g.last() {
			h.cluster.Fail(fmt.Errorf("%s had promised to keep entries up to %d, and those after %d are %w", g.Manifest, m.GetCommit(), g.last(), record.ErrMissing))
			return
		}
		g.floor = floor
	case raftpb.MsgApp:
		g.floor = floor
	case raftpb.MsgAppResp, raftpb.MsgHeartbeatResp:
		g.follower(ID(m.GetFrom())).heard = time.Now()
	}
	_ = g.node.Step(m) // it refuses only an answer from one who is no longer a member
}

// send passes on those of a Ready's messages that may go before its sync, or else the others. A leader
// writes its entries while its followers do, and counts itself only afterwards.
func (h *Host) send(g *group, synced bool) {
	for _, m := range g.ready.Messages {
		carriesEntries := m.GetType() == raftpb.MsgApp
		if early := g.leading && (carriesEntries || m.GetType() == raftpb.MsgHeartbeat); early == synced {
			continue
		}
		w := h.wireTo(wireKey{ID(m.GetTo()).Node(), carriesEntries})
		if w == nil || !w.takes(m) {
			g.node.ReportUnreachable(m.GetTo())
		} else if !w.repeats(g.Shard, m) {
			frame, _ := proto.MarshalOptions{}.MarshalAppend(record.AppendUints(nil, g.Shard, g.floor), m) // it has no field that can be invalid
			w.post(frame)
		}
	}
}

// wireTo gives nil once the commit loop has ended.
func (h *Host) wireTo(to wireKey) *wire {
	if h.peers.wires[to] == nil && h.peers.running {
		w := new(wire)
		h.peers.wires[to] = w
		h.peers.workers.Go(func() { h.keepWire(to, w) })
	}
	return h.peers.wires[to]
}

// takes lets a message without entries wait behind a huge one, or Raft would take that for lost too.
func (w *wire) takes(m *raftpb.Message) bool {
	if w.link == nil {
		return len(w.waiting) < electionTicks
	}
	return w.link.Queued() < maxQueued || len(m.Entries) == 0 && m.GetType() == raftpb.MsgApp
}

// repeats says that a message has a huge entry which has lately gone the same way. Raft offers that again at
// every heartbeat until it is answered, and the copying would hold up the heartbeats themselves.
func (w *wire) repeats(shard uint64, m *raftpb.Message) bool {
	if len(m.Entries) == 0 || len(m.Entries[0].Data) < hugeEntry {
		return false
	}
	offered := parcel{shard, m.GetTo(), m.GetTerm(), m.GetIndex()}
	if w.huge == offered && time.Since(w.sent) < repeatAfter {
		return true
	}
	w.huge, w.sent = offered, time.Now()
	return false
}

func (w *wire) post(frame []byte) {
	if w.link == nil {
		w.waiting = append(w.waiting, frame)
	} else {
		w.link.Send(frame)
	}
}

// keepWire dials, and returns when the wire is no more. The next message then makes another.
func (h *Host) keepWire(to wireKey, w *wire) {
	link, err := h.cluster.Mesh.Open(h.peers.life, to.node, raftService)
	if err == nil {
		h.turn.Lock()
		for _, frame := range w.waiting {
			link.Send(frame)
		}
		w.link, w.waiting = link, nil
		h.turn.Unlock()
		select {
		case <-link.Done():
		case <-h.peers.life.Done():
			link.Close()
		}
	} else {
		clock.Pause(h.peers.life, tickEvery)
	}
	h.turn.Lock()
	defer h.turn.Unlock()
	delete(h.peers.wires, to)
}

func (h *Host) enterCluster() {
	h.turn.Lock()
	defer h.turn.Unlock()
	h.peers.running = true
	h.Wake()
}

// leaveCluster ends what the commit loop began.
func (h *Host) leaveCluster() {
	h.turn.Lock()
	h.peers.running = false
	h.peers.end()
	for _, g := range h.groups {
		g.resign()
	}
	h.turn.Unlock()
	h.peers.workers.Wait()
}
