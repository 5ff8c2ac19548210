package broker

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/usagi-mq/usagi/internal/state/shard"
)

// statsMaxAge is long enough for a list to get all its queues from one call to each leader.
const statsMaxAge = 200 * time.Millisecond

// A statsCache has the queue statistics that a node has exchanged with others. Its maps are by shard.
type statsCache struct {
	fetched sync.Map // the latest *fetchedStats
	sent    sync.Map // the shardStats last sent to any node
	last    sync.Map // the lastStats of other nodes' local shards; see nodeloss.go
	calls   singleflight.Group
}

// shardStats is the state of all of a shard's queues. It is never changed.
type shardStats struct {
	Token  uint64 // tells it from any other
	Boot   uint64 // tells the run of the node that sent it from any other
	States map[uint64]shard.QueueState
}

// fetchedStats are those of a shard that another node leads.
type fetchedStats struct {
	shardStats
	failed          bool
	asked, received time.Time
	// revision is that of this node's catalog when it asked, so that newer queues are not missed.
	revision uint64
}

type statsRequest struct {
	Shard    uint32
	Revision uint64
	// Known is the token of the caller's last statistics. If those still hold, the response has no States.
	Known uint64
}

var statsCall = shardCall[statsRequest, shardStats]{"broker.stats", statsHere}

// cachedState uses statistics that were asked for after since, or if that is zero any that are recent.
func (c *clusterMember) cachedState(number uint32, id uint64, since time.Time) (state shard.QueueState, found bool) {
	revision := c.broker.catalog.Revision()
	kept, _ := c.stats.fetched.Load(number)
	stats, _ := kept.(*fetchedStats)
	if stats == nil || since.IsZero() && time.Since(stats.received) >= statsMaxAge {
		stats = c.fetchStats(number)
	}
	for {
		state, found = stats.States[id]
		if !stats.asked.Before(since) && (found || stats.failed || stats.revision >= revision) {
			return state, found
		}
		stats = c.fetchStats(number)
	}
}

// fetchStats shares one call among all who come while that is under way.
func (c *clusterMember) fetchStats(number uint32) *fetchedStats {
	shared, _, _ := c.stats.calls.Do(strconv.Itoa(int(number)), func() (any, error) {
		revision, asked := c.broker.catalog.Revision(), time.Now()
		leader, leading := c.Leader(number)
		var known shardStats
		if kept, has := c.stats.fetched.Load(number); has {
			known = kept.(*fetchedStats).shardStats
		}
		response, err := callNode[shardStats](leading, c, leader, statsCall.method, statsRequest{number, revision, known.Token})
		if err == nil && response.Token == known.Token {
			response = known
		}
		stats := &fetchedStats{shardStats: response, failed: err != nil, asked: asked, received: time.Now(), revision: revision}
		c.stats.fetched.Store(number, stats)
		if err == nil {
			c.stats.keepLast(number, stats)
		}
		return stats, nil
	})
	return shared.(*fetchedStats)
}

func statsHere(ctx context.Context, b *Broker, r statsRequest) (shardStats, error) {
	s, err := b.Replica(r.Shard)
	if err != nil {
		return shardStats{}, err
	}
	err = b.CatchUp(ctx, r.Revision)
	kept, _ := b.cluster.stats.sent.Load(r.Shard)
	stats, has := kept.(shardStats)
	if !has || !s.IsUnchanged(stats.States) {
		stats = shardStats{rand.Uint64() | 1, b.cluster.Boot(), s.InspectAll()}
		b.cluster.stats.sent.Store(r.Shard, stats)
	}
	if stats.Token == r.Known {
		stats.States = nil
	}
	return stats, err
}
