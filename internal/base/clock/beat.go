// Package clock puts a node's recurring chores on one grid of time. While it is idle, waking up costs it
// more than any of them, so those that fall due together should share that.
package clock

import "time"

// UntilTick is the time to the next multiple of a period that is at least half a period away.
func UntilTick(period time.Duration) time.Duration {
	return period/2 + period - time.Duration(time.Now().Add(period/2).UnixNano())%period
}
