package alarms

import (
	"sync/atomic"
	"time"
)

const (
	// shortestPause is less than the silence after which the client with the shortest heartbeat hangs up.
	shortestPause = 1500 * time.Millisecond
	// Aftermath is how long it may take to catch up with what clients did while the broker held them up.
	Aftermath = 3 * time.Second
)

// pauses notices, from the gaps in a frequent tick, that the whole process or its machine has stood still.
type pauses struct {
	ticked, resumed atomic.Pointer[time.Time]
}

func (p *pauses) tick() {
	now := time.Now()
	if p.overdue() {
		p.resumed.Store(&now)
	}
	p.ticked.Store(&now)
}

func (p *pauses) overdue() bool {
	ticked := p.ticked.Load()
	return ticked != nil && time.Since(*ticked) >= shortestPause
}

func (p *pauses) lately() bool {
	if p.overdue() { // the caller has woken before the tick
		return true
	}
	resumed := p.resumed.Load()
	return resumed != nil && time.Since(*resumed) < Aftermath
}

// PausedLately reports whether the node has just gone on after standing still.
func (m *Monitor) PausedLately() bool { return m.pauses.lately() }
