package clock

import "time"

// UntilTick is the time to the next multiple of a period that is at least half a period away. Recurring tasks that
// wait for it wake together, which matters because waking costs an idle node more than any of the tasks.
func UntilTick(period time.Duration) time.Duration {
	return period/2 + period - time.Duration(time.Now().Add(period/2).UnixNano())%period
}
