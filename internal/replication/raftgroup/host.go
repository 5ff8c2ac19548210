package raftgroup

import (
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"

	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/wal"
)

const (
	// lazyDelay is how long a proposal that nobody waits for may be held, in the hope of sharing a sync.
	lazyDelay = 5 * time.Millisecond
	// idleAfter is the quiet time after which the log records how far it has been synced.
	idleAfter  = 100 * time.Millisecond
	retryEvery = 100 * time.Millisecond
	// smallRound is the size below which a sync costs about the same, however little it has to write.
	smallRound = 64 << 10

	// A leader sends a heartbeat every heartbeatTicks. A follower that hears none for one to two times electionTicks stands
	// for election.
	tickEvery      = 100 * time.Millisecond
	heartbeatTicks = 2
	electionTicks  = 8
)

// Options configure a Host.
type Options struct {
	FS          vfs.FS
	LogDir      string
	SegmentSize int64
	// CheckpointEvery is the growth of the log, in bytes, at which a checkpoint falls due.
	CheckpointEvery int64
	Logger          *slog.Logger
	// Stalled is called when the log cannot be written for lack of space or descriptors. The host keeps trying for as long
	// as it returns true.
	Stalled func(error) bool

	// Cluster is nil for a lone node.
	Cluster *Cluster
}

// Cluster has the options that a Host needs only in a cluster.
type Cluster struct {
	Mesh *peernet.Mesh
	// TailFile is where a checkpoint saves the log's tail: the votes, and the entries that are not yet applied.
	TailFile string
	// Scratch is a directory that is emptied before every start.
	Scratch string
	// Retain is how many bytes of entries each group keeps for a replica that is away.
	Retain int64
	// Headroom is called in every round, under the host's lock. It must not block.
	Headroom func() Headroom
	// MayLead says whether the machine of a group that has elected this node can start to lead. It is called like Headroom.
	MayLead func(shard uint64) bool
	// Changed is signalled, without waiting, when a group has a new leader or new members.
	Changed chan<- struct{}
	// Fail is told of damage that is found outside the commit loop, and must stop the node.
	Fail func(error)
	// Alone makes this node the only member of each of its groups, whatever the others have.
	Alone bool
}

// Host runs the groups of a node.
type Host struct {
	options Options
	cluster *Cluster
	log     *wal.Log

	filesMu   chanMutex // is held while manifests are written or replaced; it is taken before mu
	mu        sync.Mutex
	groups    []*group // replaced but never changed in place, so a copy of the slice outlasts mu
	transport transport
	outgoing  outgoingSnapshots

	wake      chan struct{}
	lazy      *time.Timer
	lazyArmed atomic.Bool
	due       chan struct{}

	mark            atomic.Uint64 // every entry in the log up to this mark is applied, or in a retainedLog
	written         atomic.Int64  // bytes logged since the last checkpoint began
	manifestBytes   atomic.Int64  // bytes that the last checkpoint wrote
	largestManifest atomic.Int64  // of any that has been read or written
}

// A chanMutex may be held across a wait. A goroutine that waits for a sync.Mutex would stop a simulation's virtual clock.
type chanMutex chan struct{}

func (m chanMutex) Lock()   { m <- struct{}{} }
func (m chanMutex) Unlock() { <-m }

// NewHost returns a host with no groups, so that machines can be built around its Wake. Call Recover next, and then Run.
func NewHost(options Options) *Host {
	h := &Host{options: options, cluster: options.Cluster, filesMu: make(chanMutex, 1), wake: make(chan struct{}, 1), due: make(chan struct{}, 1)}
	h.lazy = time.AfterFunc(lazyDelay, h.Wake)
	if h.cluster != nil {
		h.serveRaft()
		h.serveSnapshots()
	}
	return h
}

// Wake says that a machine has proposals.
func (h *Host) Wake() { notify.Signal(h.wake) }

// WakeSoon says that a machine has proposals that nobody is waiting for.
func (h *Host) WakeSoon() {
	if !h.lazyArmed.Load() && !h.lazyArmed.Swap(true) {
		h.lazy.Reset(lazyDelay)
	}
}

// findLocked returns the node's replica of a shard, or nil.
func (h *Host) findLocked(shard uint64) *group {
	if i := slices.IndexFunc(h.groups, func(g *group) bool { return g.Shard == shard }); i >= 0 {
		return h.groups[i]
	}
	return nil
}

// Run is the commit loop. Once stop is closed it commits what is left, as far as that needs no other node, and returns. An
// error means that the log can no longer be trusted, and the node must stop.
func (h *Host) Run(stop <-chan struct{}) error {
	idle := time.NewTimer(idleAfter)
	defer idle.Stop()
	var ticks <-chan time.Time
	if h.cluster != nil {
		ticks = time.Tick(tickEvery)
		h.startTransport()
		defer h.stopTransport()
	}
	var proposals []Proposal
	var logged uint64 // by the last round
	for stopping := false; !stopping; {
		select {
		case <-h.wake:
			if logged < smallRound {
				runtime.Gosched() // so that whoever is about to propose shares this sync
			}
		case <-ticks:
			h.tick()
		case <-stop:
			stopping = true
		case <-idle.C:
			if err := h.log.Idle(); err != nil && !vfs.IsTransient(err) {
				return err
			}
			continue
		}
		if h.lazyArmed.Load() {
			h.lazy.Stop()
			h.lazyArmed.Store(false)
		}
		mark := h.mark.Load()
		if err := h.runRound(&proposals, stop); err != nil {
			return err
		}
		logged = h.mark.Load() - mark
		if logged > 0 {
			idle.Reset(idleAfter)
		}
	}
	return nil
}

func (h *Host) runRound(scratch *[]Proposal, stop <-chan struct{}) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, g := range h.groups {
		if h.cluster != nil && !h.mayPropose(g) {
			continue
		}
		*scratch = g.Machine.Proposals((*scratch)[:0])
		if err := g.propose(*scratch, h.cluster == nil); err != nil {
			return err
		}
		clear(*scratch)
	}
	return h.commitLocked(stop)
}

// commitLocked steps every group until Raft has no more for it to do. It unlocks h.mu during each sync.
func (h *Host) commitLocked(stop <-chan struct{}) error {
	for passes := 0; ; passes++ {
		if h.cluster != nil && passes == 2 && h.transport.running { // other nodes could keep it busy for ever, and new proposals and ticks would starve
			h.Wake()
			break
		}
		if busy, err := h.processReady(stop); err != nil {
			return err
		} else if !busy {
			break
		}
	}
	h.mark.Store(h.log.Mark())
	if h.CheckpointIsDue() {
		notify.Signal(h.due)
	}
	return nil
}

// processReady takes each group through one of Raft's Ready batches, with one sync for them all.
func (h *Host) processReady(stop <-chan struct{}) (busy bool, err error) {
	groups, mustSync, written := h.groups, false, 0
	for _, g := range groups {
		g.hasReady = g.node.HasReady()
		if !g.hasReady {
			continue
		}
		g.ready = g.node.Ready()
		if h.cluster != nil {
			h.beforeSync(g)
		}
		written += g.write(h.log)
		busy, mustSync = true, mustSync || g.ready.MustSync
		if err := g.applyCommitted(false); err != nil {
			return busy, err
		}
	}
	if mustSync {
		if err := h.sync(stop); err != nil {
			return busy, err
		}
		h.written.Add(int64(written))
	}
	for _, g := range groups {
		if !g.hasReady || g.removed {
			continue
		}
		if err := g.finish(); err != nil {
			return busy, err
		}
		if h.cluster != nil {
			h.afterSync(g)
		} else {
			g.dropUpTo(g.applied.Index)
		}
		g.ready, g.hasReady = raft.Ready{}, false
	}
	return busy, nil
}

// sync unlocks h.mu while it waits for the disk, and for as long as that is full.
func (h *Host) sync(stop <-chan struct{}) error {
	h.mu.Unlock()
	defer h.mu.Lock()
	for {
		err := h.log.Sync()
		if !vfs.IsTransient(err) || !h.options.Stalled(err) {
			return err
		}
		select {
		case <-time.After(retryEvery):
		case <-stop:
			return err
		}
	}
}

// Close closes the log, after Run has returned.
func (h *Host) Close() error {
	h.lazy.Stop()
	h.outgoing.expire(true)
	for _, g := range h.groups {
		g.spilled.clear()
	}
	if h.log == nil {
		return nil
	}
	return h.log.Close()
}
