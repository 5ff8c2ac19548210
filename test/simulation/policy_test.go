package simulation

import (
	"sync"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// setPolicy sets the policy of every queue, or with no keys clears it.
func (m *machine) setPolicy(pairs ...any) error {
	b := m.broker()
	return defining(b, func() error {
		if pairs == nil {
			return b.Catalog().DeletePolicy(broker.DefaultVhost, "p", false)
		}
		return b.Catalog().Define(catalog.Definitions{Policies: []catalog.Policy{
			{Vhost: broker.DefaultVhost, Name: "p", ApplyTo: "queues", Definition: arguments(pairs...)},
		}})
	})
}

// A node that has just started may win a shard before it knows that the catalog's last entries were committed.
func TestNoLeaderAppliesAPolicyThatHasBeenCleared(t *testing.T) {
	for seed := range uint64(4) {
		simulate(t, seed, 3, func(w *world) {
			filled := map[string][]id{"a": nil, "b": nil, "c": nil}
			for _, queue := range []string{"a", "b", "c"} {
				w.declare(queue)
			}
			n1 := w.named("n1")
			w.must(n1.setPolicy("max-length", 1))
			time.Sleep(time.Second)
			w.named("n3").powerOff()
			w.must(n1.setPolicy())
			for queue := range filled {
				filled[queue] = n1.fill(queue, 1, 5)
			}
			for _, m := range w.up() {
				m.powerOff()
			}
			var starting sync.WaitGroup
			for _, m := range w.all() {
				starting.Go(func() { w.must(m.start()) })
			}
			starting.Wait()
			w.awaitHealth()
			for queue, ids := range filled {
				w.wantQueue(queue, ids)
			}
		})
	}
}

func TestANewTimeToLiveSparesWhatWaitsThroughAFailoverAndAMove(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("q")
		leader := w.leaderOf("q")
		other := w.other(leader)
		waiting := other.fill("q", 1, 5)
		w.must(other.setPolicy("message-ttl", 1))
		other.fill("q", 2, 3)
		leader.powerOff()
		time.Sleep(5 * time.Second)
		w.must(leader.start())
		w.awaitHealth()
		q := other.broker().Catalog().Queue(broker.DefaultVhost, "q")
		from := q.Shard()
		w.must(other.relocateQueues(from, from%3+1))
		w.await("the move", func() string {
			if q.Shard() == from {
				return "the queue is where it was"
			}
			return ""
		})
		w.wantQueue("q", waiting)
	})
}
