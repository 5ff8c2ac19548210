package simulation

import (
	"fmt"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/cluster"
)

// Through the third node, the leader keeps its shard's majority. But it hears of no change of definitions, and so
// could take nothing that was routed after one.
func TestALeaderThatCannotReachTheCatalogMakesWay(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		number, _ := w.named("n1").node().Leader(cluster.Catalog)
		keeper := w.named(w.named("n1").node().Layout().NameOf(number))
		queue, leader := "", keeper
		for i := 0; leader == keeper; i++ {
			queue = fmt.Sprint("q", i)
			w.declare(queue)
			leader = w.leaderOf(queue)
		}
		c := w.other(keeper, leader).connect()
		w.net.Cut(keeper.name, leader.name)
		w.net.Cut(leader.name, keeper.name)
		w.must(c.bind("amq.direct", "key", queue))
		c.publish("amq.direct", "key", id{1, 1})
		c.flush()
		time.Sleep(cluster.Patience)
		if n, err := c.confirmed(); n != 1 {
			t.Errorf("after %v nothing is confirmed: %v", cluster.Patience, err)
		}
		w.net.Heal()
		w.wantQueue(queue, []id{{1, 1}})
	})
}

// The leader's disk hangs, and there is no majority to replace it.
func TestAPlannedStopDoesNotWaitForEverForALeader(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		const hang = 2 * time.Minute
		w.declare("orders")
		leader := w.leaderOf("orders")
		m := w.other(leader)
		c := m.connect()
		leader.stalledUntil.Store(time.Now().Add(hang).UnixNano())
		w.other(leader, m).powerOff()
		c.publish("", "orders", id{1, 1})
		c.flush()
		time.Sleep(time.Second)

		began := time.Now()
		m.stop()
		if took := time.Since(began); took > hang/3 {
			t.Errorf("the stop took %v", took)
		}
		if c.confirm() == nil {
			t.Error("the message was confirmed")
		}
	})
}
