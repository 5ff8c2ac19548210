package shard

import (
	"sync"
	"sync/atomic"

	"github.com/usagi-mq/usagi/internal/base/notify"
)

// Budget bounds the memory that a node's messages take, over all its shards, by making
// publishers wait for the disk.
type Budget struct {
	flushAt     int64
	dirty       gauge         // in queues, and in no pack
	uncommitted gauge         // on their way to the log
	packed      atomic.Int64  // the bytes of the packs written since the start, less those removed
	cleaning    atomic.Bool   // some shard's cleaner is in a pass
	crowded     chan struct{} // see unsorted.go
	crowding    sync.Once
	pressure    chan struct{}
}

// NewBudget returns a budget that asks for a flush at flushAt dirty bytes. Publishers may add as much again while the
// flush runs, and may have half as much waiting for the log.
func NewBudget(flushAt int64) *Budget {
	b := &Budget{flushAt: flushAt, crowded: make(chan struct{}), pressure: make(chan struct{}, 1)}
	b.dirty.limit, b.uncommitted.limit = 2*flushAt, flushAt/2
	return b
}

// Pressure is signalled when a flush may have fallen due.
func (b *Budget) Pressure() <-chan struct{} { return b.pressure }

// FlushIsDue says that there are enough dirty bytes for a pack.
func (b *Budget) FlushIsDue() bool { return b.dirty.used.Load() >= b.flushAt }

// Exhausted says that publishers must wait for a flush.
func (b *Budget) Exhausted() bool { return b.dirty.full() }

// OverdrawnBy says that the budget is exhausted, and that a shard with so many dirty bytes is part of the cause.
func (b *Budget) OverdrawnBy(dirty int) bool { return b.Exhausted() && int64(dirty) >= b.flushAt/16 }

// Unwritten is the disk space that the messages in memory will yet take, in the log and in packs.
func (b *Budget) Unwritten() int64 { return b.dirty.used.Load() + 2*b.uncommitted.used.Load() }

// Growth is the bytes by which the node's messages, in packs or on their way there, have grown since it started.
func (b *Budget) Growth() int64 { return b.packed.Load() + b.dirty.used.Load() }

// Wait holds a publisher back until there is room. It returns false if cancel was closed first.
func (b *Budget) Wait(cancel <-chan struct{}) bool {
	return b.uncommitted.wait(cancel) && b.dirty.wait(cancel)
}

func (b *Budget) addDirty(bytes int) {
	b.dirty.add(bytes)
	if bytes > 0 && b.FlushIsDue() {
		notify.Signal(b.pressure)
	}
}

// A gauge is a count that may exceed its limit, and that one can wait on until it falls back. Unlike a semaphore it
// never blocks in add, whose caller holds a shard's lock.
type gauge struct {
	limit int64
	used  atomic.Int64

	mu   sync.Mutex
	room notify.Event // used falls within limit
}

func (g *gauge) full() bool { return g.used.Load() > g.limit }

func (g *gauge) add(n int) {
	if now := g.used.Add(int64(n)); now <= g.limit && now-int64(n) > g.limit {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.room.Broadcast()
	}
}

func (g *gauge) wait(cancel <-chan struct{}) bool {
	if !g.full() {
		return true
	}
	g.mu.Lock()
	if !g.full() {
		g.mu.Unlock()
		return true
	}
	room := g.room.Next()
	g.mu.Unlock()
	select {
	case <-room:
		return true
	case <-cancel:
		return false
	}
}
