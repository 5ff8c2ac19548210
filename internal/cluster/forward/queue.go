package forward

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// Queue makes requests of one queue, wherever it is served. Its methods are those of a [shard.Shard].
type Queue struct {
	relay *Forwarder
	*catalog.Queue
}

// Queue gives the way to one.
func (r *Forwarder) Queue(q *catalog.Queue) Queue { return Queue{r, q} }

// persist makes attempts on the line to a shard, which may change, until one gets a verdict. A zero
// patience has no end. It gives up at once on a shard that has long been without a leader.
func (r *Forwarder) persist(ctx context.Context, patience time.Duration, locate func() (uint32, error), attempt func(*line) error) error {
	began := time.Now()
	for wait := time.Millisecond; ; wait = min(2*wait, lookEvery) {
		number, err := locate()
		if err != nil {
			return err
		}
		f := r.Feed(number)
		l, changed := f.current()
		if l == nil {
			wait = lookEvery
		} else if err := attempt(l); !errors.Is(err, shard.ErrElsewhere) {
			return err
		}
		if err := f.Stuck(math.MaxUint64); err != nil && patience > 0 {
			return err
		} else if patience > 0 && time.Since(began) > patience+lookEvery {
			return refusal.New(refusal.Unavailable, "shard %d is busy with a move, or waits for another shard", number)
		}
		if !pause(ctx, wait, changed) {
			return shard.ErrStopped
		}
	}
}

func (q Queue) locate() (uint32, error) {
	if !q.relay.catalog.Has(q.Queue) {
		return 0, shard.ErrNoQueue
	}
	return q.Shard(), nil
}

func (q Queue) persist(attempt func(*line) error) error {
	return q.relay.persist(q.relay.life, membership.LeaderTimeout, q.locate, attempt)
}

func (q Queue) ask(r request) (given record.Reader, err error) {
	r.queue = q.ID
	err = q.persist(func(l *line) (err error) {
		given, err = l.ask(r)
		return err
	})
	return given, err
}

// Counts describes the queue, and counts as a use of it.
func (q Queue) Counts() (shard.Counts, error) {
	given, err := q.ask(request{verb: verbCount})
	return shard.Counts{Ready: int(given.Uint()), Held: int(given.Uint()), Consumers: int(given.Uint()), Bytes: int64(given.Uint())}, err
}

// Purge durably removes the messages that no consumer holds.
func (q Queue) Purge() (int, error) {
	given, err := q.ask(request{verb: verbPurge})
	return int(given.Uint()), err
}

// Close begins a deletion.
func (q Queue) Close(ifUnused, ifEmpty bool) (shard.Closed, error) {
	given, err := q.ask(request{verb: verbClose, first: flag(ifUnused), second: flag(ifEmpty)})
	return shard.Closed{Messages: int(given.Uint()), Remnant: given.Uint() == 1}, err
}

// FinishMoves sees the queue's dead letters off.
func (q Queue) FinishMoves() error {
	_, err := q.ask(request{verb: verbFinishMoves})
	return err
}

// Get takes the first ready message.
func (q Queue) Get(autoAck bool, deliver func(d *shard.Delivery, remaining int)) (found bool, err error) {
	err = q.persist(func(l *line) error {
		token := newToken()
		given, err := l.ask(request{verb: verbGet, queue: q.ID, first: token, second: flag(autoAck)})
		found = err == nil && given.Len() > 0
		if !found {
			return err
		}
		proxy := shard.Proxy(l.feed.shard, q.ID, shard.Subscription{AutoAck: autoAck, Remote: shard.RemoteSubscription{Token: token}}, nil, nil)
		remaining, d := int(given.Uint()), shard.Delivery{Time: time.Now()}
		readDelivery(&given, proxy, &d)
		deliver(&d, remaining)
		if autoAck {
			var ack shard.Batch
			ack.Settle(d.Receipt, shard.Acked)
			l.feed.Send(&ack, nil)
		}
		return nil
	})
	return found, err
}

// newToken has the top bit set, which keeps it apart from the ids of requests.
func newToken() uint64 { return rand.Uint64() | 1<<63 }

func (f *Feed) ask(r request) (given record.Reader, err error) {
	here := func() (uint32, error) { return f.shard, nil }
	err = f.relay.persist(f.relay.life, membership.LeaderTimeout, here, func(l *line) (err error) {
		given, err = l.ask(r)
		return err
	})
	return given, err
}

// Refuses says whether a queue would refuse any message of a batch now.
func (f *Feed) Refuses(b *shard.Batch) (bool, error) {
	given, err := f.ask(request{verb: verbRefuses, data: b.Guards()})
	return given.Bool(), err
}

// AwaitOutboxes returns once all that the shard has committed for others has been committed there too.
func (f *Feed) AwaitOutboxes() error {
	_, err := f.ask(request{verb: verbAwaitOutboxes})
	return err
}
