package catalog

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// stripedLock is a readers-writer lock whose readers do not write to the same memory. A reader
// takes any one stripe, and a writer takes them all.
type stripedLock struct {
	stripes []stripe
	_       [cacheLine]byte
	picks   atomic.Uint32
	_       [cacheLine]byte
}

type stripe struct {
	_ [cacheLine]byte
	sync.RWMutex
}

// newStripes returns enough that the readers which run at one time seldom share one, but no more, since each costs every writer.
func newStripes() []stripe { return make([]stripe, min(4*runtime.GOMAXPROCS(0), 32)) }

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
