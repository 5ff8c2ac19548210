package kafka

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/admin/consumergroups"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func (s *testNode) operator() *broker.Client {
	c, err := s.broker.Connect(catalog.Owner, "/", func() {})
	must(s, err)
	return c
}

// beatAtCoordinator returns the node that took the heartbeat.
func (s *testNode) beatAtCoordinator(r *kmsg.ConsumerGroupHeartbeatRequest, among ...*testNode) (coordinator *testNode) {
	s.Helper()
	s.await("a coordinator takes the heartbeat", func() bool {
		return slices.ContainsFunc(among, func(node *testNode) bool {
			l := node.dial()
			defer l.Close()
			err := l.beat(r)
			if !errors.Is(err, kerr.NotCoordinator) && !errors.Is(err, kerr.CoordinatorLoadInProgress) {
				must(s, err)
			}
			coordinator = node
			return err == nil
		})
	})
	return coordinator
}

func aConsumerGroupOutlivesItsCoordinatorAndIsManagedFromAnyNode(t *testing.T) {
	f := newCluster(t)
	f.topic("orders", 3)
	f.fill("orders", 3, "v")
	r := joinHeartbeat("g", "m", "orders")
	f.beatAtCoordinator(r, f.testNode)
	f.grow(t)
	f.spread("orders", 0, 1, 2)
	lost := f.beatAtCoordinator(r, f.nodes...)
	rest := slices.DeleteFunc(slices.Clone(f.nodes), func(s *testNode) bool { return s == lost })
	toStart := consumergroups.ResetRequest{Group: "g", Topic: "orders", To: "1970-01-01T00:00:00Z"}
	lost.stop()
	for _, s := range rest {
		f.await("the member is known", func() bool {
			_, err := consumergroups.Reset(s.operator(), toStart)
			if !refusal.Is(err, refusal.Unavailable) && (err == nil || !strings.Contains(err.Error(), "has 1 member")) {
				t.Fatalf("a reset gives %v", err)
			}
			g, _ := consumergroups.Describe(s.operator(), "g")
			return g.State == "Stable" && !g.Incomplete && g.Lag == 3 && g.Positions[2].Member == "m"
		})
	}
	f.beatAtCoordinator(r, rest...)
	if r.MemberEpoch != 1 || len(r.Topics[0].Partitions) != 3 {
		t.Errorf("the member has %v in epoch %d", r.Topics, r.MemberEpoch)
	}
	r.MemberEpoch = -1
	f.beatAtCoordinator(r, rest...)
	for _, s := range rest {
		done, err := consumergroups.Reset(s.operator(), toStart)
		if err != nil || len(done.Moves) != 3 || done.Moves[2].Lag != 1 {
			t.Errorf("a reset gives %+v, %v", done, err)
		}
		must(t, consumergroups.Delete(s.operator(), "g", false))
		if list, err := consumergroups.List(s.operator()); err != nil || len(list) > 0 {
			t.Errorf("after its deletion the groups are %+v, %v", list, err)
		}
	}
}
