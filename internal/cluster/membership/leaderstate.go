package membership

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// An office is what a node keeps while it leads the catalog. None of it need outlive that.
type office struct {
	since time.Time
	lasts context.Context
	end   context.CancelFunc

	// turn is held by the node that plans a change.
	turn chan struct{}

	mu      sync.Mutex
	holder  uint64 // the ticket for the turn, or zero
	visits  map[uint64]visit
	reaped  map[uint64]bool // the nodes whose non-durable queues have been deleted since their last visit
	settled uint64          // no holder of a lease has an older revision
	// newcomers is the first number that no node had under an earlier leader, or zero until the first turn.
	newcomers uint64
}

// A visit is a node's last renewal.
type visit struct {
	Report
	at time.Time
}

var errNotInOffice = refusal.New(refusal.Unavailable, "the node does not lead the catalog")

// takeOffice starts from what the last leader said, so that nobody looks lost for lack of news.
func (n *Node) takeOffice() {
	o := &office{since: time.Now(), turn: make(chan struct{}, 1), visits: map[uint64]visit{}, reaped: map[uint64]bool{}}
	o.lasts, o.end = context.WithCancel(n.life)
	n.mu.Lock()
	for node, s := range n.view {
		o.visits[node] = visit{s.Report, n.viewed.Add(-s.Silence)}
	}
	n.mu.Unlock()
	n.office.Store(o)
}

// enter returns the office, and a context that also ends with that.
func (n *Node) enter(ctx context.Context) (_ *office, _ context.Context, leave func(), _ error) {
	o := n.office.Load()
	if o == nil {
		return nil, nil, nil, errNotInOffice
	}
	ctx, leave = within(ctx, o.lasts)
	return o, ctx, leave, nil
}

func (o *office) receive(node uint64, r Report) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.visits[node] = visit{r, time.Now()}
	delete(o.reaped, node)
}

func (o *office) view(members roll) View {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.visits, func(node uint64, _ visit) bool { return members.struckOff(node) })
	seen := make(View, len(o.visits))
	for node, v := range o.visits {
		seen[node] = LastReport{v.Report, time.Since(v.at)}
	}
	return seen
}

// heard is when a node last had a lease renewed, at the latest. An earlier leader may have done that
// until this one came.
func (o *office) heard(node uint64) (at time.Time, stopped bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if v := o.visits[node]; v.at.After(o.since) {
		return v.at, v.Stopped
	}
	return o.since, false
}

// leaseEnd is the time after which a node holds none of the leases given so far.
func (o *office) leaseEnd(node uint64) time.Time {
	heard, stopped := o.heard(node)
	o.mu.Lock()
	defer o.mu.Unlock()
	if stopped || heard.Equal(o.since) && o.newcomers != 0 && node >= o.newcomers {
		return time.Time{}
	}
	return heard.Add(leaseLength)
}
