package simulation

import (
	"slices"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/refusal"
	"github.com/usagi-mq/usagi/internal/shard"
)

func (w *world) wantGone(queue string) {
	w.t.Helper()
	w.await("deletion of "+queue, func() string {
		for _, m := range w.up() {
			if m.broker().Catalog().Queue("/", queue) != nil {
				return m.name + " has it"
			}
		}
		return ""
	})
}

func TestANonDurableQueueIsReachedFromAllAndGoesWithItsNode(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		home := w.named("n2")
		_, err := home.connect().declare(catalog.QueueSpec{Name: "scratch"})
		w.must(err)
		ids := w.named("n1").fill("scratch", 1, 300)
		in, err := w.named("n3").connect().subscribe("scratch", shard.Subscription{AutoAck: true})
		if w.must(err); !slices.Equal(idsOf(in.gather()), ids) {
			t.Error("its messages did not come through")
		}

		c := w.named("n1").connect()
		home.powerOff()
		w.must(c.publish("", "scratch", id{2, 1}))
		if c.confirm() == nil {
			t.Error("a message that reached no queue was confirmed")
		}
		w.wantGone("scratch")
		time.Sleep(time.Second)
		if _, cancelled := in.take(); !cancelled {
			t.Error("its consumer was not told")
		}
	})
}

func TestAnExclusiveQueueIsItsOwnersOnEveryNode(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		owner, spec := w.named("n2").connect(), catalog.QueueSpec{Name: "mine", Exclusive: true}
		_, err := owner.declare(spec)
		w.must(err)
		if _, err = w.named("n3").connect().declare(spec); !refusal.Is(err, refusal.Locked) {
			t.Errorf("another's declare gave %v", err)
		}
		ids := w.named("n3").fill("mine", 1, 5)
		in, err := owner.subscribe("mine", shard.Subscription{AutoAck: true})
		if w.must(err); !slices.Equal(idsOf(in.gather()), ids) {
			t.Error("its messages did not come through")
		}
		w.must(owner.Close())
		w.wantGone("mine")
	})
}

func TestAnExclusiveConsumerKeepsOutThoseOfOtherNodes(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("jobs")
		leader := w.leaderOf("jobs")
		first := w.other(leader)
		second := w.other(leader, first).connect()
		in, err := first.connect().subscribe("jobs", shard.Subscription{Exclusive: true})
		w.must(err)
		for _, when := range []string{"before", "after"} {
			if _, err := second.subscribe("jobs", shard.Subscription{}); !refusal.Is(err, refusal.Denied) {
				t.Errorf("%s a failover, a second consumer got %v", when, err)
			}
			leader.powerOff()
			time.Sleep(4 * time.Second)
		}
		w.must(in.cancel())
		_, err = second.subscribe("jobs", shard.Subscription{})
		w.must(err)
	})
}

func TestTheSingleActiveConsumerIsSucceededOnAnotherNode(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("jobs", "x-single-active-consumer", true)
		leader := w.leaderOf("jobs")
		home := w.other(leader)
		active, err := home.connect().subscribe("jobs", shard.Subscription{})
		w.must(err)
		waiting, err := w.other(leader, home).connect().subscribe("jobs", shard.Subscription{})
		w.must(err)
		ids := leader.fill("jobs", 1, 10)
		if got, extra := active.gather(), waiting.gather(); !slices.Equal(idsOf(got), ids) || len(extra) > 0 {
			t.Errorf("the first got %d, and the second %d", len(got), len(extra))
		}
		home.powerOff()
		time.Sleep(3 * time.Second)
		if got := waiting.gather(); !slices.Equal(idsOf(got), ids) {
			t.Errorf("then the second got %v", idsOf(got))
		}
	})
}

func TestAnAutoDeleteQueueGoesWithItsLastConsumerAnywhere(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		_, err := w.other().connect().declare(catalog.QueueSpec{Name: "brief", Durable: true, AutoDelete: true})
		w.must(err)
		leader := w.leaderOf("brief")
		last := w.other(leader)
		in, err := w.other(leader, last).connect().subscribe("brief", shard.Subscription{})
		w.must(err)
		_, err = last.connect().subscribe("brief", shard.Subscription{})
		w.must(err)
		w.must(in.cancel())
		_, err = leader.connect().declare(catalog.QueueSpec{Name: "brief", Passive: true})
		w.must(err)
		last.powerOff()
		w.wantGone("brief")
	})
}

func TestATransactionIsRefusedWholeForAFullQueueInAnyShard(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("roomy")
		w.declare("full", "x-max-length", 1, "x-overflow", "reject-publish")
		ids := w.other().fill("full", 1, 1)
		for _, queues := range [][]string{{"roomy", "full"}, {"full", "roomy"}} {
			c := w.other().connect()
			c.batch.Transaction = true
			for _, queue := range queues {
				w.must(c.publish("", queue, id{2, 1}))
			}
			if taken, err := c.Commit(&c.batch); taken || err != nil {
				t.Errorf("a commit to %v gave %v, %v", queues, taken, err)
			}
		}
		w.wantQueue("roomy", nil)
		w.wantQueue("full", ids)
	})
}
