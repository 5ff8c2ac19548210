package simulation

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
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
		_, err := home.connect().declare(amqpwire.QueueDeclare{Queue: "scratch"})
		w.must(err)
		ids := w.named("n1").fill("scratch", 1, 300)
		in, err := w.named("n3").connect().consume(amqpwire.BasicConsume{Queue: "scratch", NoAck: true}, 0)
		w.must(err)
		if !slices.Equal(idsOf(in.gather()), ids) {
			t.Error("its messages did not come through")
		}

		c := w.named("n1").connect()
		home.powerOff()
		c.publish("", "scratch", id{2, 1})
		if err := c.confirm(); !errors.Is(err, errRefused) {
			t.Errorf("a message that reached no queue got %v", err)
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
		owner, spec := w.named("n2").connect(), amqpwire.QueueDeclare{Queue: "mine", Exclusive: true}
		_, err := owner.declare(spec)
		w.must(err)
		_, err = w.named("n3").connect().declare(spec)
		if !closedWith(err, amqpwire.ResourceLocked) {
			t.Errorf("another's declare gave %v", err)
		}
		ids := w.named("n3").fill("mine", 1, 5)
		in, err := owner.consume(amqpwire.BasicConsume{Queue: "mine", NoAck: true}, 0)
		w.must(err)
		if !slices.Equal(idsOf(in.gather()), ids) {
			t.Error("its messages did not come through")
		}
		w.must(owner.close())
		w.wantGone("mine")
	})
}

func TestAnExclusiveConsumerKeepsOutThoseOfOtherNodes(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("jobs")
		leader := w.leaderOf("jobs")
		first := w.other(leader)
		second := w.other(leader, first)
		in, err := first.connect().consume(amqpwire.BasicConsume{Queue: "jobs", Exclusive: true}, 0)
		w.must(err)
		for _, when := range []string{"before", "after"} {
			if _, err := second.connect().subscribe("jobs"); !closedWith(err, amqpwire.AccessRefused) {
				t.Errorf("%s a failover, a second consumer got %v", when, err)
			}
			leader.powerOff()
			time.Sleep(4 * time.Second)
		}
		w.must(in.cancel())
		_, err = second.connect().subscribe("jobs")
		w.must(err)
	})
}

func TestTheSingleActiveConsumerIsSucceededOnAnotherNode(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("jobs", "x-single-active-consumer", true)
		leader := w.leaderOf("jobs")
		home := w.other(leader)
		active, err := home.connect().subscribe("jobs")
		w.must(err)
		waiting, err := w.other(leader, home).connect().subscribe("jobs")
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
		_, err := w.other().connect().declare(amqpwire.QueueDeclare{Queue: "brief", Durable: true, AutoDelete: true})
		w.must(err)
		leader := w.leaderOf("brief")
		last := w.other(leader)
		in, err := w.other(leader, last).connect().subscribe("brief")
		w.must(err)
		_, err = last.connect().subscribe("brief")
		w.must(err)
		w.must(in.cancel())
		_, err = leader.connect().count("brief")
		w.must(err)
		last.powerOff()
		time.Sleep(time.Minute) // for which it might only have been paused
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
			w.must(c.selectTransactions())
			for _, queue := range queues {
				c.publish("", queue, id{2, 1})
			}
			if err := c.commit(); !closedWith(err, amqpwire.PreconditionFailed) {
				t.Errorf("a commit to %v gave %v", queues, err)
			}
		}
		w.wantQueue("roomy", nil)
		w.wantQueue("full", ids)
	})
}
