package group

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A classic group becomes a consumerGroup when a member of the consumer protocol joins it, and a classic one again when the
// last of those has gone. Meanwhile each classic member is told that some other is the leader, and its generation is its
// epoch. It is made to join again when it has partitions to lose or to gain, and says in that request which it still has.

// plainAssignors are those of the common clients, whose members need nothing from the leader but their partitions.
var plainAssignors = []string{"range", "roundrobin", "sticky", "cooperative-sticky", "RoundRobinAssigner"}

// upgrade puts a consumerGroup in the place of a classic one, which may have no member.
func upgrade(old *classicGroup) (*consumerGroup, error) {
	g, members := newConsumerGroup(old.Coordinator, old.name, old.store), old.inOrder()
	if len(members) == 0 {
		return g, nil
	}
	assignments := make([]kmsg.ConsumerMemberAssignment, len(members))
	for i, m := range members {
		_ = assignments[i].ReadFrom(m.assignment) // there is none in a rebalance
		if old.kind != ConsumerType || len(assignments[i].UserData) > 0 && !slices.Contains(plainAssignors, old.protocol) {
			return nil, fmt.Errorf("the group's members use the classic protocol with an assignor of their own, %.100q, and must all stop first: %w",
				old.protocol, kerr.GroupIDNotFound)
		}
	}
	g.epoch = old.generation
	joining := make([]chan outcome[Joined], len(members))
	for i, m := range members {
		joining[i], m.joining = m.joining, nil
		m.respondToSync(Synced{}, kerr.RebalanceInProgress)
	}
	old.unload()
	consumers := make([]*consumer, len(members))
	for i, m := range members {
		p, s := classicProfile(m.JoinRequest)
		consumers[i] = g.put(nil, p, s)
		consumers[i].epoch = g.epoch
		g.keepAlive(consumers[i])
		for _, t := range assignments[i].Topics {
			g.inherit(consumers[i], t.Topic, t.Partitions)
		}
	}
	// A cooperative member may still have what its last assignment leaves out.
	for _, m := range consumers {
		for _, t := range m.metadata().OwnedPartitions {
			g.inherit(m, t.Topic, t.Partitions)
		}
		m.assigned = setOf(m.assigned)
		m.target = m.assigned
	}
	g.answerJoins(consumers, joining)
	return g, nil
}

// inherit records that a member has some partitions, unless another has them. It leaves the member's list out of order.
func (g *consumerGroup) inherit(m *consumer, topic string, numbers []int32) {
	for _, p := range g.partitionsOf(topic, numbers) {
		if g.owners[p] == nil {
			g.owners[p], m.assigned = m, append(m.assigned, p)
		}
	}
}

// answerJoins ends the waits of those who were in a rebalance. A newcomer has yet to learn its id, so it cannot be told to try again.
func (g *consumerGroup) answerJoins(members []*consumer, joining []chan outcome[Joined]) {
	for i, m := range members {
		if joining[i] != nil {
			g.reconcile(m, g.ownedBy(m))
		}
	}
	g.save() // each syncs the store before it responds
	for i, m := range members {
		if joining[i] != nil {
			joining[i] <- outcome[Joined]{value: m.joined()}
		}
	}
}

func (g *consumerGroup) partitionsOf(topic string, numbers []int32) (list []Partition) {
	t, _ := g.catalog.Topic(topic)
	for _, n := range numbers {
		if n >= 0 && n < t.Partitions {
			list = append(list, Partition{t.ID, n})
		}
	}
	return list
}

func classicProfile(r JoinRequest) (profile, *subscription) {
	topics := slices.Compact(slices.Clone(r.Topics))
	r.Topics = nil
	return profile{JoinRequest: r}, newSubscription(Subscription{Names: topics}, "", topics)
}

func (m *consumer) metadata() (metadata kmsg.ConsumerMemberMetadata) {
	_ = metadata.ReadFrom(m.Protocols[0].Metadata) // one that is malformed owns nothing
	return metadata
}

// ownedBy returns what a classic member had as it joined. An eager one gives up everything first.
func (g *consumerGroup) ownedBy(m *consumer) partitions {
	owned := []Partition{}
	for _, t := range m.metadata().OwnedPartitions {
		owned = append(owned, g.partitionsOf(t.Topic, t.Partitions)...)
	}
	return setOf(owned)
}

func (m *consumer) joined() Joined {
	return Joined{Generation: m.epoch, Member: m.Member, Protocol: m.Protocols[0].Name}
}

func (g *consumerGroup) joinClassic(r JoinRequest) (Joined, error) {
	var err error
	m := g.instances[r.Instance]
	if r.Member == "" {
		r.Member = newMemberID(r.Client)
	} else {
		m, err = g.findClassic(r.Identity)
		if err != nil {
			return Joined{}, err
		}
		r.Instance = m.Instance
	}
	if r.Type != ConsumerType || !slices.ContainsFunc(r.Protocols, func(p Protocol) bool { return g.isKnownToAll(p.Name, m) }) {
		return Joined{}, kerr.InconsistentGroupProtocol
	}
	p, s := classicProfile(r)
	m, err = g.admit(m, p, s)
	if err != nil {
		return Joined{}, err
	}
	m.away = false
	m.revocation.stop()
	g.changes++
	g.reconcile(m, g.ownedBy(m))
	joined := m.joined()
	return joined, g.awaitStored()
}

// isKnownToAll reports whether all classic members but one know a protocol, as they must to be a classic group again.
func (g *consumerGroup) isKnownToAll(protocol string, except *consumer) bool {
	for _, m := range g.members {
		if m != except && m.isClassic() && !slices.ContainsFunc(m.Protocols, func(p Protocol) bool { return p.Name == protocol }) {
			return false
		}
	}
	return true
}

func (g *consumerGroup) findClassic(who Identity) (*consumer, error) {
	m, err := g.find(who)
	if err == nil && !m.isClassic() {
		return nil, kerr.UnknownMemberID
	}
	return m, err
}

// current finds a classic member in its present generation, and restarts its session timeout.
func (g *consumerGroup) current(who Identity, generation int32) (*consumer, error) {
	m, err := g.findClassic(who)
	if err != nil {
		return nil, err
	}
	if generation != m.epoch {
		return nil, kerr.IllegalGeneration
	}
	g.keepAlive(m)
	return m, nil
}

func (g *consumerGroup) syncClassic(who Identity, generation int32) (Synced, error) {
	m, err := g.current(who, generation)
	if err != nil {
		return Synced{}, err
	}
	synced := Synced{ConsumerType, m.Protocols[0].Name, g.classicAssignment(m)}
	if err := g.awaitStored(); err != nil {
		return Synced{}, err
	}
	return synced, nil
}

func (g *consumerGroup) heartbeat(who Identity, generation int32) error {
	m, err := g.current(who, generation)
	if err == nil {
		err = g.updateTargets()
	}
	if err != nil {
		return err
	}
	onlyClassic := g.classicMembers == len(g.members)
	if onlyClassic && !slices.ContainsFunc(g.inOrder(), func(m *consumer) bool { return m.epoch != g.epoch }) {
		g.downgrade()
		return kerr.RebalanceInProgress
	}
	// It waits until all that it is to gain is free, so as to join again only once. A classic group has one generation
	// for all, so they reach the same epoch before they become one.
	gains := m.target.without(m.assigned)
	canGain, mustLose := len(gains) > 0 && len(g.unowned(gains)) == len(gains), len(m.revoking) > 0 || len(m.assigned.without(m.target)) > 0
	if canGain || mustLose || onlyClassic && m.epoch != g.epoch {
		g.awaitRevocation(m)
		return kerr.RebalanceInProgress
	}
	m.revocation.stop()
	return nil
}

// downgrade puts a classic group in this one's place, and begins a rebalance, in which the members' own assignor takes over.
func (g *consumerGroup) downgrade() {
	classic, members := newClassicGroup(g.Coordinator, g.name, g.store), g.inOrder()
	saved := make([]member, len(members))
	for i, m := range members {
		saved[i].JoinRequest, saved[i].assignment = m.JoinRequest, g.classicAssignment(m)
		saved[i].Topics = m.subscription.topics
	}
	g.unload()
	classic.fill(saved)
	classic.generation, classic.leader = g.epoch, classic.members[members[0].Member]
	classic.protocol = classic.vote()
	classic.rebalance()
	classic.save()
	g.saved = g.changes
}

func classicMetadata(topics []string) []byte {
	return (&kmsg.ConsumerMemberMetadata{Topics: topics}).AppendTo(nil)
}

// classicAssignment is in version 0, which has all that later ones have.
func (g *consumerGroup) classicAssignment(m *consumer) []byte {
	assignment := kmsg.ConsumerMemberAssignment{UserData: []byte{}}
	for _, t := range m.assigned.byTopic(g.names) {
		if t.Name != "" {
			assignment.Topics = append(assignment.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: t.Name, Partitions: t.Numbers})
		}
	}
	return assignment.AppendTo(nil)
}
