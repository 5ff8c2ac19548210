package forward

import (
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A remoteSink is the leader's end of a remote subscription: the [shard.RemoteSink] that puts deliveries in frames.
type remoteSink struct {
	receiver *receiver
	token    uint64
	consumer *shard.Consumer
	started  []byte // the result of opConsume

	sent, taken atomic.Int64  // bytes sent, and bytes that the consumer's own sink has taken
	allowed     atomic.Uint64 // the total of deliveries that may be sent
	byPosition  atomic.Bool   // the consumer's node has a replica that keeps up
	stalled     atomic.Bool
	retrying    atomic.Bool // reserve has set a timer to resume the consumer

	// Guarded by the shard's lock.
	deliveries uint64
	frame      []byte
	lastFrame  int // the size of the last frame, as a guess at the next
}

func (s *remoteSink) Started(c *shard.Consumer) {
	s.consumer, s.started = c, frameOf(c.Since.Index, c.Since.Term)
	if c.Cursor != nil {
		s.started = record.AppendUints(s.started, c.Cursor.Offset, flag(c.Cursor.Time != 0))
	}
	s.receiver.mu.Lock()
	defer s.receiver.mu.Unlock()
	s.receiver.sinks[s.token] = s
}

func (s *remoteSink) hasRoom() bool {
	return s.sent.Load()-s.taken.Load() < deliveryWindow && s.deliveries < s.allowed.Load()
}

func (s *remoteSink) Ready() bool {
	if s.hasRoom() {
		return true
	}
	s.stalled.Store(true)
	return s.hasRoom() // credit may have come just before
}

func (s *remoteSink) addCredit(bytes int64, allowed uint64, byPosition bool) {
	s.byPosition.Store(byPosition)
	s.taken.Add(bytes)
	s.allowed.Store(allowed)
	if s.stalled.Swap(false) {
		s.consumer.Resume()
	}
}

// halt stops the deliveries, and returns once the last has been sent.
func (s *remoteSink) halt() {
	s.allowed.Store(0)
	s.consumer.Resume() // which waits for a dispatch that is under way
}

func (s *remoteSink) Deliver(d *shard.Delivery) bool {
	if !s.Ready() {
		return false
	}
	wire, room := toWire(d), cost(d)
	if room >= leastByPosition && len(s.frame)+room > wholeBytes && s.byPosition.Load() && d.HasFixedPosition() {
		wire.form, room = byPosition, 0
	} else if len(d.Body) >= bufferquota.Bulk && !s.reserve(room) {
		return false
	}
	if s.frame == nil {
		s.frame = record.AppendUints(make([]byte, 0, max(room+32, min(s.lastFrame, deliveryWindow))), kindDeliver, s.token)
	}
	s.frame = wire.append(s.frame)
	s.sent.Add(int64(cost(d)))
	s.deliveries++
	return true
}

// reserve holds quota for a large delivery until the consumer has taken it. If there is none, it has the delivery offered
// again soon. A reservation that is evicted is only released: to disconnect a stalled consumer is up to its own node.
func (s *remoteSink) reserve(bytes int) bool {
	var overdue atomic.Bool
	reservation := s.receiver.deliveryQuota.Try(bytes, bufferquota.Holder{Timeout: bufferquota.BulkTimeout, Evict: func() { overdue.Store(true) }})
	if reservation == nil {
		if !s.retrying.Swap(true) {
			time.AfterFunc(bufferquota.BulkReview, func() {
				s.retrying.Store(false)
				s.consumer.Resume()
			})
		}
		return false
	}
	until := s.sent.Load() + int64(bytes)
	go func() {
		defer reservation.Release()
		for s.taken.Load() < until && s.receiver.sink(s.token) == s && !overdue.Load() {
			select {
			case <-time.After(bufferquota.BulkReview):
			case <-s.receiver.linkLife.Done():
				return
			}
		}
	}()
	return true
}

func (s *remoteSink) Flush() {
	if s.frame != nil {
		s.receiver.link.Send(s.frame)
		s.frame, s.lastFrame = nil, len(s.frame)
	}
}

func (s *remoteSink) Cancelled() { s.end(kindDeleted) }

func (s *remoteSink) Evicted() { s.end(kindEvicted) }

func (s *remoteSink) end(kind uint64) {
	s.Flush()
	s.receiver.link.Send(frameOf(kind, s.token))
	s.receiver.forget(s.token)
}
