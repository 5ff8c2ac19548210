package kafkatxn

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// lastEpoch is the highest that a producer is given, which leaves one to fence it with.
const lastEpoch = math.MaxInt16 - 1

// A Caller is the producer that makes a request.
type Caller struct {
	Name shard.TransactionName
	User string
	shard.Producer
}

// NewProducerID picks an id at random, which among 2⁶³ needs no record of those that were picked before, by any node.
func NewProducerID() int64 { return 1 + rand.Int64N(math.MaxInt64-1) }

// Init gives a transactional id to the caller under a new epoch, which fences any other producer and aborts its transaction.
// A caller that had the id before names its producer, and is refused if another has taken its place. Any other gives a negative
// one. mayTake says whether the caller may have an id that is another user's.
func (c *Coordinator) Init(ctx context.Context, caller Caller, timeout time.Duration, mayTake func(shard.Transaction) bool) (shard.Producer, error) {
	e, err := c.takeTurn(ctx, caller.Name, true)
	if err != nil {
		return shard.Producer{}, err
	}
	defer e.release()
	known, resumes := e.ID != 0, caller.ID >= 0
	switch {
	case known && e.User != caller.User && !mayTake(e.Transaction):
		return shard.Producer{}, kerr.TransactionalIDAuthorizationFailed
	case known && resumes && caller.Producer != e.Producer && caller.Producer != e.Previous:
		return shard.Producer{}, kerr.ProducerFenced
	}
	if err := c.finish(ctx, e); err != nil {
		return shard.Producer{}, err
	}
	var previous shard.Producer
	if resumes {
		previous = caller.Producer
	}
	// A caller that is the previous producer has not heard of the present epoch, and so can be given that.
	fenced := known && resumes && caller.Producer == e.Previous
	if e.Stage == shard.Ongoing {
		if err := c.fence(ctx, e, previous); err != nil {
			return shard.Producer{}, err
		}
		fenced = true
	}
	t := e.Transaction
	switch {
	case !known || t.Epoch >= lastEpoch:
		t.Producer = shard.Producer{ID: NewProducerID()}
	case !fenced:
		t.Epoch++
	}
	t.Previous, t.User, t.Timeout, t.Stage = previous, caller.User, timeout.Milliseconds(), shard.NoTransaction
	c.save(e, t)
	return t.Producer, c.store.Sync()
}

// fence aborts the ongoing transaction under a new epoch, which previous may ask for.
func (c *Coordinator) fence(ctx context.Context, e *entry, previous shard.Producer) error {
	t := e.Transaction
	t.Epoch, t.Previous, t.Stage = t.Epoch+1, previous, shard.Aborting
	c.save(e, t)
	return c.finish(ctx, e)
}

// takeOwnTurn is takeTurn for the id's present producer.
func (c *Coordinator) takeOwnTurn(ctx context.Context, caller Caller) (*entry, error) {
	e, err := c.takeTurn(ctx, caller.Name, false)
	switch {
	case err != nil:
		return nil, err
	case caller.ID != e.ID && (caller.ID != e.Previous.ID || caller.ID == 0), e.ID == 0:
		err = kerr.InvalidProducerIDMapping
	case caller.Producer != e.Producer:
		err = kerr.ProducerFenced
	case caller.User != e.User:
		err = kerr.TransactionalIDAuthorizationFailed
	default:
		return e, nil
	}
	e.release()
	return nil, err
}

// Add begins a transaction unless one is ongoing, and lets the caller produce to some streams in it. It returns an error for each.
func (c *Coordinator) Add(ctx context.Context, caller Caller, streams []uint64) ([]error, error) {
	e, err := c.takeOwnTurn(ctx, caller)
	if err != nil {
		return nil, err
	}
	defer e.release()
	if err := c.finish(ctx, e); err != nil {
		return nil, err
	}
	t := e.Transaction
	if t.Stage != shard.Ongoing {
		t.Number, t.Stage, t.Began, t.Written, t.Read = t.Number+1, shard.Ongoing, clock.Now(), nil, nil
		t.Previous = shard.Producer{} // the caller has evidently heard of its epoch
	}
	t.Written = union(t.Written, streams)
	steps := make([]shard.Step, len(streams))
	for i, stream := range streams {
		steps[i] = shard.Step{Stream: stream, TransactionRef: t.TransactionRef}
	}
	return c.enlist(ctx, e, t, steps)
}

// AddOffsets has the caller's ongoing transaction commit some offsets. It returns an error for each.
func (c *Coordinator) AddOffsets(ctx context.Context, caller Caller, offsets []shard.CommittedOffset) ([]error, error) {
	e, err := c.takeOwnTurn(ctx, caller)
	if err != nil {
		return nil, err
	}
	defer e.release()
	t := e.Transaction
	if t.Stage != shard.Ongoing {
		return nil, kerr.InvalidTxnState
	}
	steps, streams := make([]shard.Step, len(offsets)), make([]uint64, len(offsets))
	for i := range offsets {
		steps[i], streams[i] = shard.Step{Stream: offsets[i].Stream, TransactionRef: t.TransactionRef, Offset: &offsets[i]}, offsets[i].Stream
	}
	t.Read = union(t.Read, streams)
	return c.enlist(ctx, e, t, steps)
}

func union(a, b []uint64) []uint64 {
	both := slices.Concat(a, b)
	slices.Sort(both)
	return slices.Clip(slices.Compact(both))
}

func (c *Coordinator) enlist(ctx context.Context, e *entry, t shard.Transaction, steps []shard.Step) ([]error, error) {
	more := len(t.Written) + len(t.Read) - len(e.Written) - len(e.Read)
	if more > 0 && !c.hasRoom(more) {
		return nil, kerr.CoordinatorLoadInProgress
	}
	if more > 0 || t.Stage != e.Stage {
		c.save(e, t)
		if err := c.store.Sync(); err != nil {
			return nil, err
		}
	}
	return c.streams(ctx, t.Name.Vhost, steps), nil
}

// End commits or aborts the caller's transaction. It returns once every stream has the outcome or, if one is out of reach, once
// the outcome is certain.
func (c *Coordinator) End(ctx context.Context, caller Caller, commit bool) error {
	e, err := c.takeOwnTurn(ctx, caller)
	if err != nil {
		return err
	}
	defer e.release()
	decided, ended := shard.Aborting, shard.Aborted
	if commit {
		decided, ended = shard.Committing, shard.Committed
	}
	switch t := e.Transaction; {
	case t.Stage == shard.Ongoing:
		if err := c.awaitBackup(ctx); err != nil {
			return err
		}
		t.Stage = decided
		c.save(e, t)
	case t.Stage == ended, t.Stage == shard.NoTransaction && !commit:
		return nil
	case t.Stage != decided:
		return kerr.InvalidTxnState
	}
	if err := c.finish(ctx, e); !errors.Is(err, kerr.ConcurrentTransactions) {
		return err
	}
	return nil // Review goes on with it
}

// finish tells the streams the outcome of a transaction that is decided, and does nothing for any other. With
// ConcurrentTransactions the decision is on disk, but some stream has yet to hear it.
func (c *Coordinator) finish(ctx context.Context, e *entry) error {
	t := e.Transaction
	if !t.IsDecided() {
		return nil
	}
	if err := c.store.Sync(); err != nil {
		return err
	}
	if err := c.awaitBackup(ctx); err != nil {
		return err
	}
	var steps []shard.Step
	for _, stream := range union(t.Written, t.Read) {
		steps = append(steps, shard.Step{Stream: stream, TransactionRef: t.TransactionRef, End: true, Commit: t.Stage == shard.Committing})
	}
	for _, err := range c.streams(ctx, t.Name.Vhost, steps) {
		if err != nil && !errors.Is(err, shard.ErrNoQueue) {
			return kerr.ConcurrentTransactions
		}
	}
	if err := c.awaitBackup(ctx); err != nil {
		return err
	}
	if t.Stage == shard.Committing {
		t.Stage = shard.Committed
	} else {
		t.Stage = shard.Aborted
	}
	c.save(e, t) // if this is lost, the streams are only told again
	return nil
}

// awaitBackup waits while a backup pins the shards one by one. So a backup that has a decision has all of the transaction's
// records, and one that has a marker has the decision, for as long as any other marker is missing from it.
func (c *Coordinator) awaitBackup(ctx context.Context) error {
	for c.store.InBackup() {
		if !clock.Pause(ctx, 5*time.Millisecond) {
			return kerr.ConcurrentTransactions
		}
	}
	return nil
}
