package broker

import (
	"context"
	"errors"
	"time"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// surveyTime is how long a shard's leader searches for the ends of gaps, in one survey.
const surveyTime = 100 * time.Millisecond

var surveyCall = shardCall[surveyQuery, []apitypes.SurveyedStream]{"broker.survey", surveyHere}

type surveyQuery struct {
	Shard   uint32
	Streams []uint64
	Starts  []shard.Cursor
}

// Survey says of each stream what it has for a consumer with the start of the same index. It waits for leaders as long as a
// failover may take.
func (b *Broker) Survey(ctx context.Context, streams []*catalog.Queue, starts []shard.Cursor) ([]apitypes.SurveyedStream, error) {
	ctx, cancel := context.WithTimeout(ctx, Failover)
	defer cancel()
	found := make([]apitypes.SurveyedStream, len(streams))
	for {
		queries, places := map[uint32]surveyQuery{}, map[uint32][]int{}
		var unanswered *catalog.Queue
		for i, q := range streams {
			if found[i].ID != 0 {
				continue
			}
			if !b.catalog.Has(q) {
				return nil, QueueError(q, shard.ErrNoQueue)
			}
			number := q.Shard()
			queries[number] = surveyQuery{number, append(queries[number].Streams, q.ID), append(queries[number].Starts, starts[i])}
			places[number], unanswered = append(places[number], i), q
		}
		if unanswered == nil {
			return found, nil
		}
		responses, err := surveyCall.askLeaders(ctx, b, queries)
		for number, response := range responses {
			for k, stream := range response {
				found[places[number][k]] = stream
				if stream.ID == 0 && err == nil {
					err = shard.ErrElsewhere
				}
			}
		}
		if err != nil && (!errors.Is(err, shard.ErrElsewhere) || !b.awaitNextRound(ctx)) {
			return nil, QueueError(unanswered, err)
		}
	}
}

// surveyHere gives the zero value for a stream that the shard does not serve.
func surveyHere(ctx context.Context, b *Broker, query surveyQuery) ([]apitypes.SurveyedStream, error) {
	s, err := b.confirmedReplica(ctx, query.Shard)
	if err != nil {
		return nil, err
	}
	found, deadline := make([]apitypes.SurveyedStream, len(query.Streams)), time.Now().Add(surveyTime)
	for i, id := range query.Streams {
		switch stream, err := s.Survey(id, query.Starts[i], deadline); {
		case err == nil:
			found[i] = stream
		case !errors.Is(err, shard.ErrElsewhere) && !errors.Is(err, shard.ErrNoQueue):
			return nil, err
		}
	}
	return found, nil
}
