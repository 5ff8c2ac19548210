package cli

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// limitHeap has Go's garbage collector keep the process under the memory watermark, until ctx ends. By default it lets
// the heap double, and so garbage would raise the alarm. A lower GOMEMLIMIT still holds. This is for the command only:
// a program that embeds a broker owns its collector.
func limitHeap(ctx context.Context, watermark func() int64) {
	given := debug.SetMemoryLimit(-1)
	defer debug.SetMemoryLimit(given)
	live, ticks := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, time.Tick(time.Second)
	for current := given; ; {
		metrics.Read(live)
		// Setting it stops the world.
		if limit := min(given, memoryLimit(watermark(), int64(live[0].Value.Uint64()))); max(limit-current, current-limit) > limit/20 {
			debug.SetMemoryLimit(limit)
			current = limit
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

// collectSooner lets the heap grow by a third between collections, and not double, from when a node is crowded until
// ctx ends. Its heap is then mostly what its many queues keep, and messages make little garbage. A GOGC still holds.
func collectSooner(ctx context.Context, crowded <-chan struct{}) {
	select {
	case <-crowded:
	case <-ctx.Done():
		return
	}
	if os.Getenv("GOGC") == "" {
		defer debug.SetGCPercent(debug.SetGCPercent(33))
		<-ctx.Done()
	}
}
