package broker

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

const (
	censusMethod = "broker.census"
	// censusLife is long enough for a list to get all its queues from one call to each leader.
	censusLife = 200 * time.Millisecond
)

// A headcount is what a census finds: the state of all of a shard's queues. It is never changed.
type headcount struct {
	Token  uint64 // tells it from any other
	Boot   uint64 // tells the run of the node that gave it from any other
	States map[uint64]shard.QueueState
}

// A rollCall is the census of a shard that another node leads.
type rollCall struct {
	headcount
	failed       bool
	asked, taken time.Time
	// revision is that of this node's catalog when it asked, so that newer queues are not missed.
	revision uint64
}

type censusRequest struct {
	Shard    uint32
	Revision uint64
	// Known is the token of the caller's last census. If that still holds, the answer has no States.
	Known uint64
}

func (b *Broker) censusOf(number uint32, id uint64, since time.Time) (state shard.QueueState, found bool) {
	revision := b.catalog.Revision()
	kept, _ := b.censuses.Load(number)
	c, _ := kept.(*rollCall)
	if c == nil || since.IsZero() && time.Since(c.taken) >= censusLife {
		c = b.renewCensus(number)
	}
	for {
		state, found = c.States[id]
		if !c.asked.Before(since) && (found || c.failed || c.revision >= revision) {
			return state, found
		}
		c = b.renewCensus(number)
	}
}

// renewCensus shares one call among all who come while that is under way.
func (b *Broker) renewCensus(number uint32) *rollCall {
	shared, _, _ := b.censusCalls.Do(strconv.Itoa(int(number)), func() (any, error) {
		revision, asked := b.catalog.Revision(), time.Now()
		leader, lasts := b.cluster.Leader(number)
		var known headcount
		if kept, has := b.censuses.Load(number); has {
			known = kept.(*rollCall).headcount
		}
		given, err := call[headcount](lasts, b, leader, censusMethod, censusRequest{number, revision, known.Token})
		if err == nil && given.Token == known.Token {
			given = known
		}
		c := &rollCall{headcount: given, failed: err != nil, asked: asked, taken: time.Now(), revision: revision}
		b.censuses.Store(number, c)
		if err == nil {
			b.keepCensus(number, c)
		}
		return c, nil
	})
	return shared.(*rollCall)
}

func (b *Broker) takeCensus(ctx context.Context, _ peernet.Identity, r censusRequest) (headcount, error) {
	s, err := b.replicaOf(r.Shard)
	if err != nil {
		return headcount{}, err
	}
	err = b.catchUp(ctx, r.Revision)
	kept, _ := b.censusesGiven.Load(r.Shard)
	c, has := kept.(headcount)
	if !has || !s.IsUnchanged(c.States) {
		c = headcount{rand.Uint64() | 1, b.cluster.Boot(), s.InspectAll()}
		b.censusesGiven.Store(r.Shard, c)
	}
	if c.Token == r.Known {
		c.States = nil
	}
	return c, err
}
