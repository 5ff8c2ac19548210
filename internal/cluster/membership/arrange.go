package membership

import (
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
)

// This file decides where replicas go. It has no clock and does no I/O. It moves a replica only when it
// must, or is asked to: a node that is merely down keeps its own.

// arrange takes the layout a step nearer to what its members and its settings call for.
func (l *Layout) arrange(seen View) {
	for i := range l.Members {
		if m := &l.Members[i]; seen[m.ID].Up() {
			m.Address = seen[m.ID].Address
		}
	}
	for number := range l.Shards {
		if l.Shards[number].Heir == 0 {
			l.release(uint32(number), seen)
			l.staff(uint32(number), seen)
		} else if heir := seen[l.Shards[number].Heir.Node()]; heir.Layout == l.Version {
			l.Shards[number].Heir = 0
		}
	}
	l.addShards(seen)
	l.dismiss(seen)
}

// copies is how many voters a shard should have. The catalog, without which nothing moves, gets no fewer
// than a data shard, and bears the loss of two nodes if there are five.
func (l *Layout) copies(number uint32) int {
	nodes := len(l.having(Active)) + len(l.having(Drained))
	switch {
	case number != Catalog:
		return min(nodes, l.Copies)
	case nodes >= 5:
		return min(nodes, max(5, l.Copies))
	}
	return min(nodes, max(3, l.Copies))
}

func (l *Layout) having(standing MemberState) (nodes []uint64) {
	for _, m := range l.Members {
		if m.State == standing {
			nodes = append(nodes, m.ID)
		}
	}
	return nodes
}

func (l *Layout) working(standing MemberState, seen View) []uint64 {
	return slices.DeleteFunc(l.having(standing), func(node uint64) bool { return !seen[node].Up() })
}

// load is how many replicas of data shards a node is to keep.
func (l *Layout) load(node uint64) (replicas int) {
	for _, s := range l.Shards[1:] {
		if slices.ContainsFunc(s.Replicas, func(id raftgroup.ID) bool { return id.Node() == node }) {
			replicas++
		}
	}
	return replicas
}

// vacant is the least loaded of some nodes that has no replica of a shard, or zero.
func (l *Layout) vacant(number uint32, nodes []uint64) uint64 {
	nodes = slices.DeleteFunc(nodes, func(node uint64) bool { return l.Shards[number].On(node) != 0 })
	if len(nodes) == 0 {
		return 0
	}
	return slices.MinFunc(nodes, func(a, b uint64) int { return l.load(a) - l.load(b) })
}

func (l *Layout) enlist(number uint32, node uint64) {
	id := raftgroup.NewID(node, 0)
	if number != Catalog {
		l.LastGeneration++
		id = raftgroup.NewID(node, l.LastGeneration)
	}
	l.Shards[number].Replicas = append(l.Shards[number].Replicas, id)
}

func (l *Layout) retire(number uint32, id raftgroup.ID) {
	s := &l.Shards[number]
	s.Replicas = slices.DeleteFunc(s.Replicas, func(other raftgroup.ID) bool { return other == id })
	if number != Catalog {
		s.Leaving = append(s.Leaving, id)
	}
}

// staff gives a shard the right number of replicas, on nodes that are to have some.
func (l *Layout) staff(number uint32, seen View) {
	s := &l.Shards[number]
	for _, id := range slices.Clone(s.Replicas) {
		if m := l.Member(id.Node()); m == nil || m.State == Leaving {
			l.retire(number, id)
		} else if node := l.vacant(number, l.working(Active, seen)); m.State == Drained && node != 0 && len(s.Replicas) >= l.copies(number) {
			l.retire(number, id)
			l.enlist(number, node)
		}
	}
	for len(s.Replicas) < l.copies(number) {
		node := cmp.Or(l.vacant(number, l.working(Active, seen)), l.vacant(number, l.working(Drained, seen)))
		if node == 0 {
			break
		}
		l.enlist(number, node)
	}
	leader, _ := seen.Leader(number)
	dispensable := func(id raftgroup.ID) int {
		switch {
		case !seen[id.Node()].Up():
			return len(l.Shards)
		case id == leader.Self:
			return -1
		}
		return l.load(id.Node())
	}
	for len(s.Replicas) > l.copies(number) {
		l.retire(number, slices.MaxFunc(s.Replicas, func(a, b raftgroup.ID) int { return dispensable(a) - dispensable(b) }))
	}
}

// heeding gives the status of a shard's leader, if that knows of this layout.
func (l *Layout) heeding(number uint32, seen View) (_ raftgroup.Status, ok bool) {
	leader, ok := seen.Leader(number)
	return leader, ok && seen[leader.Self.Node()].Layout == l.Version
}

// release forgets the leaving replicas that their group has let go.
func (l *Layout) release(number uint32, seen View) {
	if leader, ok := l.heeding(number, seen); ok {
		s := &l.Shards[number]
		s.Leaving = slices.DeleteFunc(s.Leaving, func(id raftgroup.ID) bool { return !leader.Has(id) })
	}
}

// addShards keeps to one data shard for each working node. A new one begins under the node that leads fewest.
func (l *Layout) addShards(seen View) {
	for nodes := l.working(Active, seen); len(l.Shards)-1 < len(nodes); {
		leads := map[uint64]int{}
		for number, s := range l.Shards[1:] {
			if leader, ok := seen.Leader(uint32(number + 1)); ok {
				leads[leader.Self.Node()]++
			} else if len(s.Replicas) > 0 {
				leads[s.Replicas[0].Node()]++
			}
		}
		number := uint32(len(l.Shards))
		l.Shards = append(l.Shards, Shard{})
		l.enlist(number, slices.MinFunc(nodes, func(a, b uint64) int { return cmp.Or(leads[a]-leads[b], cmp.Compare(b, a)) }))
		l.staff(number, seen)
		l.Shards[number].Founders = slices.Clone(l.Shards[number].Replicas)
	}
}

// dismiss ends the membership of the leaving nodes that no group needs any more.
func (l *Layout) dismiss(seen View) {
	leader, ok := l.heeding(Catalog, seen)
	for _, node := range l.having(Leaving) {
		holds := func(s Shard) bool { return s.On(node) != 0 }
		if ok && !slices.Contains(leader.Voters, raftgroup.NewID(node, 0)) && !slices.ContainsFunc(l.Shards, holds) {
			l.expel(node)
		}
	}
}

// level moves replicas until no working node has two more than another.
func (l *Layout) level(seen View) {
	for nodes := l.working(Active, seen); len(nodes) > 0; {
		byLoad := func(a, b uint64) int { return l.load(a) - l.load(b) }
		from, to := slices.MaxFunc(nodes, byLoad), slices.MinFunc(nodes, byLoad)
		i := slices.IndexFunc(l.Shards[1:], func(s Shard) bool { return slices.Contains(s.Replicas, s.On(from)) && s.On(to) == 0 })
		if l.load(from)-l.load(to) < 2 || i < 0 {
			return
		}
		l.retire(uint32(i+1), l.Shards[i+1].On(from))
		l.enlist(uint32(i+1), to)
	}
}

// fairLeaders gives each data shard's leader such that no working node leads two more than another, as far
// as the replicas allow.
func (l *Layout) fairLeaders(seen View) map[uint32]uint64 {
	nodes, leaders, leads := l.working(Active, seen), map[uint32]uint64{}, map[uint64]int{}
	for number := uint32(1); int(number) < len(l.Shards); number++ {
		if leader, ok := seen.Leader(number); ok {
			leaders[number] = leader.Self.Node()
			leads[leader.Self.Node()]++
		}
	}
	// pass hands one of a node's shards on, to a node with at most so many, or to one that can pass another on.
	var pass func(from uint64, most int, tried map[uint64]bool) bool
	pass = func(from uint64, most int, tried map[uint64]bool) bool {
		tried[from] = true
		for _, directly := range []bool{true, false} {
			for number, s := range l.Shards {
				for _, id := range s.Replicas {
					to := id.Node()
					if leaders[uint32(number)] != from || tried[to] || !slices.Contains(nodes, to) {
						continue
					}
					if directly && leads[to] <= most || !directly && pass(to, most, tried) {
						leaders[uint32(number)], leads[from], leads[to] = to, leads[from]-1, leads[to]+1
						return true
					}
				}
			}
		}
		return false
	}
	unburden := func(node uint64) bool { return leads[node] > 1 && pass(node, leads[node]-2, map[uint64]bool{}) }
	for slices.ContainsFunc(nodes, unburden) {
		continue
	}
	return leaders
}
