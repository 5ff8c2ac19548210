package forward

import (
	"context"
	"time"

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
		found := trusted && r.findInReplica(replica, at, &deliveries)
		if !found {
			r.fetch(&deliveries)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if trusted && !found {
			r.missedAt, r.distrust = time.Now(), min(max(2*r.distrust, shortestDistrust), longestDistrust)
		}
		if len(r.waiting) > 0 { // or else the subscription is closed
			r.waiting[0] = deliveries
		}
		r.resolving = false
		r.pumpLocked()
	})
}

// findInReplica waits for the replica to have a message. If that is on disk, it fills in the deliveries from there.
func (r *remoteSubscription) findInReplica(replica shard.ReplicaReader, at shard.Location, deliveries *record.Reader) bool {
	ctx, cancel := context.WithTimeout(r.life, replicaTimeout)
	defer cancel()
	if replica.Await(ctx, at) {
		return true
	}
	whole, found := fillIn(replica, *deliveries)
	if found {
		*deliveries = record.NewReader(whole)
	}
	return found
}

// fetch has the leader fill in deliveries. If it cannot, the subscription or its link has ended, and they go back to their queue.
func (r *remoteSubscription) fetch(deliveries *record.Reader) {
	rest := *deliveries
	whole, err := r.leader.call(request{operation: opFillIn, queue: r.queue.ID, first: r.token, data: rest.Take(rest.Len())})
	if err == nil {
		*deliveries = whole
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unresolvable = true
}

// fillInForConsumer is the leader's half of fetch.
func (r *receiver) fillInForConsumer(req request) ([]byte, error) {
	sink := r.sink(req.first)
	if sink == nil {
		return nil, shard.ErrElsewhere
	}
	whole, found := fillIn(shard.ReplicaReader{Shard: r.shard, Queue: req.queue, Since: sink.consumer.Since}, record.NewReader(req.data))
	if !found && r.sink(req.first) != nil { // the disk cannot be read just now
		r.link.Close()
	}
	if !found {
		return nil, shard.ErrElsewhere
	}
	return whole, nil
}

// fillIn returns deliveries with whole messages in place of positions.
func fillIn(replica shard.ReplicaReader, deliveries record.Reader) (whole []byte, found bool) {
	var d wireDelivery
	for deliveries.Len() > 0 {
		d.read(&deliveries)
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
			return nil, false
		}
	}
	return whole, true
}
