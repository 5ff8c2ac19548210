package broker

import (
	"context"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/shard"
	"github.com/usagi-mq/usagi/internal/transport"
)

const (
	censusMethod = "broker.census"
	// censusLife is long enough for a list to get all its queues from one call to each leader.
	censusLife = 200 * time.Millisecond
)

// A headcount is what a census finds: the state of all of a shard's queues. It is never changed.
type headcount struct {
	Token  uint64 // tells it from any other
	States map[uint64]shard.State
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

// Inspect describes a queue, unless it has been deleted. What another node serves may be censusLife out of date.
func (b *Broker) Inspect(q *catalog.Queue) (state shard.State, found bool) {
	return b.InspectSince(q, time.Time{})
}

// InspectSince is Inspect with nothing from before a moment. Many queues that are given the same one share a call.
func (b *Broker) InspectSince(q *catalog.Queue, moment time.Time) (state shard.State, found bool) {
	if s := b.Serving(q); s != nil {
		state, found = s.Inspect(q.ID)
	} else {
		state, found = b.censusOf(q.Shard(), q.ID, moment)
	}
	return b.orAway(q, state, found)
}

// InspectNow is InspectSince for a queue by itself.
func (b *Broker) InspectNow(q *catalog.Queue) (state shard.State, found bool) {
	if s := stateQuestion.askOnce(b, q, true); s != nil {
		state, found = *s, true
	}
	return b.orAway(q, state, found)
}

var stateQuestion = queueQuestion[bool, *shard.State]{"broker.state", func(s *shard.Shard, queue uint64, _ bool) (*shard.State, error) {
	if state, found := s.Inspect(queue); found {
		return &state, nil
	}
	return nil, shard.ErrNoQueue
}}

func (b *Broker) orAway(q *catalog.Queue, state shard.State, found bool) (shard.State, bool) {
	if !found && b.cluster != nil && b.catalog.Has(q) {
		return shard.State{Away: true}, true
	}
	return state, found
}

func (b *Broker) censusOf(number uint32, id uint64, since time.Time) (state shard.State, found bool) {
	revision := b.catalog.Revision()
	kept, _ := b.censuses.Load(number)
	c, _ := kept.(*rollCall)
	if c == nil || since.IsZero() && time.Since(c.taken) >= censusLife {
		c = b.renewCensus(number)
	}
	for {
		if state, found = c.States[id]; !c.asked.Before(since) && (found || c.failed || c.revision >= revision) {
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
		return c, nil
	})
	return shared.(*rollCall)
}

func (b *Broker) takeCensus(ctx context.Context, _ transport.Identity, r censusRequest) (headcount, error) {
	s, err := b.replicaOf(r.Shard)
	if err != nil {
		return headcount{}, err
	}
	err = b.catchUp(ctx, r.Revision)
	kept, _ := b.censusesGiven.Load(r.Shard)
	c, has := kept.(headcount)
	if !has || !s.IsStill(c.States) {
		c = headcount{rand.Uint64() | 1, s.InspectAll()}
		b.censusesGiven.Store(r.Shard, c)
	}
	if c.Token == r.Known {
		c.States = nil
	}
	return c, err
}
