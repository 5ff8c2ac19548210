package raftgroup

import (
	"runtime"
	"time"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/wal"
)

const (
	// idleAfter is the quiet time after which the log records how far it has been synced.
	idleAfter  = 100 * time.Millisecond
	retryEvery = 100 * time.Millisecond
	// smallRound is the size below which a sync costs about the same, however little it has to write.
	smallRound = 64 << 10
)

// A write is what one group needs of one sync of the log.
type write struct {
	needed    bool
	entries   []*raftpb.Entry // a later one replaces any earlier one at or after its index
	weight    int64           // of the entries
	snapshot  *raftpb.Snapshot
	hard      hardState
	hardIsNew bool
	// responses are Raft's messages, to this replica or to others, that may go only after the sync.
	responses []*raftpb.Message
}

// Run is the commit loop. Once stop is closed it commits what is left, as far as that needs no other node, and returns. An
// error means that the log or a machine can no longer be trusted, and the node must stop.
func (h *Host) Run(stop <-chan struct{}) error {
	idle := time.NewTimer(idleAfter)
	defer idle.Stop()
	if h.cluster != nil {
		h.startWorkers()
		defer h.stopWorkers()
	}
	var logged uint64 // by the last round
	for {
		select {
		case <-h.wake:
			if logged < smallRound {
				runtime.Gosched() // so that whoever is about to propose shares this sync
			}
		case <-idle.C:
			if err := h.awaitDisk(h.log.Idle); err != nil && !vfs.IsTransient(err) {
				return err
			}
			continue
		case err := <-h.failed:
			return err
		case <-stop:
			return h.commitAndApply(stop)
		}
		round, mark := h.commit, h.mark.Load()
		if h.cluster == nil { // with nobody else to wait for, handing entries to another goroutine would only add latency
			round = h.commitAndApply
		}
		if err := round(stop); err != nil {
			return err
		}
		logged = h.mark.Load() - mark
		if logged > 0 {
			idle.Reset(idleAfter)
		}
	}
}

// commitAndApply is a round of the commit loop that also does the appliers' work.
func (h *Host) commitAndApply(stop <-chan struct{}) error {
	if err := h.commit(stop); err != nil {
		return err
	}
	for _, g := range h.currentGroups() {
		for more := true; more; {
			var err error
			more, err = h.applyCommitted(g)
			if err != nil {
				return err
			}
		}
	}
	if h.cluster == nil { // only now, since its checkpoint saves nothing but what has been applied
		h.advanceMark()
	}
	return nil
}

// commit is a round of the commit loop. It takes the machines' proposals, and writes them, with all else that the groups
// have queued, in one sync.
func (h *Host) commit(stop <-chan struct{}) error {
	if h.lazyArmed.Load() {
		h.lazy.Stop()
		h.lazyArmed.Store(false)
	}
	writers, err := h.takeWrites()
	defer clear(writers)
	if err != nil || len(writers) == 0 {
		return err
	}
	written := 0
	for _, g := range writers {
		written += g.appendTo(h.log)
	}
	if err := h.retryWhileFull(stop, h.log.Sync); err != nil {
		return err
	}
	h.written.Add(int64(written))
	for _, g := range writers {
		if g.writing.snapshot != nil {
			if err := h.install(g, stop); err != nil {
				return err
			}
		}
	}
	h.finishWrites(writers)
	return nil
}

// takeWrites proposes what the machines have, and returns the groups that have something to write.
func (h *Host) takeWrites() (writers []*group, _ error) {
	h.lockAndCork()
	defer h.unlockAndFlush()
	writers = h.writers[:0]
	for _, g := range h.groups {
		if h.mayProposeLocked(g) {
			if err := h.proposeLocked(g); err != nil {
				return nil, err
			}
		}
		if g.queued.needed {
			g.writing, g.queued = g.queued, write{}
			g.writing.hard, g.writing.hardIsNew, g.hardUnlogged = g.hard, g.hardUnlogged, false
			writers = append(writers, g)
		}
	}
	h.writers = writers
	return writers, nil
}

// appendTo appends the group's write to the log, and returns the bytes of entries. It does not need Host.mu.
func (g *group) appendTo(log *wal.Log) (written int) {
	var scratch [64]byte
	for _, e := range g.writing.entries {
		head := appendEntryHead(scratch[:0], g.key(), e)
		log.Append(head, e.Data)
		written += len(head) + len(e.Data)
	}
	if snapshot := g.writing.snapshot; snapshot != nil {
		log.Append(appendReset(scratch[:0], g.key(), snapshot.Metadata.GetIndex()), nil)
	}
	if g.writing.hardIsNew {
		log.Append(appendHardState(scratch[:0], g.key(), g.writing.hard), nil)
	}
	return written
}

// finishWrites tells Raft of a sync.
func (h *Host) finishWrites(writers []*group) {
	h.lockAndCork()
	defer h.unlockAndFlush()
	for _, g := range writers {
		done := g.writing
		g.writing = write{}
		if g.removed {
			continue
		}
		if done.snapshot == nil {
			for _, e := range done.entries {
				g.add(e)
			}
		} else {
			g.concludeFetch()
		}
		g.syncedCommit = done.hard.commit
		h.respondLocked(g, done.responses)
		h.advanceLocked(g)
		if len(g.committed) > 0 {
			g.wakeApplier() // it may have stopped at a change of members
		}
	}
	if h.cluster != nil { // its checkpoint saves the entries that are yet to be applied
		h.advanceMark()
	}
	h.progress.Broadcast()
}

// advanceMark lets the next checkpoint release all that has been logged so far.
func (h *Host) advanceMark() {
	h.mark.Store(h.log.Mark())
	if h.CheckpointIsDue() {
		notify.Signal(h.due)
	}
}

// retryWhileFull repeats disk work for as long as it lacks space or descriptors, and [Options.Stalled] wants it repeated.
func (h *Host) retryWhileFull(stop <-chan struct{}, work func() error) error {
	defer h.full.Store(false)
	for {
		err := h.awaitDisk(work)
		if !vfs.IsTransient(err) || !h.options.Stalled(err) {
			return err
		}
		h.full.Store(true)
		select {
		case <-time.After(retryEvery):
		case <-stop:
			return err
		}
	}
}

func (h *Host) awaitDisk(work func() error) error {
	h.syncing.begin()
	defer h.syncing.end()
	return work()
}
