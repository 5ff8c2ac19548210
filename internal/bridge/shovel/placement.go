package shovel

import (
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A shovel stays with its node until that is lost, stops or is drained. Whichever node sees that first reassigns it, by
// a change of the catalog that takes effect only if no other node's came before it.

func (sup *Supervisor) leased() bool {
	return sup.broker.Cluster() == nil || sup.broker.Cluster().Leased()
}

// owns says that a shovel is assigned to this node, and that the node's lease rules out a reassignment that it has not
// seen.
func (sup *Supervisor) owns(s catalog.Shovel) bool {
	node := sup.broker.Cluster()
	return node == nil || s.Node == node.ID() && node.Leased()
}

// mustHandOver says that this node is being drained, and that another can take the shovel.
func (sup *Supervisor) mustHandOver(s catalog.Shovel) bool {
	node := sup.broker.Cluster()
	if node == nil {
		return false
	}
	if self := node.Layout().Member(node.ID()); self != nil && takesWork(node, self) {
		return false
	}
	next := leastLoaded(node, nil)
	return s.Node == node.ID() && next != nil && takesWork(node, next)
}

// takesWork says that a member is neither drained nor under maintenance.
func takesWork(node *membership.Node, m *membership.Member) bool {
	return m.State == membership.Active && !node.View()[m.ID].Maintenance
}

func isRunning(node *membership.Node, id uint64) bool {
	seen := node.View()[id]
	return seen.Up() && !seen.Stopping && node.Layout().Member(id) != nil
}

// leastLoaded returns the running member that has the fewest shovels. It is a drained one only if all are.
func leastLoaded(node *membership.Node, load map[uint64]int) (best *membership.Member) {
	for _, m := range node.Layout().Members {
		switch active := takesWork(node, &m); {
		case !isRunning(node, m.ID):
		case best == nil, active && !takesWork(node, best), active && load[m.ID] < load[best.ID]:
			best = &m
		}
	}
	return best
}

// assign finds a node for each shovel that lacks one, and reassigns those that this node has stopped for a drain.
func (sup *Supervisor) assign() {
	node := sup.broker.Cluster()
	if node == nil {
		return
	}
	shovels, load, running := sup.catalog.Shovels(), map[uint64]int{}, map[key]bool{}
	for _, s := range shovels {
		load[s.Node]++
	}
	for _, r := range sup.runners() {
		running[keyOf(r.shovel)] = true
	}
	for _, s := range shovels {
		lost := !isRunning(node, s.Node)
		if !lost && (!sup.mustHandOver(s) || running[keyOf(s)]) || !node.Leased() || sup.ctx.Err() != nil {
			continue
		}
		// A failure leaves the shovel as it was, for the next round.
		if next := leastLoaded(node, load); next != nil && sup.catalog.AssignShovel(s, next.ID) == nil {
			load[next.ID]++
		}
	}
}
