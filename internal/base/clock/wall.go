// Package clock has the wall clock, by which messages are stamped, fall due and expire, and the ways to wait for a time.
// The wall clock can be set, unlike the monotonic one in a [time.Time], by which timeouts and leases run. Tests set it here.
//
// It is safe for concurrent use.
package clock

import (
	"sync/atomic"
	"time"
)

var shift atomic.Int64 // in milliseconds

// Now is in Unix milliseconds.
func Now() int64 { return Of(time.Now()) }

// Of is what the clock shows at a moment that has just been read.
func Of(moment time.Time) int64 { return moment.UnixMilli() + shift.Load() }

// Until is how long it takes to show a time, unless it is set meanwhile.
func Until(millis int64) time.Duration { return time.Until(time.UnixMilli(millis - shift.Load())) }

// Jump sets it forward or back, for the whole process. It is for tests.
func Jump(by time.Duration) { shift.Add(by.Milliseconds()) }
