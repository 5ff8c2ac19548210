package shard

import (
	"context"

	"github.com/usagi-mq/usagi/internal/base/notify"
)

// AwaitGrowth returns once any of the given streams has grown past its offset or is no longer served, or when ctx ends.
// beyond has the offsets by shard and stream id.
func AwaitGrowth(ctx context.Context, beyond map[*Shard]map[uint64]uint64) {
	grown := make(chan struct{}, 1)
	for s, ends := range beyond {
		s.addPuller(grown, ends)
	}
	select {
	case <-grown:
	case <-ctx.Done():
	}
	for s, ends := range beyond {
		s.removePuller(grown, ends)
	}
}

func (s *Shard) addPuller(grown chan struct{}, ends map[uint64]uint64) {
	s.lock()
	defer s.unlock()
	for id, end := range ends {
		q, err := s.find(id)
		if err != nil || q.streamLane().End().Offset > end {
			notify.Signal(grown)
			return
		}
		if q.pullers == nil {
			q.pullers = map[chan struct{}]struct{}{}
		}
		q.pullers[grown] = struct{}{}
	}
}

func (s *Shard) removePuller(grown chan struct{}, ends map[uint64]uint64) {
	s.lock()
	defer s.unlock()
	for id := range ends {
		if q := s.lookup(id); q != nil {
			delete(q.pullers, grown)
		}
	}
}

func (q *leaderState) wakePullers() {
	if len(q.pullers) > 0 {
		for grown := range q.pullers {
			notify.Signal(grown)
		}
		clear(q.pullers)
	}
}
