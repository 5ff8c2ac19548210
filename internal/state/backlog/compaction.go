package backlog

import (
	"cmp"
	"slices"
)

// Compaction fixes two kinds of waste.
//
// A pack that is mostly dead pins disk for a few survivors, so they are copied out. Less is copied
// than is freed, which keeps the cost linear. A pack must stay sparse for a while first, because
// one that a consumer is working through will empty by itself.
//
// Many slow queues leave a small extent each in every pack, which would make memory grow with the
// number of messages, so a queue's last extents are merged. The oldest of a run may be at most a
// quarter of it, so a message is copied only as often as its block can grow fourfold.
const (
	sparseAge    = 3   // calls of Age
	mergeRun     = 8   // extents
	blocksPerJob = 128 // keeps a job short, since flushes wait behind it
	blockFraming = 32  // bytes that a block costs beyond its messages, at most
)

// Age notes which packs are mostly dead, and evicts unused blocks from the cache. Call it at regular intervals.
func (s *Store) Age() {
	s.ageCache()
	for _, file := range s.files {
		needed := file.live + int64(file.extents)*blockFraming
		if file.extents > 0 && needed < (file.size-int64(s.options.BlockSize))/2 {
			file.sparseFor++
		}
	}
}

// PlanCompaction returns the next step of compaction that needs at most room bytes of disk, or an empty job.
func (s *Store) PlanCompaction(room int64) *PackJob {
	job, most := &PackJob{store: s}, int64(blocksPerJob*s.options.BlockSize)
	s.planSurvivors(job, most, room)
	if job.Empty() && room > most { // a merge frees no disk
		s.planMerges(job)
	}
	return job
}

// planSurvivors plans to copy the live messages of sparse packs. It stops after enough bytes, and never exceeds room.
func (s *Store) planSurvivors(job *PackJob, enough, room int64) {
	var sparse []*packFile
	for _, file := range s.files {
		if file.extents > 0 && file.sparseFor >= sparseAge {
			sparse = append(sparse, file)
		}
	}
	if len(sparse) == 0 {
		return
	}
	// In order of age, so that a queue's neighbouring extents are taken together and can merge.
	slices.SortFunc(sparse, func(a, b *packFile) int { return cmp.Compare(a.id, b.id) })
	chosen, copied := map[*packFile]bool{}, int64(0)
	for _, file := range sparse {
		if copied < enough && copied+file.live <= room {
			chosen[file] = true
			copied += file.live
		}
	}
	for _, q := range s.queues {
		for lo := 0; lo < len(q.extents); {
			hi, weight := lo, int64(0)
			for ; hi < len(q.extents) && chosen[q.extents[hi].file]; hi++ {
				weight += q.extents[hi].liveWeight()
				if hi > lo && !q.fits(q.extents[lo:hi+1], weight) {
					break
				}
			}
			if hi > lo {
				job.add(q, q.extents[lo:hi])
			}
			lo = max(hi, lo+1)
		}
	}
}

// planMerges plans to merge the small extents of fragmented queues.
func (s *Store) planMerges(job *PackJob) {
	room := int64(blocksPerJob * s.options.BlockSize)
	for q := range s.fragmented {
		if room <= 0 {
			return
		}
		delete(s.fragmented, q)
		if run := q.fragments(); run != nil {
			job.add(q, run)
			for _, e := range run {
				room -= e.liveWeight()
			}
		}
	}
}

// fits says whether a run of extents, with so many live bytes, can become one.
func (q *Queue) fits(run []*extent, weight int64) bool {
	first, last := run[0], run[len(run)-1]
	return weight <= int64(q.store.options.BlockSize) && last.end()-first.first <= maxPositions &&
		(!q.IsStream() || q.withinLimits(weight, first.newest, last.newest) && isUnbroken(run))
}

// isUnbroken says that no position lies between the extents of a run.
func isUnbroken(run []*extent) bool {
	for i := 1; i < len(run); i++ {
		if run[i-1].end() != run[i].first {
			return false
		}
	}
	return true
}

// fragments returns the last extents on disk, if they are worth merging.
func (q *Queue) fragments() []*extent {
	hi := len(q.extents)
	for hi > 0 && q.extents[hi-1].file == nil {
		hi--
	}
	var best []*extent
	var weight int64
	for lo := hi - 1; lo >= 0; lo-- {
		oldest := q.extents[lo].liveWeight()
		weight += oldest
		if !q.fits(q.extents[lo:hi], weight) {
			break
		}
		if hi-lo >= mergeRun && oldest <= weight/4 {
			best = q.extents[lo:hi]
		}
	}
	return best
}
