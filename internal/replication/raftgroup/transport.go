package raftgroup

import (
	"fmt"
	"slices"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
)

// Raft's messages go one way along a link, each in an [envelope].
//
// Entries have a link to themselves, so that a huge one holds up no heartbeat. Raft copes with any
// message being lost, so one that cannot go at once is dropped.
const (
	raftService = "raft"
	maxQueued   = 4 * maxLag
	maxBacklog  = 2 * maxLag
	hugeEntry   = maxLag / 2
	// promptCommit is the weight of committed entries that a follower is told of at once: deliveries from its replica may be waiting.
	promptCommit = 16 << 10
	repeatAfter  = 5 * time.Second
)

// transport has the links on which this node sends Raft's messages. Host.mu guards it.
type transport struct {
	links map[linkKey]*peerLink
	// notices are appends without entries that have been held back, each with its group. As a rule one only tells of a commit,
	// which the next entries will do for nothing.
	notices      map[noticeKey]*raftpb.Message
	noticesTimer *time.Timer
	// corked says that the commit loop holds Host.mu, and will flush these links once it has released that.
	corked     bool
	unflushed  []*peernet.Link
	noticesDue bool // the timer is set
}

type noticeKey struct {
	group *group
	to    uint64
}

type linkKey struct {
	node    uint64
	entries bool
}

type peerLink struct {
	link    *peernet.Link // nil while it is being dialled
	waiting [][][]byte    // the frames of messages to send once it is up
	// lastHuge is the latest message with a huge entry.
	lastHuge   appendID
	lastHugeAt time.Time
}

type appendID struct{ shard, to, term, index uint64 }

func (h *Host) serveRaft() {
	h.mu.Lock() // the timer may fire before it has been stored
	h.transport = transport{links: map[linkKey]*peerLink{}, notices: map[noticeKey]*raftpb.Message{}, noticesTimer: time.AfterFunc(lazyDelay, h.sendNotices)}
	h.mu.Unlock()
	h.cluster.Mesh.Serve(raftService, func(link *peernet.Link) {
		for {
			e, err := receiveEnvelope(link)
			if err != nil {
				return
			}
			for wait := h.receive(e); wait != nil; wait = h.receive(e) {
				select {
				case <-wait:
				case <-link.Done():
					return
				}
			}
		}
	})
}

// backlog is the weight of the entries that the replica has taken and could have applied, were its disk and machine faster.
func (g *group) backlog() int64 {
	return g.queued.weight + g.writing.weight + g.weight(g.applied.Index, g.hard.commit)
}

// receive gives Raft a message. If the replica has too many entries already, it returns an event to try again after.
func (h *Host) receive(e envelope) (wait <-chan struct{}) {
	h.mu.Lock()
	defer h.mu.Unlock()
	g, m := h.findLocked(e.shard), e.Message
	if !h.running || g == nil || ID(m.GetTo()) != g.Self || g.incoming.installing() {
		return nil
	}
	if len(m.Entries) > 0 && g.backlog() > maxBacklog {
		return h.progress.Next()
	}
	switch m.GetType() {
	case raftpb.MsgSnap:
		// A notice that is out of date goes on to Raft, which replies with where it stands. The leader may have missed that
		// this replica has installed a snapshot, and on an idle shard would never learn it otherwise.
		if m.Snapshot.GetMetadata().GetIndex() > g.applied.Index {
			h.beginFetchLocked(g, m)
			return nil
		}
	case raftpb.MsgHeartbeat:
		if m.GetCommit() > g.last() {
			h.cluster.Fail(fmt.Errorf("%s had promised to keep entries up to %d, and those after %d are %w", g.Manifest, m.GetCommit(), g.last(), record.ErrMissing))
			return nil
		}
		g.unneededUpTo = e.unneededUpTo
	case raftpb.MsgApp:
		g.unneededUpTo = e.unneededUpTo
	case raftpb.MsgAppResp, raftpb.MsgHeartbeatResp:
		if !e.stalled {
			g.follower(ID(m.GetFrom())).lastHeard = time.Now()
		}
	}
	_ = g.node.Step(m) // it refuses only a response from a replica that is no longer a member
	h.advanceLocked(g)
	h.resumeProposalsLocked(g)
	return nil
}

// sendLocked sends a message to another replica, unless it can wait for one that would make it needless.
func (h *Host) sendLocked(g *group, m *raftpb.Message) {
	t := &h.transport
	if m.GetType() == raftpb.MsgApp {
		key, f := noticeKey{g, m.GetTo()}, g.follower(ID(m.GetTo()))
		if len(m.Entries) == 0 && !g.Urgent && g.weight(f.toldCommit, m.GetCommit()) < promptCommit {
			t.notices[key] = m
			if !t.noticesDue {
				t.noticesDue = true
				t.noticesTimer.Reset(lazyDelay)
			}
			return
		}
		delete(t.notices, key)
		f.toldCommit = m.GetCommit()
	}
	h.transmitLocked(g, m)
}

func (h *Host) sendNotices() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for key, m := range h.transport.notices {
		h.transmitLocked(key.group, m)
	}
	clear(h.transport.notices)
	h.transport.noticesDue = false
}

func (h *Host) transmitLocked(g *group, m *raftpb.Message) {
	l := h.linkTo(linkKey{ID(m.GetTo()).Node(), m.GetType() == raftpb.MsgApp})
	if l == nil || !l.accepts(m) || h.stuck(g) {
		g.node.ReportUnreachable(m.GetTo())
	} else if !l.repeats(g.Shard, m) {
		h.transport.send(l, envelope{g.Shard, g.unneededUpTo, h.stalled(g), m}.frames())
	}
}

// linkTo returns a link, and begins to dial it if need be. It returns nil while the commit loop is not running.
func (h *Host) linkTo(to linkKey) *peerLink {
	if h.transport.links[to] == nil && h.running {
		l := new(peerLink)
		h.transport.links[to] = l
		h.workers.Go(func() { h.runLink(to, l) })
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
// heartbeat until it is acknowledged, and each copy would keep the link busy for longer than that.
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

func (t *transport) send(l *peerLink, frames [][]byte) {
	switch {
	case l.link == nil:
		l.waiting = append(l.waiting, frames)
	case !t.corked:
		l.link.Send(frames...)
	case l.link.Queue(frames...) && !slices.Contains(t.unflushed, l.link):
		t.unflushed = append(t.unflushed, l.link)
	}
}

// lockAndCork is how the commit loop takes Host.mu. What it sends then goes together, in unlockAndFlush. A goroutine that it woke to
// do that might not run until its sync was over.
func (h *Host) lockAndCork() {
	h.mu.Lock()
	h.transport.corked = true
}

func (h *Host) unlockAndFlush() {
	links := h.transport.unflushed
	h.transport.corked, h.transport.unflushed = false, links[:0]
	h.mu.Unlock()
	for _, link := range links {
		link.Flush()
	}
	clear(links)
}

// runLink dials, and forgets the link when it ends or the dial fails. The next message then makes another.
func (h *Host) runLink(to linkKey, l *peerLink) {
	link, err := h.cluster.Mesh.Open(h.life, to.node, raftService)
	if err == nil {
		h.mu.Lock()
		for _, frames := range l.waiting {
			link.Send(frames...)
		}
		l.link, l.waiting = link, nil
		h.mu.Unlock()
		select {
		case <-link.Done():
		case <-h.life.Done():
			link.Close()
		}
	} else {
		clock.Pause(h.life, tickEvery)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.transport.links, to)
}
