package raftgroup

import (
	"slices"

	"go.etcd.io/raft/v3/raftpb"
)

// ID names a replica to Raft. It is a node's number and a generation, so that a node which comes to
// hold a shard for a second time is not held to what it promised the first.
type ID uint64

const (
	nodeBits = 20
	// MaxNode is the highest number that a node or a shard can have.
	MaxNode = 1<<nodeBits - 1
	// First is the replica of a node that began alone.
	First ID = 1
)

// NewID returns the ID of a node's replica of some generation.
func NewID(node, generation uint64) ID { return ID(generation<<nodeBits | node) }

// Node returns the number of the node that holds the replica.
func (id ID) Node() uint64 { return uint64(id) & MaxNode }

// Generation is zero for a node's catalog, and for the shard that a first node brought with it.
func (id ID) Generation() uint64 { return uint64(id) >> nodeBits }

// Members are a group's replicas. The lists are never changed in place.
type Members struct{ Voters, Learners []ID }

// Has says whether a replica is a voter or a learner.
func (m Members) Has(id ID) bool {
	return slices.Contains(m.Voters, id) || slices.Contains(m.Learners, id)
}

func (m Members) after(change *raftpb.ConfChange) Members {
	id := ID(change.GetNodeId())
	others := func(ids []ID) []ID {
		return slices.DeleteFunc(slices.Clone(ids), func(other ID) bool { return other == id })
	}
	m = Members{others(m.Voters), others(m.Learners)}
	switch change.GetType() {
	case raftpb.ConfChangeAddNode:
		m.Voters = append(m.Voters, id)
	case raftpb.ConfChangeAddLearnerNode:
		m.Learners = append(m.Learners, id)
	}
	return m
}

func (m Members) snapshotAt(at EntryID) *raftpb.Snapshot {
	state := new(raftpb.ConfState)
	for _, id := range m.Voters {
		state.Voters = append(state.Voters, uint64(id))
	}
	for _, id := range m.Learners {
		state.Learners = append(state.Learners, uint64(id))
	}
	return &raftpb.Snapshot{Metadata: &raftpb.SnapshotMetadata{Index: new(at.Index), Term: new(at.Term), ConfState: state}}
}

// A configuration is a group's members from some index on.
type configuration struct {
	from uint64
	Members
}

func (g *group) members() Members { return g.configurations[len(g.configurations)-1].Members }

// membersAt returns the members as of an applied index, for a state that was captured then. It does not need Host.mu.
func (g *group) membersAt(index uint64) Members {
	g.mu.Lock()
	defer g.mu.Unlock()
	i := len(g.configurations) - 1
	for i > 0 && g.configurations[i].from > index {
		i--
	}
	return g.configurations[i].Members
}

func (g *group) setMembers(from uint64, members Members) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.configurations = append(g.configurations, configuration{from, members})
}
