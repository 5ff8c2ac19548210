package clock

import (
	"context"
	"time"
)

// Pause waits for so long, and says whether ctx outlasted that.
func Pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}
