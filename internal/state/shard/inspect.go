package shard

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// Counts describe a queue at one moment.
type Counts struct {
	Ready, Held, Parked, Consumers int
	Bytes                          int64 // in the bodies of ready and held messages; for a stream, the stored size
}

// QueueState is all that an operator may want to know about a queue.
type QueueState struct {
	Counts
	Unacked      int
	UnackedBytes int64
	// HeldBytes is part of Bytes, and ParkedBytes is not.
	HeldBytes, ParkedBytes int64
	Capacity               Capacity
	// A stream's unacked deliveries are counted here instead, since their messages are among its ready ones.
	StreamUnacked      int
	StreamUnackedBytes int64
	Traffic            counters.Counts
	// Expiring says that some ready message may have a time to live of its own.
	Expiring bool
	// Away says that the other fields are unknown, since the queue's shard has no leader or the queue is relocating.
	Away bool
	// ActiveRemote is the token of its single active consumer, if that is on another node.
	ActiveRemote uint64
	// A stream has the offsets from FirstOffset up to, but without, NextOffset. All count as ready.
	FirstOffset, NextOffset uint64
	RecentEvents
}

// Length counts every message of the queue once, whatever its state.
func (s *QueueState) Length() int { return s.Ready + s.Held + s.Parked + s.Unacked }

// Backlog counts the messages that consumers have yet to finish and could work on now, so none that are held or parked.
func (s *QueueState) Backlog() int { return s.Ready + s.Unacked }

// ReadyBytes is the size of the bodies of the ready messages.
func (s *QueueState) ReadyBytes() int64 { return s.Bytes - s.HeldBytes }

// BacklogBytes is the size of the bodies of the messages that Backlog counts.
func (s *QueueState) BacklogBytes() int64 { return s.ReadyBytes() + s.UnackedBytes }

// DelaysByExpiry says that the queue's messages are meant to wait: nobody consumes them, and their time to live takes
// them to a dead-letter exchange.
func (s *QueueState) DelaysByExpiry(settings *backlog.Settings) bool {
	return s.Consumers == 0 && settings.DeadLetter != nil && (settings.MessageTTL != backlog.Unlimited || s.Expiring)
}

// Unsettled counts the deliveries that consumers have yet to settle, whatever the type of the queue.
func (s *QueueState) Unsettled() int { return s.Unacked + s.StreamUnacked }

// UnsettledBytes is the size of the bodies of the deliveries that Unsettled counts.
func (s *QueueState) UnsettledBytes() int64 { return s.UnackedBytes + s.StreamUnackedBytes }

// RecentEvents are when things last happened to a queue, in Unix milliseconds, or zero if they have not since the
// node started.
type RecentEvents struct {
	Active  int64 // a message came, went or was settled, a client used the queue, or it began to be served
	Arrived int64 // a message came
	// DeadLetters says that the last one to come was a dead letter.
	DeadLetters bool
	Fetched     int64 // a client asked for one with a get
	Downgraded  int64 // a persistent message came, which it cannot keep through a restart
	// Looped is when a message was last requeued that had come back Returns times, which is loopReturns or more.
	Looped  int64
	Returns int
}

const loopReturns = 5

func (q *liveQueue) counts() Counts {
	counts := Counts{Ready: q.ready.count, Held: q.waiting().count - q.ready.count, Parked: q.parked.count, Bytes: q.waiting().bytes}
	if l := q.streamLane(); q.Stream != nil {
		counts.Ready, counts.Bytes = int(l.End().Offset-l.First()), counts.Bytes+l.Bytes
	}
	if q.consumers != nil {
		counts.Consumers = q.consumers.Len()
	}
	return counts
}

// Inspect describes a queue. It changes nothing, reads no disk, and does not count as a use.
func (s *Shard) Inspect(id uint64) (_ QueueState, found bool) {
	s.lock()
	defer s.unlock()
	q, err := s.find(id)
	if err != nil {
		return QueueState{}, false
	}
	return q.state(), true
}

// InspectAll describes every queue that is served here, by id.
func (s *Shard) InspectAll() map[uint64]QueueState {
	s.lock()
	defer s.unlock()
	states := make(map[uint64]QueueState, len(s.queues))
	for id, q := range s.queues {
		if q.serving && !q.closed {
			states[id] = q.state()
		}
	}
	return states
}

// IsUnchanged says that InspectAll would return states again.
func (s *Shard) IsUnchanged(states map[uint64]QueueState) bool {
	s.lock()
	defer s.unlock()
	served := 0
	for id, q := range s.queues {
		if q.serving && !q.closed {
			if state, known := states[id]; !known || state != q.state() {
				return false
			}
			served++
		}
	}
	return served == len(states)
}

func (q *liveQueue) state() QueueState {
	state := QueueState{
		Counts: q.counts(), Unacked: q.unacked.count, UnackedBytes: q.unacked.bytes, Traffic: q.traffic, RecentEvents: q.recent,
		HeldBytes: q.waiting().bytes - q.ready.bytes, ParkedBytes: q.parked.bytes, Capacity: q.capacity,
		Expiring: slices.ContainsFunc(q.lanes, func(l *lane) bool { return l.Expiring }),
	}
	if q.moves.stalled { // dead letters that wait for disk space
		state.Held += q.queuedDeadLetters()
	}
	if q.active != nil {
		state.ActiveRemote = q.active.Remote.Token
	}
	if l := q.streamLane(); q.Stream != nil {
		state.FirstOffset, state.NextOffset = l.First(), l.End().Offset
		state.StreamUnacked, state.StreamUnackedBytes, state.Unacked, state.UnackedBytes = state.Unacked, state.UnackedBytes, 0, 0
	}
	return state
}

// ConsumerLag is how many of a stream's messages have yet to be sent to the consumer that is furthest behind.
func (s *Shard) ConsumerLag(id uint64) (lag uint64) {
	s.lock()
	defer s.unlock()
	q, err := s.find(id)
	if err != nil || q.Stream == nil || q.consumers == nil {
		return 0
	}
	first, end := q.streamLane().First(), q.streamLane().stable()
	q.consumers.Ascend(func(c *Consumer) bool {
		lag = max(lag, end-min(max(c.Cursor.offset(), c.Cursor.Offset, first), end))
		return true
	})
	return lag
}

// Active says that the consumer is not waiting behind a single active one. A proxy that cannot tell returns its token
// instead, to be compared with its queue's ActiveRemote.
func (c *Consumer) Active() (active bool, token uint64) {
	if c.proxy != nil {
		return c.proxy.Active()
	}
	c.shard.lock()
	defer c.shard.unlock()
	return !c.queue.SingleActiveConsumer || c.queue.active == c, 0
}

// LastSettled is when the consumer last settled a delivery, in Unix milliseconds, or zero.
func (c *Consumer) LastSettled() int64 {
	if c.proxy != nil {
		return c.proxy.lastSettled.Load()
	}
	c.shard.lock()
	defer c.shard.unlock()
	return c.lastSettled
}

// Location is where the delivery's message lies.
func (r Receipt) Location() (queue uint64, _ Location) {
	if r.lane == nil { // it is a proxy's, or from a stream
		return r.consumer.queue.id, Location{uint64(r.proxyLane), r.position}
	}
	return r.lane.Key.Queue, Location{r.lane.Lane, r.position}
}

// Consumer returns the consumer that received the delivery. Each Get has its own, with no Sink.
func (r Receipt) Consumer() *Consumer { return r.consumer }

// Owner returns the Definition.Owner of the consumer's queue.
func (c *Consumer) Owner() any {
	c.shard.lock()
	defer c.shard.unlock()
	return c.queue.Owner
}

// Sink is where the consumer's messages go.
func (c *Consumer) Sink() Sink { return c.sink }

// Returns is how often the delivery's message had come back before.
func (r Receipt) Returns() int { return int(r.returns) }
