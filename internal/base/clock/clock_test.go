package clock

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestRecurringTasksWakeTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // whose clock begins on a whole second
		const ms = time.Millisecond
		began := time.Now()
		for _, c := range [][2]time.Duration{{0, 500 * ms}, {120 * ms, 380 * ms}, {260 * ms, 740 * ms}, {499 * ms, 501 * ms}} {
			time.Sleep(time.Until(began.Add(c[0])))
			if got := UntilTick(500 * ms); got != c[1] {
				t.Errorf("at %v the wait is %v, want %v", c[0], got, c[1])
			}
		}
	})
}
