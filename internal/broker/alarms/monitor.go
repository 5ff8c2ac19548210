package alarms

import (
	"log/slog"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

const (
	// CheckEvery is short enough that the fastest disk cannot eat the free-space limit unseen.
	CheckEvery = 100 * time.Millisecond
	// collectEvery spaces the collections that decide whether memory is really in use.
	collectEvery = time.Second
)

// DefaultDiskFreeLimit is in bytes.
const DefaultDiskFreeLimit = 256 << 20

// LowOnDisk is the reason of a disk alarm.
const LowOnDisk = "low on disk"

// Alarm is a shortage during which publishers must wait. Consumers go on, and so end it.
type Alarm struct {
	Reason  string
	Cleared <-chan struct{} // closed when there is no shortage of any kind
}

// A Monitor watches a node's memory and disk.
type Monitor struct {
	options Options
	others  otherNodes
	pauses  pauses

	current   atomic.Pointer[Alarm]
	memory    atomic.Bool
	watermark atomic.Int64
	spareDisk atomic.Int64 // free bytes above the limit, less those that are about to be written
	reserved  atomic.Int64 // by ReserveDisk, and for a compaction
	diskRoom

	mu        sync.Mutex
	diskLimit int64
	diskFree  int64
	disk      bool
	cleared   chan struct{}
	collected time.Time
	samples   [2]metrics.Sample
}

// Options are those of the broker's that a Monitor needs. Sizes are in bytes.
type Options struct {
	FS      *vfs.Reserve
	DataDir string
	Logger  *slog.Logger
	Budget  *shard.Budget
	// Changed, unless it is nil, is told when this node's alarm for memory or disk is raised or cleared. It must not block.
	Changed func(resource string, raised bool)

	MemoryWatermark, DiskFreeLimit int64
	Reserve                        int64         // the disk that is kept for work which frees disk
	Tick                           time.Duration // the pace of housekeeping
}

// New returns a monitor that has checked nothing yet.
func New(options Options) *Monitor {
	m := &Monitor{
		options: options, others: noOtherNodes{}, diskLimit: options.DiskFreeLimit,
		samples: [2]metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}},
	}
	m.watermark.Store(options.MemoryWatermark)
	return m
}

// Current returns the alarm that is in force, or nil.
func (m *Monitor) Current() *Alarm { return m.current.Load() }

// SetMemoryWatermark changes the threshold of the memory alarm, with effect at once.
func (m *Monitor) SetMemoryWatermark(bytes int64) {
	m.watermark.Store(bytes)
	m.Check()
}

// SetDiskFreeLimit changes the threshold of the disk alarm, with effect at once.
func (m *Monitor) SetDiskFreeLimit(bytes int64) {
	m.mu.Lock()
	m.diskLimit = bytes
	m.mu.Unlock()
	m.Check()
}

// Resources are what the alarms watch, in bytes.
type Resources struct {
	Memory, MemoryWatermark int64
	DiskFree, DiskFreeLimit int64
	MemoryAlarm, DiskAlarm  bool
}

// Resources returns the figures of the last check, which is at most 100 ms old.
func (m *Monitor) Resources() Resources {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Resources{m.memoryInUse(), m.watermark.Load(), m.diskFree, m.diskLimit, m.memory.Load(), m.disk}
}

// MemoryWatermark is the threshold of the memory alarm.
func (m *Monitor) MemoryWatermark() int64 { return m.watermark.Load() }

// MemoryHigh reports whether this node's own memory is above the watermark.
func (m *Monitor) MemoryHigh() bool { return m.memory.Load() }

// Watch checks until stop is closed.
func (m *Monitor) Watch(stop <-chan struct{}) {
	for {
		m.pauses.tick()
		select {
		case <-time.After(clock.UntilTick(CheckEvery)):
			m.Check()
		case <-stop:
			return
		}
	}
}

// Check raises or clears the alarm at once.
func (m *Monitor) Check() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.checkMemoryLocked()
	m.checkDiskLocked()
	var reason string
	switch memory := m.memory.Load(); {
	case memory && m.disk:
		reason = "low on disk & memory"
	case memory:
		reason = "low on memory"
	case m.disk:
		reason = LowOnDisk
	}
	reason = m.others.exchange(reason, m.own)
	switch current := m.current.Load(); {
	case reason == "" && current != nil:
		m.current.Store(nil)
		close(m.cleared)
	case reason != "" && current == nil:
		m.cleared = make(chan struct{})
		fallthrough
	case reason != "" && reason != current.Reason:
		m.current.Store(&Alarm{Reason: reason, Cleared: m.cleared})
	}
}

func (m *Monitor) checkMemoryLocked() {
	used, watermark := m.memoryInUse(), m.watermark.Load()
	if used > watermark && time.Since(m.collected) >= collectEvery {
		// Much of it may be garbage, and with publishers blocked nothing else would collect it.
		debug.FreeOSMemory()
		used, m.collected = m.memoryInUse(), time.Now()
	}
	if high := used > watermark; m.memory.Swap(high) != high {
		m.report("memory", high, "used", used, "watermark", watermark)
	}
}

func (m *Monitor) memoryInUse() int64 {
	metrics.Read(m.samples[:])
	return int64(m.samples[0].Value.Uint64() - m.samples[1].Value.Uint64())
}

func (m *Monitor) checkDiskLocked() {
	free, err := m.options.FS.FreeSpace(m.options.DataDir)
	if err != nil {
		return // a directory that cannot be asked will soon fail a write, which says more
	}
	usable := free - m.options.Budget.Unwritten() - m.reserved.Load()
	spare := usable + m.reserveCountedAsFree() - m.diskLimit
	m.diskFree = free + m.reserveCountedAsFree()
	m.measureRoomLocked(usable)
	m.spareDisk.Store(spare)
	if low := spare < 0; low != m.disk {
		m.disk = low
		m.report("disk", low, "free", m.diskFree, "limit", m.diskLimit)
	}
}

func (m *Monitor) report(resource string, raised bool, figures ...any) {
	if m.options.Changed != nil {
		m.options.Changed(resource, raised)
	}
	if raised {
		m.options.Logger.Warn(resource+" alarm raised: publishers are blocked", figures...)
	} else {
		m.options.Logger.Info(resource+" alarm cleared", figures...)
	}
}
