package broker

import (
	"cmp"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

const (
	// quietTicks without traffic make a node idle, and it gives back the disk that its log holds.
	quietTicks = 5
	// manifestRate is the bytes of manifest per tick that checkpoints may spend on giving back disk.
	manifestRate = 4 * mib
)

// runHousekeeping does the node's disk work, one piece at a time and the most urgent first: publishers may
// be waiting for a flush or a checkpoint, but nobody waits for a compaction.
func (b *Broker) runHousekeeping() {
	ticker := time.NewTicker(b.options.Sizes.Tick)
	defer ticker.Stop()
	var state reclaimState
	for b.ctx.Err() == nil {
		worked, err := b.flushOrCompact()
		if err == nil {
			var more chan struct{}
			if worked {
				more = closed
			}
			select {
			case <-ticker.C:
				err = b.reclaim(&state)
			case <-more:
			case <-b.budget.Pressure():
			case <-b.host.Due():
			case <-b.ctx.Done():
			}
		}
		if vfs.IsTransient(err) {
			b.retryWrite(err)
			select {
			case <-ticker.C:
				err = b.reclaim(&state) // which may free what the next attempt needs
			case <-b.ctx.Done():
			}
		}
		if err != nil && !vfs.IsTransient(err) {
			b.stop(err)
		}
	}
}

// Checkpoint makes a checkpoint without waiting for one to be due.
func (b *Broker) Checkpoint() error { return b.host.Checkpoint() }

var closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (b *Broker) flushOrCompact() (worked bool, err error) {
	switch {
	case b.host.CheckpointIsDue():
		worked, err = true, b.host.Checkpoint()
	case b.budget.FlushIsDue():
		worked, err = true, b.flushLargest()
	}
	// Compaction gets a turn after each, or a steady flood would leave ever more small extents.
	for _, s := range b.allShards() {
		if err == nil {
			var compacted bool
			compacted, err = b.alarms.Compact(s)
			worked = worked || compacted
		}
	}
	return worked, err
}

func (b *Broker) flushLargest() error {
	return slices.MaxFunc(b.allShards(), func(a, b *shard.Shard) int { return a.Dirty() - b.Dirty() }).Flush()
}

// reclaimState is what reclaim remembers from one tick to the next.
type reclaimState struct {
	logged int64 // Uncheckpointed at the last tick
	quiet  int   // ticks for which that has not changed
	waited int64 // ticks for which garbage has been waiting
}

// reclaim runs at each tick, and frees the disk and memory that are no longer needed.
func (b *Broker) reclaim(p *reclaimState) error {
	b.local.Tick()
	if err := b.local.Sweep(); err != nil {
		return err
	}
	garbage := false
	for _, s := range b.allShards()[1:] {
		garbage = s.Tick() || garbage
	}
	if garbage {
		p.waited++
	} else {
		p.waited = 0
	}
	p.quiet++
	if b.host.Uncheckpointed() != p.logged {
		p.quiet = 0
	}
	// Either is a time to give back the disk that the log holds.
	shrink := p.quiet == quietTicks || b.alarms.DiskShort()
	// The segment that was being written at the last checkpoint may be large, however little has been logged since.
	worthCutting := max(b.host.Uncheckpointed(), b.host.SealedLog()) >= b.options.Sizes.Segment/16
	var noRoom error
	if p.waited > b.host.ManifestBytes()/manifestRate || shrink && worthCutting {
		switch err := b.host.Checkpoint(); {
		case err == nil:
			p.waited = 0
		case vfs.IsTransient(err):
			noRoom = err // the log's spare files may be what it needs
		default:
			return err
		}
	}
	p.logged = b.host.Uncheckpointed()
	if shrink {
		if err := b.host.Trim(); err != nil {
			return err
		}
	}
	if b.alarms.MemoryHigh() {
		if err := b.flushLargest(); err != nil {
			return err
		}
	}
	return cmp.Or(b.alarms.KeepReserve(b.host.LargestManifest()), noRoom)
}

func (b *Broker) removeOrphanPacks() error {
	for _, s := range b.allShards()[1:] {
		if err := s.RemoveOrphanPacks(); err != nil {
			return err
		}
	}
	return nil
}

// retryWrite logs a write that failed for lack of disk or descriptors, and reports whether to try it again.
func (b *Broker) retryWrite(cause error) (retry bool) {
	b.warnings.Do(func() { b.logger.Warn("cannot write just now; will keep trying", "error", cause) })
	return !b.draining.Load()
}

// finalCheckpoint ends a clean stop. It may fail for lack of room, since the log still has everything.
func (b *Broker) finalCheckpoint() error {
	err := b.host.Checkpoint()
	if vfs.IsTransient(err) {
		b.logger.Warn("stopping without a checkpoint; the next start will replay the log", "error", err)
		return nil
	}
	if err != nil {
		return err
	}
	return b.host.Trim()
}
