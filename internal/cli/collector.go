package cli

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// restrainGarbage has Go's collector keep the process under the memory watermark, until ctx ends. Left alone, it
// lets the heap double, and so garbage would raise the alarm. A lower GOMEMLIMIT, or any other GOGC, still holds. This is for the
// command only: a program that embeds a broker owns its collector.
func restrainGarbage(ctx context.Context, watermark func() int64) {
	given := debug.SetMemoryLimit(-1)
	defer debug.SetMemoryLimit(given)
	givenPercent := debug.SetGCPercent(defaultPercent)
	debug.SetGCPercent(givenPercent)
	defer debug.SetGCPercent(givenPercent)
	live, ticks := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, time.Tick(time.Second)
	for current, currentPercent := given, givenPercent; ; {
		metrics.Read(live)
		// Setting either stops the world.
		if limit := min(given, memoryLimit(watermark(), int64(live[0].Value.Uint64()))); max(limit-current, current-limit) > limit/20 {
			debug.SetMemoryLimit(limit)
			current = limit
		}
		if percent := garbagePercent(int64(live[0].Value.Uint64())); givenPercent == defaultPercent && percent != currentPercent {
			debug.SetGCPercent(percent)
			currentPercent = percent
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}

// memoryLimit stays well above what is really in use, or the collector would never rest.
func memoryLimit(watermark, live int64) int64 {
	return max(watermark/10*9, live+live/2+32<<20)
}

const defaultPercent = 100

// garbagePercent lets a small heap double, and a large one grow by half. A heap is large with many queues or
// connections, which last, and messages make little garbage.
func garbagePercent(live int64) int {
	const allowance, step = 56 << 20, 10
	return int(min(max(100*allowance/max(live, 1)/step*step, 50), defaultPercent))
}
