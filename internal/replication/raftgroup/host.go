package raftgroup

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/wal"
)

const (
	// lazyDelay is how long a proposal that nobody waits for may be held, in the hope of sharing a sync.
	lazyDelay = 5 * time.Millisecond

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
	// Headroom is called whenever entries have been applied, under the host's lock. It must not block.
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
	progress  notify.Event // entries have been synced or applied

	// The workers are the goroutines beside the commit loop. Only a cluster has any, and only while that runs.
	running bool
	workers sync.WaitGroup
	life    context.Context
	end     context.CancelFunc
	failed  chan error // from an applier

	syncing stopwatch
	full    atomic.Bool // the log waits for space or descriptors

	proposals []Proposal // the commit loop's scratch, like the next
	writers   []*group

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
	h := &Host{
		options: options, cluster: options.Cluster, filesMu: make(chanMutex, 1),
		wake: make(chan struct{}, 1), due: make(chan struct{}, 1), failed: make(chan error, 1),
	}
	h.life, h.end = context.WithCancel(context.Background())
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

func (h *Host) find(shard uint64) *group {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.findLocked(shard)
}

func (h *Host) currentGroups() []*group {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.groups
}

// startWorkers starts what runs beside the commit loop in a cluster.
func (h *Host) startWorkers() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.running = true
	h.workers.Go(h.runTicks)
	for _, g := range h.groups {
		h.startGroupLocked(g)
	}
}

func (h *Host) startGroupLocked(g *group) {
	h.advanceLocked(g)
	if h.running {
		h.workers.Go(func() { h.runApplier(h.life, g) })
	}
}

// stopWorkers waits for them to end, and then makes every machine follow.
func (h *Host) stopWorkers() {
	h.mu.Lock()
	h.running = false
	h.end()
	h.mu.Unlock()
	h.workers.Wait()
	for _, g := range h.currentGroups() {
		h.withMachine(g, g.stepDown)
	}
}

// withMachine runs change with the group's machineMu and Host.mu.
func (h *Host) withMachine(g *group, change func()) {
	g.machineMu.Lock()
	defer g.machineMu.Unlock()
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
}

// Close closes the log, after Run has returned.
func (h *Host) Close() error {
	h.lazy.Stop()
	h.end()
	h.outgoing.expire(true)
	for _, g := range h.groups {
		g.spilled.clear()
	}
	if h.log == nil {
		return nil
	}
	return h.log.Close()
}
