package forward

import (
	"errors"
	"math"
	"time"

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// deliveryWindow is the bytes of deliveries that may be on their way to a consumer, or waiting for room in its sink.
const deliveryWindow = 512 << 10

// A remoteSubscription is a consumer's subscription over one link. It is guarded by the consumer's mu.
type remoteSubscription struct {
	*consumer
	leader *leaderLink
	token  uint64

	waiting []record.Reader // frames of deliveries that the sink has not taken
	ended   error           // ErrElsewhere or ErrNoQueue
	bytes   int             // that the sink has taken since the last credit frame
	// deliveries is how many the sink has taken in all, and allowed the total in the last credit frame.
	deliveries, allowed uint64

	// See byposition.go.
	since        raftgroup.EntryID
	byPosition   bool // as the last credit frame had it
	resolving    bool
	unresolvable bool                     // the subscription is about to end
	room         *bufferquota.Reservation // for the first waiting frame, if that has been filled in
	missedAt     time.Time
	distrust     time.Duration
}

func (r *remoteSubscription) receive(deliveries record.Reader) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting = append(r.waiting, deliveries)
	r.pumpLocked()
}

func (r *remoteSubscription) end(cause error) {
	r.leader.register(r.token, nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = cause
	r.pumpLocked()
}

// pumpLocked delivers what the sink will take. It then sends credit, or acts on the end of the remote subscription. The caller
// holds the consumer's mu.
func (c *consumer) pumpLocked() {
	r := c.remote
	if r == nil || c.life.Err() != nil {
		return
	}
	if !errors.Is(r.ended, shard.ErrElsewhere) && !c.stalled && !r.resolving && !r.unresolvable && len(r.waiting) > 0 {
		r.deliverLocked()
	}
	if r.ended != nil {
		r.releaseRoom()
	}
	switch {
	case errors.Is(r.ended, shard.ErrNoQueue):
		c.remote = nil
		c.dismissLocked()
	case r.ended != nil: // the leader requeues what the sink has not taken
		c.remote = nil
		c.resubscribing.Add(1)
		go c.resubscribe()
	default:
		r.sendCreditLocked()
	}
}

func (r *remoteSubscription) deliverLocked() {
	c := r.consumer
	c.delivery.Time = time.Now()
	at, missing := r.deliverWaiting(func(shard.Location) message.Stored { return nil })
	if replica := r.replica(); missing && replica.Shard != nil {
		replica.Read(func(find func(shard.Location) message.Stored) { at, missing = r.deliverWaiting(find) })
	}
	if missing {
		r.resolveLocked(at)
	}
	c.delivery = shard.Delivery{}
	c.sink.Flush()
	if !c.acks.Empty() {
		r.leader.sender.Send(&c.acks, nil)
	}
}

// deliverWaiting offers the sink the waiting deliveries, until it is full or one is by a position at which find has nothing.
func (r *remoteSubscription) deliverWaiting(find func(shard.Location) message.Stored) (at shard.Location, missing bool) {
	c, d := r.consumer, &r.delivery
	var wire wireDelivery
	for len(r.waiting) > 0 {
		rest := r.waiting[0]
		wire.read(&rest)
		if wire.form == byPosition {
			stored := find(wire.at)
			if stored == nil {
				return wire.at, true
			}
			wire.route, wire.properties, wire.body = stored.Parts()
		}
		wire.describe(c.proxy, d)
		if !c.sink.Deliver(d) {
			c.stalled = true
			break
		}
		r.bytes, r.deliveries = r.bytes+cost(d), r.deliveries+1
		if c.subscription.AutoAck {
			c.acks.Settle(d.Receipt, shard.Acked)
		}
		if d.InStream {
			c.subscription.Cursor.Start, c.subscription.Cursor.Offset = shard.AtOffset, d.Offset+1
		}
		r.waiting[0] = rest
		if rest.Len() == 0 {
			r.waiting[0], r.waiting = record.Reader{}, r.waiting[1:]
			r.releaseRoom()
		}
	}
	return at, false
}

// sendCreditLocked tells the leader how much more it may send, if that has changed enough.
func (r *remoteSubscription) sendCreditLocked() {
	allowed := uint64(math.MaxUint64)
	if sink, limited := r.sink.(shard.CreditLimited); limited {
		if room := sink.Credit(); room >= 0 {
			allowed = r.deliveries + uint64(room)
		}
	}
	if trusted := r.trustsReplica(); r.bytes >= deliveryWindow/4 || allowed != r.allowed || trusted != r.byPosition {
		r.leader.link.Send(frameOf(kindCredit, r.token, uint64(r.bytes), allowed, flag(trusted)))
		r.bytes, r.allowed, r.byPosition = 0, allowed, trusted
	}
}

// close ends the remote subscription of a cancelled consumer. It first returns the deliveries that the client never saw, so
// that the next active consumer begins with those.
func (r *remoteSubscription) close() (last bool) {
	_, _ = r.leader.call(request{operation: opHalt, first: r.token}) // if this fails, so does the cancel below
	r.leader.register(r.token, nil)
	r.returnUndelivered()
	result, err := r.leader.call(request{operation: opCancel, first: r.token})
	return err != nil || result.Bool()
}

func (r *remoteSubscription) returnUndelivered() {
	r.mu.Lock()
	defer r.mu.Unlock()
	var wire wireDelivery
	for _, rest := range r.waiting {
		for rest.Len() > 0 {
			wire.read(&rest)
			wire.describe(r.proxy, &r.delivery)
			r.acks.Settle(r.delivery.Receipt, shard.Untouched)
		}
	}
	r.releaseRoom()
	r.remote, r.waiting, r.delivery = nil, nil, (shard.Delivery{})
	if !r.acks.Empty() {
		r.leader.sender.Send(&r.acks, nil)
	}
}
