package alarms

import (
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// This file says how much disk is left for what the broker does by itself.
//
// A disk alarm stops publishers outright, but it cannot stop the mover: the disk may be full of messages that
// no consumer can have until they are moved. So on a short disk the mover gets an allowance, by which the node's
// messages may grow, and whatever consumers free is its to use again. As that runs out, the moves that are furthest
// from a consumer stop first. Nothing that can wait takes the last of the reserve, which is for checkpoints and acks.

// Each of these is a divisor of the reserve's size: 4 means a quarter of it.
const (
	// allowanceShare is for dead letters. Held messages may use as much again.
	allowanceShare = 4
	// untouchedShare is left alone by all work that can wait.
	untouchedShare = 8
	// stepShare is the most that the mover submits between two looks at the disk.
	stepShare = 64
	// batchShare is what it takes at once from a shard on a short disk. As dead letters they grow several times.
	batchShare = 512
	// paceShare is what it moves in a tick while its figures may be out of date.
	paceShare = 16
)

// replicaShare divides the watermark, for each shard's entries that are kept for an absent replica.
const replicaShare = 16

// room is what one node's disk has left, or the least that any node's has.
type room struct {
	short  bool  // less is free than the limit, or than the default limit if that is lower
	stages int   // see shard.MoveLimits
	spare  int64 // the bytes until the alarm
	work   int64 // the bytes for one piece of work that will give them back
}

func (r room) least(other room) room {
	return room{r.short || other.short, min(r.stages, other.stages), min(r.spare, other.spare), min(r.work, other.work)}
}

// diskRoom is the part of a Monitor that measures the room.
type diskRoom struct {
	short    atomic.Bool
	snapshot atomic.Int64 // the bytes that a snapshot from another node may take

	// These are guarded by Monitor.mu.
	own         room
	manifest    int64 // the bytes that a checkpoint may need for its manifest
	shortSince  time.Time
	baseline    int64 // the budget's Growth at which the allowance begins
	reserveFits bool  // the disk has had room for the reserve on top of the limit
}

// reserveCountedAsFree is not zero on a disk that is too small for both the limit and the reserve, which would
// otherwise never be rid of its alarm.
func (m *Monitor) reserveCountedAsFree() int64 {
	if m.reserveFits {
		return 0
	}
	return min(m.options.FS.Size(), m.diskLimit)
}

// measureRoomLocked takes the free bytes, less those that are about to be written.
func (m *Monitor) measureRoomLocked(usable int64) {
	reserve := m.options.Reserve
	free := usable + m.reserveCountedAsFree()
	r := room{short: free < min(m.diskLimit, DefaultDiskFreeLimit), stages: shard.Stages, spare: free - m.diskLimit}
	last := usable + m.options.FS.Size() - reserve/untouchedShare - m.manifest
	r.work = max(last, r.spare)

	if !r.short || !m.own.short {
		m.shortSince = time.Now()
	}
	if !r.short || m.justBecameShort() {
		m.baseline = m.options.Budget.Growth()
	}
	if r.short {
		allowance := reserve / allowanceShare
		left := 2*allowance - (m.options.Budget.Growth() - m.baseline)
		r.stages = min(stagesIn(left, allowance/(shard.Stages-1)), stagesIn(last, reserve/stepShare))
	}
	m.own = r
	m.short.Store(r.short)
	m.snapshot.Store(max(usable, min(last, reserve/allowanceShare)))
}

// justBecameShort reports whether publishers may still be writing what they sent before the disk ran short. That must
// not be charged to the mover's allowance, or it might never get to move those messages.
func (m *Monitor) justBecameShort() bool {
	return m.own.short && time.Since(m.shortSince) < m.options.Tick
}

func stagesIn(bytes, each int64) int {
	if bytes <= 0 {
		return 0
	}
	return int(min(1+bytes/max(each, 1), shard.Stages))
}

// KeepReserve makes the reserve whole, or on a disk that has never had room for it takes a part.
func (m *Monitor) KeepReserve(manifest int64) error {
	m.mu.Lock()
	m.manifest = manifest
	size, held := m.options.Reserve+manifest, m.options.FS.Size()
	m.checkDiskLocked()
	m.reserveFits = m.reserveFits || m.own.spare-m.reserveCountedAsFree() >= size-held
	if !m.reserveFits && !m.disk {
		size = min(size, (m.diskFree-m.reserveCountedAsFree()+held)/2)
	}
	m.mu.Unlock()
	return m.options.FS.Keep(size)
}

// leastRoom returns the least that any running node has. stale says that the figures may be out of date.
func (m *Monitor) leastRoom() (least room, stale bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.spareDisk.Load() < 0 {
		m.checkDiskLocked()
	}
	least, othersShort := m.others.leastRoom(m.own)
	return least, m.justBecameShort() || othersShort
}

// Compact runs a shard's compaction within the room that this node's disk has. On a short disk the mover has none
// meanwhile.
func (m *Monitor) Compact(s *shard.Shard) (worked bool, err error) {
	m.mu.Lock()
	m.checkDiskLocked()
	r := m.own
	m.mu.Unlock()
	if r.short && r.work > 0 {
		m.reserved.Add(r.work)
		defer m.reserved.Add(-r.work)
	}
	return s.Compact(r.work)
}

// RoomForCopies returns the disk space that the relocation of a queue may use, on the node that has least: spare is the
// bytes before its alarm, and work is the bytes for a step that frees them again.
func (m *Monitor) RoomForCopies() (spare, work int64) {
	least, _ := m.leastRoom()
	return least.spare, least.work
}

// AdmitCopy notes that the relocation of a queue is about to write so many bytes, in each of two shards, and says whether a
// publisher could.
func (m *Monitor) AdmitCopy(bytes int) bool {
	m.SpendDisk(2 * bytes)
	return m.Current() == nil
}

// ReplicaRoom limits the entries that are kept for absent replicas. They are given up a little before the disk alarm,
// so that they never raise it.
func (m *Monitor) ReplicaRoom() raftgroup.Headroom {
	return raftgroup.Headroom{
		Memory: m.watermark.Load() / replicaShare,
		Short:  m.memory.Load() || m.spareDisk.Load() < 2*m.options.Reserve,
		Disk:   m.snapshot.Load(),
	}
}

// RoomForMoves returns what the mover may take, and how many nanoseconds it must rest for each byte that it then
// submits.
func (m *Monitor) RoomForMoves() (_ shard.MoveLimits, restPerByte float64) {
	least, stale := m.leastRoom()
	sizes := &m.options
	r := shard.MoveLimits{Stages: least.stages, Largest: least.work / m.others.copiesOfAMove()}
	if least.short {
		r.BatchBytes = int(max(1, sizes.Reserve/batchShare))
	}
	if stale {
		restPerByte = float64(sizes.Tick) / float64(sizes.Reserve/paceShare)
	}
	return r, restPerByte
}

// DiskShort reports whether this node has less disk free than the limit, or than the default limit if that is lower.
func (m *Monitor) DiskShort() bool { return m.short.Load() }

// MoveStep is the most bytes that the mover should submit between two calls of RoomForMoves.
func (m *Monitor) MoveStep() int64 { return min(1<<20, m.options.Reserve/stepShare) }
