package raftgroup

import (
	"context"
	"slices"

	"go.etcd.io/raft/v3/tracker"

	"github.com/usagi-mq/usagi/internal/base/clock"
)

// foundingTicks is how long a new group's first founder keeps standing for election, without waiting for a timeout.
const foundingTicks = 2 * electionTicks

// Add starts a replica whose manifest [Host.Prepare] has just written.
func (h *Host) Add(described Group) error {
	g, err := h.restore(described, true)
	if err != nil {
		return err
	}
	if len(g.Founders) > 1 && g.Founders[0] == g.Self {
		g.campaignTicks = foundingTicks
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := g.start(); err != nil {
		return err
	}
	h.groups = append(slices.Clip(h.groups), g)
	h.startGroupLocked(g)
	return nil
}

// Remove stops the node's replica of a shard, for good. Its files are then the caller's to delete.
func (h *Host) Remove(shard uint64) {
	g := h.find(shard)
	var fetching *incomingSnapshot
	h.withMachine(g, func() {
		g.removed, fetching = true, g.incoming
		g.stepDown()
		g.spilled.clear()
		h.groups = slices.DeleteFunc(slices.Clone(h.groups), func(other *group) bool { return other == g })
		h.progress.Broadcast()
	})
	g.wakeApplier()
	if fetching != nil {
		fetching.cancel()
		<-fetching.done
	}
	h.filesMu.Lock() // a checkpoint may still be writing its manifest
	defer h.filesMu.Unlock()
	h.outgoing.releaseGroup(g)
}

// StandAlone makes the node's replica of a shard its only member, and returns once that leads. The others
// must be gone for good. It lasts from the next checkpoint on.
func (h *Host) StandAlone(ctx context.Context, shard uint64) (err error) {
	g := h.find(shard)
	for done := false; err == nil; err = ctx.Err() {
		var leads bool
		h.withMachine(g, func() {
			if !done && g.idle() && g.incoming == nil {
				g.stepDown()
				g.standAlone()
				done, err = true, g.start()
				if err == nil {
					h.advanceLocked(g)
				}
			}
			leads = done && g.leading
		})
		if leads || err != nil {
			break
		}
		clock.Pause(ctx, lazyDelay)
	}
	return err
}

// Status is a replica's view of its group.
type Status struct {
	Shard        uint64
	Self, Leader ID // the latter is zero if it knows of none
	// Leading says that its machine has been told to Lead.
	Leading       bool
	Term, Applied uint64
	Last          EntryID // of its last entry
	Members
	// Followers are known only to a leader.
	Followers []Follower
	// Fetched and Fetching are the bytes of a snapshot that it has so far, and in all.
	Fetched, Fetching int64
}

// Follower is a leader's view of another replica.
type Follower struct {
	ID              ID
	Present, InStep bool
	// Behind is the number of committed entries that it is not known to have.
	Behind uint64
}

// Statuses describes the node's replicas.
func (h *Host) Statuses() (statuses []Status) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, g := range h.groups {
		s := Status{
			Shard: g.Shard, Self: g.Self, Leader: g.announced.leader, Leading: g.leads(),
			Term: g.hard.term, Applied: g.applied.Index, Members: g.members(),
		}
		s.Last.Index = g.last()
		s.Last.Term, _ = g.Term(g.last()) // which cannot fail for the last index
		if in := g.incoming; in != nil {
			s.Fetched, s.Fetching = in.fetched.Load(), in.total.Load()
		}
		if s.Leading {
			inStep := g.inStep()
			g.eachFollower(func(id ID, f *follower, progress *tracker.Progress) {
				s.Followers = append(s.Followers, Follower{id, f.present(), slices.Contains(inStep, id), s.Applied - min(progress.Match, s.Applied)})
			})
		}
		statuses = append(statuses, s)
	}
	return statuses
}
