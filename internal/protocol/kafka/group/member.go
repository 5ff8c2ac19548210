package group

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

type member struct {
	JoinRequest
	arrival    int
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

func (g *group) find(who Identity) (*member, error) {
	m, static := g.members[who.Member], g.instances[who.Instance]
	switch {
	case static != nil && static != m:
		return nil, kerr.FencedInstanceID
	case m == nil:
		return nil, kerr.UnknownMemberID
	}
	return m, nil
}

// addMember adds whoever asks to join, in place of m unless that is nil.
func (g *group) addMember(m *member, r JoinRequest) *member {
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
	if r.Member == "" {
		r.Member = fmt.Sprintf("%.128s-%s", r.Client, rand.Text())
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
func (g *group) detach(m *member, err error) {
	m.respondToJoin(Joined{}, err)
	m.respondToSync(Synced{}, err)
	m.session.stop()
	delete(g.members, m.Member)
	delete(g.instances, m.Instance)
	g.count(m, -1)
}

func (g *group) count(m *member, n int) {
	g.protocols.add(m.protocolNames(), n)
	g.topics.add(m.Topics, n)
	g.weight += n * (m.weight() + len(m.assignment))
}

func (g *group) assign(m *member, assignment []byte) {
	g.weight += len(assignment) - len(m.assignment)
	m.assignment = bytes.Clone(assignment)
}

// remove starts a rebalance without some members. A group is removed with its last.
func (g *group) remove(members ...*member) {
	for _, m := range members {
		g.detach(m, kerr.UnknownMemberID)
		if g.leader == m {
			g.leader = nil
		}
	}
	if len(g.members) > 0 {
		g.rebalance()
		return
	}
	g.unload()
	g.store.Save(g.name, nil)
}

// keepAlive restarts a member's session timeout.
func (g *group) keepAlive(m *member) {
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

type tally map[string]int

func (t tally) add(names []string, n int) {
	for _, name := range names {
		t[name] += n
		if t[name] == 0 {
			delete(t, name)
		}
	}
}

// A lockedTimer is set, stopped and run under a lock, and so never runs after it is stopped.
type lockedTimer struct{ timer *time.Timer }

func (t *lockedTimer) set(mu *sync.Mutex, after time.Duration, run func()) {
	t.stop()
	var timer *time.Timer
	timer = time.AfterFunc(after, func() {
		mu.Lock()
		defer mu.Unlock()
		if t.timer == timer {
			t.timer = nil
			run()
		}
	})
	t.timer = timer
}

func (t *lockedTimer) stop() {
	if t.timer != nil {
		t.timer.Stop()
		t.timer = nil
	}
}
