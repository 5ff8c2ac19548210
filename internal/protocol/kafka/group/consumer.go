package group

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// In a consumerGroup, the coordinator assigns the partitions.
type consumerGroup struct {
	base

	members, instances map[string]*consumer
	classicMembers     int
	arrivals           int
	subscriptions      map[subscriptionKey]*subscription
	// owners has each partition that a member has been assigned, and is not known to have let go of.
	owners map[Partition]*consumer

	// These are the topics that exist, as of a revision of the catalog. topicsKnown is cleared when a subscription changes.
	existing         map[string]Topic
	names            map[TopicID]string
	partitionsWeight int
	revision         uint64
	topicsKnown      bool

	// epoch grows when the targets change.
	epoch        int32
	targetsStale bool
	restUntil    time.Time

	// These count the changes that must be stored, and those of them that have been saved, and synced.
	changes, saved, synced uint64
	// saving is held from a save until its sync, and is taken before the coordinator's lock.
	saving sync.Mutex
}

// A consumer is a member of a consumerGroup.
type consumer struct {
	profile
	arrival      int
	subscription *subscription

	// It is to have the partitions of target. It has been told that it has those of assigned, and to give up those of revoking.
	target, assigned, revoking partitions
	// epoch is the group's as of when it last had nothing to give up. It has lost no partition from keptSince on, and has
	// itself named heard.
	epoch, keptSince, heard int32
	// away says that it is a static member that has stopped, whose partitions wait for its return.
	away bool

	session, revocation lockedTimer
}

// A profile is what a member says of itself. Only a classic one has Protocols, and its Topics are in its subscription.
type profile struct {
	JoinRequest
	rack, assignor string
}

func (p *profile) isClassic() bool { return len(p.Protocols) > 0 }

func (p *profile) weight() int { return p.JoinRequest.weight() + len(p.Member) + len(p.rack) }

func newConsumerGroup(c *Coordinator, name string, store Store) *consumerGroup {
	return &consumerGroup{
		base: base{c, name, store, tally{}}, members: map[string]*consumer{}, instances: map[string]*consumer{},
		subscriptions: map[subscriptionKey]*subscription{}, owners: map[Partition]*consumer{},
	}
}

func (g *consumerGroup) size() int { return len(g.members) }

func (g *consumerGroup) find(who Identity) (*consumer, error) {
	return findMember(g.members, g.instances, who)
}

// put gives a member a profile and, unless it is nil, a subscription. With no m, it adds a member.
func (g *consumerGroup) put(m *consumer, p profile, s *subscription) *consumer {
	if m == nil {
		g.arrivals++
		m = &consumer{arrival: g.arrivals}
	} else {
		g.unlist(m)
	}
	if p.assignor != m.assignor {
		g.invalidateTargets()
	}
	m.profile, g.members[p.Member], g.groups[g.name] = p, m, g
	if p.Instance != "" {
		g.instances[p.Instance] = m
	}
	g.count(m, 1)
	if s != nil {
		g.subscribe(m, s)
	}
	return m
}

// checkRoom refuses what put would do, if that would not fit in the budget.
func (g *consumerGroup) checkRoom(m *consumer, p *profile, s *subscription) error {
	weight := p.weight()
	if m != nil {
		weight -= m.weight()
	}
	if s != nil {
		weight += g.weightOf(s)
	}
	if !g.hasRoomFor(weight) {
		return kerr.GroupMaxSizeReached
	}
	return nil
}

// admit is put for a request, and then brings the targets up to date.
func (g *consumerGroup) admit(old *consumer, p profile, s *subscription) (*consumer, error) {
	if err := g.checkRoom(old, &p, s); err != nil {
		return nil, err
	}
	m := g.put(old, p, s)
	g.keepAlive(m)
	err := g.updateTargets()
	if err != nil && old == nil {
		g.remove(m)
	}
	return m, err
}

func (g *consumerGroup) unlist(m *consumer) {
	delete(g.members, m.Member)
	delete(g.instances, m.Instance)
	g.count(m, -1)
}

func (g *consumerGroup) count(m *consumer, n int) {
	g.weight += n * m.weight()
	if m.isClassic() {
		g.classicMembers += n
	}
}

func (g *consumerGroup) detach(m *consumer) {
	m.session.stop()
	m.revocation.stop()
	g.release(slices.Concat(m.assigned, m.revoking))
	g.unsubscribe(m)
	g.unlist(m)
}

// remove frees a member's partitions for the others. A group is removed with its last member.
func (g *consumerGroup) remove(m *consumer) {
	if len(g.members) > 1 {
		g.detach(m)
		return
	}
	g.end(g)
	g.saved = g.changes
}

func (g *consumerGroup) unload() {
	for _, m := range g.members {
		g.detach(m)
	}
	g.weight -= g.partitionsWeight
	g.partitionsWeight = 0
	delete(g.groups, g.name)
}

// keepAlive restarts a member's session timeout.
func (g *consumerGroup) keepAlive(m *consumer) {
	m.session.set(&g.mu, m.SessionTimeout, func() { g.remove(m) })
}

func (g *consumerGroup) leave(who Identity) error {
	if static := g.instances[who.Instance]; who.Member == "" && static != nil {
		who.Member = static.Member
	}
	m, err := g.find(who)
	if err != nil {
		return err
	}
	g.remove(m)
	return g.awaitStored()
}

// mayCommit takes an earlier epoch from a member that has lost no partition since, as its commit may have been on its way.
func (g *consumerGroup) mayCommit(who Identity, epoch int32) error {
	m, err := g.find(who)
	switch {
	case err != nil:
		return err
	case m.isClassic() && epoch != m.epoch:
		return kerr.IllegalGeneration
	case m.away, epoch > m.epoch, epoch < min(m.keptSince, m.epoch):
		return kerr.StaleMemberEpoch
	}
	return nil
}

// inOrder returns the members, the oldest first.
func (g *consumerGroup) inOrder() []*consumer {
	return slices.SortedFunc(maps.Values(g.members), func(a, b *consumer) int { return a.arrival - b.arrival })
}

// The states of a consumerGroup besides stable.
const (
	assigning   state = "Assigning"   // its targets are to be worked out anew
	reconciling state = "Reconciling" // some member has yet to reach its target
)

// ClassicState is the state for a client that knows only those of classic groups.
func (d *Description) ClassicState() string {
	return cmp.Or(string(map[state]state{assigning: preparing, reconciling: completing}[state(d.State)]), d.State)
}

func (g *consumerGroup) describe(withMembers bool) Description {
	d := Description{Kind: Consumer, State: string(stable), Type: ConsumerType, Protocol: g.vote(), Epoch: g.epoch}
	for _, m := range g.inOrder() {
		if !m.isAtTarget() {
			d.State = string(reconciling)
		}
		if withMembers {
			d.Members = append(d.Members, g.describeMember(m))
		}
	}
	if g.targetsStale {
		d.State = string(assigning)
	}
	return d
}

func (g *consumerGroup) describeMember(m *consumer) Member {
	described := Member{
		Identity: m.Identity, Kind: Consumer, Client: m.Client, Host: m.Host, Subscription: m.subscription.Subscription, Rack: m.rack,
		Epoch: m.epoch, Assigned: m.assigned.byTopic(g.names), Target: m.target.byTopic(g.names),
		Metadata: classicMetadata(m.subscription.topics), Assignment: g.classicAssignment(m),
	}
	if m.isClassic() {
		described.Kind = Classic
	}
	if m.away {
		described.Epoch = LeavingForNow
	}
	return described
}
