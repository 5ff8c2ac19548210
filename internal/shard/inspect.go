package shard

import "github.com/usagi-mq/usagi/internal/traffic"

// Counts describe a queue at one moment.
type Counts struct {
	Ready, Held, Consumers int
	Bytes                  int64 // in the bodies of those that are ready or held; of a stream, as they are stored
}

// State is all that an operator may want to know about a queue.
type State struct {
	Counts
	Unacked      int
	UnackedBytes int64
	Traffic      traffic.Counts
	// Starved says that messages are ready, and no consumer has room for one.
	Starved bool
	// A stream has the offsets from FirstOffset up to, but without, NextOffset. All count as ready.
	FirstOffset, NextOffset uint64
}

func (q *liveQueue) counts() Counts {
	counts := Counts{Ready: q.ready.count, Held: q.waiting().count - q.ready.count, Bytes: q.waiting().bytes}
	if l := q.history(); q.Stream != nil {
		counts.Ready, counts.Bytes = int(l.Next()-l.First()), counts.Bytes+l.Bytes
	}
	if q.consumers != nil {
		counts.Consumers = q.consumers.Len()
	}
	return counts
}

// Inspect describes a queue. It changes nothing, reads no disk, and does not count as a use.
func (s *Shard) Inspect(id uint64) (_ State, found bool) {
	s.lock()
	defer s.unlock()
	q := s.queues[id]
	if q == nil || q.closed {
		return State{}, false
	}
	state := State{
		Counts: q.counts(), Unacked: q.unacked.count, UnackedBytes: q.unacked.bytes, Traffic: q.traffic,
		Starved: q.ready.count > 0 && len(q.turns) == 0,
	}
	if l := q.history(); q.Stream != nil {
		state.FirstOffset, state.NextOffset = l.First(), l.Next()
		state.Unacked, state.UnackedBytes = 0, 0 // they are among the ready ones, and would count twice
	}
	return state, true
}

// Active says that the consumer is not waiting behind a single active one.
func (c *Consumer) Active() bool {
	c.shard.lock()
	defer c.shard.unlock()
	return !c.queue.SingleActiveConsumer || c.queue.active == c
}
