package membership

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

const (
	handOverMethod = "shard.handover"
	// relocationsAtOnce is how many queues are relocated together. They all go the same way, so that one leader knows how much disk
	// their copies will take.
	relocationsAtOnce = 64
)

// Rebalance spreads replicas over the nodes, then leaders, and then queues over the shards.
func (n *Node) Rebalance(ctx context.Context, progress func(Progress)) error {
	err := n.operate(ctx, progress, func(l *Layout) error {
		l.balanceReplicas(n.View())
		return nil
	})
	if err == nil {
		err = n.SpreadLeaders(ctx, progress)
	}
	if err == nil {
		err = n.spreadQueues(ctx, progress)
	}
	return err
}

type handover struct {
	Shard uint32
	To    uint64
}

// SpreadLeaders evens out the number of shards that each node leads.
//
// It keeps to one plan for as long as the layout and the nodes are the same, since a handover that was asked for by an
// earlier plan could still take effect after the last had been carried out.
func (n *Node) SpreadLeaders(ctx context.Context, progress func(Progress)) error {
	var plan struct {
		layout  *Layout
		nodes   []uint64
		leaders map[uint32]uint64
	}
	var asked time.Time
	defer n.letLeadersReport()
	return n.watch(ctx, progress, func() Progress {
		layout, view, again := n.Layout(), n.View(), time.Since(asked) >= time.Second
		p, nodes := Progress{Step: "leaders in place", Total: len(layout.Shards) - 1}, layout.fitToLead(view)
		if layout != plan.layout || !slices.Equal(nodes, plan.nodes) || len(plan.leaders) < p.Total {
			plan.layout, plan.nodes, plan.leaders = layout, nodes, layout.balancedLeaders(view)
		}
		for number := uint32(1); int(number) <= p.Total; number++ {
			switch leader, led := view.Leader(number); {
			case !led:
				p.Waiting = fmt.Sprintf("shard %d has no leader", number)
			case leader.Self.Node() == plan.leaders[number] || !slices.Contains(nodes, plan.leaders[number]):
				p.Done++
			case again && len(plan.leaders) == p.Total:
				asked = time.Now()
				_, _ = peernet.Call[bool](ctx, n.mesh, leader.Self.Node(), handOverMethod, handover{number, plan.leaders[number]}) // it will be asked again
			}
		}
		return p
	})
}

func (n *Node) serveHandOver(_ context.Context, _ peernet.Identity, h handover) (bool, error) {
	return true, n.host.TransferLeadership(uint64(h.Shard), h.To)
}

type relocation struct {
	queue    *catalog.Queue
	from, to uint32
}

// queuesByShard lists the durable queues by the shard that they are in, or on their way to.
func (n *Node) queuesByShard() [][]*catalog.Queue {
	held := make([][]*catalog.Queue, len(n.Layout().Shards))
	for _, q := range n.catalog.Queues() {
		p := q.Placement()
		if number := cmp.Or(p.To, p.Shard); q.Durable && int(number) < len(held) {
			held[number] = append(held[number], q)
		}
	}
	return held
}

// relocations plans how to even out the number of queues in the shards. Those that go are picked at even steps and dealt out
// in turn, which spreads each topic's partitions, since those were created together.
func relocations(held [][]*catalog.Queue) (plan []relocation) {
	shards, total := len(held)-1, 0
	var fullestFirst []int
	for number := 1; number <= shards; number++ {
		fullestFirst, total = append(fullestFirst, number), total+len(held[number])
	}
	slices.SortStableFunc(fullestFirst, func(a, b int) int { return len(held[b]) - len(held[a]) })
	room := make([]int, shards+1)
	for rank, number := range fullestFirst {
		room[number] = (total+shards-1-rank)/shards - len(held[number])
	}
	to := 0
	for from, queues := range held {
		for i, excess := 0, -room[from]; i < len(queues) && excess > 0; i++ {
			if i*excess/len(queues) == (i+1)*excess/len(queues) {
				continue
			}
			for to = to%shards + 1; room[to] <= 0; {
				to = to%shards + 1
			}
			room[to]--
			plan = append(plan, relocation{queues[i], uint32(from), uint32(to)})
		}
	}
	slices.SortStableFunc(plan, func(a, b relocation) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.to, b.to)) })
	return plan
}

func (n *Node) spreadQueues(ctx context.Context, progress func(Progress)) error {
	plan := relocations(n.queuesByShard())
	total := len(plan)
	for {
		err := n.watch(ctx, func(p Progress) { p.Total, p.Done = total, max(total-len(plan)-p.Total, 0); progress(p) }, func() Progress {
			relocating := n.Relocating()
			p := Progress{Step: "queues moved", Total: len(relocating)}
			if len(relocating) > 0 {
				q := slices.MinFunc(relocating, func(a, b *catalog.Queue) int { return cmp.Compare(a.ID, b.ID) })
				p.Waiting = fmt.Sprintf("%s is on its way from shard %d", q, q.Shard())
			}
			return p
		})
		if err != nil || len(plan) == 0 {
			return err
		}
		first, going := plan[0], []*catalog.Queue(nil)
		for _, m := range plan[:min(relocationsAtOnce, len(plan))] {
			if m.from == first.from && m.to == first.to {
				going = append(going, m.queue)
			}
		}
		var blocked bool // by another rebalance
		err = n.catalog.Place(going, func(_ *catalog.Queue, p catalog.Placement) catalog.Placement {
			blocked = len(n.Relocating()) > 0
			if !blocked && p.Shard == first.from {
				p.To = first.to
			}
			return p
		})
		if err != nil {
			return err
		}
		if !blocked {
			plan = plan[len(going):]
		}
	}
}
