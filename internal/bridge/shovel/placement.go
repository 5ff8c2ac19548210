package shovel

import (
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A shovel stays with its node until that is lost, stops or is drained. Whichever node sees that first gives it to
// another, by a change of the catalog that holds only if nobody else's came before it.

func (c *Crew) leased() bool { return c.broker.Cluster() == nil || c.broker.Cluster().Leased() }

// holds says that a shovel is this node's, and that no other can have been given it unbeknown.
func (c *Crew) holds(s catalog.Shovel) bool {
	node := c.broker.Cluster()
	return node == nil || s.Node == node.ID() && node.Leased()
}

// yields says that this node is being drained, and that another can take the shovel.
func (c *Crew) yields(s catalog.Shovel) bool {
	node := c.broker.Cluster()
	if node == nil {
		return false
	}
	if self := node.Layout().Member(node.ID()); self != nil && self.State == membership.Active {
		return false
	}
	next := heir(node, nil)
	return s.Node == node.ID() && next != nil && next.State == membership.Active
}

func atWork(node *membership.Node, id uint64) bool {
	seen := node.View()[id]
	return seen.Up() && !seen.Stopping && node.Layout().Member(id) != nil
}

// heir is the running member that has the fewest shovels, and is not drained if any is not.
func heir(node *membership.Node, load map[uint64]int) (best *membership.Member) {
	for _, m := range node.Layout().Members {
		switch active := m.State == membership.Active; {
		case !atWork(node, m.ID):
		case best == nil, active && best.State != membership.Active, active && load[m.ID] < load[best.ID]:
			best = &m
		}
	}
	return best
}

// assign finds a node for each shovel that lacks one, and gives up those that this node has stopped for a drain.
func (c *Crew) assign() {
	node := c.broker.Cluster()
	if node == nil {
		return
	}
	shovels, load, running := c.catalog.Shovels(), map[uint64]int{}, map[key]bool{}
	for _, s := range shovels {
		load[s.Node]++
	}
	for _, r := range c.runners() {
		running[keyOf(r.shovel)] = true
	}
	for _, s := range shovels {
		lost := !atWork(node, s.Node)
		if !lost && (!c.yields(s) || running[keyOf(s)]) || !node.Leased() || c.life.Err() != nil {
			continue
		}
		// A failure leaves the shovel as it was, for the next round.
		if next := heir(node, load); next != nil && c.catalog.AssignShovel(s, next.ID) == nil {
			load[next.ID]++
		}
	}
}
