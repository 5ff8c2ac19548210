package broker

import (
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A submitter takes one client's batches to their shards: a [localSubmitter] on a single node, and a
// [clusterSubmitter] in a cluster. It is called for each batch, never for each message.
type submitter interface {
	// begin is called before the first message of a batch is given its shard.
	begin(*Batch) error
	// submit carries out a batch's parts, and returns the tokens of the messages that are refused at once.
	submit(*Batch) (refused []uint64)
	// submitWhole submits a batch's durable parts, unless a queue is too full for any of its messages.
	// The rest can then no longer be refused, and is left for submit.
	submitWhole(*Batch) (taken bool, _ error)
	// awaitArrival is await that also waits for the messages which are passed on from shard to shard.
	// epoch is that of the latest batch, or zero.
	awaitArrival(epoch uint64) error
	// stuck returns why something that was submitted has waited for longer than a failover takes.
	stuck() error

	// These do the work of the Client's Await, Sync, Throttle and Refused.
	await() error
	sync() error
	throttle(cancel <-chan struct{}) bool
	takeRefused() []uint64
}

// A localSubmitter hands a batch's parts straight to the shards. Only one of them has a log, so they commit in order.
type localSubmitter struct {
	client   *Client
	shards   *[shardCount]*shard.Shard
	onCommit func(error)
}

func (n *singleNode) newSubmitter(c *Client) submitter {
	return &localSubmitter{client: c, shards: &n.shards, onCommit: func(error) { // a single node never ceases to lead
		c.committed.Add(1)
		c.announce()
	}}
}

func (*localSubmitter) begin(*Batch) error            { return nil }
func (*localSubmitter) stuck() error                  { return nil }
func (*localSubmitter) throttle(<-chan struct{}) bool { return true }
func (*localSubmitter) takeRefused() []uint64         { return nil }
func (s *localSubmitter) awaitArrival(uint64) error   { return s.await() }
func (s *localSubmitter) sync() error                 { return s.shards[dataShard].Sync() }

func (s *localSubmitter) submit(batch *Batch) (refused []uint64) {
	for _, p := range batch.parts {
		if !p.Empty() {
			refused = append(refused, s.submitPart(p)...)
		}
	}
	return refused
}

func (s *localSubmitter) submitPart(p *part) (refused []uint64) {
	weight := p.Weight()
	waiting, refused := s.shards[p.number].Submit(&p.Batch, s.onCommit)
	if waiting {
		s.client.submitted++
	}
	s.client.broker.alarms.SpendDisk(weight)
	return refused
}

func (s *localSubmitter) submitWhole(batch *Batch) (taken bool, _ error) {
	local, durable := batch.part(catalog.LocalShard), batch.part(dataShard)
	local.Mode, durable.Mode = shard.Forced, shard.Atomic
	return !s.shards[catalog.LocalShard].Refuses(&local.Batch) && s.submitPart(durable) == nil, nil
}

func (s *localSubmitter) await() error {
	for c := s.client; c.Committed() < c.submitted; {
		select {
		case <-c.progress:
		case <-c.broker.stopped:
			return shard.ErrStopped
		}
	}
	return nil
}
