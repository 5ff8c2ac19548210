package simulation

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// makeLeaderOf makes a machine a queue's leader, so that what it holds can be read.
func (m *machine) makeLeaderOf(queue string) {
	m.t.Helper()
	for _, other := range m.up() {
		if other != m {
			m.must(m.node().Drain(m.t.Context(), other.name, ignoreProgress))
		}
	}
	m.want("the leader", m.leaderOf(queue).name, m.name)
}

func TestALaggingReplicaResumesItsSnapshot(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("orders")
		leader := w.leaderOf("orders")
		laggard := w.other(leader)
		laggard.powerOff()
		ids := leader.fill("orders", 1, 20_000)
		time.Sleep(5 * time.Second)

		var repaired atomic.Bool
		var before, again []string
		laggard.watch = func(op crashfs.Op) {
			if op.Kind != crashfs.Rename || !strings.Contains(op.Path, "incoming") || !strings.HasSuffix(op.Path, ".pack") {
				return
			}
			if repaired.Load() {
				again = append(again, op.Path)
			} else {
				before = append(before, op.Path)
				if len(before) == 3 {
					w.net.Reset(laggard.name, leader.name)
					w.net.Isolate(laggard.name)
				}
			}
		}
		laggard.boot(false)
		time.Sleep(5 * time.Second)
		repaired.Store(true)
		w.net.Heal()
		w.awaitHealth()
		if len(before) < 3 || len(again) == 0 || slices.ContainsFunc(again, func(file string) bool { return slices.Contains(before, file) }) {
			t.Errorf("it fetched %v, and then %v", before, again)
		}
		laggard.makeLeaderOf("orders")
		w.wantQueue("orders", ids)
	})
}

// damage flips a bit in the first file of a stopped node's directory that has a suffix.
func (m *machine) damage(dir, suffix string, offset int64) {
	m.t.Helper()
	names, err := m.disk.List(path.Join(dataDir, dir))
	m.must(err)
	i := slices.IndexFunc(names, func(name string) bool { return strings.HasSuffix(name, suffix) })
	m.must(m.disk.FlipBit(path.Join(dataDir, dir, names[i]), offset, 3))
}

func (m *machine) replicaDir(queue string) string {
	number := m.broker().Catalog().Queue("/", queue).Shard()
	return membership.ReplicaDir(number, m.node().Layout().Shards[number].On(m.node().ID()))
}

func TestADamagedNodeCopiesTheOthers(t *testing.T) {
	for _, file := range []string{"manifest", "catalog", "log", "carry"} {
		simulate(t, 1, 3, func(w *world) {
			w.declare("orders")
			m := w.other()
			ids, dir, old := m.fill("orders", 1, 3000), m.replicaDir("orders"), m.node().ID()
			time.Sleep(time.Second)
			m.powerOff()
			switch file {
			case "manifest":
				m.damage(dir, "manifest", 30)
			case "catalog":
				m.damage("catalog", "manifest", 30)
			case "log":
				m.damage("log", ".wal", 14)
			case "carry":
				m.damage("", "carry", 14)
			}
			w.must(m.start())
			w.awaitHealth()
			if m.node().ID() == old {
				t.Errorf("with its %s damaged, it is still node %d", file, old)
			}
			m.makeLeaderOf("orders")
			w.wantQueue("orders", ids)
		})
	}
}

func TestANodeThatHasLostItsIdentityIsRefusedAndKeepsItsData(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		m := w.named("n1")
		m.stop()
		w.must(errors.Join(m.disk.Remove(path.Join(dataDir, "member")), m.disk.SyncDir(dataDir)))
		before, err := m.disk.List(dataDir)
		w.must(err)
		for _, adjust := range []func(*broker.Options){nil, func(o *broker.Options) { o.Cluster.Join = nil }} {
			m.adjust = adjust
			w.wantText(m.startFailure(), "member is missing", "--join")
		}
		after, err := m.disk.List(dataDir)
		w.must(err)
		w.want("its files", after, fmt.Sprint(before))
	})
}

func TestALeaderThatMeetsDamageMakesWay(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("orders")
		leader := w.leaderOf("orders")
		ids := leader.fill("orders", 1, 3000)
		time.Sleep(5 * time.Second)
		leader.damage(leader.replicaDir("orders"), ".pack", 500)
		leader.process.Load().mayFail.Store(true)

		c := w.other(leader).connect()
		in, err := c.subscribe("orders")
		w.must(err)
		time.Sleep(5 * time.Second)
		got := in.gather()
		if !slices.Equal(idsOf(got[max(len(got)-len(ids), 0):]), ids) || slices.ContainsFunc(got, func(d delivery) bool { return !d.intact }) {
			t.Errorf("%d of %d messages came, or some were altered", len(got), len(ids))
		}
		w.wantText(leader.process.Load().err.Error(), ".pack")
		leader.powerOff()
		w.must(leader.start())
		w.awaitHealth()
	})
}

// Two replicas have a message, and one of those then loses it. With the third, that would be a majority.
func TestAReplicaThatHasLostDataElectsNobody(t *testing.T) {
	for _, loss := range []func(*machine){
		func(m *machine) { m.damage("catalog", "manifest", 30) },
		func(m *machine) { m.disk = crashfs.New() },
	} {
		simulate(t, 1, 3, func(w *world) {
			w.declare("orders")
			keeper, loser, laggard := w.named("n1"), w.named("n2"), w.named("n3")
			laggard.powerOff()
			ids := keeper.fill("orders", 1, 10)
			keeper.powerOff()
			loser.powerOff()
			loss(loser)
			loser.boot(true)
			w.must(laggard.start())
			c, err := connect(laggard.server())
			if err == nil {
				_, err = c.subscribe("orders")
			}
			if !closedWith(err, amqpwire.ResourceError) {
				t.Errorf("without the node that has the messages, a consumer got %v", err)
			}
			loser.powerOff()
			w.must(keeper.start())
			w.must(loser.start())
			w.awaitHealth()
			w.wantQueue("orders", ids)
		})
	}
}

func TestRecoveringFromALostMajority(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		held := map[string][]id{}
		for _, queue := range []string{"a", "b", "c"} {
			w.declare(queue)
			held[queue] = w.other().fill(queue, 1, 700)
		}
		time.Sleep(time.Second)
		for _, m := range w.all() {
			m.powerOff()
		}
		survivor := w.named("n2")
		survivor.adjust = func(o *broker.Options) { o.Cluster.Recover = true }
		w.must(survivor.start())
		survivor.stop()
		survivor.adjust = nil
		w.must(survivor.start())

		returned := w.named("n3") // with its old data it must change nothing
		returned.boot(true)
		time.Sleep(5 * time.Second)
		returned.powerOff()
		for _, m := range []*machine{w.named("n1"), returned} {
			m.disk = crashfs.New()
			w.must(m.start())
		}
		w.awaitHealth()
		survivor.powerOff()
		for queue, ids := range held {
			w.wantQueue(queue, ids)
		}
	})
}

func TestForcingARemovalSalvagesAShard(t *testing.T) {
	simulate(t, 1, 5, func(w *world) {
		w.declare("orders")
		leader := w.leaderOf("orders")
		ids, l := leader.fill("orders", 1, 700), leader.node().Layout()
		time.Sleep(time.Second)
		replicas := l.Shards[leader.broker().Catalog().Queue("/", "orders").Shard()].Replicas
		lost := []string{l.NameOf(replicas[0].Node()), l.NameOf(replicas[1].Node())}
		for _, name := range lost {
			w.named(name).powerOff()
		}
		time.Sleep(5 * time.Second)
		c := w.other().connect()
		c.publish("", "orders", id{3, 1})
		c.flush()
		time.Sleep(membership.LeaderTimeout)
		c.publish("", "orders", id{3, 2})
		c.flush()
		time.Sleep(time.Second)
		w.wantText(c.blockedBy(), "has no leader", "majority")
		operator := w.other().node()
		w.wantText(operator.Remove(w.t.Context(), lost[0], false, ignoreProgress).Error(), "lost its majority", "force")
		for _, name := range lost {
			w.must(operator.Remove(w.t.Context(), name, true, ignoreProgress))
		}
		w.awaitHealth()
		w.must(c.confirm())
		time.Sleep(time.Second)
		w.want("why it is blocked", c.blockedBy(), "")
		w.wantQueue("orders", slices.Concat(ids, []id{{3, 1}, {3, 2}}, w.other().fill("orders", 2, 5)))
	})
}
