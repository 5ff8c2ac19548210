package kafka

import (
	"context"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
)

// A node whose process has ended refuses connections at once. It leaves the list of brokers as soon as another finds that, rather
// than after listedFor, since franz-go gives up its group if it is refused twice in a row while it looks for the coordinator.

const endedReview = 50 * time.Millisecond

func (s *Server) hasEnded(node uint64) bool {
	_, ended := s.ended.Load(node)
	return ended
}

// watchForEndedNodes pings each member to which this node has no link.
func (s *Server) watchForEndedNodes(ctx context.Context) {
	for node := s.broker.Cluster(); clock.Pause(ctx, endedReview); {
		for _, m := range node.Layout().Members {
			switch {
			case m.ID == node.ID():
			case node.Mesh().Reaches(m.ID):
				s.ended.Delete(m.ID)
			case node.View()[m.ID].Silence < listedFor:
				pinging, cancel := context.WithTimeout(ctx, pingTimeout)
				if node.Refuses(pinging, m.ID) {
					s.ended.Store(m.ID, true)
				}
				cancel()
			}
		}
	}
}
