package peernet

import (
	"container/list"
	"net"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/listener"
)

const (
	// maxHandshakes bounds the connections that can be held by peers who have not shown the secret.
	maxHandshakes = 256
	// crowdedTimeout is how long a handshake may take while others wait. It is well within dialTimeout, so that peers who
	// stall keep no node out.
	crowdedTimeout = 200 * time.Millisecond
)

// A handshakeLimiter bounds the accepted connections whose handshakes are not over.
type handshakeLimiter struct {
	slots chan struct{}

	mu      sync.Mutex
	pending list.List // the oldest first
}

type pendingConn struct {
	net.Conn
	accepted time.Time
}

func newHandshakeLimiter() *handshakeLimiter {
	return &handshakeLimiter{slots: make(chan struct{}, min(maxHandshakes, listener.Descriptors()/8))}
}

// acquire waits for a slot, and closes the oldest connection if that takes too long. Only one goroutine calls it.
func (l *handshakeLimiter) acquire(conn net.Conn) (release func()) {
	select {
	case l.slots <- struct{}{}:
	case <-time.After(l.grace()):
		l.closeOldest()
		l.slots <- struct{}{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	element := l.pending.PushBack(pendingConn{conn, time.Now()})
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.pending.Remove(element)
		<-l.slots
	}
}

// grace is how long the oldest connection may yet keep its slot while another waits.
func (l *handshakeLimiter) grace() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if oldest := l.pending.Front(); oldest != nil {
		return crowdedTimeout - time.Since(oldest.Value.(pendingConn).accepted)
	}
	return crowdedTimeout
}

func (l *handshakeLimiter) closeOldest() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.pending.Len() == cap(l.slots) {
		l.pending.Front().Value.(pendingConn).Close()
	}
}
