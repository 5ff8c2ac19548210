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
	Applicant
	arrival    int
	assignment []byte
	session    alarm
	// One of these is set while it waits for an answer, and it need send no heartbeat meanwhile.
	joining chan outcome[Joined]
	syncing chan outcome[Synced]
}

func (a *Applicant) weight() int {
	const fixed, perItem = 1 << 10, 64
	weight := fixed + len(a.Instance) + len(a.Client) + len(a.Type)
	for _, p := range a.Protocols {
		weight += perItem + len(p.Name) + 2*len(p.Metadata) // with the topics, which come from that
	}
	return weight + perItem*len(a.Topics)
}

func (a *Applicant) protocolNames() (names []string) {
	for _, p := range a.Protocols {
		names = append(names, p.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (g *group) find(who Who) (*member, error) {
	m, static := g.members[who.Member], g.instances[who.Instance]
	switch {
	case static != nil && static != m:
		return nil, kerr.FencedInstanceID
	case m == nil:
		return nil, kerr.UnknownMemberID
	}
	return m, nil
}

// enrol makes an applicant a member, in place of its present self if it has one.
func (g *group) enrol(m *member, a Applicant) *member {
	switch {
	case m == nil:
		g.arrivals++
		m = &member{arrival: g.arrivals}
	case a.Member == "":
		g.dismiss(m, kerr.FencedInstanceID)
	default:
		a.Instance = m.Instance
		g.dismiss(m, kerr.RebalanceInProgress)
	}
	if a.Member == "" {
		a.Member = fmt.Sprintf("%.128s-%s", a.Client, rand.Text())
	}
	m.Applicant, g.kind, g.groups[g.name] = a, a.Type, g
	g.members[a.Member] = m
	if a.Instance != "" {
		g.instances[a.Instance] = m
	}
	g.count(m, 1)
	return m
}

// dismiss takes a member off the books, and ends any wait of its with an error.
func (g *group) dismiss(m *member, err error) {
	m.answerJoin(Joined{}, err)
	m.answerSync(Synced{}, err)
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

// remove has the others share out what some members had. A group goes with its last.
func (g *group) remove(members ...*member) {
	for _, m := range members {
		g.dismiss(m, kerr.UnknownMemberID)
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

// keepAlive begins a member's session anew.
func (g *group) keepAlive(m *member) {
	m.session.stop()
	if m.joining == nil && m.syncing == nil {
		m.session.set(&g.mu, m.Session, func() { g.remove(m) })
	}
}

func (m *member) answerJoin(joined Joined, err error) {
	if m.joining != nil {
		m.joining <- outcome[Joined]{joined, err}
		m.joining = nil
	}
}

func (m *member) answerSync(synced Synced, err error) (waited bool) {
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

// An alarm is a timer that is set, stopped and run under a lock, and so never runs after it is stopped.
type alarm struct{ timer *time.Timer }

func (a *alarm) set(mu *sync.Mutex, after time.Duration, ring func()) {
	a.stop()
	var timer *time.Timer
	timer = time.AfterFunc(after, func() {
		mu.Lock()
		defer mu.Unlock()
		if a.timer == timer {
			a.timer = nil
			ring()
		}
	})
	a.timer = timer
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}
