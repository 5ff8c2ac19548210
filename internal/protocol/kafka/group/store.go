package group

import (
	"bytes"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// A Store keeps groups through a restart or a failover. Stores are compared: a group in memory is dropped,
// and loaded again, once its store is another. Load and Save are called under the coordinator's lock.
type Store interface {
	// Load returns what was last saved, or nil.
	Load(group string) []byte
	// Save does not wait for the disk. A nil state removes the group.
	Save(group string, state []byte)
	// Sync returns once all that has been saved is on disk.
	Sync() error
}

// lookUp returns a group from memory or from its store, or else a new one, which exists once it has a member.
func (c *Coordinator) lookUp(name string) (*group, error) {
	store, err := c.storeOf(name)
	if g := c.groups[name]; g != nil {
		if err == nil && g.store == store {
			return g, nil
		}
		g.unload()
	}
	if err != nil {
		return nil, err
	}
	g := newGroup(c, name, store)
	if state := store.Load(name); state != nil && g.restore(state) != nil {
		store.Save(name, nil) // its members join anew
	}
	return g, nil
}

// Review loads those of some stored groups that are this coordinator's, so that members who never come back
// time out. It unloads the groups that have become another's.
func (c *Coordinator) Review(stored []string) {
	names := slices.Concat(stored, c.Names())
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		c.mu.Lock()
		_, _ = c.lookUp(name) // it fails for a group that is another's
		c.mu.Unlock()
	}
}

// Adopt takes over a group from another store, unless it has members here, and returns once it is on disk.
func (c *Coordinator) Adopt(name string, state []byte) error {
	c.mu.Lock()
	g, err := c.lookUp(name)
	if err == nil && len(g.members) == 0 && g.restore(state) == nil {
		g.store.Save(name, state)
	}
	c.mu.Unlock()
	if err != nil {
		return err
	}
	return g.store.Sync()
}

// unload forgets a group but leaves it stored, and tells the members that wait to find its coordinator again.
func (g *group) unload() {
	for _, m := range g.members {
		g.detach(m, kerr.NotCoordinator)
	}
	g.deadline.stop()
	delete(g.groups, g.name)
}

// save is for a group that has a leader. It writes these fields, with the oldest member first:
//
//	group     whether it is stable | generation | type | protocol | leader's id | n | n members
//	member    id | instance | client | host | session timeout, ms | rebalance timeout, ms | assignment | n | n topics | n | n protocols
//	protocol  name | metadata
func (g *group) save() {
	b := record.AppendUint(record.AppendBool(nil, g.state == stable), uint64(uint32(g.generation)))
	b = record.AppendUint(appendTexts(b, g.kind, g.protocol, g.leader.Member), uint64(len(g.members)))
	for _, m := range g.inOrder() {
		b = appendTexts(b, m.Member, m.Instance, m.Client, m.Host)
		b = record.AppendUints(b, uint64(m.SessionTimeout.Milliseconds()), uint64(m.RebalanceTimeout.Milliseconds()))
		b = record.AppendBytes(b, m.assignment)
		b = appendTexts(record.AppendUint(b, uint64(len(m.Topics))), m.Topics...)
		b = record.AppendUint(b, uint64(len(m.Protocols)))
		for _, p := range m.Protocols {
			b = record.AppendBytes(record.AppendBytes(b, p.Name), p.Metadata)
		}
	}
	g.store.Save(g.name, b)
}

func appendTexts(b []byte, texts ...string) []byte {
	for _, text := range texts {
		b = record.AppendBytes(b, text)
	}
	return b
}

// restore fills a new group with what save wrote, or else leaves it as it is. Each member gets a whole session
// in which to come back.
func (g *group) restore(state []byte) error {
	fields := record.NewReader(state)
	wasStable, generation := fields.Bool(), int32(fields.Uint())
	kind, protocol, leader := fields.Text(), fields.Text(), fields.Text()
	members := make([]member, fields.Count())
	for i := range members {
		members[i].JoinRequest, members[i].assignment = readMember(&fields, kind)
	}
	if fields.Done() != nil || !slices.ContainsFunc(members, func(m member) bool { return m.Member == leader }) {
		return record.ErrMalformed
	}
	for _, saved := range members {
		m := g.addMember(nil, saved.JoinRequest)
		g.assign(m, saved.assignment)
		g.keepAlive(m)
	}
	g.generation, g.protocol, g.leader = generation, protocol, g.members[leader]
	if !wasStable {
		g.rebalance()
	}
	return nil
}

func readMember(fields *record.Reader, kind string) (r JoinRequest, assignment []byte) {
	duration := func() time.Duration { return time.Duration(fields.UpTo(math.MaxInt32)) * time.Millisecond }
	r = JoinRequest{
		Identity: Identity{fields.Text(), fields.Text()}, Client: fields.Text(), Host: fields.Text(), Type: kind,
		SessionTimeout: duration(), RebalanceTimeout: duration(),
	}
	assignment = fields.Bytes()
	for range fields.Count() {
		r.Topics = append(r.Topics, fields.Text())
	}
	for range fields.Count() {
		r.Protocols = append(r.Protocols, Protocol{fields.Text(), bytes.Clone(fields.Bytes())})
	}
	return r, assignment
}
