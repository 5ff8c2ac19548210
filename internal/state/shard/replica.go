package shard

import (
	"context"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// A message has the same position in every replica, and stays there until its delivery is settled. So a consumer's node
// that has a replica needs only the position from the leader, and finds the bytes through a ReplicaReader.

// HasFixedPosition says that no other message of the queue will ever have this one's location while the subscription lasts.
// The other lanes end when they are empty, and may begin again.
func (d *Delivery) HasFixedPosition() bool {
	return !d.InStream && d.Receipt.consumer.shard.replicated() && !d.Receipt.lane.held() && !d.Receipt.lane.retried()
}

// A ReplicaReader finds one consumer's deliveries in a replica, which need not lead.
type ReplicaReader struct {
	Shard *Shard
	Queue uint64
	// Since is the consumer's [Consumer.Since]. A replica that is behind that, or under a later leader, finds nothing: the
	// queue may have left the shard and come back.
	Since raftgroup.EntryID
}

// lane returns the lane that holds a message, or nil.
func (r ReplicaReader) lane(at Location) *lane {
	s := r.Shard
	if q := s.lookup(r.Queue); q != nil && s.applied.Term == r.Since.Term && s.applied.Index >= r.Since.Index {
		if l := q.lane(at.Lane); l != nil && l.Holds(at.Position) {
			return l
		}
	}
	return nil
}

// inMemory returns a message, or nil if that is absent or on disk only.
func (r ReplicaReader) inMemory(at Location) message.Stored {
	var item backlog.Item
	if l := r.lane(at); l != nil {
		l.At(at.Position, &item)
	}
	return item.Message
}

// Read runs read under the shard's lock, so that may do what a [Sink] may. find returns a message that is in memory, which
// is as valid as a [Delivery], or else nil.
func (r ReplicaReader) Read(read func(find func(Location) message.Stored)) {
	r.Shard.lock()
	defer r.Shard.unlock()
	read(r.inMemory)
}

// Await waits until the replica has a message, or ctx ends, and says whether it has it in memory.
func (r ReplicaReader) Await(ctx context.Context, at Location) (inMemory bool) {
	s := r.Shard
	s.lock()
	defer s.unlock()
	for r.lane(at) == nil && ctx.Err() == nil {
		applied := s.applies.Next()
		s.unlock()
		select {
		case <-applied:
		case <-ctx.Done():
		}
		s.lock()
	}
	return r.inMemory(at) != nil
}

// Load passes a message to use, under the shard's lock, after reading it from disk if need be. It says whether it could.
func (r ReplicaReader) Load(at Location, use func(message.Stored)) bool {
	s := r.Shard
	s.lock()
	defer s.unlock()
	for l := r.lane(at); l != nil && !s.closed; l = r.lane(at) {
		if stored := r.inMemory(at); stored != nil {
			use(stored)
			return true
		}
		if s.load(l, at.Position) != nil {
			break
		}
	}
	return false
}
