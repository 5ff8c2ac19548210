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

// paceCollector sets how far the heap may grow between collections, until ctx ends. A GOGC holds instead.
func paceCollector(ctx context.Context, crowded <-chan struct{}) {
	if os.Getenv("GOGC") != "" {
		return
	}
	defer debug.SetGCPercent(usualGrowth)
	samples, ticks := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}, time.Tick(time.Second)
	var allocated uint64
	for current, isCrowded := usualGrowth, false; ; {
		select {
		case <-ticks:
		case <-crowded:
			isCrowded, crowded = true, nil
		case <-ctx.Done():
			return
		}
		metrics.Read(samples)
		before := allocated
		allocated = samples[1].Value.Uint64()
		if percent := heapGrowth(samples[0].Value.Uint64(), allocated-before, isCrowded); percent != current {
			debug.SetGCPercent(percent)
			current = percent
		}
	}
}

const usualGrowth = 100

// heapGrowth is a percentage of the live heap. The heap of a crowded node is mostly what its many queues keep, and messages make
// little garbage. Replicated and large messages make much, beside a heap that is small, which would be collected dozens of
// times a second.
func heapGrowth(live, allocatedInASecond uint64, crowded bool) int {
	const flood, room, most = 64 << 20, 64 << 20, 800
	switch {
	case crowded:
		return usualGrowth / 3
	case allocatedInASecond < flood:
		return usualGrowth
	}
	return min(max(int(room/max(live, 1))*100, usualGrowth), most)
}
