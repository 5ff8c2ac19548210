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
	forwarder *Forwarder
	*catalog.Queue
}

// Queue returns the handle for requests to a queue.
func (f *Forwarder) Queue(q *catalog.Queue) Queue { return Queue{f, q} }

// retry repeats an attempt on the link to the shard that locate names, until it returns anything but ErrElsewhere. With a
// timeout of zero it never gives up. With any other it also fails at once if the shard's sender is Stuck.
func (f *Forwarder) retry(ctx context.Context, timeout time.Duration, locate func() (uint32, error), attempt func(*leaderLink) error) error {
	began := time.Now()
	for wait := time.Millisecond; ; wait = min(2*wait, recheckEvery) {
		number, err := locate()
		if err != nil {
			return err
		}
		s := f.Sender(number)
		l, changed := s.currentLink()
		if l == nil {
			wait = recheckEvery
		} else if err := attempt(l); !errors.Is(err, shard.ErrElsewhere) {
			return err
		}
		if err := s.Stuck(math.MaxUint64); err != nil && timeout > 0 {
			return err
		} else if timeout > 0 && time.Since(began) > timeout+recheckEvery {
			return refusal.New(refusal.Unavailable, "shard %d is busy with a move, or waits for another shard", number)
		}
		if !pause(ctx, wait, changed) {
			return shard.ErrStopped
		}
	}
}

func (q Queue) locate() (uint32, error) {
	if !q.forwarder.catalog.Has(q.Queue) {
		return 0, shard.ErrNoQueue
	}
	return q.Shard(), nil
}

// call makes a request of the shard that locate names.
func (f *Forwarder) call(locate func() (uint32, error), r request) (result record.Reader, err error) {
	err = f.retry(f.life, membership.LeaderTimeout, locate, func(l *leaderLink) (err error) {
		result, err = l.call(r)
		return err
	})
	return result, err
}

// Counts describes the queue, and counts as a use of it.
func (q Queue) Counts() (shard.Counts, error) {
	result, err := q.forwarder.call(q.locate, request{operation: opCount, queue: q.ID})
	return shard.Counts{Ready: int(result.Uint()), Held: int(result.Uint()), Consumers: int(result.Uint()), Bytes: int64(result.Uint())}, err
}

// Purge durably removes the messages that no consumer holds.
func (q Queue) Purge() (int, error) {
	result, err := q.forwarder.call(q.locate, request{operation: opPurge, queue: q.ID})
	return int(result.Uint()), err
}

// Close begins a deletion.
func (q Queue) Close(ifUnused, ifEmpty bool) (shard.Closed, error) {
	result, err := q.forwarder.call(q.locate, request{operation: opClose, queue: q.ID, first: flag(ifUnused), second: flag(ifEmpty)})
	return shard.Closed{Messages: int(result.Uint()), Unacked: int(result.Uint()), Remnant: result.Uint() == 1}, err
}

// FinishMoves returns once the queue's pending moves, such as dead letters, have arrived.
func (q Queue) FinishMoves() error {
	_, err := q.forwarder.call(q.locate, request{operation: opFinishMoves, queue: q.ID})
	return err
}

// Get takes the first ready message.
func (q Queue) Get(autoAck bool, deliver func(d *shard.Delivery, remaining int)) (found bool, err error) {
	err = q.forwarder.retry(q.forwarder.life, membership.LeaderTimeout, q.locate, func(l *leaderLink) error {
		token := newToken()
		result, err := l.call(request{operation: opGet, queue: q.ID, first: token, second: flag(autoAck)})
		found = err == nil && result.Len() > 0
		if !found {
			return err
		}
		proxy := shard.Proxy(l.sender.shard, q.ID, shard.Subscription{AutoAck: autoAck, Remote: shard.RemoteSubscription{Token: token}}, nil, nil)
		remaining, d := int(result.Uint()), shard.Delivery{Time: time.Now()}
		var wire wireDelivery
		wire.read(&result)
		wire.describe(proxy, &d)
		deliver(&d, remaining)
		if autoAck {
			var ack shard.Batch
			ack.Settle(d.Receipt, shard.Acked)
			l.sender.Send(&ack, nil)
		}
		return nil
	})
	return found, err
}

// newToken returns a random token. Its top bit is set, which keeps it apart from the ids of requests.
func newToken() uint64 { return rand.Uint64() | 1<<63 }

func (s *Sender) locate() (uint32, error) { return s.shard, nil }

// Refuses says whether a queue would refuse any message of a batch now.
func (s *Sender) Refuses(b *shard.Batch) (bool, error) {
	result, err := s.forwarder.call(s.locate, request{operation: opRefuses, data: b.Guards()})
	return result.Bool(), err
}

// AwaitOutboxes returns once all that the shard has committed to its outboxes has been committed by the shards that it is for.
func (s *Sender) AwaitOutboxes() error {
	_, err := s.forwarder.call(s.locate, request{operation: opAwaitOutboxes})
	return err
}
