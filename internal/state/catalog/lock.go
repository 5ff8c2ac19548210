package catalog

import (
	"sync"
	"sync/atomic"
)

// stripedLock is a readers-writer lock whose readers do not write to the same memory. A reader
// takes any one stripe, and a writer takes them all.
type stripedLock struct {
	stripes [32]struct {
		_ [cacheLine]byte
		sync.RWMutex
	}
	_     [cacheLine]byte
	picks atomic.Uint32
	_     [cacheLine]byte
}

// cacheLine allows for processors that fetch 64-byte lines in pairs.
const cacheLine = 128

// pick hands out the stripes in turn. A busy reader picks once and keeps its stripe.
func (l *stripedLock) pick() *sync.RWMutex {
	return &l.stripes[l.picks.Add(1)%uint32(len(l.stripes))].RWMutex
}

func (l *stripedLock) lockAll() {
	for i := range l.stripes {
		l.stripes[i].Lock()
	}
}

func (l *stripedLock) unlockAll() {
	for i := range l.stripes {
		l.stripes[i].Unlock()
	}
}
