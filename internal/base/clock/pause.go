package clock

import (
	"context"
	"time"
)

// Pause waits for length, and returns false if ctx ends first.
func Pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}
