package group

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// A state has Kafka's name.
type state string

const (
	preparing  state = "PreparingRebalance"  // waits for every member to join again
	completing state = "CompletingRebalance" // waits for the leader's assignments
	stable     state = "Stable"
)

// In a classicGroup, the oldest member assigns the partitions.
type classicGroup struct {
	base

	members, instances map[string]*member
	protocols          tally // how many members know each
	arrivals           int

	state          state
	generation     int32
	kind, protocol string
	leader         *member
	deadline       lockedTimer
}

func newClassicGroup(c *Coordinator, name string, store Store) *classicGroup {
	return &classicGroup{
		base: base{c, name, store, tally{}}, state: stable,
		members: map[string]*member{}, instances: map[string]*member{}, protocols: tally{},
	}
}

func (g *classicGroup) size() int { return len(g.members) }

func (g *classicGroup) join(r JoinRequest, done chan outcome[Joined]) (*member, error) {
	m, err := g.instances[r.Instance], error(nil)
	if r.Member != "" {
		m, err = g.find(r.Identity)
	}
	err = cmp.Or(err, g.check(&r, m))
	if err != nil {
		return nil, err
	}
	known, leader := m != nil, g.leader
	unchanged := known && slices.EqualFunc(m.Protocols, r.Protocols, func(a, b Protocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
	restarted, formerName := known && r.Member == "", ""
	if restarted {
		// What it says of the partitions that it had is bound to differ.
		unchanged, formerName = slices.Equal(m.Topics, r.Topics) && slices.ContainsFunc(r.Protocols, g.isChosen), m.Member
	}
	m = g.addMember(m, r)
	switch {
	case restarted && unchanged && g.state == stable:
		g.save()
		joined := g.joinResponse(m)
		// A leader must not make assignments that nobody would hear of. It should know that it leads, since it
		// is the one to watch for new partitions; failing that, it is told of itself by its former name.
		joined.SkipAssignment = m == leader && r.CanSkipAssignment
		if m == leader && !r.CanSkipAssignment {
			joined.Leader, joined.Members = formerName, nil
		}
		done <- outcome[Joined]{value: joined}
	case !restarted && unchanged && (g.state == completing || g.state == stable && m != leader):
		// It has missed its response. A leader, though, joins again to ask for a rebalance.
		done <- outcome[Joined]{value: g.joinResponse(m)}
	default:
		m.joining = done
		g.rebalance()
	}
	g.keepAlive(m)
	return m, nil
}

func (g *classicGroup) isChosen(p Protocol) bool { return p.Name == g.protocol }

// check requires a joining member to have a protocol in common with all the others. old is the same member, if it is one already.
func (g *classicGroup) check(r *JoinRequest, old *member) error {
	others, own := len(g.members), tally{}
	if old != nil {
		others--
		own.add(old.protocolNames(), 1)
	}
	shared := slices.ContainsFunc(r.Protocols, func(p Protocol) bool { return g.protocols[p.Name]-own[p.Name] == others })
	switch {
	case r.Type == "" || !shared || others > 0 && r.Type != g.kind:
		return kerr.InconsistentGroupProtocol
	case g.weight+r.weight() > budget:
		return kerr.GroupMaxSizeReached
	}
	return nil
}

// rebalance begins a rebalance, unless one has begun, and ends its first half if all have joined.
func (g *classicGroup) rebalance() {
	if g.state != preparing {
		g.state = preparing
		for _, m := range g.members {
			if m.respondToSync(Synced{}, kerr.RebalanceInProgress) {
				g.keepAlive(m)
			}
		}
		g.awaitAll(func(m *member) bool { return m.joining != nil })
	}
	for _, m := range g.members {
		if m.joining == nil {
			return
		}
	}
	g.state, g.generation = completing, g.generation+1
	g.leader = cmp.Or(g.leader, g.inOrder()[0])
	g.protocol = g.vote()
	for _, m := range g.members {
		g.assign(m, nil)
		m.named = true
	}
	g.save() // or the next coordinator would refuse their ids and their generation, and they would give up their partitions
	for _, m := range g.members {
		m.respondToJoin(g.joinResponse(m), nil)
		g.keepAlive(m)
	}
	g.awaitAll(func(m *member) bool { return m.syncing != nil })
}

// awaitAll removes the members that have not come within the longest of their rebalance timeouts.
func (g *classicGroup) awaitAll(hasCome func(*member) bool) {
	var timeout time.Duration
	for _, m := range g.members {
		timeout = max(timeout, m.RebalanceTimeout)
	}
	g.deadline.set(&g.mu, timeout, func() {
		g.remove(slices.DeleteFunc(g.inOrder(), hasCome)...)
	})
}

// vote picks, among the protocols that all members know, the one that most of them prefer.
func (g *classicGroup) vote() (winner string) {
	votes := tally{}
	for _, m := range g.inOrder() {
		favourite := m.Protocols[slices.IndexFunc(m.Protocols, func(p Protocol) bool { return g.protocols[p.Name] == len(g.members) })].Name
		votes[favourite]++
		if len(votes) == 1 || votes[favourite] > votes[winner] {
			winner = favourite
		}
	}
	return winner
}

func (g *classicGroup) joinResponse(m *member) Joined {
	joined := Joined{Generation: g.generation, Member: m.Member, Leader: g.leader.Member, Protocol: g.protocol}
	if m == g.leader {
		joined.Members = g.describeMembers(g.protocol)
	}
	return joined
}

func (g *classicGroup) sync(m *member, assignments map[string][]byte, done chan outcome[Synced]) {
	m.respondToSync(Synced{}, kerr.RebalanceInProgress) // an earlier one, on a connection that it has lost
	m.syncing = done
	switch {
	case g.state == preparing:
		m.respondToSync(Synced{}, kerr.RebalanceInProgress)
	case g.state == stable:
		g.sendAssignment(m)
	case m == g.leader:
		g.state = stable
		g.deadline.stop()
		for _, m := range g.members {
			g.assign(m, assignments[m.Member])
		}
		g.save()
		for _, m := range g.members {
			g.sendAssignment(m)
		}
	}
	g.keepAlive(m)
}

func (g *classicGroup) sendAssignment(m *member) {
	if m.respondToSync(Synced{g.kind, g.protocol, m.assignment}, nil) {
		g.keepAlive(m)
	}
}

// current finds a member of the present generation, and restarts its session timeout.
func (g *classicGroup) current(who Identity, generation int32) (*member, error) {
	m, err := g.find(who)
	if err != nil {
		return nil, err
	}
	if generation != g.generation {
		return nil, kerr.IllegalGeneration
	}
	g.keepAlive(m)
	return m, nil
}

func (g *classicGroup) heartbeat(who Identity, generation int32) error {
	return g.checkMember(preparing, who, generation)
}

func (g *classicGroup) mayCommit(who Identity, generation int32) error {
	return g.checkMember(completing, who, generation)
}

func (g *classicGroup) checkMember(refusedIn state, who Identity, generation int32) error {
	_, err := g.current(who, generation)
	if err == nil && g.state == refusedIn {
		return kerr.RebalanceInProgress
	}
	return err
}

func (g *classicGroup) leave(who Identity) error {
	if static := g.instances[who.Instance]; who.Member == "" && static != nil {
		who.Member = static.Member
	}
	m, err := g.find(who)
	if err == nil {
		g.remove(m)
	}
	return err
}

// describe leaves out the protocol and the assignments during a rebalance.
func (g *classicGroup) describe(withMembers bool) Description {
	d := Description{Kind: Classic, State: string(g.state), Type: g.kind, Epoch: g.generation}
	if g.state == stable {
		d.Protocol = g.protocol
	}
	if withMembers {
		d.Members = g.describeMembers(d.Protocol)
	}
	return d
}

// inOrder returns the members, the oldest first.
func (g *classicGroup) inOrder() []*member {
	return slices.SortedFunc(maps.Values(g.members), func(a, b *member) int { return a.arrival - b.arrival })
}

// describeMembers leaves out what they have told each other, unless it is given a protocol.
func (g *classicGroup) describeMembers(protocol string) (members []Member) {
	for _, m := range g.inOrder() {
		described := Member{Identity: m.Identity, Client: m.Client, Host: m.Host, Kind: Classic}
		if i := slices.IndexFunc(m.Protocols, func(p Protocol) bool { return p.Name == protocol }); i >= 0 {
			described.Metadata, described.Assignment = m.Protocols[i].Metadata, m.assignment
		}
		members = append(members, described)
	}
	return members
}
