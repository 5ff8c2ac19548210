package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/usagi-mq/usagi/internal/base/clock"

	"github.com/usagi-mq/usagi/internal/broker/kafkatxn"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// Kafka's transactions are coordinated by the leader of one shard, which reaches the streams through their own leaders.

// TransactionShard is the shard that stores every transactional id. No cluster is without it.
const TransactionShard = dataShard

// TransactionWait is how long a request about a transaction waits for shards that have no leader.
const TransactionWait = 3 * time.Second

var (
	stepsCall      = shardCall[stepsRequest, []int]{"broker.transactions.steps", takeStepsHere}
	addOffsetsCall = shardCall[addOffsetsRequest, addOffsetsResponse]{"broker.transactions.offsets", addOffsetsHere}
	orphansCall    = shardCall[[]shard.Step, []shard.Step]{"broker.transactions.orphans", findOrphansHere}
)

// coordinatorSlot holds the coordinator of this node's latest leadership.
type coordinatorSlot struct {
	mu      sync.Mutex
	current *kafkatxn.Coordinator
}

// Transactions returns the coordinator, or [shard.ErrElsewhere] if that is another node.
func (b *Broker) Transactions() (*kafkatxn.Coordinator, error) {
	slot := &b.coordinator
	slot.mu.Lock()
	defer slot.mu.Unlock()
	var store shard.TransactionStore
	s, err := b.Replica(TransactionShard)
	if err == nil {
		store, err = s.TransactionStore()
	}
	if err != nil {
		slot.current = nil
	} else if slot.current == nil || slot.current.Store() != store {
		slot.current = kafkatxn.New(store, b.takeSteps)
	}
	return slot.current, err
}

// Coordinate runs a request in the coordinator, which must be on this node. One that has been deposed could refuse a producer
// that its successor knows, so a refusal is returned only once the leadership is confirmed.
func (b *Broker) Coordinate(ctx context.Context, request func(context.Context, *kafkatxn.Coordinator) error) error {
	c, err := b.Transactions()
	if err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, TransactionWait)
	defer cancel()
	if refused := request(waiting, c); refused != nil {
		return cmp.Or(b.confirmCoordinator(ctx, c), refused)
	}
	return nil
}

func (b *Broker) confirmCoordinator(ctx context.Context, c *kafkatxn.Coordinator) error {
	_, err := b.confirmedReplica(ctx, TransactionShard)
	if now, _ := b.Transactions(); err != nil || now != c {
		return shard.ErrElsewhere
	}
	return nil
}

type openTransactionsRequest struct {
	Vhosts  []string
	OpenFor time.Duration
}

var openTransactionsCall = NewNodeCall("broker.transactions.open", func(b *Broker, r openTransactionsRequest) (open []shard.Transaction) {
	c, err := b.Transactions()
	if err != nil {
		return nil
	}
	before := clock.Now() - r.OpenFor.Milliseconds()
	for _, vhost := range r.Vhosts {
		open = append(open, slices.DeleteFunc(c.List(vhost), func(t shard.Transaction) bool { return !t.IsOpen() || t.Began > before })...)
	}
	return open
})

// OpenTransactions lists those of some vhosts that have been open for at least so long. It has none while no coordinator responds.
func (b *Broker) OpenTransactions(vhosts []string, openFor time.Duration) []shard.Transaction {
	byNode, _ := openTransactionsCall.AskAll(b, openTransactionsRequest{vhosts, openFor})
	return slices.Concat(byNode...)
}

type stepsRequest struct {
	Shard uint32
	Steps []shard.Step
}

// takeSteps is the coordinator's [kafkatxn.Streams].
func (b *Broker) takeSteps(ctx context.Context, vhost string, steps []shard.Step) []error {
	return changeStreams(ctx, b, vhost, stepsCall, steps,
		func(step shard.Step) uint64 { return step.Stream },
		func(number uint32, steps []shard.Step) stepsRequest { return stepsRequest{number, steps} })
}

func takeStepsHere(_ context.Context, b *Broker, r stepsRequest) ([]int, error) {
	s, err := b.Replica(r.Shard)
	if err != nil {
		return nil, err
	}
	refusals, err := s.TakeSteps(r.Steps)
	return encodeVerdicts(refusals), err
}

type addOffsetsRequest struct {
	Caller  kafkatxn.Caller
	Offsets []shard.CommittedOffset
}

type addOffsetsResponse struct {
	Verdicts []int
	Refusal  int16 // Kafka's code
}

// CommitOffsetsInTransaction is CommitOffsets for offsets that count only if the caller's transaction commits.
func (b *Broker) CommitOffsetsInTransaction(ctx context.Context, caller kafkatxn.Caller, offsets []shard.CommittedOffset) []error {
	responses, err := addOffsetsCall.askLeaders(ctx, b, map[uint32]addOffsetsRequest{TransactionShard: {caller, offsets}})
	response := responses[TransactionShard]
	verdicts := slices.Repeat([]error{cmp.Or(err, kerr.ErrorForCode(response.Refusal))}, len(offsets))
	for i, verdict := range response.Verdicts {
		verdicts[i] = commitResults[verdict]
	}
	return verdicts
}

func addOffsetsHere(ctx context.Context, b *Broker, r addOffsetsRequest) (response addOffsetsResponse, _ error) {
	err := b.Coordinate(ctx, func(ctx context.Context, c *kafkatxn.Coordinator) error {
		refusals, err := c.AddOffsets(ctx, r.Caller, r.Offsets)
		response.Verdicts = encodeVerdicts(refusals)
		return err
	})
	if refused, ok := errors.AsType[*kerr.Error](err); ok {
		return addOffsetsResponse{Refusal: refused.Code}, nil
	}
	return response, err
}

// reviewTransactions ends, at each tick, the transactions that nobody else will.
func (b *Broker) reviewTransactions() {
	var earlier map[shard.Step]bool
	for clock.Pause(b.ctx, b.options.Sizes.Tick) {
		ctx, cancel := context.WithTimeout(b.ctx, TransactionWait)
		if c, err := b.Transactions(); err == nil {
			for _, t := range c.Review(ctx) {
				b.logger.Warn("a Kafka transaction has timed out, and is aborted", "vhost", t.Name.Vhost, "transactional_id", t.Name.ID,
					"user", t.User, "timeout", time.Duration(t.Timeout)*time.Millisecond)
			}
		}
		cancel()
		earlier = b.abortOrphans(earlier)
	}
}

// abortOrphans asks the coordinator about the transactions that are open in the streams served here, and were so at the last
// call. It returns those that are open now.
func (b *Broker) abortOrphans(earlier map[shard.Step]bool) map[shard.Step]bool {
	ctx, cancel := context.WithTimeout(b.ctx, TransactionWait)
	defer cancel()
	open := map[shard.Step]bool{}
	for _, s := range b.allShards()[1:] {
		var lasting []shard.Step
		for _, step := range s.Enlistments() {
			open[step] = true
			if earlier[step] {
				step.End = true
				lasting = append(lasting, step)
			}
		}
		if len(lasting) > 0 { // after a failure the next call tries again
			orphans, _ := orphansCall.askLeaders(ctx, b, map[uint32][]shard.Step{TransactionShard: lasting})
			if len(orphans[TransactionShard]) > 0 {
				_, _ = s.TakeSteps(orphans[TransactionShard])
			}
		}
	}
	return open
}

func findOrphansHere(ctx context.Context, b *Broker, enlisted []shard.Step) ([]shard.Step, error) {
	c, err := b.Transactions()
	if err != nil {
		return nil, err
	}
	orphans := c.Orphans(enlisted)
	if len(orphans) == 0 {
		return nil, nil
	}
	return orphans, b.confirmCoordinator(ctx, c)
}
