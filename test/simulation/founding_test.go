package simulation

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// sized gives a machine a cluster's size and the hosts to join, as an orchestrator would.
func (m *machine) sized(size int, join ...string) *machine {
	m.adjust = func(o *broker.Options) {
		o.Cluster.Size, o.Cluster.Join = size, nil
		o.Cluster.Waiting = func(reason string) { m.waiting.Store(&reason) }
		for _, host := range join {
			o.Cluster.Join = append(o.Cluster.Join, host+":1")
		}
	}
	return m
}

// addSized adds machines that all have the same settings, and leaves them off.
func (w *world) addSized(count, size int, join ...string) (added []*machine) {
	for range count {
		added = append(added, w.add().sized(size, join...))
	}
	return added
}

func bootAll(machines ...*machine) {
	for _, m := range machines {
		m.boot(false)
	}
}

func (m *machine) replaceDisk() {
	m.powerOff()
	m.disk = crashfs.New()
	m.waiting.Store(nil)
}

func (m *machine) isMember() bool {
	is, _ := membership.IsMember(m.disk, dataDir)
	return is
}

// wantWaiting gives a machine time in which to do wrong, and then expects it to be in no cluster, and to have said why.
func (m *machine) wantWaiting(parts ...string) {
	m.t.Helper()
	time.Sleep(12 * time.Second)
	reason := m.waiting.Load()
	if m.isMember() || reason == nil {
		m.t.Fatalf("%s is a member, or has not said what it waits for", m.name)
	}
	m.wantText(*reason, parts...)
}

// awaitOneCluster returns once the machines that are on are ready, and are all the members of the same cluster.
func (w *world) awaitOneCluster() {
	w.t.Helper()
	w.await("single cluster", func() string {
		on := slices.DeleteFunc(w.all(), func(m *machine) bool { return m.process.Load() == nil })
		for _, m := range on {
			if m.broker() == nil {
				return m.name + " does not serve"
			} else if reason := m.broker().Unready(); reason != "" {
				return m.name + " is " + reason
			}
			l := m.node().Layout()
			if l.Cluster != on[0].node().Layout().Cluster || len(l.Members) != len(on) || m.node().Name() != m.name {
				return fmt.Sprintf("%s has %+v", m.name, l)
			}
		}
		return ""
	})
	w.awaitHealth()
}

func TestNodesWithTheSameListWaitForEachOtherAndFoundOneCluster(t *testing.T) {
	simulate(t, 1, 0, func(w *world) {
		nodes := w.addSized(3, 3, "n1", "n2", "n3")
		bootAll(nodes[2], nodes[0])
		time.Sleep(time.Minute)
		nodes[0].wantWaiting("a cluster of 3: it has found 2", "n2:1")
		nodes[1].boot(false)
		w.awaitOneCluster()
		w.declare("orders")
		ids := nodes[0].fill("orders", 1, 200)

		for _, m := range nodes { // each is ready only when the next may go
			m.replaceDisk()
			m.boot(false)
			w.await("readiness of "+m.name, func() string {
				if m.broker() == nil {
					return "it does not serve"
				}
				return m.broker().Unready()
			})
		}
		w.awaitOneCluster()
		w.wantQueue("orders", ids)
	})
}

func TestWipedNodesFoundNothingWhileAMemberMayExist(t *testing.T) {
	simulate(t, 1, 0, func(w *world) {
		w.net.SetName("all", "n1", "n2", "n3", "n4")
		nodes := w.addSized(4, 3, "all")
		bootAll(nodes...)
		w.awaitOneCluster()
		nodes[3].powerOff()
		for _, m := range nodes[:3] {
			m.replaceDisk()
		}
		bootAll(nodes[:3]...)
		nodes[0].wantWaiting("it has found 3", "n4:1")

		w.net.SetName("all", "n1", "n2", "n3") // they know of it only because it calls
		for _, m := range nodes[:3] {
			m.powerOff()
		}
		bootAll(nodes...)
		nodes[0].wantWaiting("needs a majority of the members")
	})
}

func TestANameWhoseAnswersGrow(t *testing.T) {
	simulate(t, 1, 0, func(w *world) {
		w.net.SetName("all")
		nodes := w.addSized(3, 3, "all")
		bootAll(nodes...)
		nodes[0].wantWaiting("all:1: the name cannot be resolved")
		w.net.SetName("all", "n3", "n2", "n1")
		w.awaitOneCluster()
	})
}

func TestANodeThatIsReachedUnderTwoAddressesCountsOnce(t *testing.T) {
	simulate(t, 1, 0, func(w *world) {
		w.net.SetName("also-n2", "n2")
		nodes := w.addSized(2, 3, "n1", "n2", "also-n2")
		bootAll(nodes...)
		nodes[0].wantWaiting("it has found 2")
	})
}

func TestANodeThatKnowsOfTooFewOthersPointsToItsJoinList(t *testing.T) {
	simulate(t, 1, 0, func(w *world) {
		nodes := w.addSized(2, 3, "n1", "n2")
		bootAll(nodes...)
		nodes[0].wantWaiting("a cluster of 3: it has found 2", "its --join must lead to the rest")
		w.add().sized(3, "n1").boot(false)
		w.awaitOneCluster()
	})
}

func TestTheLargestSizeHolds(t *testing.T) {
	simulate(t, 1, 0, func(w *world) {
		small := w.addSized(2, 2, "n1", "n2", "n3")
		bootAll(small[0], small[1], w.add().sized(4, "n1"))
		small[0].wantWaiting("a cluster of 4: it has found 3", "n3:1 that has the size 4")
		w.add().sized(4, "n2").boot(false)
		w.awaitOneCluster()
	})
}

func TestNodesFoundNothingUnderAddressesThatDoNotLeadToThem(t *testing.T) {
	simulate(t, 1, 0, func(w *world) {
		nodes := w.addSized(2, 2, "n1", "n2")
		sized := nodes[1].adjust
		nodes[1].adjust = func(o *broker.Options) { sized(o); o.Cluster.Advertised = "nowhere:1" }
		bootAll(nodes...)
		nodes[0].wantWaiting("nowhere:1")
		nodes[1].stop()
		nodes[1].adjust = sized
		nodes[1].boot(false)
		w.awaitOneCluster()
	})
}

// The first node to write its identity loses its power, or its disk too, after each of the file operations that follow in turn.
func TestAFounderFailsJustAfterFounding(t *testing.T) {
	for operations := int64(1); operations < 200; operations += 1 + operations/2 {
		for _, wiped := range []bool{false, true} {
			simulate(t, uint64(operations), 0, func(w *world) {
				nodes := w.addSized(3, 3, "n1", "n2", "n3")
				var first atomic.Pointer[machine]
				for _, m := range nodes {
					m.watch = func(op crashfs.Op) {
						if strings.Contains(op.Path, "member") && first.CompareAndSwap(nil, m) {
							m.opsUntilPowerFails.Store(operations)
						}
					}
					m.boot(false)
					time.Sleep(w.upTo(300 * time.Millisecond))
				}
				time.Sleep(4 * time.Second)
				if wiped {
					first.Load().replaceDisk()
				}
				first.Load().powerOff()
				first.Load().boot(false)
				w.awaitOneCluster()
			})
		}
	}
}

func TestANodeThatHasRunAloneFoundsTheClusterWithItsData(t *testing.T) {
	simulate(t, 1, 0, func(w *world) {
		nodes := w.addSized(3, 3, "n1", "n2", "n3")
		var ids []id
		for _, m := range nodes[1:] {
			m.adjust = alone
			w.must(m.start())
			w.declare("orders")
			ids = m.fill("orders", 1, 200)
			m.stop()
			m.sized(3, "n1", "n2", "n3")
		}
		nodes[0].boot(false)
		second, third := nodes[1].boot(true), nodes[2].boot(true)
		nodes[0].wantWaiting()
		stopped := second // whichever first hears of the other
		if !closed(second.exited) {
			stopped = third
		}
		<-stopped.exited
		w.wantText(fmt.Sprint(stopped.err), "have each run alone")

		nodes[1].replaceDisk()
		nodes[2].powerOff()
		bootAll(nodes[1:]...)
		w.awaitOneCluster()
		w.wantQueue("orders", ids)
	})
}

func TestAFirstNodeThatFoundsASecondClusterIsNotReadyAndTakesNothing(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		first, other := w.named("n1"), w.named("n2")
		first.replaceDisk()
		w.must(first.sized(0).start())
		w.wantText(first.broker().Unready(), "members of another cluster")
		if first.broker().Alarms().Current() == nil {
			t.Error("its publishers are not blocked")
		}

		other.stop()
		w.must(other.sized(0, "n1").start())
		w.await("readiness of n2", other.broker().Unready)

		first.replaceDisk()
		first.sized(0, "n2").boot(false)
		w.awaitOneCluster()
	})
}

func TestANodeIsReadyOnlyWithAMajorityAndStaysSoWhenAnotherFails(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		nodes := w.all()
		for _, m := range nodes {
			m.powerOff()
		}
		w.must(nodes[0].start())
		time.Sleep(time.Minute)
		w.wantText(nodes[0].broker().Unready(), membership.CutOff)
		bootAll(nodes[1:]...)
		w.awaitOneCluster()

		leader, _ := nodes[0].node().Leader(membership.Catalog)
		nodes[leader-1].powerOff()
		for range 100 {
			time.Sleep(100 * time.Millisecond)
			if reason := nodes[leader%3].broker().Unready(); reason != "" {
				t.Fatalf("a survivor is %s", reason)
			}
		}
	})
}

func TestANodeThatIsStartingStopsAtOnce(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		for _, m := range w.all() {
			m.powerOff()
		}
		for _, m := range []*machine{w.named("n1"), w.add().sized(3, "n1", "n2"), w.add().sized(0, "n1")} {
			m.boot(false)
			time.Sleep(time.Second)
			began := time.Now()
			m.stop()
			if took := time.Since(began); took > 100*time.Millisecond {
				t.Errorf("%s took %v", m.name, took)
			}
		}
	})
}
