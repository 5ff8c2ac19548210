package shard

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// Oldest returns when a queue's oldest ready message arrived, or zero if there is none. It may read a block for each
// priority, and caches the result.
func (s *Shard) Oldest(id uint64) (arrived int64) {
	s.lock()
	defer s.unlock()
	q, err := s.find(id)
	if err != nil {
		return 0
	}
	for _, l := range slices.Clone(q.lanes) {
		if time := s.headTime(l); time != 0 && (arrived == 0 || time < arrived) {
			arrived = time
		}
	}
	return arrived
}

// headTime returns when a lane's head arrived, or zero. It may release the lock.
func (s *Shard) headTime(l *lane) int64 {
	item := backlog.Item{Position: l.Front().Position}
	switch {
	case l.owner.closed || l.Empty() || !l.IsStream() && l.Ready() == 0:
		return 0
	case !l.IsStream():
		l.Head(&item)
	}
	if item.Message != nil {
		l.head.position, l.head.time = item.Position, message.Stored(item.Message).Time()
	} else if l.head.time == 0 || l.head.position != item.Position {
		peek := l.PlanPeek(backlog.Range{From: item.Position, To: item.Position + 1}, false)
		defer peek.Close()
		s.unlock()
		err := peek.Run()
		s.lock()
		if err != nil {
			return 0 // the error is reported when the message is needed
		}
		l.head.position, l.head.time = item.Position, message.Stored(peek.Items[0].Message).Time()
	}
	return l.head.time
}
