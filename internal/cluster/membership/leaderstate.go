package membership

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// leaderState is what a node keeps while it leads the catalog. None of it is stored or handed over.
type leaderState struct {
	since time.Time
	life  context.Context
	end   context.CancelFunc

	// turn is held for the node that is planning a broad change, and briefly for each call's proposals.
	turn      chan struct{}
	sequencer atomic.Pointer[catalog.Sequencer] // nil until the first change

	mu            sync.Mutex
	turnToken     uint64      // that of the node for which the turn is held, or zero
	propagation   propagation // the latest to begin
	reports       map[uint64]receivedReport
	queuesDeleted map[uint64]bool // the nodes whose non-durable queues have been deleted since their last renewal
	propagated    uint64          // no holder of a lease has an older revision
	// firstNewNode is the lowest number that no node had under an earlier leader, or zero until the first change. A node from
	// there on can hold no lease that this leader does not know of.
	firstNewNode uint64
}

// A receivedReport came with a node's last renewal.
type receivedReport struct {
	Report
	at time.Time
}

var errNotCatalogLeader = refusal.New(refusal.Unavailable, "the node does not lead the catalog")

// asLeader returns the leader state, and a context that also ends when this node stops leading the catalog.
func (n *Node) asLeader(ctx context.Context) (_ *leaderState, _ context.Context, cancel func(), _ error) {
	state := n.leaderState.Load()
	if state == nil {
		return nil, nil, nil, errNotCatalogLeader
	}
	ctx, cancel = untilEither(ctx, state.life)
	return state, ctx, cancel, nil
}

func (s *leaderState) receive(node uint64, r Report) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reports[node] = receivedReport{r, time.Now()}
	delete(s.queuesDeleted, node)
}

func (s *leaderState) view(members peerList) View {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.reports, func(node uint64, _ receivedReport) bool { return members.removed(node) })
	view := make(View, len(s.reports))
	for node, v := range s.reports {
		view[node] = LastReport{v.Report, time.Since(v.at)}
	}
	return view
}

// lastRenewal is the latest time at which a node's lease may have been renewed. An earlier leader may have done that until
// this one took over.
func (s *leaderState) lastRenewal(node uint64) (at time.Time, stopped bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v := s.reports[node]; v.at.After(s.since) {
		return v.at, v.Stopped
	}
	return s.since, false
}

// leaseEnd is the time after which a node holds none of the leases granted so far.
func (s *leaderState) leaseEnd(node uint64) time.Time {
	renewedAt, stopped := s.lastRenewal(node)
	s.mu.Lock()
	defer s.mu.Unlock()
	if stopped || renewedAt.Equal(s.since) && s.firstNewNode != 0 && node >= s.firstNewNode {
		return time.Time{}
	}
	return renewedAt.Add(leaseLength)
}

// runController does the work of the catalog's leader after each report: it arranges the layout, and deletes the queues of
// lost nodes. What fails is tried again after the next report.
func (n *Node) runController() {
	for n.await(n.wakeController) {
		state, id := n.leaderState.Load(), n.identity.Load()
		if state == nil || id.Alone || n.Layout().Cluster != id.Cluster {
			continue
		}
		if n.Layout().needsArranging(state.view(id.Peers)) {
			_, _ = n.changeLayout(func(l *Layout) error {
				l.arrange(state.view(id.Peers))
				return nil
			})
		}
		n.deleteQueuesOfLostNodes(state)
	}
}
