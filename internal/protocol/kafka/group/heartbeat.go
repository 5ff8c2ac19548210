package group

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// In the consumer protocol it is the coordinator that sets these times.
const (
	consumerSessionTimeout = 45 * time.Second // the default, as in Kafka
	// A member learns of a change only from a heartbeat, and so sends them more often while it waits for one.
	heartbeatInterval, waitingInterval = time.Second, 100 * time.Millisecond
)

// The epochs by which a member says that it comes or goes.
const (
	Joining = 0
	Leaving = -1
	// LeavingForNow is a static member's, whose partitions are to wait for it.
	LeavingForNow = -2
)

// A ConsumerHeartbeat is the one request of the consumer protocol. A nil field, or a RebalanceTimeout that is not positive,
// is as the member last sent it. One that joins sends Names or Pattern, and the timeout.
type ConsumerHeartbeat struct {
	Identity
	Epoch              int32
	User, Client, Host string
	Rack, Assignor     *string
	RebalanceTimeout   time.Duration
	Names              []string // in order
	Pattern            *string
	Owned              []Partition
	// SessionTimeout is the broker's setting for a member that joins. Zero stands for the default.
	SessionTimeout time.Duration
	// Resolve returns, in order, those of a subscription's topics that the user may read. It is called without the lock.
	Resolve func(Subscription) []string
}

// isFull says that it leaves nothing out, as after an error. The member may then have missed its assignment.
func (r *ConsumerHeartbeat) isFull() bool {
	return r.RebalanceTimeout > 0 && (r.Names != nil || r.Pattern != nil) && r.Owned != nil
}

// A HeartbeatResponse tells a member where it stands. Assignment means something only if HasAssignment is set.
type HeartbeatResponse struct {
	Member        string
	Epoch         int32
	Interval      time.Duration
	Assignment    []TopicPartitions
	HasAssignment bool
}

// ConsumerHeartbeat lets a member join, stay or leave, and returns once all that it is told is on disk.
func (c *Coordinator) ConsumerHeartbeat(name string, r ConsumerHeartbeat) (response HeartbeatResponse, _ error) {
	if r.Assignor != nil && assignors[*r.Assignor] == nil {
		return response, kerr.UnsupportedAssignor
	}
	var s *subscription
	if wanted, due := c.dueSubscription(name, &r); due {
		revision := c.catalog.Revision()
		s = newSubscription(wanted, r.User, r.Resolve(wanted))
		s.revision, s.resolved = revision, time.Now()
	}
	err := c.with(name, func(found group) (err error) {
		g, isConsumer := found.(*consumerGroup)
		switch {
		case !isConsumer && r.Epoch != Joining:
			return kerr.UnknownMemberID
		case !isConsumer:
			g, err = upgrade(found.(*classicGroup))
		}
		if err != nil {
			return err
		}
		response, err = g.consumerHeartbeat(&r, s)
		if err != nil {
			return err
		}
		return g.awaitStored()
	})
	if err != nil {
		return HeartbeatResponse{}, err
	}
	return response, nil
}

// dueSubscription returns the subscription that a heartbeat stands for, if that is new or its topics may have changed.
func (c *Coordinator) dueSubscription(name string, r *ConsumerHeartbeat) (wanted Subscription, due bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found, _ := c.lookUp(name) // the heartbeat itself meets any error
	var last *subscription
	if g, ok := found.(*consumerGroup); ok && r.Epoch > Joining && g.members[r.Member] != nil {
		last = g.members[r.Member].subscription
		wanted = last.Subscription
	}
	if r.Names != nil {
		wanted.Names = r.Names
	}
	wanted.Pattern = *cmp.Or(r.Pattern, &wanted.Pattern)
	if last == nil {
		return wanted, r.Epoch == Joining
	}
	return wanted, wanted.Pattern != last.Pattern || r.Names != nil && !slices.Equal(r.Names, last.Names) ||
		last.resolved.IsZero() || last.revision != c.catalog.Revision() && time.Since(last.resolved) >= resolveEvery
}

func (g *consumerGroup) consumerHeartbeat(r *ConsumerHeartbeat, s *subscription) (HeartbeatResponse, error) {
	owned := setOf(r.Owned)
	m, err := g.sender(r, owned)
	if err != nil {
		return HeartbeatResponse{}, err
	}
	if r.Epoch < Joining {
		g.depart(m, r.Epoch)
		return HeartbeatResponse{Member: r.Member, Epoch: r.Epoch}, nil
	}
	p, changed := r.profile(m)
	m, err = g.admit(m, p, s)
	if err != nil {
		return HeartbeatResponse{}, err
	}
	if changed {
		g.changes++
	}
	before, isBehind := m.assigned, r.Epoch < m.epoch
	m.heard, m.away = r.Epoch, false
	if r.Epoch == Joining {
		owned = partitions{}
	}
	g.reconcile(m, owned)
	if r.Epoch == Joining {
		m.keptSince = m.epoch
	}
	response := HeartbeatResponse{Member: m.Member, Epoch: m.epoch, Interval: heartbeatInterval}
	if g.targetsStale || len(m.revoking) == 0 && !m.isAtTarget() {
		response.Interval = waitingInterval
	}
	if r.Epoch == Joining || isBehind || r.isFull() || !slices.Equal(before, m.assigned) {
		response.Assignment, response.HasAssignment = m.assigned.byTopic(g.names), true
	}
	return response, nil
}

// sender returns the member that a heartbeat is from, or whose place it takes, or nil for a new one.
func (g *consumerGroup) sender(r *ConsumerHeartbeat, owned partitions) (*consumer, error) {
	if r.Epoch == Joining {
		return g.predecessor(r)
	}
	m, err := g.find(r.Identity)
	switch {
	case err != nil:
		return nil, err
	case m.isClassic() || m.subscription.user != r.User: // only a joining member's rights are checked
		return nil, kerr.UnknownMemberID
	case r.Epoch < Joining:
		return m, nil
	case m.away, r.Epoch > m.epoch, r.Epoch < m.heard:
		return nil, kerr.FencedMemberEpoch
	case r.Epoch < m.epoch && len(owned.without(m.assigned).without(m.revoking)) > 0:
		// It has not merely missed a response, since it claims what it is known to have given up.
		return nil, kerr.FencedMemberEpoch
	}
	return m, nil
}

// predecessor returns the member whose place a joining one takes: itself, or a static one that has stopped. A classic one
// never says that it stops.
func (g *consumerGroup) predecessor(r *ConsumerHeartbeat) (*consumer, error) {
	m, static := g.members[r.Member], g.instances[r.Instance]
	switch {
	case static == nil || static == m:
		return m, nil
	case m != nil || !static.away && !static.isClassic():
		return nil, kerr.UnreleasedInstanceID
	}
	return static, nil
}

// profile returns a member's, which may be nil, as the heartbeat leaves it.
func (r *ConsumerHeartbeat) profile(m *consumer) (p profile, changed bool) {
	if r.Epoch == Joining {
		p.JoinRequest = JoinRequest{Identity: r.Identity, Client: r.Client, Host: r.Host, SessionTimeout: cmp.Or(r.SessionTimeout, consumerSessionTimeout)}
		if p.Member == "" {
			p.Member = newMemberID(r.Client)
		}
	} else {
		p = m.profile
	}
	p.rack, p.assignor = *cmp.Or(r.Rack, &p.rack), *cmp.Or(r.Assignor, &p.assignor)
	if r.RebalanceTimeout > 0 {
		p.RebalanceTimeout = r.RebalanceTimeout
	}
	return p, r.Epoch == Joining || p.rack != m.rack || p.RebalanceTimeout != m.RebalanceTimeout
}

func (g *consumerGroup) depart(m *consumer, epoch int32) {
	if epoch == Leaving || m.Instance == "" {
		g.remove(m)
		return
	}
	m.away = true
	g.changes++
	g.keepAlive(m)
	g.reconcile(m, partitions{})
}
