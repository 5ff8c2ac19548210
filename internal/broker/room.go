package broker

import (
	"fmt"
	"math/bits"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// This file says how much disk is left for what the broker does by itself.
//
// A disk alarm stops publishers outright, but it cannot stop the courier: the disk may be full of messages that
// no consumer can have until they are moved. So on a short disk the courier gets an allowance, by which the node's
// messages may grow, and whatever consumers free is its to use again. As that runs out, the moves that are furthest
// from a consumer stop first. Nothing that can wait takes the last of the reserve, which is for checkpoints and acks.

// The shares of the reserve's size, by what they divide it.
const (
	// allowanceShare is for dead letters. Held messages may use as much again.
	allowanceShare = 4
	// untouchedShare is left alone by all work that can wait.
	untouchedShare = 8
	// stepShare is the most that the courier submits between two looks at the disk.
	stepShare = 64
	// collectionShare is what it collects at once from a short disk. Dead letters are several times that.
	collectionShare = 512
	// paceShare is what it moves in a tick while its figures may be out of date.
	paceShare = 16
)

const (
	// roomFact is how a node tells the others of its room, since what they do takes its disk too.
	roomFact = "disk.room"
	// replicaShare divides the watermark, for each shard's entries that are kept for an absent replica.
	replicaShare = 16
)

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

// diskRoom is the part of the alarms that measures the room.
type diskRoom struct {
	short    atomic.Bool
	snapshot atomic.Int64 // the bytes that one may take

	// These are guarded by the alarms' mutex.
	own        room
	announced  string
	manifest   int64 // the bytes that a checkpoint may need for one
	shortSince time.Time
	baseline   int64 // the budget's Growth at which the allowance begins
	afforded   bool  // the disk has had room for the reserve on top of the limit
}

// lent is what counts as free although it is in reserve. A disk that is too small for both the limit and the
// reserve would otherwise never be rid of its alarm.
func (a *alarms) lent() int64 {
	if a.afforded {
		return 0
	}
	return min(a.fs.Held(), a.diskLimit)
}

// measureRoom is given the free bytes that are not spoken for. It needs the alarms' mutex.
func (a *alarms) measureRoom(usable int64) {
	reserve := a.sizes.Reserve
	free := usable + a.lent()
	r := room{short: free < min(a.diskLimit, defaultDiskFreeLimit), stages: shard.Stages, spare: free - a.diskLimit}
	last := usable + a.fs.Held() - reserve/untouchedShare - a.manifest
	r.work = max(last, r.spare)

	if !r.short || !a.own.short {
		a.shortSince = time.Now()
	}
	if !r.short || a.settling() {
		a.baseline = a.budget.Growth()
	}
	if r.short {
		allowance := reserve / allowanceShare
		left := 2*allowance - (a.budget.Growth() - a.baseline)
		r.stages = min(stagesIn(left, allowance/(shard.Stages-1)), stagesIn(last, reserve/stepShare))
	}
	a.own = r
	a.short.Store(r.short)
	a.snapshot.Store(max(usable, min(last, reserve/allowanceShare)))
}

// settling says that publishers may still be landing what they sent before the disk ran short. That is not to be
// charged to the courier, who might then never get to move it.
func (a *alarms) settling() bool { return a.own.short && time.Since(a.shortSince) < a.sizes.Tick }

func stagesIn(bytes, each int64) int {
	if bytes <= 0 {
		return 0
	}
	return int(min(1+bytes/max(each, 1), shard.Stages))
}

// keepReserve makes the reserve whole, or on a disk that has never had room for it takes a part.
func (a *alarms) keepReserve(manifest int64) error {
	a.mu.Lock()
	a.manifest = manifest
	size, held := a.sizes.Reserve+manifest, a.fs.Held()
	a.checkDisk()
	a.afforded = a.afforded || a.own.spare-a.lent() >= size-held
	if !a.afforded && !a.disk {
		size = min(size, (a.diskFree-a.lent()+held)/2)
	}
	a.mu.Unlock()
	return a.fs.Keep(size)
}

// announceRoom needs the alarms' mutex.
func (a *alarms) announceRoom() {
	if fact := fmt.Sprintln(a.own.short, a.own.stages, coarse(a.own.spare), coarse(a.own.work)); fact != a.announced {
		a.announced = fact
		a.cluster.Announce(roomFact, fact)
	}
}

// coarse rounds down to three bits, so that the figure is seldom news.
func coarse(bytes int64) int64 {
	dropped := max(0, bits.Len64(uint64(max(0, bytes)))-3)
	return max(0, bytes) >> dropped << dropped
}

// leastRoom gives that of the nodes that are up. stale says that it may not be the whole truth.
func (a *alarms) leastRoom() (least room, stale bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.spareDisk.Load() < 0 {
		a.checkDisk()
	}
	least, stale = a.own, a.settling()
	if a.cluster == nil {
		return least, stale
	}
	for id, seen := range a.cluster.View() {
		var theirs room
		_, unknown := fmt.Sscan(seen.Facts[roomFact], &theirs.short, &theirs.stages, &theirs.spare, &theirs.work)
		if unknown == nil && id != a.cluster.ID() && seen.Up() {
			least, stale = least.least(theirs), stale || theirs.short
		}
	}
	return least, stale
}

// compact gives a shard's compaction what room this node's disk has. On a short one the courier has none meanwhile.
func (a *alarms) compact(s *shard.Shard) (worked bool, err error) {
	a.mu.Lock()
	a.checkDisk()
	r := a.own
	a.mu.Unlock()
	if r.short && r.work > 0 {
		a.promised.Add(r.work)
		defer a.promised.Add(-r.work)
	}
	return s.Compact(r.work)
}

// roomForCopies is for the queues that move between shards.
func (a *alarms) roomForCopies() (spare, work int64) {
	least, _ := a.leastRoom()
	return least.spare, least.work
}

// replicaRoom gives absent replicas up a little before the disk alarm, so that they never raise it.
func (a *alarms) replicaRoom() raftgroup.Headroom {
	return raftgroup.Headroom{
		Memory: a.watermark.Load() / replicaShare,
		Short:  a.memory.Load() || a.spareDisk.Load() < 2*a.sizes.Reserve,
		Disk:   a.snapshot.Load(),
	}
}

// roomForMoves is what the courier may collect, and how long it is to rest for each byte that it then submits.
func (b *Broker) roomForMoves() (_ shard.MoveLimits, restPerByte float64) {
	least, stale := b.alarms.leastRoom()
	sizes := &b.options.Sizes
	r := shard.MoveLimits{Stages: least.stages, Largest: least.work / 2} // in the log and in a pack
	if b.cluster != nil {
		r.Largest /= 2 // and so again in an outbox
	}
	if least.short {
		r.BatchBytes = int(max(1, sizes.Reserve/collectionShare))
	}
	if stale {
		restPerByte = float64(sizes.Tick) / float64(sizes.Reserve/paceShare)
	}
	return r, restPerByte
}
