package peernet

import (
	"container/list"
	"net"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/listener"
)

const (
	// maxHandshakes bounds what strangers can make a node hold.
	maxHandshakes = 256
	// crowdedTimeout is what a handshake may take while others wait. It is well within dialTimeout, so
	// that strangers who stall keep no node out.
	crowdedTimeout = 200 * time.Millisecond
)

// A lobby has the accepted connections whose handshakes are not over.
type lobby struct {
	seats chan struct{}

	mu      sync.Mutex
	callers list.List // the oldest first
}

type caller struct {
	net.Conn
	came time.Time
}

func newLobby() *lobby {
	return &lobby{seats: make(chan struct{}, min(maxHandshakes, listener.Descriptors()/8))}
}

// enter waits for a seat. Only one goroutine calls it.
func (l *lobby) enter(conn net.Conn) (leave func()) {
	select {
	case l.seats <- struct{}{}:
	case <-time.After(l.grace()):
		l.turnOutOldest()
		l.seats <- struct{}{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	seat := l.callers.PushBack(caller{conn, time.Now()})
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.callers.Remove(seat)
		<-l.seats
	}
}

// grace is how long the oldest may yet stay if somebody needs its seat.
func (l *lobby) grace() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if oldest := l.callers.Front(); oldest != nil {
		return crowdedTimeout - time.Since(oldest.Value.(caller).came)
	}
	return crowdedTimeout
}

func (l *lobby) turnOutOldest() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.callers.Len() == cap(l.seats) {
		l.callers.Front().Value.(caller).Close()
	}
}
