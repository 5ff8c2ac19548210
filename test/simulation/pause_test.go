package simulation

import (
	"errors"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/broker/alarms"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
)

// In these a consumer's node loses touch with the queue's leader, while the consumer's channel stays open.

func (w *world) cutOff(m *machine, length time.Duration) {
	w.net.Isolate(m.name)
	time.Sleep(length)
	w.net.Heal()
	w.awaitHealth()
}

func TestAPauseIsNoFailedDelivery(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("dead")
		w.declare("jobs", "x-delivery-limit", 0, "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "dead")
		leader := w.leaderOf("jobs")
		ids, paused := leader.fill("jobs", 1, 30), w.other(leader)
		c := paused.connect()
		in, err := c.subscribe("jobs")
		w.must(err)
		held := in.gather()

		w.cutOff(paused, 3*time.Second)
		again := in.gather()
		w.want("redeliveries", len(again), "30")
		c.settle(held[:10], ack)
		c.settle(again[:len(ids)-1], ack)
		w.must(c.close()) // which fails the last, and only that
		w.wantQueue("dead", ids[len(ids)-1:])
		w.wantQueue("jobs", nil)
	})
}

func TestAPauseDeletesNoQueueUnderItsConsumer(t *testing.T) {
	for name, request := range map[string]amqpwire.QueueDeclare{
		"auto-delete": {Queue: "brief", Durable: true, AutoDelete: true},
		"x-expires":   {Queue: "brief", Durable: true, Arguments: arguments("x-expires", 2000)},
	} {
		for _, rivalLeaves := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				simulate(t, 1, 3, func(w *world) {
					_, err := w.other().connect().declare(request)
					w.must(err)
					leader := w.leaderOf("brief")
					paused, rival := w.other(leader), leader.connect()
					in, err := paused.connect().subscribe("brief")
					w.must(err)
					if rivalLeaves {
						_, err = rival.subscribe("brief")
						w.must(err)
					}

					w.net.Isolate(paused.name)
					time.Sleep(4 * time.Second)
					leader.fill("brief", 1, 5)
					w.must(rival.close())
					w.cutOff(paused, 30*time.Second)
					w.want("messages", len(in.gather()), "5")
					time.Sleep(time.Minute)
					_, err = leader.connect().count("brief")
					w.must(errors.Join(err, in.cancel()))
					w.wantGone("brief")
				})
			})
		}
	}
}

// The others then go by an old view for a moment, in which that node is up.
func TestAPauseOfTheCatalogsLeaderDeletesNoQueueUnderItsConsumer(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		var paused *machine
		for _, m := range w.all() {
			if id, _ := m.node().Leader(membership.Catalog); m.node().Layout().NameOf(id) == m.name {
				paused = m
			}
		}
		var queue string
		for i := 0; queue == "" || w.leaderOf(queue) == paused; i++ {
			queue = fmt.Sprint("brief", i)
			_, err := paused.connect().declare(amqpwire.QueueDeclare{Queue: queue, Durable: true, AutoDelete: true})
			w.must(err)
		}
		w.leaderOf(queue).fill(queue, 1, 5)
		in, err := paused.connect().subscribe(queue)
		w.must(err)
		in.gather()
		w.cutOff(paused, 30*time.Second)
		w.want("redeliveries", len(in.gather()), "5")
	})
}

func TestAnAckThatWaitsBehindAnAlarmIsInTime(t *testing.T) {
	simulate(t, 1, 1, func(w *world) {
		w.declare("jobs", "x-consumer-timeout", 5000)
		w.declare("results")
		m := w.other()
		m.fill("jobs", 1, 3)
		c := m.connect()
		in, err := c.subscribe("jobs")
		w.must(err)
		held := in.gather()

		m.broker().Alarms().SetDiskFreeLimit(math.MaxInt64 / 2)
		time.Sleep(time.Second)
		c.publish("", "results", id{2, 1})
		c.flush()
		time.Sleep(time.Second)
		w.want("why it is blocked", c.blockedBy(), alarms.LowOnDisk)
		c.settle(held, ack)
		time.Sleep(10 * time.Second)
		m.broker().Alarms().SetDiskFreeLimit(1)
		time.Sleep(3 * time.Second)
		w.must(errors.Join(c.confirm(), c.close()))
		w.wantQueue("jobs", nil)
	})
}

func TestGivingUpOnAnAlarmIsNoFailedDelivery(t *testing.T) {
	simulate(t, 1, 1, func(w *world) {
		w.declare("jobs", "x-delivery-limit", 0)
		m := w.other()
		ids, c := m.fill("jobs", 1, 3), m.connect()
		in, err := c.subscribe("jobs")
		w.must(err)
		w.want("deliveries", len(in.gather()), "3")

		m.broker().Alarms().SetDiskFreeLimit(math.MaxInt64 / 2)
		time.Sleep(time.Second)
		c.publish("amq.direct", "", id{2, 1})
		c.flush()
		time.Sleep(time.Second)
		c.end(errors.New("it has been blocked for too long"))
		m.broker().Alarms().SetDiskFreeLimit(1)
		time.Sleep(time.Second)
		w.wantQueue("jobs", ids)
	})
}

func TestAPlannedStopIsNoFailedDelivery(t *testing.T) {
	simulate(t, 1, 1, func(w *world) {
		w.declare("jobs", "x-delivery-limit", 0)
		m := w.other()
		ids := m.fill("jobs", 1, 3)
		in, err := m.connect().subscribe("jobs")
		w.must(err)
		w.want("deliveries", len(in.gather()), "3")
		m.stop()
		w.must(m.start())
		w.wantQueue("jobs", ids)
	})
}
