package raftgroup

import "sync/atomic"

// Heartbeats and their responses wait for no disk, so by themselves they would hide a replica that does no work. A replica is
//
//   - stalled when one sync or one run of entries has taken it stalledTicks. It says so in its responses, and its leader
//     soon counts it as away, and goes on without it;
//   - stuck when that has lasted for stuckTicks, or its disk is full. It then sends nothing, so another takes any lead that it has.
const (
	stalledTicks = 2
	stuckTicks   = 50
)

// A stopwatch counts the ticks for which some work has been under way. Unlike a clock it stands still while the process does.
type stopwatch struct{ ticks atomic.Int32 } // one more than that; zero when there is no work

func (s *stopwatch) begin() { s.ticks.Store(1) }
func (s *stopwatch) end()   { s.ticks.Store(0) }

func (s *stopwatch) tick() {
	if ticks := s.ticks.Load(); ticks > 0 {
		s.ticks.CompareAndSwap(ticks, ticks+1)
	}
}

func (h *Host) waited(g *group, ticks int32) bool {
	return h.full.Load() || max(h.syncing.ticks.Load(), g.applying.ticks.Load()) > ticks
}

func (h *Host) stalled(g *group) bool { return h.waited(g, stalledTicks) }
func (h *Host) stuck(g *group) bool   { return h.waited(g, stuckTicks) }

func (h *Host) logIfNewlyStuck(g *group) {
	if syncing := h.syncing.ticks.Load(); max(syncing, g.applying.ticks.Load()) == stuckTicks+1 {
		h.options.Logger.Warn("a replica is stuck, and leaves its shard to the others", "shard", g.Shard,
			"for", stuckTicks*tickEvery, "in_sync", syncing > stuckTicks)
	}
}
