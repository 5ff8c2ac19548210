package broker

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// These calls go between times and offsets in many streams, with one call for each shard.

var (
	offsetsAtCall = shardCall[stampQuery, map[uint64]uint64]{"broker.offsets.at", offsetsAtHere}
	arrivalsCall  = shardCall[arrivalQuery, map[Position]int64]{"broker.offsets.arrivals", arrivalsHere}
)

type stampQuery struct {
	Shard   uint32
	Streams []uint64
	Time    int64
}

// OffsetsAt returns, by stream, the offset of the first record whose timestamp is a time or later. It leaves out the
// streams that have none. The time is in Unix milliseconds, and is not negative.
func (b *Broker) OffsetsAt(ctx context.Context, streams []*catalog.Queue, time int64) (map[uint64]uint64, error) {
	for {
		queries, offsets := map[uint32]stampQuery{}, map[uint64]uint64{}
		for number, query := range b.streamQueries(nil, streams) {
			queries[number] = stampQuery{number, query.Streams, time}
		}
		responses, err := offsetsAtCall.askLeaders(ctx, b, queries)
		for _, found := range responses {
			maps.Copy(offsets, found)
		}
		if !errors.Is(err, shard.ErrElsewhere) || !b.awaitNextRound(ctx) {
			return offsets, err
		}
	}
}

func offsetsAtHere(ctx context.Context, b *Broker, query stampQuery) (map[uint64]uint64, error) {
	s, err := b.confirmedReplica(ctx, query.Shard)
	if err != nil {
		return nil, err
	}
	offsets := map[uint64]uint64{}
	for _, stream := range query.Streams {
		offset, _, found, err := s.FindStamp(stream, query.Time)
		if err != nil {
			return nil, err
		}
		if found {
			offsets[stream] = offset
		}
	}
	return offsets, nil
}

// A Position is an offset in a stream.
type Position struct{ Stream, Offset uint64 }

// An ArrivalSearch asks which of some offsets in a stream lead to a message that arrived before a time.
type ArrivalSearch struct {
	Offsets []uint64
	Before  int64
}

type arrivalQuery struct {
	Shard    uint32
	Searches map[uint64]ArrivalSearch
}

// ArrivedBefore returns the positions that the searches find, each with when its message arrived. It leaves out those
// that it gets no answer for in time.
func (b *Broker) ArrivedBefore(ctx context.Context, searches map[*catalog.Queue]ArrivalSearch) map[Position]int64 {
	queries, arrivals := map[uint32]arrivalQuery{}, map[Position]int64{}
	for q, search := range searches {
		number := q.Shard()
		if queries[number].Searches == nil {
			queries[number] = arrivalQuery{number, map[uint64]ArrivalSearch{}}
		}
		queries[number].Searches[q.ID] = search
	}
	responses, _ := arrivalsCall.askLeaders(ctx, b, queries)
	for _, found := range responses {
		maps.Copy(arrivals, found)
	}
	return arrivals
}

// arrivalsHere reads each stream only until it comes to a message that is new enough, as a rule the first.
func arrivalsHere(ctx context.Context, b *Broker, query arrivalQuery) (map[Position]int64, error) {
	s, err := b.Replica(query.Shard)
	if err != nil {
		return nil, err
	}
	arrivals := map[Position]int64{}
	for stream, search := range query.Searches {
		for _, offset := range slices.Compact(slices.Sorted(slices.Values(search.Offsets))) {
			arrived := search.Before // and so it stays if the stream has moved, or has lost that offset
			_, _ = s.ReadCommitted(stream, offset, func(_ uint64, m message.Stored) (more bool) {
				if kafkabatch.IsBlank(m) {
					return ctx.Err() == nil
				}
				arrived = m.Time()
				return false
			})
			if arrived >= search.Before {
				break
			}
			arrivals[Position{stream, offset}] = arrived
		}
		select {
		case <-ctx.Done():
			return arrivals, nil
		default:
		}
	}
	return arrivals, nil
}
