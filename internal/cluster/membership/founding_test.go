package membership

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// A modelNode takes one step at a time: a probe, or what follows from a round. So rounds overlap in every way.
type modelNode struct {
	own      probeResponse
	founders []founder // of its cluster, once it is in one
	round    *round
	unprobed []string
	heardOf  []founder
}

type model struct {
	*rand.Rand
	nodes map[string]*modelNode
	names []string
	// listed is what the nodes' targets are just now, and cut who does not answer.
	listed []string
	cut    string
}

func (m *model) wipe(address string) {
	m.nodes[address] = &modelNode{own: probeResponse{Self: founder{Token: fmt.Sprint(m.Uint64()), Address: address}, Size: 3}}
}

func (m *model) step(n *modelNode) {
	switch {
	case n.founders != nil:
	case n.round == nil:
		n.round = &round{own: n.own, required: m.listed, heardOf: n.heardOf}
		n.unprobed = n.round.targets()
	case len(n.unprobed) > 0:
		i := m.IntN(len(n.unprobed))
		a := answer{target: n.unprobed[i], address: n.unprobed[i]}
		n.unprobed = slices.Delete(n.unprobed, i, i+1)
		if other := m.nodes[a.target]; a.target == m.cut {
			a.err = errors.New("unreachable")
		} else if other.founders != nil {
			a.Founders = other.founders
		} else {
			a.probeResponse = other.own
		}
		n.round.answers = append(n.round.answers, a)
	default:
		n.endRound()
	}
}

func (n *modelNode) endRound() {
	r := n.round
	n.round = nil
	if i := slices.IndexFunc(r.answers, func(a answer) bool { return a.Founders != nil }); i >= 0 {
		n.founders = r.answers[i].Founders
		return
	}
	n.heardOf = r.mentioned()
	if d := r.decide(); d.step == toPropose {
		n.own.Proposal = d.founders
	} else if d.step == toFound {
		n.founders = d.founders
	}
}

func (m *model) disturb() {
	switch victim := m.names[m.IntN(len(m.names))]; m.IntN(8) {
	case 0:
		m.cut = victim
	case 1, 2:
		m.cut = ""
	case 3: // a restart
		m.nodes[victim].round, m.nodes[victim].heardOf = nil, nil
	case 4:
		m.wipe(victim)
	default:
		m.listed = nil
		for _, i := range m.Perm(len(m.names))[:3] {
			m.listed = append(m.listed, m.names[i])
		}
	}
}

// Five nodes with the size 3 are restarted, wiped and cut off, while the name that they look up stands for any three.
func TestNoTwoClustersHaveAFounderInCommon(t *testing.T) {
	const schedules = 600
	founded := 0
	for seed := range uint64(schedules) {
		m := &model{Rand: rand.New(rand.NewPCG(seed, 0)), nodes: map[string]*modelNode{}, names: []string{"a", "b", "c", "d", "e"}}
		for _, name := range m.names {
			m.wipe(name)
		}
		for range 60 {
			m.disturb()
			for range m.IntN(4) { // some nodes get far ahead of others
				n := m.nodes[m.names[m.IntN(len(m.names))]]
				for range m.IntN(12) {
					m.step(n)
				}
			}
			clusterOf := map[string][]founder{} // by token
			for _, n := range m.nodes {
				for _, f := range n.founders {
					if other := clusterOf[f.Token]; other != nil && !slices.Equal(other, n.founders) {
						t.Fatalf("seed %d: clusters were founded by %v and by %v", seed, other, n.founders)
					}
					clusterOf[f.Token] = n.founders
				}
			}
		}
		if slices.ContainsFunc(m.names, func(name string) bool { return m.nodes[name].founders != nil }) {
			founded++
		}
	}
	if founded < schedules/4 {
		t.Errorf("only %d of %d schedules founded a cluster", founded, schedules)
	}
}

func TestNodesThatHaveProposedWaitForOneThatMayHaveFounded(t *testing.T) {
	m := &model{Rand: rand.New(rand.NewPCG(1, 0)), nodes: map[string]*modelNode{}, listed: []string{"a", "b", "c"}}
	rounds := func(names ...string) {
		for _, name := range names {
			for m.step(m.nodes[name]); m.nodes[name].round != nil; {
				m.step(m.nodes[name])
			}
		}
	}
	for _, name := range []string{"a", "b", "c", "d"} {
		m.wipe(name)
	}
	rounds("a", "b", "c", "a")
	if m.nodes["a"].founders == nil {
		t.Fatal("a has founded nothing")
	}
	m.cut, m.listed, m.nodes["b"].heardOf, m.nodes["c"].heardOf = "a", []string{"b", "c", "d"}, nil, nil
	for range 5 {
		rounds("b", "c", "d")
	}
	for _, name := range m.listed {
		if founders := m.nodes[name].founders; founders != nil {
			t.Errorf("%s is in a second cluster, of %v", name, founders)
		}
	}
}
