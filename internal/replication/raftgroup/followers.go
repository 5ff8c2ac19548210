package raftgroup

import (
	"time"

	"go.etcd.io/raft/v3"
	"go.etcd.io/raft/v3/tracker"
)

const (
	// maxLag is the weight of entries by which a follower that answers may fall behind. Proposals then
	// wait, and so in the end do publishers, although a majority could go faster.
	maxLag = 16 << 20
	// maxInMemory is the weight of applied entries that a group keeps in memory.
	maxInMemory = maxLag * 3 / 2
	// awayAfter is how long a follower must be silent to count as away.
	awayAfter = electionTicks * tickEvery
)

// A follower is what a leader knows of another replica, beyond Raft's Progress.
type follower struct {
	lastHeard  time.Time
	toldCommit uint64 // the commit index of the last append that it was sent
	// minLag is the smallest lag that it has had since it was last away, plus one. maxLag counts from there, so one that
	// comes back far behind is only kept from losing ground.
	minLag int64
	// needsSnapshot says that it is further behind than entries are retained for.
	needsSnapshot    bool
	snapshotNoticeAt time.Time // when it was last told again to fetch one
}

func (g *group) follower(id ID) *follower {
	if g.followers == nil {
		g.followers = map[ID]*follower{}
	}
	if g.followers[id] == nil {
		g.followers[id] = new(follower)
	}
	return g.followers[id]
}

func (f *follower) present() bool { return time.Since(f.lastHeard) < awayAfter }

// eachFollower visits the other members. Only a leader may call it.
func (g *group) eachFollower(visit func(ID, *follower, *tracker.Progress)) {
	g.node.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		if ID(id) != g.Self {
			visit(ID(id), g.follower(ID(id)), &progress)
		}
	})
}

func (g *group) lag(progress *tracker.Progress) int64 { return g.weight(progress.Match, g.last()) }

// outrunsFollower says that proposals must wait for a follower that is present but too far behind.
func (g *group) outrunsFollower() (outruns bool) {
	g.eachFollower(func(_ ID, f *follower, progress *tracker.Progress) {
		lag := g.lag(progress) + 1
		switch {
		case !f.present() || progress.State != tracker.StateReplicate:
			f.minLag = 0
		case f.minLag == 0 || lag < f.minLag:
			f.minLag = lag
		case lag > f.minLag+maxLag:
			outruns = true
		}
	})
	return outruns
}

// retainLocked drops the entries that no replica needs, or that have been kept for one for too long.
// Followers keep what their leader does, since any of them may be the next. It releases Host.mu while it spills.
func (h *Host) retainLocked(g *group) {
	headroom := h.cluster.Headroom()
	total, inMemory := h.retention(headroom)
	applied, needed := g.applied.Index, h.outgoing.oldestNeeded(g)
	if g.leads() {
		g.unneededUpTo = applied
		g.eachFollower(func(id ID, f *follower, progress *tracker.Progress) {
			switch lag := g.weight(progress.Match, applied); {
			case f.present() && progress.State == tracker.StateReplicate:
				f.needsSnapshot, needed = false, min(needed, progress.Match)
				h.outgoing.releaseInstalled(snapshotRequest{g.Shard, id}, progress.Match)
			case !f.needsSnapshot && !f.present() && lag > total:
				f.needsSnapshot = true
				h.options.Logger.Info("no longer keeping entries for a replica that is away: it will copy the shard",
					"shard", g.Shard, "node", id.Node(), "short_of_memory_or_disk", headroom.Short)
			case lag > h.cluster.Retain:
				f.needsSnapshot = true
			}
			if !f.needsSnapshot {
				g.unneededUpTo = min(g.unneededUpTo, progress.Match)
			}
		})
		g.unneededUpTo = min(g.unneededUpTo, needed)
	}
	upTo := min(g.unneededUpTo, applied)
	if most := 2 * total; g.weight(upTo, applied) > most {
		upTo = g.oldestWithin(applied, most)
	}
	g.dropUpTo(min(upTo, needed))
	// Entries that a follower is about to be sent stay in memory even if the headroom is less.
	wanted := min(g.weight(min(needed, applied), applied), maxInMemory, h.cluster.Retain/2)
	g.spill(applied, max(inMemory, wanted), &h.mu)
}
