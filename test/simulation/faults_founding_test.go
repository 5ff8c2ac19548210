package simulation

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// Any two sets of three among five nodes overlap, so they must never found two clusters, whatever their name stands for.
func TestFaultsWhileMoreNodesThanTheSizeFoundACluster(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			simulate(t, uint64(seed), 0, func(w *world) {
				s := &faultInjector{world: w, members: w.addSized(5, 3, "all")}
				s.changeAnswers()
				s.heal()
				s.disturb(12, s.changeAnswers, s.changeAnswers, s.changeAnswers, s.changeAnswers)
				s.nameMembers()
				s.heal()
				w.awaitOneCluster()
			})
		})
	}
}

// foundAmidFaults has three nodes with the same settings found a cluster. One of them loses its disk at some point.
func (w *world) foundAmidFaults() {
	s := &faultInjector{world: w, members: w.addSized(3, 3, "all")}
	s.nameMembers()
	s.disturb(w.intN(12))
	m := s.victim()
	s.note("wipe %s", m.name)
	m.replaceDisk()
	s.disturb(w.intN(6))
	s.heal()
	w.awaitOneCluster()
}

// wipeAmidFaults replaces a node's disk, and has it find its way back by the settings that all nodes could share.
func (s *faultInjector) wipeAmidFaults() {
	s.healAndAwaitHealth()
	s.operators.Wait()
	s.awaitHealth()
	m := s.victim()
	s.note("wipe %s, amid faults", m.name)
	m.replaceDisk()
	s.nameMembers()
	m.sized(3, "all").boot(false)
	s.disturb(4)
	s.healAndAwaitHealth()
}

// disturb is a short schedule of faults of the network and the power, at the pace at which nodes find each other.
func (s *faultInjector) disturb(steps int, faults ...func()) {
	faults = append(faults, s.bootOne, s.bootOne, s.heal, s.heal, s.isolate, s.cutOneWay, s.reset, s.powerOffOne, s.schedulePowerFailure)
	for range steps {
		pick(s.world, faults)()
		time.Sleep(s.upTo(time.Second))
	}
}

func (s *faultInjector) bootOne() {
	if m := s.victim(); m.process.Load() == nil {
		s.note("start %s", m.name)
		m.boot(false)
	}
}

func (s *faultInjector) nameMembers() { s.name(s.members) }

func (s *faultInjector) changeAnswers() {
	s.name(slices.DeleteFunc(slices.Clone(s.members), func(*machine) bool { return s.intN(3) == 0 }))
}

// name has the name "all" stand for some machines.
func (s *faultInjector) name(machines []*machine) {
	var hosts []string
	for _, m := range machines {
		hosts = append(hosts, m.name)
	}
	s.note("the name stands for %v", hosts)
	s.net.SetName("all", hosts...)
}
