package kafka

import (
	"container/list"
	"sync"
	"time"
)

const (
	// maxSessionsBytes bounds the memory that a node keeps for fetch sessions, and maxSessionBytes that for one.
	maxSessionsBytes = 64 << 20
	maxSessionBytes  = maxSessionsBytes / 2
	// evictAfter is for how long a session must have been unused before another may take its room, as in Kafka.
	evictAfter = 2 * time.Minute
)

// A sessionCache bounds the memory of a node's fetch sessions. Each belongs to one connection, and so to one user,
// which takes it out for the length of a fetch. Nothing is locked under its mutex.
type sessionCache struct {
	mu     sync.Mutex
	bytes  int
	unused list.List // of the sessions that are not taken out, the longest unused first
}

// A cacheEntry is the part of a session that the cache's mutex guards.
type cacheEntry struct {
	charged int
	element *list.Element
	putBack time.Time
}

// take reports whether a session that was put back is still there. If so, it is the caller's until put or drop.
func (c *sessionCache) take(s *fetchSession) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.takeLocked(s)
}

func (c *sessionCache) takeLocked(s *fetchSession) bool {
	if s == nil || s.element == nil {
		return false
	}
	c.unused.Remove(s.element)
	s.element = nil
	return true
}

// charge finds room for a session at its present size, and reports whether there is any.
func (c *sessionCache) charge(s *fetchSession) bool {
	for s.bytes <= maxSessionBytes {
		charged, evicted := c.chargeOrEvict(s)
		if evicted == nil {
			return charged
		}
		c.drop(evicted)
	}
	return false
}

func (c *sessionCache) chargeOrEvict(s *fetchSession) (charged bool, evicted *fetchSession) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if total := c.bytes + s.bytes - s.charged; total <= maxSessionsBytes {
		c.bytes, s.charged = total, s.bytes
		return true, nil
	}
	if first := c.unused.Front(); first != nil {
		if oldest := first.Value.(*fetchSession); time.Since(oldest.putBack) >= evictAfter {
			c.takeLocked(oldest)
			return false, oldest
		}
	}
	return false, nil
}

// put keeps a session that has been charged.
func (c *sessionCache) put(s *fetchSession) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.element, s.putBack = c.unused.PushBack(s), time.Now()
}

// drop ends a session that is taken out.
func (c *sessionCache) drop(s *fetchSession) {
	s.close()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.bytes, s.charged = c.bytes-s.charged, 0
}
