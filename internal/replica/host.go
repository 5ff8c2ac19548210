package replica

import (
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/vfs"
	"github.com/usagi-mq/usagi/internal/wal"
)

const (
	// laziness is how long a proposal that nobody waits for may look for a sync to share.
	laziness = 5 * time.Millisecond
	// idleAfter is the quiet time after which the log notes how far it was synced.
	idleAfter  = 100 * time.Millisecond
	retryEvery = 100 * time.Millisecond
)

// Options configure a Host.
type Options struct {
	FS          vfs.FS
	LogDir      string
	SegmentSize int64
	// CheckpointEvery is the growth of the log, in bytes, at which a checkpoint falls due.
	CheckpointEvery int64
	Logger          *slog.Logger
	// Stalled is told when the log cannot be written for lack of space or descriptors. The host
	// keeps trying for as long as it returns true.
	Stalled func(error) bool
}

// Host runs the groups of a node.
type Host struct {
	options Options
	log     *wal.Log
	groups  []*group

	wake      chan struct{}
	lazy      *time.Timer
	lazyArmed atomic.Bool
	due       chan struct{}

	mark          atomic.Uint64 // everything in the log up to this mark has been applied
	written       atomic.Int64  // bytes logged since the last checkpoint began
	manifestBytes atomic.Int64  // bytes that the last checkpoint wrote
}

// NewHost returns a host for machines to wake. Recover comes next.
func NewHost(options Options) *Host {
	h := &Host{options: options, wake: make(chan struct{}, 1), due: make(chan struct{}, 1)}
	h.lazy = time.AfterFunc(laziness, h.Wake)
	return h
}

// Wake says that a machine has proposals.
func (h *Host) Wake() { signal(h.wake) }

// WakeSoon says that a machine has proposals that nobody is waiting for.
func (h *Host) WakeSoon() {
	if !h.lazyArmed.Load() && !h.lazyArmed.Swap(true) {
		h.lazy.Reset(laziness)
	}
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Run is the commit loop. Once stop is closed it commits what is left and returns. An error means
// that the log can no longer be trusted, and the node must stop.
func (h *Host) Run(stop <-chan struct{}) error {
	idle := time.NewTimer(idleAfter)
	defer idle.Stop()
	var proposals []Proposal
	for stopping := false; !stopping; {
		select {
		case <-h.wake:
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
		for _, g := range h.groups {
			proposals = g.Machine.Proposals(proposals[:0])
			if err := g.propose(proposals); err != nil {
				return err
			}
			clear(proposals)
		}
		if err := h.commit(stop); err != nil {
			return err
		}
		idle.Reset(idleAfter)
	}
	return nil
}

// commit steps every group until all that was proposed has been applied.
func (h *Host) commit(stop <-chan struct{}) error {
	for {
		busy, mustSync, written := false, false, 0
		for _, g := range h.groups {
			if g.hasReady = g.node.HasReady(); g.hasReady {
				written += g.write(h.log)
				busy, mustSync = true, mustSync || g.ready.MustSync
			}
		}
		if !busy {
			break
		}
		if mustSync {
			if err := h.sync(stop); err != nil {
				return err
			}
			h.written.Add(int64(written))
		}
		for _, g := range h.groups {
			if g.hasReady {
				if err := g.finish(); err != nil {
					return err
				}
			}
		}
	}
	h.mark.Store(h.log.Mark())
	if h.CheckpointIsDue() {
		signal(h.due)
	}
	return nil
}

func (h *Host) sync(stop <-chan struct{}) error {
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
	if h.log == nil {
		return nil
	}
	return h.log.Close()
}
