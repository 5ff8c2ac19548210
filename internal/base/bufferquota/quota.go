// Package bufferquota bounds the memory of large requests and responses, over all of a node's clients.
// The memory alarm cannot: it only stops publishers, and these are freed by nobody but the client
// that is sending or reading them.
//
// A protocol reserves room before it takes such memory. While there is none, whoever has kept a reservation
// past its timeout without progress is evicted. Ordinary reservations have a share apart from huge ones,
// so that a few of those cannot hold up everybody.
//
// All of it is safe for concurrent use. One mutex guards a [Quota], and only [Holder.Evict] is called under it.
package bufferquota

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/notify"
)

const (
	// Small is the size of a request or a response up to which it needs no reservation.
	Small = 64 << 10
	// Ordinary is the largest reservation that is not huge.
	Ordinary = 4 << 20
	// Timeout suits a client that is waiting for a response, and so has no cause to stall.
	Timeout = 5 * time.Second

	// Bulk is the size from which a delivery needs a reservation. Smaller ones are bounded well enough by the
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

// A Holder is the client behind a reservation.
type Holder struct {
	Timeout time.Duration
	// Evict makes it release the reservation soon. It must not block or use the quota, and is not called once
	// Release has returned.
	Evict func()
}

// A Quota has the reservations of a node.
type Quota struct {
	watermark func() int64

	mu             sync.Mutex
	ordinary, huge share
}

// A share admits a reservation of any size for as long as it is not full, so that none is too large.
type share struct {
	divisor      int64 // of the watermark
	used         int64
	reservations map[*Reservation]struct{}
	freed        notify.Event
}

// New allows ordinary reservations an eighth of the memory watermark, and huge ones a quarter.
func New(watermark func() int64) *Quota {
	return &Quota{
		watermark: watermark,
		ordinary:  share{divisor: 8, reservations: map[*Reservation]struct{}{}},
		huge:      share{divisor: 4, reservations: map[*Reservation]struct{}{}},
	}
}

// A Reservation is room that has been granted. The methods of a nil one do nothing.
type Reservation struct {
	quota      *Quota
	share      *share
	holder     Holder
	bytes      int
	progressed time.Time
}

// Try returns nil if there is no room.
func (q *Quota) Try(bytes int, h Holder) *Reservation {
	r, _ := q.try(bytes, h)
	return r
}

// Await waits for room.
func (q *Quota) Await(ctx context.Context, bytes int, h Holder) (*Reservation, error) {
	for {
		r, freed := q.try(bytes, h)
		if r != nil {
			return r, nil
		}
		select {
		case <-freed:
		case <-time.After(time.Second): // somebody's timeout may have passed
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (q *Quota) try(bytes int, h Holder) (_ *Reservation, freed <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	s := &q.ordinary
	if bytes > Ordinary {
		s = &q.huge
	}
	if s.used < max(q.watermark(), leastWatermark)/s.divisor {
		r := &Reservation{quota: q, share: s, holder: h, bytes: bytes, progressed: time.Now()}
		s.reservations[r], s.used = struct{}{}, s.used+int64(bytes)
		return r, nil
	}
	now := time.Now()
	for r := range s.reservations {
		if now.Sub(r.progressed) >= r.holder.Timeout {
			r.progressed = now
			r.holder.Evict()
		}
	}
	return nil, s.freed.Next()
}

// Progressed says that the client has sent or read some more.
func (r *Reservation) Progressed() {
	if r != nil {
		r.quota.mu.Lock()
		defer r.quota.mu.Unlock()
		r.progressed = time.Now()
	}
}

// Resize corrects a reservation that was a guess. It stays in its share, however full that is.
func (r *Reservation) Resize(bytes int) {
	if r == nil {
		return
	}
	r.quota.mu.Lock()
	defer r.quota.mu.Unlock()
	s := r.share
	if bytes < r.bytes {
		s.freed.Broadcast()
	}
	s.used, r.bytes = s.used+int64(bytes-r.bytes), bytes
	if bytes == 0 {
		delete(s.reservations, r)
	}
}

// Release frees the room, for good. It may be called again.
func (r *Reservation) Release() { r.Resize(0) }
