package forward

import (
	"context"
	"time"

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A node with a replica of a shard has been sent each message already, as an entry of the log. So the leader delivers to its
// consumers by position, and the node reads the bytes from its replica. If that lags, the node has the leader fill in the
// frames that are under way, and asks for whole messages for a while.
const (
	// wholeBytes is how much of each frame is whole messages all the same, so that light traffic never waits for the replica.
	wholeBytes = 16 << 10
	// leastByPosition is the cost below which a message is as cheap to send as to look up.
	leastByPosition = 256
	// replicaTimeout is how long a delivery waits for the replica.
	replicaTimeout = 100 * time.Millisecond
	// A replica that has missed that is not used for a time between these, which doubles with each miss.
	shortestDistrust, longestDistrust = time.Second, time.Minute
)

// replica returns the reader of this node's replica, whose Shard is nil if there is none.
func (r *remoteSubscription) replica() shard.ReplicaReader {
	s := r.leader.sender
	return shard.ReplicaReader{Shard: s.forwarder.node.Shard(s.shard), Queue: r.queue.ID, Since: r.since}
}

// trustsReplica needs the consumer's mu.
func (r *remoteSubscription) trustsReplica() bool {
	return r.replica().Shard != nil && (r.distrust == 0 || time.Since(r.missedAt) > r.distrust)
}

// resolveLocked has the first waiting delivery found in the background, since the replica does not have it in memory. Deliveries
// pause until then.
func (r *remoteSubscription) resolveLocked(at shard.Location) {
	r.resolving = true
	replica, deliveries, trusted := r.replica(), r.waiting[0], r.trustsReplica()
	r.leader.sender.forwarder.spawn(func() {
		var room *bufferquota.Reservation
		var found bool
		if trusted {
			ctx, cancel := context.WithTimeout(r.life, replicaTimeout)
			found = replica.Await(ctx, at)
			cancel()
		}
		if !found {
			room = r.reserve(deliveries)
			found = trusted && fillIn(replica, &deliveries)
		}
		resolved := found || r.life.Err() == nil && r.fetch(&deliveries)

		r.mu.Lock()
		defer r.mu.Unlock()
		if trusted && !found {
			r.missedAt, r.distrust = time.Now(), min(max(2*r.distrust, shortestDistrust), longestDistrust)
		}
		r.resolving, r.unresolvable, r.room = false, !resolved, room
		if r.remote != r {
			r.releaseRoom()
			return
		}
		r.waiting[0] = deliveries
		r.pumpLocked()
	})
}

// reserve waits for room to fill in deliveries, if they are large. As on the leader, a reservation that is evicted is only released.
func (r *remoteSubscription) reserve(deliveries record.Reader) *bufferquota.Reservation {
	bytes := bodyBytes(deliveries)
	if bytes < bufferquota.Bulk {
		return nil
	}
	evict := func() {
		go func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.releaseRoom()
		}()
	}
	// It fails only once the consumer is cancelled.
	room, _ := r.leader.sender.forwarder.deliveryQuota.Await(r.life, bytes, bufferquota.Holder{Timeout: bufferquota.BulkTimeout, Evict: evict})
	return room
}

func bodyBytes(deliveries record.Reader) (bytes int) {
	var d wireDelivery
	for deliveries.Len() > 0 {
		d.read(&deliveries)
		bytes += d.size
	}
	return bytes
}

// releaseRoom needs the consumer's mu.
func (r *remoteSubscription) releaseRoom() {
	r.room.Release()
	r.room = nil
}

// fetch has the leader fill in deliveries. If it cannot, the subscription or its link has ended, and they go back to their queue.
func (r *remoteSubscription) fetch(deliveries *record.Reader) bool {
	rest := *deliveries
	whole, err := r.leader.call(request{operation: opFillIn, queue: r.queue.ID, first: r.token, data: rest.Take(rest.Len())})
	if err == nil {
		*deliveries = whole
	}
	return err == nil
}

// fillInForConsumer is the leader's half of fetch.
func (r *receiver) fillInForConsumer(req request) ([]byte, error) {
	sink := r.sink(req.first)
	if sink == nil {
		return nil, shard.ErrElsewhere
	}
	deliveries := record.NewReader(req.data)
	if fillIn(shard.ReplicaReader{Shard: r.shard, Queue: req.queue, Since: sink.consumer.Since}, &deliveries) {
		return deliveries.Take(deliveries.Len()), nil
	}
	if r.sink(req.first) != nil { // the disk cannot be read just now
		r.link.Close()
	}
	return nil, shard.ErrElsewhere
}

// fillIn puts whole messages in the place of positions, if the replica has them all, in memory or on disk.
func fillIn(replica shard.ReplicaReader, deliveries *record.Reader) (found bool) {
	var d wireDelivery
	whole := make([]byte, 0, bodyBytes(*deliveries)*9/8)
	for rest := *deliveries; rest.Len() > 0; {
		d.read(&rest)
		if d.form != byPosition {
			whole = d.append(whole)
			continue
		}
		found := replica.Load(d.at, func(stored message.Stored) {
			d.form = wholeMessage
			d.route, d.properties, d.body = stored.Parts()
			whole = d.append(whole)
		})
		if !found {
			return false
		}
	}
	*deliveries = record.NewReader(whole)
	return true
}
