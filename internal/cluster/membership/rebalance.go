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
	// convoy is how many queues move at once. They all go the same way, since two shards that each wait
	// for a queue to arrive in the other would wait for ever.
	convoy = 64
)

// Rebalance spreads replicas over the nodes, then leaders, and then queues over the shards.
func (n *Node) Rebalance(ctx context.Context, progress func(Progress)) error {
	err := n.operate(ctx, progress, func(l *Layout) error {
		l.level(n.View())
		return nil
	})
	if err == nil {
		err = n.spreadLeaders(ctx, progress)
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

func (n *Node) spreadLeaders(ctx context.Context, progress func(Progress)) error {
	var fair map[uint32]uint64
	var asked time.Time
	defer n.letLeadersReport()
	return n.watch(ctx, progress, func() Progress {
		seen, again := n.View(), time.Since(asked) >= time.Second
		if again { // nodes may have come, gone or been drained
			fair = n.Layout().fairLeaders(seen)
		}
		p := Progress{Step: "leaders in place", Total: len(fair)}
		for number, node := range fair {
			if leader, _ := seen.Leader(number); leader.Self.Node() == node || !seen[node].Up() {
				p.Done++
			} else if again {
				asked = time.Now()
				_, _ = peernet.Call[bool](ctx, n.mesh, leader.Self.Node(), handOverMethod, handover{number, node}) // it will be asked again
			}
		}
		return p
	})
}

func (n *Node) handOver(_ context.Context, _ peernet.Identity, h handover) (bool, error) {
	return true, n.host.TransferLeadership(uint64(h.Shard), h.To)
}

type relocation struct {
	queue    *catalog.Queue
	from, to uint32
}

// tenants lists the durable queues by the shard that they are in, or on their way to.
func (n *Node) tenants() [][]*catalog.Queue {
	held := make([][]*catalog.Queue, len(n.Layout().Shards))
	for _, q := range n.catalog.Queues() {
		p := q.Placement()
		if number := cmp.Or(p.To, p.Shard); q.Durable && int(number) < len(held) {
			held[number] = append(held[number], q)
		}
	}
	return held
}

// relocations evens out the number of queues in the shards. Those that go are picked at even steps and
// dealt out in turn, which spreads each topic's partitions, since those were made together.
func relocations(held [][]*catalog.Queue) (moves []relocation) {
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
			moves = append(moves, relocation{queues[i], uint32(from), uint32(to)})
		}
	}
	slices.SortStableFunc(moves, func(a, b relocation) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.to, b.to)) })
	return moves
}

func (n *Node) spreadQueues(ctx context.Context, progress func(Progress)) error {
	moves := relocations(n.tenants())
	total := len(moves)
	for {
		err := n.watch(ctx, func(p Progress) { p.Total, p.Done = total, max(total-len(moves)-p.Total, 0); progress(p) }, func() Progress {
			moving := n.Relocating()
			p := Progress{Step: "queues moved", Total: len(moving)}
			if len(moving) > 0 {
				q := slices.MinFunc(moving, func(a, b *catalog.Queue) int { return cmp.Compare(a.ID, b.ID) })
				p.Waiting = fmt.Sprintf("%s is on its way from shard %d", q, q.Shard())
			}
			return p
		})
		if err != nil || len(moves) == 0 {
			return err
		}
		first, going := moves[0], []*catalog.Queue(nil)
		for _, m := range moves[:min(convoy, len(moves))] {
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
			moves = moves[len(going):]
		}
	}
}
