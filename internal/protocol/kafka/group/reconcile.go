package group

import "slices"

func (m *consumer) isAtTarget() bool {
	return len(m.revoking) == 0 && slices.Equal(m.assigned, m.target)
}

// reconcile takes a member as far towards its target as is safe. owned is what it says that it has, or nil if it does not say.
// It must let go of what it is to lose before it gains anything or reaches the group's epoch.
func (g *consumerGroup) reconcile(m *consumer, owned partitions) {
	if !g.finishRevocation(m, owned) {
		return
	}
	if m.isAtTarget() {
		m.epoch = g.epoch
		return
	}
	if losses := m.assigned.without(m.target); len(losses) > 0 {
		m.assigned, m.revoking = m.assigned.without(losses), losses
		g.changes++
		g.awaitRevocation(m)
		if !g.finishRevocation(m, owned) {
			return
		}
	}
	m.epoch = g.epoch
	if gains := g.unowned(m.target); len(gains) > 0 {
		m.assigned = setOf(slices.Concat(m.assigned, gains))
		g.claim(m, gains)
	}
}

// awaitRevocation removes a member that does not give up its partitions within its rebalance timeout.
func (g *consumerGroup) awaitRevocation(m *consumer) {
	if !m.revocation.isSet() {
		m.revocation.set(&g.mu, m.RebalanceTimeout, func() { g.remove(m) })
	}
}

// finishRevocation frees the partitions that a member was to give up, if it has, and reports whether none is left.
func (g *consumerGroup) finishRevocation(m *consumer, owned partitions) bool {
	if len(m.revoking) == 0 {
		return true
	}
	if owned == nil || m.revoking.overlaps(owned) {
		return false
	}
	g.release(m.revoking)
	m.revoking, m.keptSince = nil, m.epoch+1
	m.revocation.stop()
	return true
}

func (g *consumerGroup) unowned(among partitions) (free partitions) {
	for _, p := range among {
		if g.owners[p] == nil {
			free = append(free, p)
		}
	}
	return free
}

func (g *consumerGroup) claim(m *consumer, gains partitions) {
	for _, p := range gains {
		g.owners[p] = m
	}
	g.changes++
}

func (g *consumerGroup) release(losses partitions) {
	for _, p := range losses {
		delete(g.owners, p)
	}
	g.changes++
}
