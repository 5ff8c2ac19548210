// Package bufferquota bounds the memory of large requests and answers, over all of a node's clients.
// The memory alarm cannot: it only stops publishers, and these are freed by nobody but the client
// that is sending or reading them.
//
// A door claims room before it takes such memory. While there is none, whoever has kept a claim
// past its patience without moving is evicted. Ordinary claims have a share apart from huge ones,
// so that a few of those cannot hold up everybody.
//
// All of it is safe for concurrent use.
package bufferquota

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	// Small is the size of a request or an answer up to which it needs no claim.
	Small = 64 << 10
	// Ordinary is the largest claim that is not huge.
	Ordinary = 4 << 20
	// Timeout suits a client that is waiting for an answer, and so has no cause to stall.
	Timeout = 5 * time.Second

	// Bulk is the size from which a delivery needs a claim. Smaller ones are bounded well enough by the
	// window of their connection.
	Bulk = 1 << 20
	// BulkTimeout is long, since many a consumer reads nothing while it works.
	BulkTimeout = time.Minute
	// BulkReview is how often to look whether a delivery has gone, or has found room.
	BulkReview = 20 * time.Millisecond

	// leastWatermark keeps clients going under a watermark that is set low to block publishers.
	leastWatermark = 128 << 20
)

// ErrEvicted is what to tell a holder, or the log.
var ErrEvicted = errors.New("the client stalled in the midst of a large message, request or answer while others waited for that memory")

// A Holder is the client behind a claim.
type Holder struct {
	Timeout time.Duration
	// Evict makes it release the claim soon. It must not block or use the book, and is not called once
	// Release has returned.
	Evict func()
}

// A Quota has the claims of a node.
type Quota struct {
	watermark func() int64

	mu             sync.Mutex
	ordinary, huge share
}

// A share admits a claim of any size for as long as it is not full, so that none is too large.
type share struct {
	divisor int64 // of the watermark
	used    int64
	claims  map[*Reservation]struct{}
	freed   chan struct{} // nil unless somebody waits
}

// New gives ordinary claims an eighth of the memory watermark, and huge ones a quarter.
func New(watermark func() int64) *Quota {
	return &Quota{
		watermark: watermark,
		ordinary:  share{divisor: 8, claims: map[*Reservation]struct{}{}},
		huge:      share{divisor: 4, claims: map[*Reservation]struct{}{}},
	}
}

// A Reservation is room that has been granted. The methods of a nil one do nothing.
type Reservation struct {
	book   *Quota
	share  *share
	holder Holder
	bytes  int
	moved  time.Time
}

// Try returns nil if there is no room.
func (b *Quota) Try(bytes int, h Holder) *Reservation {
	c, _ := b.try(bytes, h)
	return c
}

// Await waits for room.
func (b *Quota) Await(ctx context.Context, bytes int, h Holder) (*Reservation, error) {
	for {
		c, freed := b.try(bytes, h)
		if c != nil {
			return c, nil
		}
		select {
		case <-freed:
		case <-time.After(time.Second): // somebody's patience may have run out
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (b *Quota) try(bytes int, h Holder) (_ *Reservation, freed <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	s := &b.ordinary
	if bytes > Ordinary {
		s = &b.huge
	}
	if s.used < max(b.watermark(), leastWatermark)/s.divisor {
		c := &Reservation{book: b, share: s, holder: h, bytes: bytes, moved: time.Now()}
		s.claims[c], s.used = struct{}{}, s.used+int64(bytes)
		return c, nil
	}
	now := time.Now()
	for c := range s.claims {
		if now.Sub(c.moved) >= c.holder.Timeout {
			c.moved = now
			c.holder.Evict()
		}
	}
	if s.freed == nil {
		s.freed = make(chan struct{})
	}
	return nil, s.freed
}

// Progressed says that the client has sent or read some more.
func (c *Reservation) Progressed() {
	if c != nil {
		c.book.mu.Lock()
		defer c.book.mu.Unlock()
		c.moved = time.Now()
	}
}

// Resize puts right a claim that was a guess. It stays in its share, however full that is.
func (c *Reservation) Resize(bytes int) {
	if c == nil {
		return
	}
	c.book.mu.Lock()
	defer c.book.mu.Unlock()
	s := c.share
	if bytes < c.bytes && s.freed != nil {
		close(s.freed)
		s.freed = nil
	}
	s.used, c.bytes = s.used+int64(bytes-c.bytes), bytes
	if bytes == 0 {
		delete(s.claims, c)
	}
}

// Release gives the room back, for good. It may be called again.
func (c *Reservation) Release() { c.Resize(0) }
