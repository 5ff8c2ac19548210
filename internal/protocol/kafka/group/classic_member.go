package group

import (
	"bytes"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

type member struct {
	JoinRequest
	arrival    int
	named      bool // it has been told its id, or is about to be
	assignment []byte
	session    lockedTimer
	// One of these is set while it waits for a response, and it need send no heartbeat meanwhile.
	joining chan outcome[Joined]
	syncing chan outcome[Synced]
}

func (r *JoinRequest) weight() int {
	const fixed, perItem = 1 << 10, 64
	weight := fixed + len(r.Instance) + len(r.Client) + len(r.Type)
	for _, p := range r.Protocols {
		weight += perItem + len(p.Name) + 2*len(p.Metadata) // with the topics, which come from that
	}
	return weight + perItem*len(r.Topics)
}

func (r *JoinRequest) protocolNames() (names []string) {
	for _, p := range r.Protocols {
		names = append(names, p.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (g *classicGroup) find(who Identity) (*member, error) {
	return findMember(g.members, g.instances, who)
}

// addMember adds whoever asks to join, in place of m unless that is nil.
func (g *classicGroup) addMember(m *member, r JoinRequest) *member {
	switch {
	case m == nil:
		g.arrivals++
		m = &member{arrival: g.arrivals}
	case r.Member == "":
		g.detach(m, kerr.FencedInstanceID)
	default:
		r.Instance = m.Instance
		g.detach(m, kerr.RebalanceInProgress)
	}
	m.named = m.named || r.Member != ""
	if r.Member == "" {
		r.Member = newMemberID(r.Client)
	}
	m.JoinRequest, g.kind, g.groups[g.name] = r, r.Type, g
	g.members[r.Member] = m
	if r.Instance != "" {
		g.instances[r.Instance] = m
	}
	g.count(m, 1)
	return m
}

// detach takes a member out of the group, and ends any wait it is in with an error.
func (g *classicGroup) detach(m *member, err error) {
	m.respondToJoin(Joined{}, err)
	m.respondToSync(Synced{}, err)
	m.session.stop()
	delete(g.members, m.Member)
	delete(g.instances, m.Instance)
	g.count(m, -1)
}

func (g *classicGroup) count(m *member, n int) {
	g.protocols.add(m.protocolNames(), n)
	g.topics.add(m.Topics, n)
	g.weight += n * (m.weight() + len(m.assignment))
}

func (g *classicGroup) assign(m *member, assignment []byte) {
	g.weight += len(assignment) - len(m.assignment)
	m.assignment = bytes.Clone(assignment)
}

// remove starts a rebalance without some members. A group is removed with its last.
func (g *classicGroup) remove(members ...*member) {
	if len(members) == len(g.members) {
		g.end(g)
		return
	}
	for _, m := range members {
		g.detach(m, kerr.UnknownMemberID)
		if g.leader == m {
			g.leader = nil
		}
	}
	g.rebalance()
	if g.state == preparing { // or the next coordinator would wait a whole session for them
		g.save()
	}
}

// keepAlive restarts a member's session timeout.
func (g *classicGroup) keepAlive(m *member) {
	m.session.stop()
	if m.joining == nil && m.syncing == nil {
		m.session.set(&g.mu, m.SessionTimeout, func() { g.remove(m) })
	}
}

func (m *member) respondToJoin(joined Joined, err error) {
	if m.joining != nil {
		m.joining <- outcome[Joined]{joined, err}
		m.joining = nil
	}
}

func (m *member) respondToSync(synced Synced, err error) (waited bool) {
	waited = m.syncing != nil
	if waited {
		m.syncing <- outcome[Synced]{synced, err}
		m.syncing = nil
	}
	return waited
}
