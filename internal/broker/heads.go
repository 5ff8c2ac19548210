package broker

import (
	"context"
	"maps"

	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

type headsRequest struct {
	Shard  uint32
	Queues []uint64
}

var headsCall = shardCall[headsRequest, map[uint64]shard.Head]{"broker.heads", headsHere}

// Heads describes the fronts of some queues, by id, with one call for each shard; see [shard.Shard.Heads]. It leaves out
// those whose leader does not respond.
func (b *Broker) Heads(queues []*catalog.Queue) map[uint64]shard.Head {
	own, requests := map[*shard.Shard][]uint64{}, map[uint32]headsRequest{}
	for _, q := range queues {
		if s, number := b.Serving(q), q.Shard(); s != nil {
			own[s] = append(own[s], q.ID)
		} else {
			requests[number] = headsRequest{number, append(requests[number].Queues, q.ID)}
		}
	}
	ctx, cancel := context.WithTimeout(b.ctx, CallTimeout)
	defer cancel()
	responses, _ := headsCall.askLeaders(ctx, b, requests)
	heads := map[uint64]shard.Head{}
	for _, found := range responses {
		maps.Copy(heads, found)
	}
	for s, ids := range own {
		maps.Copy(heads, s.Heads(ids))
	}
	return heads
}

func headsHere(_ context.Context, b *Broker, r headsRequest) (map[uint64]shard.Head, error) {
	s, err := b.Replica(r.Shard)
	if err != nil {
		return nil, err
	}
	return s.Heads(r.Queues), nil
}
