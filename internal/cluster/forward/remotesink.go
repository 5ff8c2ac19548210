package forward

import (
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A borrower is the leader's end of a loan: the [shard.RemoteSink] that puts deliveries in frames.
type borrower struct {
	guest    *guest
	token    uint64
	consumer *shard.Consumer
	start    []byte // what verbConsume gives

	sent, taken atomic.Int64  // bytes; the sink at the other end takes them
	ration      atomic.Uint64 // the most deliveries that may be sent in all
	stalled     atomic.Bool
	retrying    atomic.Bool // see claim

	// Guarded by the shard's lock.
	deliveries uint64
	frame      []byte
	lastFrame  int // its size, which the next is likely to have
}

func (b *borrower) Started(c *shard.Consumer) {
	b.consumer = c
	if c.Cursor != nil {
		b.start = frameOf(c.Cursor.Offset, flag(c.Cursor.Time != 0))
	}
	b.guest.mu.Lock()
	defer b.guest.mu.Unlock()
	b.guest.borrowers[b.token] = b
}

func (b *borrower) hasRoom() bool {
	return b.sent.Load()-b.taken.Load() < loanWindow && b.deliveries < b.ration.Load()
}

func (b *borrower) Ready() bool {
	if b.hasRoom() {
		return true
	}
	b.stalled.Store(true)
	return b.hasRoom() // credit may have come just before
}

func (b *borrower) credit(bytes int64, ration uint64) {
	b.taken.Add(bytes)
	b.ration.Store(ration)
	if b.stalled.Swap(false) {
		b.consumer.Resume()
	}
}

// halt returns once its last delivery has been sent.
func (b *borrower) halt() {
	b.ration.Store(0)
	b.consumer.Resume() // which waits for a dispatch that is under way
}

func (b *borrower) Deliver(d *shard.Delivery) bool {
	if !b.Ready() || len(d.Body) >= bufferquota.Bulk && !b.claim(cost(d)) {
		return false
	}
	if b.frame == nil {
		b.frame = record.AppendUints(make([]byte, 0, max(cost(d)+32, min(b.lastFrame, loanWindow))), kindDeliver, b.token)
	}
	b.frame = appendDelivery(b.frame, d)
	b.sent.Add(int64(cost(d)))
	b.deliveries++
	return true
}

// claim finds room for a large delivery until the sink has taken it, or else has it offered again soon. A claim
// that outlasts its patience is only forgotten, since the consumer's own node is the one to end it.
func (b *borrower) claim(bytes int) bool {
	var overdue atomic.Bool
	granted := b.guest.lent.Try(bytes, bufferquota.Holder{Timeout: bufferquota.BulkTimeout, Evict: func() { overdue.Store(true) }})
	if granted == nil {
		if !b.retrying.Swap(true) {
			time.AfterFunc(bufferquota.BulkReview, func() {
				b.retrying.Store(false)
				b.consumer.Resume()
			})
		}
		return false
	}
	until := b.sent.Load() + int64(bytes)
	go func() {
		defer granted.Release()
		for b.taken.Load() < until && b.guest.borrower(b.token) == b && !overdue.Load() {
			select {
			case <-time.After(bufferquota.BulkReview):
			case <-b.guest.stay.Done():
				return
			}
		}
	}()
	return true
}

func (b *borrower) Flush() {
	if b.frame != nil {
		b.guest.link.Send(b.frame)
		b.frame, b.lastFrame = nil, len(b.frame)
	}
}

func (b *borrower) Cancelled() { b.leave(kindDeleted) }

func (b *borrower) Evicted() { b.leave(kindEvicted) }

func (b *borrower) leave(kind uint64) {
	b.Flush()
	b.guest.link.Send(frameOf(kind, b.token))
	b.guest.forget(b.token)
}
