// Package clock has the wall clock, by which messages are stamped, fall due and expire, and the ways to wait for a time.
// The wall clock can be set, unlike the monotonic one in a [time.Time], by which timeouts and leases run. Tests set it here.
//
// It is safe for concurrent use.
package clock

import (
	"context"
	"sync/atomic"
	"time"
)

var shift atomic.Int64 // in milliseconds

// Now is in Unix milliseconds.
func Now() int64 { return Of(time.Now()) }

// Of converts a recent time.Now to the wall clock, which saves reading the time again.
func Of(moment time.Time) int64 { return moment.UnixMilli() + shift.Load() }

// Until is how long it will take the wall clock to reach millis, unless it is set meanwhile.
func Until(millis int64) time.Duration { return time.Until(time.UnixMilli(millis - shift.Load())) }

// Jump sets the wall clock forward or back, for the whole process. It is for tests.
func Jump(by time.Duration) { shift.Add(by.Milliseconds()) }

// Pause waits for length, and returns false if ctx ends first.
func Pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}

// UntilTick is the time to the next multiple of a period that is at least half a period away. Recurring tasks that
// wait for it wake together, which matters because waking costs an idle node more than any of the tasks.
func UntilTick(period time.Duration) time.Duration {
	return period/2 + period - time.Duration(time.Now().Add(period/2).UnixNano())%period
}
