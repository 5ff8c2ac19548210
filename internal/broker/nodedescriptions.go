package broker

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
)

const (
	profileMethod  = "broker.profile"
	profileTimeout = time.Second
)

// A NodeDescriber describes its own node in a door's terms, which the broker only carries.
type NodeDescriber func(query string) ([]byte, error)

// SetNodeDescriber says what answers the other nodes' Profiles.
func (b *Broker) SetNodeDescriber(p NodeDescriber) { b.profiler.Store(&p) }

// introduce comes before the mesh starts.
func (b *Broker) introduce() {
	b.cluster.SetAttribute(startedAttribute, strconv.FormatInt(time.Now().UnixMilli(), 10))
	peernet.Handle(b.cluster.Mesh(), profileMethod, func(_ context.Context, _ peernet.Identity, query string) ([]byte, error) {
		if profile := b.profiler.Load(); profile != nil {
			return (*profile)(query)
		}
		return nil, refusal.New(refusal.Unavailable, "the node is starting")
	})
}

// DescribeNodes asks those of the other running nodes that are wanted, all at once. It has one for each of the
// outline's Nodes, which is nil unless that node has answered in time.
func (b *Broker) DescribeNodes(ctx context.Context, o *Outline, query string, wanted func(name string) bool) [][]byte {
	ctx, cancel := context.WithTimeout(ctx, profileTimeout)
	defer cancel()
	profiles := make([][]byte, len(o.Nodes))
	var asking sync.WaitGroup
	for i, m := range o.Nodes {
		if m.Name != o.Node && m.Running() && wanted(m.Name) {
			asking.Go(func() {
				profiles[i], _ = peernet.Call[[]byte](ctx, b.cluster.Mesh(), o.numbers[i], profileMethod, query)
			})
		}
	}
	asking.Wait()
	return profiles
}
