package simulation

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/cluster/membership"
)

// A steadyPublisher publishes one confirmed message after another on one connection.
type steadyPublisher struct {
	stop, stopped chan struct{}
	confirmed     []id
	longest       time.Duration // that one has taken
}

func (m *machine) startSteadyPublisher(queue string, publisher uint32) *steadyPublisher {
	p, c := &steadyPublisher{stop: make(chan struct{}), stopped: make(chan struct{})}, m.connect()
	go func() {
		defer close(p.stopped)
		for next := (id{publisher, 1}); !closed(p.stop) && !closed(c.broker.Done()); next.number++ {
			began := time.Now()
			c.publish("", queue, next)
			if err := c.confirm(); err != nil {
				m.t.Errorf("a publish on %s failed: %v", m.name, err)
				return
			}
			p.confirmed, p.longest = append(p.confirmed, next), max(p.longest, time.Since(began))
			time.Sleep(10 * time.Millisecond)
		}
	}()
	time.Sleep(200 * time.Millisecond)
	return p
}

func (p *steadyPublisher) end() {
	time.Sleep(200 * time.Millisecond)
	close(p.stop)
	<-p.stopped
}

// The queues lie in different shards, so some share their leader with the catalog. Times are virtual, and so
// show the protocol's waits and not the machine's.
func TestConfirmsResumeWhenALeaderDies(t *testing.T) {
	for seed := range uint64(6) {
		simulate(t, seed, 3, func(w *world) {
			for _, queue := range []string{"a", "b", "c"} {
				w.declare(queue)
			}
			queue := []string{"a", "b", "c"}[seed%3]
			leader := w.leaderOf(queue)
			p := w.other(leader).startSteadyPublisher(queue, 1)
			leader.powerOff()
			time.Sleep(4 * time.Second)
			p.end()
			if p.longest > 3*time.Second {
				t.Errorf("with seed %d a confirm took %v", seed, p.longest)
			}
			w.wantQueue(queue, p.confirmed)
		})
	}
}

func TestAConsumerCarriesOnWithRedeliveries(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("jobs")
		leader := w.leaderOf("jobs")
		c := w.other(leader).connect()
		ids := leader.fill("jobs", 1, 10)
		in, err := c.subscribe("jobs")
		w.must(err)
		c.settle(in.gather()[:4], ack)
		time.Sleep(time.Second)

		leader.powerOff()
		ids = append(ids, w.other().fill("jobs", 2, 1)...)
		got := in.gather()
		if !slices.Equal(idsOf(got), ids[4:]) || slices.ContainsFunc(got[:6], func(d delivery) bool { return !d.redelivered }) {
			t.Errorf("then came %+v", got)
		}
	})
}

// A leader whose disk hangs cannot learn that it has been replaced.
func TestADeposedLeaderGivesNoStaleCount(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		for i := range 3 {
			queue := fmt.Sprint("q", i)
			w.declare(queue)
			old := w.leaderOf(queue)
			c := old.connect()
			old.fill(queue, 1, 1)
			old.stalledUntil.Store(time.Now().Add(4 * time.Second).UnixNano())
			w.other(old).fill(queue, 2, 1)
			if ready, err := c.count(queue); err != nil || ready != 2 {
				t.Errorf("after two confirms %s counts %d messages: %v", old.name, ready, err)
			}
			time.Sleep(4 * time.Second)
			w.awaitHealth()
		}
	})
}

func TestAMinorityConfirmsNothingAndRejoins(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("orders")
		lonely := w.leaderOf("orders")
		c := lonely.connect()
		w.net.Isolate(lonely.name)
		c.publish("", "orders", id{1, 1})
		c.flush()
		time.Sleep(membership.LeaderTimeout)
		c.publish("", "orders", id{1, 2})
		c.flush()
		time.Sleep(membership.LeaderTimeout)
		if n, err := c.confirmed(); n > 0 || err != nil {
			w.t.Fatalf("%d were confirmed: %v", n, err)
		}
		w.wantText(c.blockedBy(), membership.CutOff)
		ids := w.other(lonely).fill("orders", 2, 3)

		w.net.Heal()
		w.awaitHealth()
		w.must(c.confirm())
		w.wantQueue("orders", append(ids, id{1, 1}, id{1, 2}))
	})
}

func TestARollingRestartHoldsNobodyUp(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		for i, m := range w.all() {
			var pulses []*steadyPublisher
			for shard := range 3 {
				w.declare(fmt.Sprint(i, shard))
				pulses = append(pulses, w.other(m).startSteadyPublisher(fmt.Sprint(i, shard), 1))
			}
			m.stop()
			w.must(m.start())
			for _, p := range pulses {
				p.end()
				if p.longest > 700*time.Millisecond { // less than any wait for an election
					t.Errorf("while %s restarted a confirm took %v", m.name, p.longest)
				}
			}
			for shard, p := range pulses {
				w.wantQueue(fmt.Sprint(i, shard), p.confirmed)
			}
		}
	})
}

func TestAnAlarmOnOneNodeReachesAll(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		short, other := w.named("n3").broker(), w.named("n2").broker()
		short.Alarms().SetDiskFreeLimit(1 << 60)
		time.Sleep(time.Second)
		alarm := other.Alarms().Current()
		if alarm == nil || alarm.Reason != "low on disk at n3" {
			w.t.Fatalf("the alarm is %+v", alarm)
		}
		short.Alarms().SetDiskFreeLimit(1)
		time.Sleep(time.Second)
		if !closed(alarm.Cleared) {
			t.Error("the alarm outlasts the shortage")
		}
	})
}
