package inspect

import (
	"context"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
)

const (
	describeMethod  = "inspect.node"
	describeTimeout = time.Second
)

// ServeNodeDescription sets how this node responds to the DescribeNodes of others, which until then get nothing
// from it. The query and the description are the HTTP API's own, and are passed on unread.
func ServeNodeDescription(b *broker.Broker, describe func(query string) ([]byte, error)) {
	if cluster := b.Cluster(); cluster != nil {
		peernet.Handle(cluster.Mesh(), describeMethod, func(_ context.Context, _ peernet.Identity, query string) ([]byte, error) {
			return describe(query)
		})
	}
}

// DescribeNodes asks the other running nodes that are wanted, all at once. It returns a description for each of the
// outline's Nodes, which is nil unless that node has responded in time.
func DescribeNodes(ctx context.Context, b *broker.Broker, o *Outline, query string, wanted func(name string) bool) [][]byte {
	ctx, cancel := context.WithTimeout(ctx, describeTimeout)
	defer cancel()
	descriptions := make([][]byte, len(o.Nodes))
	var asking sync.WaitGroup
	for i, m := range o.Nodes {
		if m.Name != o.Node && m.Running() && wanted(m.Name) {
			asking.Go(func() {
				descriptions[i], _ = peernet.Call[[]byte](ctx, b.Cluster().Mesh(), o.nodeIDs[i], describeMethod, query)
			})
		}
	}
	asking.Wait()
	return descriptions
}
