package simulation

import (
	"context"
	"flag"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

var (
	seeds     = flag.Int("seeds", 5, "fault schedules to run")
	firstSeed = flag.Int("first", 1, "the seed of the first")
)

// Each schedule mixes faults and an operator's work, beside traffic of every kind.
func TestFaults(t *testing.T) {
	n, steps := *seeds, 12
	if testing.Short() {
		n, steps = 1, 4
	}
	for seed := *firstSeed; seed < *firstSeed+n; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			simulateAlways(t, uint64(seed), 3*(seed%2), func(w *world) {
				if len(w.all()) == 0 { // the others begin with one node, which two join
					w.foundAmidFaults()
				}
				tr := w.startTraffic()
				defer tr.end()
				r, s := tr.startRegister(), &faultInjector{world: w, traffic: tr, members: w.all()}
				s.life, s.stopOperators = context.WithCancel(context.Background())
				defer s.operators.Wait()
				defer s.stopOperators()
				defer s.shutDown()
				time.Sleep(2 * time.Second)
				for range steps {
					pick(w, s.faults())()
					time.Sleep(w.upTo(3 * time.Second))
				}
				s.healAndAwaitHealth()
				s.operators.Wait()
				w.awaitHealth()
				tr.check()
				r.check()
			})
		})
	}
}

type faultInjector struct {
	*world
	traffic       *traffic
	members       []*machine
	operators     sync.WaitGroup
	life          context.Context
	stopOperators context.CancelFunc
}

func (s *faultInjector) faults() []func() {
	return []func(){
		s.isolate, s.cutOneWay, s.reset, s.pause, s.stallDisk, s.powerOffOne, s.schedulePowerFailure, s.schedulePowerFailure, s.powerOffAll, s.restart,
		s.heal, s.heal, s.heal, s.heal, s.grow, s.shrink, s.rebalance, s.relocateAShardsQueues, s.relocateAShardsQueues, s.drainAndResume, s.wipe, s.backUp,
		s.pause, s.fillDisk, s.fillDisk, s.raiseAlarm, s.disturbAMove, s.disturbAMove, s.wipeAmidFaults,
	}
}

// shutDown lets the clients of a test that has failed come to an end.
func (s *faultInjector) shutDown() {
	for _, m := range s.all() {
		m.powerOff()
	}
}

func (s *faultInjector) victim() *machine { return pick(s.world, s.members) }

func (s *faultInjector) isolate() {
	m := s.victim()
	s.note("isolate %s", m.name)
	s.net.Isolate(m.name)
}

func (s *faultInjector) cutOneWay() {
	if from, to := s.victim(), s.victim(); from != to {
		s.note("cut from %s to %s", from.name, to.name)
		s.net.Cut(from.name, to.name)
	}
}

func (s *faultInjector) reset() {
	if a, b := s.victim(), s.victim(); a != b {
		s.note("reset between %s and %s", a.name, b.name)
		s.net.Reset(a.name, b.name)
	}
}

// pause has a node neither send, receive nor commit for a while, after which all that was held up goes on.
func (s *faultInjector) pause() {
	m, length := s.victim(), s.upTo(4*time.Second)
	s.note("pause %s for %v", m.name, length)
	m.stalledUntil.Store(time.Now().Add(length).UnixNano())
	s.net.Isolate(m.name)
	time.Sleep(length)
	s.net.Heal()
}

func (s *faultInjector) stallDisk() {
	m, length := s.victim(), s.upTo(4*time.Second)
	s.note("stall the disk of %s for %v", m.name, length)
	m.stalledUntil.Store(time.Now().Add(length).UnixNano())
}

// fillDisk has another program take all of a disk, or so much that the node soon fills the rest. It lasts until a heal.
func (s *faultInjector) fillDisk() {
	m, left := s.victim(), int64(s.intN(2)*s.intN(512<<10))
	if free, err := m.disk.FreeSpace(dataDir); err == nil && free > left {
		s.note("fill the disk of %s but for %d bytes", m.name, left)
		m.resize(m.capacity - free + left)
	}
}

// raiseAlarm lowers a threshold for a while, beside further faults.
func (s *faultInjector) raiseAlarm() {
	m, length := s.victim(), s.upTo(4*time.Second)
	b := m.broker()
	if b == nil {
		return
	}
	resource, set, tight, loose := "disk", b.Alarms().SetDiskFreeLimit, int64(math.MaxInt64/2), b.Options().DiskFreeLimit
	if s.intN(2) == 0 {
		resource, set, tight, loose = "memory", b.Alarms().SetMemoryWatermark, 4<<20, b.Options().MemoryWatermark
	}
	s.note("raise the %s alarm on %s for %v", resource, m.name, length)
	set(tight)
	s.operators.Go(func() {
		time.Sleep(length)
		set(loose)
	})
}

func (s *faultInjector) powerOffOne() {
	m := s.victim()
	s.note("power off %s", m.name)
	m.powerOff()
}

// schedulePowerFailure has the power fail in the midst of some work on files, perhaps that of a start.
func (s *faultInjector) schedulePowerFailure() {
	m, operations := s.victim(), 1+s.intN(300)
	s.note("power off %s after %d file operations", m.name, operations)
	if m.process.Load() == nil {
		m.boot(false)
	}
	if m.opsUntilPowerFails.Load() > 0 {
		m.opsUntilPowerFails.Store(int64(operations))
	}
	time.Sleep(time.Second)
	m.powerOff()
}

func (s *faultInjector) powerOffAll() {
	s.note("power off all")
	s.shutDown()
	time.Sleep(s.upTo(time.Second))
	s.heal()
}

func (s *faultInjector) restart() {
	if m := s.victim(); m.broker() != nil {
		s.note("restart %s", m.name)
		m.stop()
		m.boot(false)
	}
}

func (s *faultInjector) heal() {
	s.note("heal")
	s.net.Heal()
	for _, m := range s.members {
		m.resize(ampleDisk)
		if m.process.Load() == nil {
			m.boot(false)
		}
	}
}

func (s *faultInjector) healAndAwaitHealth() {
	s.heal()
	s.awaitHealth()
}

func (s *faultInjector) grow() {
	if len(s.members) < 5 {
		s.healAndAwaitHealth()
		m := s.add()
		s.note("add %s", m.name)
		s.members = append(s.members, m)
		s.join(m)
	}
}

// join returns once a new node has been accepted, and leaves it to catch up amid further faults.
func (s *faultInjector) join(m *machine) {
	m.boot(false)
	s.await("acceptance of "+m.name, func() string {
		if is, _ := membership.IsMember(m.disk, dataDir); !is {
			return "it has no identity"
		}
		return ""
	})
}

func (s *faultInjector) shrink() {
	if len(s.members) <= 3 {
		return
	}
	s.healAndAwaitHealth()
	s.operators.Wait()
	m := s.victim()
	s.note("remove %s", m.name)
	operator := s.other(m).node()
	m.process.Load().mayFail.Store(true)
	if s.intN(2) == 0 {
		m.powerOff()
	}
	s.must(operator.Remove(s.life, m.name, false, ignoreProgress))
	m.powerOff()
	s.members = slices.DeleteFunc(s.members, func(other *machine) bool { return other == m })
}

// wipe replaces a node's disk.
func (s *faultInjector) wipe() {
	s.healAndAwaitHealth()
	s.operators.Wait()
	s.awaitHealth()
	m := s.victim()
	s.note("wipe %s", m.name)
	m.powerOff()
	m.disk = crashfs.New()
	s.join(m)
}

// operate runs beside further faults. An operator whose node fails goes to another.
func (s *faultInjector) operate(what string, operation func(context.Context, *machine, *membership.Node) error) {
	s.note("%s", what)
	members := slices.Clone(s.members)
	s.operators.Go(func() {
		ctx, cancel := context.WithTimeout(s.life, 5*time.Minute)
		defer cancel()
		var err error
		for ; ctx.Err() == nil; time.Sleep(time.Second) {
			m := pick(s.world, members)
			if b := m.broker(); b != nil {
				err = operation(ctx, m, b.Cluster())
				if err == nil {
					return
				}
			}
		}
		if s.life.Err() == nil {
			s.t.Errorf("%s never finished: %v", what, err)
		}
	})
}

func (s *faultInjector) rebalance() {
	s.operate("rebalance", func(ctx context.Context, _ *machine, n *membership.Node) error {
		return n.Rebalance(ctx, ignoreProgress)
	})
}

func (s *faultInjector) drainAndResume() {
	name := s.victim().name
	s.operate("drain and resume "+name, func(ctx context.Context, _ *machine, n *membership.Node) error {
		_ = n.Drain(ctx, name, ignoreProgress) // it may be the last that is active
		return n.Resume(ctx, name, ignoreProgress)
	})
}

func (s *faultInjector) backUp() {
	s.operate("back up", func(ctx context.Context, m *machine, _ *membership.Node) error {
		b := m.broker()
		if b == nil {
			return shard.ErrStopped
		}
		c, err := s.traffic.backUp(ctx, b)
		if err == nil {
			s.traffic.verifyAll(c)
		}
		return err
	})
}

// relocateAShardsQueues takes all of one shard's queues to another, as a rebalance would take some.
func (s *faultInjector) relocateAShardsQueues() {
	from, to := uint32(1+s.intN(3)), uint32(1+s.intN(3))
	if from != to {
		s.operate(fmt.Sprintf("move the queues of shard %d to %d", from, to), func(_ context.Context, m *machine, _ *membership.Node) error {
			return m.relocateQueues(from, to)
		})
	}
}
