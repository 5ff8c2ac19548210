package membership

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
)

// This file decides when nodes that are in no cluster, the candidates, found one. It has no clock and does no I/O.
//
// A candidate probes, round after round, every address that it knows of. If a member answers, it joins. If every address has
// been answered by a candidate, and there are enough, it stores the list of them as its proposal, and shows that to whoever
// probes it. It founds the cluster once a whole later round has found the same candidates, each with the same proposal.
//
//   - No two clusters have a founder in common. A candidate keeps its proposal throughout the round by which it founds, and
//     makes a new one only when it has heard again from all in the old. So of two founders who differed, the later would have
//     met the earlier as a member, or showing another proposal.
//   - The founders are voters from the first entry on. So no node ever runs alone, and any minority may crash or be wiped at
//     any moment. A founder that missed the last round learns its number from a member, by its token.
//   - A token goes with the data directory. A wiped node has another, and joins as a new member, as it must: it may have voted.

// A founder is a candidate, as it describes itself.
type founder struct {
	// Token is random, and tells one data directory from any other, under whichever address it is reached.
	Token   string `json:"token"`
	Name    string `json:"name"`
	Address string `json:"address"`
	// HasData says that it has run as a lone node. It must then be the cluster's first member, which the others join.
	HasData bool `json:"has_data,omitempty"`
}

// numberOf returns the number of the founder with a token, or zero.
func numberOf(token string, founders []founder) uint64 {
	return uint64(1 + slices.IndexFunc(founders, func(f founder) bool { return f.Token == token }))
}

// A round is what a candidate has heard from its targets, none of which is a member.
type round struct {
	own probeResponse
	// required are the targets that must answer.
	required []string
	// heardOf are the candidates that the last round mentioned.
	heardOf []founder
	answers []answer
}

// known are the candidates that must answer, at their own addresses or any other.
func (r *round) known() []founder { return slices.Concat(r.own.Proposal, r.heardOf) }

// targets are the addresses to probe.
func (r *round) targets() []string {
	targets := slices.Clone(r.required)
	for _, f := range r.known() {
		targets = append(targets, f.Address)
	}
	slices.Sort(targets)
	return slices.DeleteFunc(slices.Compact(targets), func(target string) bool { return target == r.own.Self.Address })
}

// candidates are those that have answered and this one, by token.
func (r *round) candidates() map[string]probeResponse {
	candidates := map[string]probeResponse{}
	for _, a := range r.answers {
		if a.err == nil {
			candidates[a.Self.Token] = a.probeResponse
		}
	}
	candidates[r.own.Self.Token] = r.own
	return candidates
}

// mentioned lists the candidates that the next round must hear from. It is how nodes whose targets differ come to agree.
func (r *round) mentioned() (known []founder) {
	for _, c := range r.candidates() {
		known = append(append(known, c.Self), c.Proposal...)
	}
	return known
}

type step int

const (
	toWait step = iota
	toPropose
	toFound
	toFoundAlone // as the first member, which the others join
	toStop
)

type decision struct {
	step     step
	founders []founder
	why      string // what it is to wait for, or why it is to stop
}

func (r *round) decide() decision {
	founders, waiting := r.founders()
	withData := slices.DeleteFunc(slices.Clone(founders), func(f founder) bool { return !f.HasData })
	switch dissenter := r.dissenter(founders); {
	case founders == nil:
		return decision{why: waiting}
	case len(withData) > 1 && r.own.Self.HasData:
		return decision{step: toStop, why: fmt.Sprintf("the nodes at %s and %s have each run alone, and their data cannot be merged: keep the data directory "+
			"of one node, and give the others empty ones; or run this one alone again, with --cluster none", withData[0].Address, withData[1].Address)}
	case !slices.Equal(founders, r.own.Proposal):
		return decision{step: toPropose, founders: founders}
	case dissenter != "":
		return decision{why: fmt.Sprintf("%s to find the same %d nodes: its log says what it lacks", dissenter, len(founders))}
	case r.own.Self.HasData || len(founders) == 1:
		return decision{step: toFoundAlone}
	case len(withData) > 0:
		return decision{why: withData[0].Address + ", which has run alone, to found the cluster with its data"}
	}
	return decision{step: toFound, founders: founders}
}

// founders returns those that this round calls for, or else what there is to wait for.
func (r *round) founders() (founders []founder, waiting string) {
	candidates, size, asker := r.candidates(), r.own.Size, ""
	var remarks []string
	for _, c := range slices.SortedFunc(maps.Values(candidates), func(a, b probeResponse) int { return compareFounders(a.Self, b.Self) }) {
		if c.Size == 0 {
			remarks = append(remarks, c.Self.Address+" has no --cluster-size, so it only joins")
			continue
		}
		founders = append(founders, c.Self)
		if c.Size > size {
			size, asker = c.Size, c.Self.Address
		}
	}
	if asker != "" {
		remarks = append(remarks, fmt.Sprintf("it is %s that has the size %d", asker, size))
	}
	if silent := r.silent(candidates); silent != nil || len(founders) < size {
		if silent == nil && remarks == nil {
			remarks = append(remarks, "it knows of no more: its --join must lead to the rest, or theirs to it")
		}
		found := fmt.Sprintf("the other nodes, to found a cluster of %d: it has found %d, counting itself", size, len(founders))
		return nil, strings.Join(slices.Concat([]string{found}, remarks, silent), "; ")
	}
	for _, f := range founders {
		reached := func(a answer) bool { return a.err == nil && a.target == f.Address && a.Self == f }
		if f != r.own.Self && !slices.ContainsFunc(r.answers, reached) {
			return nil, fmt.Sprintf("node %q to be reached at %s, which it advertises: give each node a --cluster-advertised that leads to it", f.Name, f.Address)
		}
	}
	return founders, ""
}

func compareFounders(a, b founder) int {
	return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.Token, b.Token))
}

// silent describes the targets that may hide a member.
func (r *round) silent(candidates map[string]probeResponse) (remarks []string) {
	for _, target := range r.targets() {
		missing := func(f founder) bool { _, heard := candidates[f.Token]; return f.Address == target && !heard }
		switch a := unanswered(target, r.answers); {
		case a == nil:
		case slices.Contains(r.required, target):
			remarks = append(remarks, fmt.Sprintf("%s: %v", target, a.err))
		case slices.ContainsFunc(r.known(), missing):
			remarks = append(remarks, fmt.Sprintf("%s, which may have founded one as it went away: %v", target, a.err))
		}
	}
	return remarks
}

// dissenter returns the address of a founder that has not proposed these founders, if there is one.
func (r *round) dissenter(founders []founder) string {
	candidates := r.candidates()
	for _, f := range founders {
		if !slices.Equal(candidates[f.Token].Proposal, founders) {
			return f.Address
		}
	}
	return ""
}

// foundingLayout is the first layout of the cluster that some candidates found. Each of them works out the same.
func foundingLayout(founders []founder) *Layout {
	encoded, _ := json.Marshal(founders) // it cannot fail for this type
	sum := sha256.Sum256(encoded)
	l := &Layout{Cluster: base32.StdEncoding.EncodeToString(sum[:15]), Copies: DefaultCopies, Shards: []Shard{{}}}
	allUp := View{}
	for _, f := range founders {
		allUp[l.appendMember(f.Name, f.Address, "").ID] = LastReport{Report: Report{Address: f.Address}}
	}
	l.arrange(allUp)
	return l
}

// foundingIdentity is the identity with which one of the founders begins.
func foundingIdentity(token string, founders []founder) identity {
	l, number := foundingLayout(founders), numberOf(token, founders)
	return identity{
		Cluster: l.Cluster, Node: number, Name: l.Member(number).Name, Peers: l.peers(), Founders: founders,
		Replicas: map[uint32]raftgroup.ID{Catalog: raftgroup.NewID(number, 0)},
	}
}

// firstVoters are the replicas with which a group began that the node has had since its first start.
func (id *identity) firstVoters(number uint32) []raftgroup.ID {
	if number == Catalog && id.Founders != nil {
		return foundingLayout(id.Founders).Shards[Catalog].Replicas
	}
	return []raftgroup.ID{raftgroup.First}
}
