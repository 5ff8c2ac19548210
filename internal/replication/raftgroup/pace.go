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
	// maxResident is the weight of applied entries that a group keeps in memory.
	maxResident = maxLag * 3 / 2
	// silence is how long it takes for a follower to count as away.
	silence = electionTicks * tickEvery
)

// A follower is what a leader knows of another replica, beyond Raft's Progress.
type follower struct {
	heard time.Time
	// least is the smallest lag that it has had since it was last away, plus one. One that comes back
	// far behind is only kept from losing ground.
	least int64
	// abandoned says that it has been away for more than is retained, and will need a snapshot.
	abandoned bool
	invited   time.Time // to fetch one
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

func (f *follower) present() bool { return time.Since(f.heard) < silence }

// eachFollower is for a leader.
func (g *group) eachFollower(visit func(ID, *follower, *tracker.Progress)) {
	g.node.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
		if ID(id) != g.Self {
			visit(ID(id), g.follower(ID(id)), &progress)
		}
	})
}

func (g *group) lag(progress *tracker.Progress) int64 { return g.weight(progress.Match, g.last()) }

func (g *group) outrunsFollower() (outruns bool) {
	g.eachFollower(func(_ ID, f *follower, progress *tracker.Progress) {
		lag := g.lag(progress) + 1
		switch {
		case !f.present() || progress.State != tracker.StateReplicate:
			f.least = 0
		case f.least == 0 || lag < f.least:
			f.least = lag
		case lag > f.least+maxLag:
			outruns = true
		}
	})
	return outruns
}

// retain drops the entries that no replica needs, or that have been kept for one for too long.
// Followers keep what their leader does, since any of them may be the next.
func (h *Host) retain(g *group) {
	room := h.cluster.Headroom()
	total, resident := h.retention(room)
	applied, needed := g.applied.Index, h.offers.oldest(g)
	if g.leading {
		g.floor = applied
		g.eachFollower(func(id ID, f *follower, progress *tracker.Progress) {
			switch lag := g.weight(progress.Match, applied); {
			case f.present() && progress.State == tracker.StateReplicate:
				f.abandoned, needed = false, min(needed, progress.Match)
			case !f.abandoned && !f.present() && lag > total:
				f.abandoned = true
				h.options.Logger.Info("no longer keeping entries for a replica that is away: it will copy the shard",
					"shard", g.Shard, "node", id.Node(), "short_of_memory_or_disk", room.Short)
			case lag > h.cluster.Retain:
				f.abandoned = true
			}
			if !f.abandoned {
				g.floor = min(g.floor, progress.Match)
			}
		})
		g.floor = min(g.floor, needed)
	}
	upTo := min(g.floor, applied)
	if most := 2 * total; g.weight(upTo, applied) > most {
		upTo = g.within(applied, most)
	}
	g.forget(min(upTo, needed))
	// What a follower is about to be sent had better not go by way of the disk.
	wanted := min(g.weight(min(needed, applied), applied), maxResident, h.cluster.Retain/2)
	g.lighten(applied, max(resident, wanted))
}
