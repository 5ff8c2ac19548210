package membership

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
)

// This file decides where replicas go. It has no clock and does no I/O. It moves a replica only when it
// must, or is asked to: a node that is merely down keeps its own.

// arrange takes the layout a step nearer to what its members and its settings call for.
func (l *Layout) arrange(view View) {
	for i := range l.Members {
		if m := &l.Members[i]; view[m.ID].Up() {
			m.Address = view[m.ID].Address
		}
	}
	for number := range l.Shards {
		if l.Shards[number].Survivor == 0 {
			l.forgetLeftReplicas(uint32(number), view)
			l.assignReplicas(uint32(number), view)
		} else if survivor := view[l.Shards[number].Survivor.Node()]; survivor.Layout == l.Version {
			l.Shards[number].Survivor = 0
		}
	}
	l.addShards(view)
	l.removeLeftMembers(view)
}

// needsArranging says whether arrange would change the layout.
func (l *Layout) needsArranging(view View) bool {
	stored := l.encode()
	trial, _ := decodeLayout(stored)
	trial.arrange(view)
	return !bytes.Equal(trial.encode(), stored)
}

// copies is how many voters a shard should have. The catalog, on which everything depends, gets no fewer than a data shard,
// and enough to survive the loss of two nodes if there are five.
func (l *Layout) copies(number uint32) int {
	nodes := len(l.membersIn(Active)) + len(l.membersIn(Drained))
	switch {
	case number != Catalog:
		return min(nodes, l.Copies)
	case nodes >= 5:
		return min(nodes, max(5, l.Copies))
	}
	return min(nodes, max(3, l.Copies))
}

func (l *Layout) membersIn(state MemberState) (nodes []uint64) {
	for _, m := range l.Members {
		if m.State == state {
			nodes = append(nodes, m.ID)
		}
	}
	return nodes
}

func (l *Layout) upMembersIn(state MemberState, view View) []uint64 {
	return slices.DeleteFunc(l.membersIn(state), func(node uint64) bool { return !view[node].Up() })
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

// leastLoadedWithout returns the least loaded of some nodes that has no replica of a shard, or zero.
func (l *Layout) leastLoadedWithout(number uint32, nodes []uint64) uint64 {
	nodes = slices.DeleteFunc(nodes, func(node uint64) bool { return l.Shards[number].On(node) != 0 })
	if len(nodes) == 0 {
		return 0
	}
	return slices.MinFunc(nodes, func(a, b uint64) int { return l.load(a) - l.load(b) })
}

func (l *Layout) addReplica(number uint32, node uint64) {
	id := raftgroup.NewID(node, 0)
	if number != Catalog {
		l.LastGeneration++
		id = raftgroup.NewID(node, l.LastGeneration)
	}
	l.Shards[number].Replicas = append(l.Shards[number].Replicas, id)
}

func (l *Layout) retireReplica(number uint32, id raftgroup.ID) {
	s := &l.Shards[number]
	s.Replicas = slices.DeleteFunc(s.Replicas, func(other raftgroup.ID) bool { return other == id })
	if number != Catalog {
		s.Leaving = append(s.Leaving, id)
	}
}

// assignReplicas brings a shard to the right number of replicas, on active nodes where it can.
func (l *Layout) assignReplicas(number uint32, view View) {
	s := &l.Shards[number]
	for _, id := range slices.Clone(s.Replicas) {
		if m := l.Member(id.Node()); m == nil || m.State == Leaving {
			l.retireReplica(number, id)
		} else if node := l.leastLoadedWithout(number, l.upMembersIn(Active, view)); m.State == Drained && node != 0 && len(s.Replicas) >= l.copies(number) {
			l.retireReplica(number, id)
			l.addReplica(number, node)
		}
	}
	for len(s.Replicas) < l.copies(number) {
		node := cmp.Or(l.leastLoadedWithout(number, l.upMembersIn(Active, view)), l.leastLoadedWithout(number, l.upMembersIn(Drained, view)))
		if node == 0 {
			break
		}
		l.addReplica(number, node)
	}
	leader, _ := view.Leader(number)
	dispensable := func(id raftgroup.ID) int {
		switch {
		case !view[id.Node()].Up():
			return len(l.Shards)
		case id == leader.Self:
			return -1
		}
		return l.load(id.Node())
	}
	for len(s.Replicas) > l.copies(number) {
		l.retireReplica(number, slices.MaxFunc(s.Replicas, func(a, b raftgroup.ID) int { return dispensable(a) - dispensable(b) }))
	}
}

// informedLeader returns the status of a shard's leader, if that has acted on this version of the layout.
func (l *Layout) informedLeader(number uint32, view View) (_ raftgroup.Status, ok bool) {
	leader, ok := view.Leader(number)
	return leader, ok && view[leader.Self.Node()].Layout == l.Version
}

// forgetLeftReplicas forgets the leaving replicas that their group has removed.
func (l *Layout) forgetLeftReplicas(number uint32, view View) {
	if leader, ok := l.informedLeader(number, view); ok {
		s := &l.Shards[number]
		s.Leaving = slices.DeleteFunc(s.Leaving, func(id raftgroup.ID) bool { return !leader.Has(id) })
	}
}

// addShards adds data shards until there is one for each active node that is up. Each begins under the node that leads fewest.
func (l *Layout) addShards(view View) {
	for nodes := l.upMembersIn(Active, view); len(l.Shards)-1 < len(nodes); {
		leads := map[uint64]int{}
		for number, s := range l.Shards[1:] {
			if leader, ok := view.Leader(uint32(number + 1)); ok {
				leads[leader.Self.Node()]++
			} else if len(s.Replicas) > 0 {
				leads[s.Replicas[0].Node()]++
			}
		}
		number := uint32(len(l.Shards))
		l.Shards = append(l.Shards, Shard{})
		l.addReplica(number, slices.MinFunc(nodes, func(a, b uint64) int { return cmp.Or(leads[a]-leads[b], cmp.Compare(b, a)) }))
		l.assignReplicas(number, view)
		l.Shards[number].Founders = slices.Clone(l.Shards[number].Replicas)
	}
}

// removeLeftMembers removes the leaving members that no group needs any more.
func (l *Layout) removeLeftMembers(view View) {
	leader, ok := l.informedLeader(Catalog, view)
	for _, node := range l.membersIn(Leaving) {
		holds := func(s Shard) bool { return s.On(node) != 0 }
		if ok && !slices.Contains(leader.Voters, raftgroup.NewID(node, 0)) && !slices.ContainsFunc(l.Shards, holds) {
			l.removeMember(node)
		}
	}
}

// balanceReplicas moves replicas until no active node that is up has two more than another.
func (l *Layout) balanceReplicas(view View) {
	for nodes := l.upMembersIn(Active, view); len(nodes) > 0; {
		byLoad := func(a, b uint64) int { return l.load(a) - l.load(b) }
		from, to := slices.MaxFunc(nodes, byLoad), slices.MinFunc(nodes, byLoad)
		i := slices.IndexFunc(l.Shards[1:], func(s Shard) bool { return slices.Contains(s.Replicas, s.On(from)) && s.On(to) == 0 })
		if l.load(from)-l.load(to) < 2 || i < 0 {
			return
		}
		l.retireReplica(uint32(i+1), l.Shards[i+1].On(from))
		l.addReplica(uint32(i+1), to)
	}
}

// balancedLeaders chooses a leader for each data shard such that no node that is fit to lead leads two more than another, as far
// as the replicas allow.
func (l *Layout) balancedLeaders(view View) map[uint32]uint64 {
	nodes, leaders, leads := l.fitToLead(view), map[uint32]uint64{}, map[uint64]int{}
	for number := uint32(1); int(number) < len(l.Shards); number++ {
		if leader, ok := view.Leader(number); ok {
			leaders[number] = leader.Self.Node()
			leads[leader.Self.Node()]++
		}
	}
	// pass hands one of a node's shards to a node that leads no more than most, or to one that can in turn pass another on.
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
