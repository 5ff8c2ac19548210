package kafka

import (
	"context"
	"time"
)

// A node whose process has ended refuses connections at once. It leaves the list of brokers as soon as another finds that, rather
// than after listedFor, since franz-go gives up its group if it is refused twice in a row while it looks for the coordinator.

// refusalWait is how long a request waits to learn of that. A refusal takes one round trip.
const refusalWait = 20 * time.Millisecond

// hasEnded pings a member to which this node has no link. Clients ask for metadata at the moment when they lose theirs, and then
// not again for seconds. One that has refused stays ended until it has a link again.
func (s *Server) hasEnded(ctx context.Context, member uint64) bool {
	node := s.broker.Cluster()
	if node.Mesh().Reaches(member) {
		s.ended.Delete(member)
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, refusalWait)
	defer cancel()
	if node.Refuses(ctx, member) {
		s.ended.Store(member, true)
	}
	_, ended := s.ended.Load(member)
	return ended && !node.Mesh().Reaches(member)
}
