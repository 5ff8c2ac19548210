package simulation

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/cluster/membership"
)

func ignoreProgress(membership.Progress) {}

// placementCounts counts, by node, the replicas of data shards and their leaders, and by shard the queues.
func (w *world) placementCounts() (replicas, leaders map[string]int, queues map[uint32]int) {
	time.Sleep(time.Second)
	m := w.other()
	replicas, leaders, queues = map[string]int{}, map[string]int{}, map[uint32]int{}
	for l, number := m.node().Layout(), 1; number < len(l.Shards); number++ {
		leader, _ := m.node().View().Leader(uint32(number))
		leaders[l.NameOf(leader.Self.Node())]++
		for _, id := range leader.Voters {
			replicas[l.NameOf(id.Node())]++
		}
	}
	for _, q := range m.broker().Catalog().Queues() {
		queues[q.Shard()]++
	}
	return replicas, leaders, queues
}

func (w *world) want(what string, got any, want string) {
	w.t.Helper()
	if fmt.Sprint(got) != want {
		w.t.Errorf("%s: %v, want %s", what, got, want)
	}
}

func TestRebalancingSpreadsAnOldLoad(t *testing.T) {
	simulate(t, 1, 1, func(w *world) {
		first, old := w.named("n1"), map[string][]id{}
		for i := range 10 {
			name := fmt.Sprint("q", i)
			w.declare(name, "x-queue-type", []string{"classic", "stream"}[i%2])
			old[name] = first.fill(name, 1, 1500*(i%3))
		}
		for range 4 {
			w.must(w.add().start())
		}
		w.awaitHealth()
		pulses := map[string]*steadyPublisher{}
		for name := range old {
			pulses[name] = w.other().startSteadyPublisher(name, 2)
		}
		var steps []string
		w.must(w.other().node().Rebalance(w.t.Context(), func(p membership.Progress) { steps = append(steps, p.Step) }))
		for _, p := range pulses {
			p.end()
		}

		replicas, leaders, queues := w.placementCounts()
		w.want("steps", slices.Compact(steps), "[shards in place leaders in place queues moved]")
		w.want("replicas", replicas, "map[n1:3 n2:3 n3:3 n4:3 n5:3]")
		w.want("leaders", leaders, "map[n1:1 n2:1 n3:1 n4:1 n5:1]")
		w.want("queues", queues, "map[1:2 2:2 3:2 4:2 5:2]")
		for name, ids := range old {
			w.wantQueue(name, append(ids, pulses[name].confirmed...))
		}
	})
}

func TestAStreamKeepsItsOffsetsThroughMoves(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("log", "x-queue-type", "stream", "x-max-length-bytes", 100_000, "x-stream-max-segment-size-bytes", 10_000)
		m := w.other()
		ids := m.fill("log", 1, 3000)
		for publisher := range uint32(4) { // so it also comes back to where it has been
			from := m.broker().Catalog().Queue("/", "log").Shard()
			w.must(m.relocateQueues(from, from%3+1))
			ids = append(ids, m.fill("log", 2+publisher, 100)...)
			time.Sleep(time.Second)
			got := w.drain("log")
			if now := m.broker().Catalog().Queue("/", "log").Shard(); now == from || got[0].offset == 0 {
				w.t.Fatalf("it is in shard %d, and begins at %d", now, got[0].offset)
			}
			if !slices.Equal(idsOf(got), ids[got[0].offset:]) || got[len(got)-1].offset != uint64(len(ids)-1) {
				w.t.Fatalf("offsets %d to %d have %v to %v", got[0].offset, got[len(got)-1].offset, got[0].id, got[len(got)-1].id)
			}
		}
	})
}

// The first transaction is routed before the relocations, and so must follow one of its queues through each shard
// that this has left.
func TestATransactionIsNotOvertakenAsItFollowsAQueue(t *testing.T) {
	for hops := 1; hops <= 2; hops++ {
		simulate(t, 1, 5, func(w *world) {
			w.declare("debit")
			w.declare("credit")
			m := w.leaderOf("debit")
			c, shardOf := m.connect(), func(queue string) uint32 { return m.broker().Catalog().Queue("/", queue).Shard() }
			w.must(c.selectTransactions())
			stage := func(next id) {
				c.publish("", "debit", next)
				c.publish("", "credit", next)
				c.flush()
				synctest.Wait()
			}
			stage(id{1, 1})
			var last *machine
			for range hops {
				from := shardOf("credit")
				to := from%5 + 1
				last = w.leaderOf("credit")
				if to == shardOf("debit") {
					to = to%5 + 1
				}
				w.must(m.relocateQueues(from, to))
				time.Sleep(time.Second)
			}
			w.net.Cut(last.name, w.leaderOf("credit").name)
			time.AfterFunc(500*time.Millisecond, w.net.Heal)
			first := c.commit()
			stage(id{1, 2})
			second := c.commit()
			w.must(errors.Join(first, second))
			w.wantQueue("credit", []id{{1, 1}, {1, 2}})
		})
	}
}

func TestNewQueuesSpreadOverTheShards(t *testing.T) {
	simulate(t, 1, 4, func(w *world) {
		for i := range 8 {
			w.declare(fmt.Sprint("q", i))
		}
		_, leaders, queues := w.placementCounts()
		w.want("leaders", leaders, "map[n1:1 n2:1 n3:1 n4:1]")
		w.want("queues", queues, "map[1:2 2:2 3:2 4:2]")
	})
}

func TestDrainingRemovingAndTheNumberOfReplicas(t *testing.T) {
	simulate(t, 1, 4, func(w *world) {
		w.declare("orders")
		operator := w.named("n4").node()
		p := w.named("n4").startSteadyPublisher("orders", 1)
		w.must(operator.Drain(w.t.Context(), "n1", ignoreProgress))
		replicas, leaders, _ := w.placementCounts()
		w.want("replicas after a drain", replicas, "map[n2:4 n3:4 n4:4]")
		w.want("led by the drained node", leaders["n1"], "0")

		w.named("n1").process.Load().mayFail.Store(true)
		w.must(operator.Remove(w.t.Context(), "n1", false, ignoreProgress))
		w.want("members", len(operator.Layout().Members), "3")
		for _, copies := range []int{1, 2, 3} {
			w.must(operator.SetCopies(w.t.Context(), copies, ignoreProgress))
			replicas, _, _ = w.placementCounts()
			w.want("replicas in all", replicas["n2"]+replicas["n3"]+replicas["n4"], fmt.Sprint(4*copies))
		}
		p.end()
		w.wantQueue("orders", p.confirmed)
	})
}
