package broker

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A queue that another node serves can be inspected in four ways, from the cheapest to the surest:
//
//	Inspect         statistics that may be a moment old    for whoever polls
//	InspectSince    statistics fetched after some moment   for a list, whose queues share it
//	InspectNow      one call about the one queue           for a queue by itself
//	InspectStreams  a leader that proves that it leads     for offsets, which must never go back

// Inspect describes a queue, unless it has been deleted. What another node serves may be statsMaxAge out of date.
func (b *Broker) Inspect(q *catalog.Queue) (state shard.QueueState, found bool) {
	return b.InspectSince(q, time.Time{})
}

func (c *clusterMember) InspectSince(q *catalog.Queue, moment time.Time) (state shard.QueueState, found bool) {
	if s := c.Serving(q); s != nil {
		state, found = s.Inspect(q.ID)
	} else {
		state, found = c.cachedState(q.Shard(), q.ID, moment)
	}
	return c.orAway(q, state, found)
}

func (c *clusterMember) InspectNow(q *catalog.Queue) (state shard.QueueState, found bool) {
	if s := stateCall.AskOnce(c.broker, q, true); s != nil {
		state, found = *s, true
	}
	return c.orAway(q, state, found)
}

// InspectAtLeader is [Broker.InspectNow] that waits out a failover, and says why it fails.
func (b *Broker) InspectAtLeader(q *catalog.Queue) (*shard.QueueState, error) {
	return stateCall.Ask(b, q, true)
}

// Counts asks a queue's leader as a passive declare does, and so counts as a use of the queue.
func (b *Broker) Counts(q *catalog.Queue) (shard.Counts, error) { return b.handleOf(q).Counts() }

var stateCall = NewQueueCall("broker.state", func(s *shard.Shard, queue uint64, _ bool) (*shard.QueueState, error) {
	if state, found := s.Inspect(queue); found {
		return &state, nil
	}
	return nil, shard.ErrNoQueue
})

// orAway marks a queue that exists, but whose leader did not report it.
func (c *clusterMember) orAway(q *catalog.Queue, state shard.QueueState, found bool) (shard.QueueState, bool) {
	if !found && c.broker.catalog.Has(q) {
		return shard.QueueState{Away: true}, true
	}
	return state, found
}

var inspectStreamsCall = shardCall[streamQuery, map[uint64]shard.QueueState]{"broker.streams.inspect", inspectStreamsHere}

// InspectStreams returns a stand-in for Inspect that covers some partitions, of which any may be nil. It has all that
// was confirmed before the call, and waits a little for an election or the end of a relocation.
func (b *Broker) InspectStreams(partitions []*catalog.Queue) func(*catalog.Queue) (shard.QueueState, bool) {
	ctx, cancel := context.WithTimeout(b.ctx, CallTimeout)
	defer cancel()
	states := map[uint64]shard.QueueState{}
	known := func(q *catalog.Queue) bool {
		if q == nil {
			return true
		}
		_, has := states[q.ID]
		return has || !b.catalog.Has(q)
	}
	for missing := slices.DeleteFunc(slices.Clone(partitions), known); len(missing) > 0; {
		responses, _ := inspectStreamsCall.askLeaders(ctx, b, b.streamQueries(nil, missing)) // the rest stay missing
		for _, found := range responses {
			maps.Copy(states, found)
		}
		missing = slices.DeleteFunc(missing, known)
		if len(missing) > 0 && !b.awaitNextRound(ctx) {
			for _, q := range missing {
				states[q.ID] = shard.QueueState{Away: true}
			}
			break
		}
	}
	return func(q *catalog.Queue) (shard.QueueState, bool) {
		state, found := states[q.ID]
		return state, found
	}
}

func inspectStreamsHere(ctx context.Context, b *Broker, query streamQuery) (map[uint64]shard.QueueState, error) {
	s, err := b.confirmedReplica(ctx, query.Shard)
	if err != nil {
		return nil, err
	}
	states := make(map[uint64]shard.QueueState, len(query.Streams))
	for _, id := range query.Streams {
		if state, found := s.Inspect(id); found {
			states[id] = state
		}
	}
	return states, nil
}
