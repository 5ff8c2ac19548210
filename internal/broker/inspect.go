package broker

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A queue that another node serves can be inspected in four ways, from the cheapest to the surest:
//
//	Inspect        a census that may be a moment old     for whoever polls
//	InspectSince   a census begun after some moment      for a list, whose queues share it
//	InspectNow     one call about the one queue          for a queue by itself
//	inspectAfresh  a leader that proves that it leads    for offsets, which must never go back

// Inspect describes a queue, unless it has been deleted. What another node serves may be censusLife out of date.
func (b *Broker) Inspect(q *catalog.Queue) (state shard.QueueState, found bool) {
	return b.InspectSince(q, time.Time{})
}

// InspectSince is Inspect with nothing from before a moment. Many queues that are given the same one share a call.
func (b *Broker) InspectSince(q *catalog.Queue, moment time.Time) (state shard.QueueState, found bool) {
	if s := b.Serving(q); s != nil {
		state, found = s.Inspect(q.ID)
	} else {
		state, found = b.censusOf(q.Shard(), q.ID, moment)
	}
	return b.orAway(q, state, found)
}

// InspectNow is InspectSince for a queue by itself.
func (b *Broker) InspectNow(q *catalog.Queue) (state shard.QueueState, found bool) {
	if s := stateQuestion.askOnce(b, q, true); s != nil {
		state, found = *s, true
	}
	return b.orAway(q, state, found)
}

var stateQuestion = queueQuestion[bool, *shard.QueueState]{"broker.state", func(s *shard.Shard, queue uint64, _ bool) (*shard.QueueState, error) {
	if state, found := s.Inspect(queue); found {
		return &state, nil
	}
	return nil, shard.ErrNoQueue
}}

func (b *Broker) orAway(q *catalog.Queue, state shard.QueueState, found bool) (shard.QueueState, bool) {
	if !found && b.cluster != nil && b.catalog.Has(q) {
		return shard.QueueState{Away: true}, true
	}
	return state, found
}

const inspectStreamsMethod = "broker.streams.inspect"

// inspectAfresh gives Inspect for some partitions. Where that may answer from a census of a moment ago, this
// has all that was confirmed before the call, and waits a little for an election or the end of a move.
func (b *Broker) inspectAfresh(partitions []*catalog.Queue) func(*catalog.Queue) (shard.QueueState, bool) {
	ctx, cancel := context.WithTimeout(b.ctx, askTimeout)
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
		answers, _ := askLeaders(ctx, b, inspectStreamsMethod, b.inspectStreamsHere, b.streamQueries(nil, missing)) // the rest stay missing
		for _, found := range answers {
			maps.Copy(states, found)
		}
		missing = slices.DeleteFunc(missing, known)
		if len(missing) > 0 && !b.mayAskAgain(ctx) {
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

func (b *Broker) inspectStreamsHere(ctx context.Context, _ peernet.Identity, query streamQuery) (map[uint64]shard.QueueState, error) {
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
