package broker

import (
	"log/slog"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

const (
	// checkEvery is short enough that the fastest disk cannot eat the free-space limit unseen.
	checkEvery = 100 * time.Millisecond
	// collectEvery spaces the collections that decide whether memory is really in use.
	collectEvery = time.Second
)

// LowOnDisk is the reason of a disk alarm.
const LowOnDisk = "low on disk"

// Alarm is a shortage during which publishers must wait. Consumers go on, and so end it.
type Alarm struct {
	Reason  string
	Cleared <-chan struct{} // closed when there is no shortage of any kind
}

// Alarm returns the alarm that is in force, or nil.
func (b *Broker) Alarm() *Alarm { return b.alarms.current.Load() }

// SetMemoryWatermark changes the threshold of the memory alarm, with effect at once.
func (b *Broker) SetMemoryWatermark(bytes int64) {
	b.alarms.watermark.Store(bytes)
	b.alarms.check()
}

// SetDiskFreeLimit changes the threshold of the disk alarm, with effect at once.
func (b *Broker) SetDiskFreeLimit(bytes int64) {
	b.alarms.mu.Lock()
	b.alarms.diskLimit = bytes
	b.alarms.mu.Unlock()
	b.alarms.check()
}

// Resources are what the alarms watch, in bytes.
type Resources struct {
	Memory, MemoryWatermark int64
	DiskFree, DiskFreeLimit int64
	MemoryAlarm, DiskAlarm  bool
}

// Resources gives the figures of the last check, which is at most 100 ms old.
func (b *Broker) Resources() Resources {
	a := b.alarms
	a.mu.Lock()
	defer a.mu.Unlock()
	return Resources{a.memoryInUse(), a.watermark.Load(), a.diskFree, a.diskLimit, a.memory.Load(), a.disk}
}

type alarms struct {
	pauses pauses

	fs      *vfs.Reserve
	sizes   Sizes
	dir     string
	logger  *slog.Logger
	budget  *shard.Budget
	cluster *membership.Node // nil outside one

	current   atomic.Pointer[Alarm]
	memory    atomic.Bool
	watermark atomic.Int64
	spareDisk atomic.Int64 // free bytes above the limit, less those that are spoken for
	promised  atomic.Int64 // by ReserveDisk
	diskRoom

	mu        sync.Mutex
	diskLimit int64
	diskFree  int64
	disk      bool
	reported  string // to the cluster
	cleared   chan struct{}
	collected time.Time
	samples   [2]metrics.Sample
}

func newAlarms(options Options, budget *shard.Budget, files *vfs.Reserve) *alarms {
	a := &alarms{
		fs: files, sizes: options.Sizes, dir: options.DataDir, logger: options.Logger, budget: budget, diskLimit: options.DiskFreeLimit,
		samples: [2]metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}},
	}
	a.watermark.Store(options.MemoryWatermark)
	return a
}

func (a *alarms) watch(stop <-chan struct{}) {
	for {
		a.pauses.tick()
		select {
		case <-time.After(clock.UntilTick(checkEvery)):
			a.check()
		case <-stop:
			return
		}
	}
}

func (a *alarms) check() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.checkMemory()
	a.checkDisk()
	var reason string
	switch memory := a.memory.Load(); {
	case memory && a.disk:
		reason = "low on disk & memory"
	case memory:
		reason = "low on memory"
	case a.disk:
		reason = LowOnDisk
	}
	if a.cluster != nil {
		reason = a.checkCluster(reason)
	}
	switch current := a.current.Load(); {
	case reason == "" && current != nil:
		a.current.Store(nil)
		close(a.cleared)
	case reason != "" && current == nil:
		a.cleared = make(chan struct{})
		fallthrough
	case reason != "" && reason != current.Reason:
		a.current.Store(&Alarm{Reason: reason, Cleared: a.cleared})
	}
}

// checkCluster tells the other nodes of this one's shortage, and adds their reasons to its own.
func (a *alarms) checkCluster(own string) (reason string) {
	a.announceRoom()
	if own != a.reported {
		a.reported = own
		a.cluster.SetAlarm(own)
	}
	if theirs, node := a.cluster.Alarm(); own == "" && theirs != "" {
		return theirs + " at " + node
	}
	return own
}

func (a *alarms) checkMemory() {
	used, watermark := a.memoryInUse(), a.watermark.Load()
	if used > watermark && time.Since(a.collected) >= collectEvery {
		// Much of it may be garbage, and with publishers blocked nothing else would collect it.
		debug.FreeOSMemory()
		used, a.collected = a.memoryInUse(), time.Now()
	}
	if high := used > watermark; a.memory.Swap(high) != high {
		a.report("memory", high, "used", used, "watermark", watermark)
	}
}

func (a *alarms) memoryInUse() int64 {
	metrics.Read(a.samples[:])
	return int64(a.samples[0].Value.Uint64() - a.samples[1].Value.Uint64())
}

func (a *alarms) checkDisk() {
	free, err := a.fs.FreeSpace(a.dir)
	if err != nil {
		return // a directory that cannot be asked will soon fail a write, which says more
	}
	usable := free - a.budget.Unwritten() - a.promised.Load()
	spare := usable + a.lent() - a.diskLimit
	a.diskFree = free + a.lent()
	a.measureRoom(usable)
	a.spareDisk.Store(spare)
	if low := spare < 0; low != a.disk {
		a.disk = low
		a.report("disk", low, "free", a.diskFree, "limit", a.diskLimit)
	}
}

func (a *alarms) report(resource string, raised bool, figures ...any) {
	if raised {
		a.logger.Warn(resource+" alarm raised: publishers are blocked", figures...)
	} else {
		a.logger.Info(resource+" alarm cleared", figures...)
	}
}
