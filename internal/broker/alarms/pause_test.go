package alarms

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAPauseIsKnownAtOnceAndForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var p pauses
		for i, step := range []struct {
			wait         time.Duration
			tick, paused bool
		}{
			{time.Hour, true, false}, {time.Second, true, false}, {time.Second, false, false},
			{time.Second, false, true}, // a hang-up may be noticed before the next tick, or after
			{0, true, true}, {time.Second, true, true}, {time.Second, true, true}, {time.Second, true, false},
		} {
			time.Sleep(step.wait)
			if step.tick {
				p.tick()
			}
			if got := p.lately(); got != step.paused {
				t.Errorf("step %d: paused is %v", i, got)
			}
		}
	})
}
