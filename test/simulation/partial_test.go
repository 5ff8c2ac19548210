package simulation

import (
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/cluster/membership"
)

// cutFromCatalog breaks the link between the catalog's leader and another node, and returns the third.
func (w *world) cutFromCatalog() (third *machine) {
	seer := w.other().node()
	number, _ := seer.Leader(membership.Catalog)
	keeper := w.named(seer.Layout().NameOf(number))
	lonely := w.other(keeper)
	w.net.Cut(keeper.name, lonely.name)
	w.net.Cut(lonely.name, keeper.name)
	return w.other(keeper, lonely)
}

// Through the third node, the one that is cut off keeps its shards' majorities, and may be elected in others. But it
// hears of no change of definitions, and so could take nothing that was routed after one.
func TestALeaderThatCannotReachTheCatalogHandsOver(t *testing.T) {
	for seed := range uint64(4) {
		simulate(t, seed, 3, func(w *world) {
			queues := []string{"a", "b", "c"}
			for _, queue := range queues {
				w.declare(queue)
			}
			third := w.cutFromCatalog()
			wantConfirm := func(next id) {
				c := third.connect()
				for _, queue := range queues {
					w.must(c.bind("amq.direct", next.String(), queue))
				}
				c.publish("amq.direct", next.String(), next)
				c.flush()
				time.Sleep(membership.LeaderTimeout)
				if n, err := c.confirmed(); n != 1 {
					w.t.Fatalf("with seed %d, %v is not confirmed after %v: %v", seed, next, membership.LeaderTimeout, err)
				}
			}
			wantConfirm(id{1, 1})
			third.stop()
			w.must(third.start())
			wantConfirm(id{2, 1})
		})
	}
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
