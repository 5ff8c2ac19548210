package shard

import (
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// This file is a shard's housekeeping: disk work that runs while the shard goes on serving.

// Dirty is the memory that Flush would free.
func (s *Shard) Dirty() int {
	s.lock()
	defer s.unlock()
	return s.store.Dirty()
}

// Flush moves the messages that are in memory only into a pack.
func (s *Shard) Flush() error {
	s.diskMu.Lock()
	defer s.diskMu.Unlock()
	s.lock()
	job := s.store.PlanFlush()
	s.unlock()
	return s.run(job)
}

// Compact does one step of compaction, of packs or else of a stream's keys, that needs at most room bytes of disk, and reports whether there was any to do.
func (s *Shard) Compact(room int64) (worked bool, err error) {
	s.diskMu.Lock()
	defer s.diskMu.Unlock()
	s.lock()
	if s.closed || s.partial {
		s.unlock()
		return false, nil
	}
	job := s.store.PlanCompaction(room)
	s.unlock()
	if job.Empty() {
		return s.clean(room)
	}
	return true, s.run(job)
}

// run writes a pack and installs it. Call it with diskMu, and without the lock.
func (s *Shard) run(job *backlog.PackJob) error {
	err := job.Run()
	s.lock()
	defer s.unlock()
	if err != nil {
		job.Cancel()
	} else {
		job.Install()
		s.options.Budget.packed.Add(job.Size())
	}
	return err
}

// Tick does the periodic work, and reports whether any pack is garbage. A durable shard's garbage is removed by its
// next Checkpoint, and the local shard's by Sweep.
func (s *Shard) Tick() (garbage bool) {
	s.lock()
	defer s.unlock()
	s.proposePostponed()
	s.store.Age()
	s.retryLoads()
	s.retryStalls()
	s.fireTimers()
	s.planCleanings()
	if s.replicated() && s.started && s.monotonic()-s.lastRepair > closedTimeout.Milliseconds()/3 {
		s.lastRepair = s.monotonic()
		s.repairQueues()
	}
	return len(s.store.Garbage()) > 0
}

// Sweep removes the local shard's garbage.
func (s *Shard) Sweep() error {
	s.diskMu.Lock()
	defer s.diskMu.Unlock()
	s.lock()
	garbage := s.store.Garbage()
	s.unlock()
	return s.removePacks(garbage)
}

// RemoveOrphanPacks removes the packs that a crash left outside the manifest. Recovery has written their messages
// again, so on a full disk the first checkpoint may need their space.
func (s *Shard) RemoveOrphanPacks() error {
	s.diskMu.Lock()
	defer s.diskMu.Unlock()
	s.lock()
	orphans := s.store.OrphanPacks()
	s.unlock()
	if len(orphans) == 0 {
		return nil
	}
	// After a kill the manifest may be in the kernel's cache only, and the one on disk may name them.
	if err := s.options.FS.SyncDir(s.options.Dir); err != nil {
		return err
	}
	return s.removePacks(orphans)
}

// Checkpoint flushes a durable shard, saves where everything then is, and removes the packs that
// the saved state no longer needs.
func (s *Shard) Checkpoint(save raftgroup.Save) error {
	s.diskMu.Lock()
	defer s.diskMu.Unlock()
	s.lock()
	applied, garbage := s.applied, s.store.Garbage()
	if applied == s.saved && len(garbage) == 0 {
		s.unlock()
		return nil
	}
	image := s.capture()
	s.unlock()

	if err := s.run(image.Flush); err != nil {
		return err
	}
	if err := save(applied, image.Bytes()); err != nil {
		return err
	}
	s.lock()
	s.saved = applied
	s.unlock()
	return s.removePacks(garbage)
}

// removePacks deletes garbage packs. Call it with diskMu, and without the lock.
func (s *Shard) removePacks(packs []uint64) error {
	for _, id := range packs {
		if err := s.store.Remove(id); err != nil {
			return err
		}
		s.lock()
		s.options.Budget.packed.Add(-s.store.PackSize(id))
		s.store.Forget(id)
		s.unlock()
	}
	return nil
}
