package amqp

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAStallIsKnownUntilAnIntervalAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const interval = 10 * time.Second
		var p pulse
		opened := time.Now()
		for i, step := range []struct {
			wait          time.Duration
			tick, stalled bool
		}{
			{interval / 2, true, false}, {interval / 2, true, false}, {interval / 2, true, false},
			{3 * interval, false, true}, // the reader may learn of the hang-up before the timer fires, or after
			{0, true, true}, {interval / 2, true, true}, {interval / 2, true, false},
		} {
			time.Sleep(step.wait)
			if step.tick {
				p.tick(opened, interval)
			}
			if got := p.stalledLately(opened, interval); got != step.stalled {
				t.Errorf("step %d: stalled is %v", i, got)
			}
		}
	})
}
