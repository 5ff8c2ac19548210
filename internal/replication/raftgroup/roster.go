package raftgroup

import (
	"context"
	"slices"

	"go.etcd.io/raft/v3/tracker"

	"github.com/usagi-mq/usagi/internal/base/clock"
)

// foundingTicks is how long a new group's first founder has the election to itself, in effect.
const foundingTicks = 2 * electionTicks

// Add starts a replica that has just been prepared.
func (h *Host) Add(described Group) error {
	g, err := h.restore(described, true)
	if err != nil {
		return err
	}
	if len(g.Founders) > 1 && g.Founders[0] == g.Self {
		g.ambition = foundingTicks
	}
	h.turn.Lock()
	defer h.turn.Unlock()
	if err := g.start(); err != nil {
		return err
	}
	h.groups = append(slices.Clip(h.groups), g)
	h.Wake()
	return nil
}

// Remove stops the node's replica of a shard, for good. Its files are then the caller's to delete.
func (h *Host) Remove(shard uint64) {
	h.turn.Lock()
	g := h.find(shard)
	g.removed = true
	g.resign()
	g.attic.clear()
	h.groups = slices.DeleteFunc(slices.Clone(h.groups), func(other *group) bool { return other == g })
	fetching := g.incoming
	h.turn.Unlock()
	if fetching != nil {
		fetching.cancel()
		<-fetching.over
	}
	h.files.Lock() // a checkpoint may still have it
	defer h.files.Unlock()
	h.offers.withdraw(g)
}

// StandAlone makes the node's replica of a shard its only member, and returns once that leads. The others
// must be gone for good. It lasts from the next checkpoint on.
func (h *Host) StandAlone(ctx context.Context, shard uint64) (err error) {
	for done := false; err == nil; err = ctx.Err() {
		h.turn.Lock()
		g := h.find(shard)
		if !done && !g.hasReady && g.incoming == nil { // not in the midst of a pass
			g.resign()
			g.standAlone()
			done, err = true, g.start()
			h.Wake()
		}
		leads := done && g.leading
		h.turn.Unlock()
		if leads || err != nil {
			break
		}
		clock.Pause(ctx, laziness)
	}
	return err
}

// Status is a replica's view of its group.
type Status struct {
	Shard        uint64
	Self, Leader ID // the latter is zero if it knows of none
	// Leading says that it leads, and is past its election.
	Leading       bool
	Term, Applied uint64
	Last          Position // of its last entry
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
	h.turn.Lock()
	defer h.turn.Unlock()
	for _, g := range h.groups {
		s := Status{
			Shard: g.Shard, Self: g.Self, Leader: g.known.leader, Leading: g.stillLeads(),
			Term: g.hard.term, Applied: g.applied.Index, Members: g.members(),
		}
		s.Last.Index = g.last()
		s.Last.Term, _ = g.Term(g.last()) // which it has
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
