package group

import (
	"bytes"
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/usagi-mq/usagi/internal/format/record"
)

func (g *classicGroup) unload() {
	for _, m := range g.members {
		g.detach(m, kerr.NotCoordinator)
	}
	g.deadline.stop()
	delete(g.groups, g.name)
}

// save leaves out the members that do not know their ids yet, since they would come back as others. It writes these fields, with the oldest member first:
//
//	group     whether it is stable | generation | type | protocol | leader's id | n | n members
//	member    id | instance | client | host | session timeout, ms | rebalance timeout, ms | assignment | n | n topics | n | n protocols
//	protocol  name | metadata
func (g *classicGroup) save() {
	members := slices.DeleteFunc(g.inOrder(), func(m *member) bool { return !m.named })
	if len(members) == 0 {
		g.store.Save(g.name, nil)
		return
	}
	b := record.AppendUint(record.AppendBool(nil, g.state == stable), uint64(uint32(g.generation)))
	b = record.AppendUint(appendTexts(b, g.kind, g.protocol, cmp.Or(g.leader, members[0]).Member), uint64(len(members)))
	for _, m := range members {
		b = appendMember(b, &m.JoinRequest, m.assignment)
	}
	g.store.Save(g.name, b)
}

func (g *classicGroup) restore(state []byte) error {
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
	g.fill(members)
	g.generation, g.protocol, g.leader = generation, protocol, g.members[leader]
	if !wasStable {
		g.rebalance()
	}
	return nil
}

// fill adds members that have their ids and their assignments.
func (g *classicGroup) fill(members []member) {
	for _, saved := range members {
		m := g.addMember(nil, saved.JoinRequest)
		g.assign(m, saved.assignment)
		g.keepAlive(m)
	}
}

func appendMember(b []byte, r *JoinRequest, assignment []byte) []byte {
	b = appendTexts(b, r.Member, r.Instance, r.Client, r.Host)
	b = record.AppendUints(b, uint64(r.SessionTimeout.Milliseconds()), uint64(r.RebalanceTimeout.Milliseconds()))
	b = appendList(record.AppendBytes(b, assignment), r.Topics)
	b = record.AppendUint(b, uint64(len(r.Protocols)))
	for _, p := range r.Protocols {
		b = record.AppendBytes(record.AppendBytes(b, p.Name), p.Metadata)
	}
	return b
}

func readMember(fields *record.Reader, kind string) (r JoinRequest, assignment []byte) {
	duration := func() time.Duration { return time.Duration(fields.UpTo(math.MaxInt32)) * time.Millisecond }
	r = JoinRequest{
		Identity: Identity{fields.Text(), fields.Text()}, Client: fields.Text(), Host: fields.Text(), Type: kind,
		SessionTimeout: duration(), RebalanceTimeout: duration(),
	}
	assignment, r.Topics = fields.Bytes(), readList(fields)
	for range fields.Count() {
		r.Protocols = append(r.Protocols, Protocol{fields.Text(), bytes.Clone(fields.Bytes())})
	}
	return r, assignment
}
