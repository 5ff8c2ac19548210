package simulation

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// With the simulation's sizes a chunk of a copy has 8 KiB, so a few thousand messages take hundreds of them.

func (m *machine) queue(name string) *catalog.Queue { return m.broker().Catalog().Queue("/", name) }

// beginMove starts some queues on their way to a shard. Those that are there already stay.
func (m *machine) beginMove(to uint32, names ...string) {
	m.t.Helper()
	var queues []*catalog.Queue
	for _, name := range names {
		queues = append(queues, m.queue(name))
	}
	m.must(m.broker().Catalog().Place(queues, func(_ *catalog.Queue, p catalog.Placement) catalog.Placement {
		if p.Shard != to {
			p.To = to
		}
		return p
	}))
}

func (m *machine) awaitArrival(names ...string) {
	m.t.Helper()
	m.await("arrival", func() string {
		if i := slices.IndexFunc(names, func(name string) bool { return m.queue(name).Placement().To != 0 }); i >= 0 {
			return names[i] + " is on its way"
		}
		return ""
	})
}

func (m *machine) move(to uint32, names ...string) {
	m.t.Helper()
	m.beginMove(to, names...)
	m.awaitArrival(names...)
}

func TestQueuesAreServedWhileOneIsCopied(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		m, names := w.other(), []string{"large", "small", "staying"}
		for _, name := range names {
			w.declare(name)
		}
		m.move(1, names...)
		backlog, publishers := m.fill("large", 1, 12_000), map[string]*steadyPublisher{}
		for _, name := range names {
			publishers[name] = m.startSteadyPublisher(name, 2)
		}
		c := m.connect()
		in, err := c.consume(amqpwire.BasicConsume{Queue: "large"}, 5)
		w.must(err)

		m.beginMove(2, "large", "small")
		m.awaitArrival("small")
		var acked []id
		for range 10 {
			time.Sleep(20 * time.Millisecond)
			got, _ := in.take()
			c.settle(got, ack)
			acked = append(acked, idsOf(got)...)
			_, err := c.count("large")
			w.must(err)
		}
		w.must(c.close())
		if m.queue("large").Shard() != 1 || len(acked) != 50 {
			t.Fatalf("the large queue delivered %d messages, and is in shard %d", len(acked), m.queue("large").Shard())
		}
		m.awaitArrival("large")

		for name, p := range publishers {
			p.end()
			if p.longest > 200*time.Millisecond {
				t.Errorf("a confirm of %s took %v", name, p.longest)
			}
		}
		w.wantQueue("large", append(backlog[len(acked):], publishers["large"].confirmed...))
		w.wantQueue("small", publishers["small"].confirmed)
	})
}

// Messages are removed, returned and parked after they have been copied.
func TestAQueueArrivesAsItWasAtTheEndOfItsCopy(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("q", "x-delivery-limit", 1)
		m := w.other()
		m.move(1, "q")
		ids, c := m.fill("q", 1, 6000), m.connect()
		m.beginMove(2, "q")
		time.Sleep(100 * time.Millisecond)
		in, err := c.consume(amqpwire.BasicConsume{Queue: "q"}, 6)
		w.must(err)
		time.Sleep(30 * time.Millisecond)
		got, _ := in.take()
		w.must(in.cancel())
		c.settle([]delivery{got[1], got[4]}, ack)
		c.settle(got[2:3], reject)
		_, err = c.count("q")
		w.must(err)
		w.want("the shard as they were settled", m.queue("q").Shard(), "1")
		m.awaitArrival("q")

		again := m.connect()
		in, err = again.consume(amqpwire.BasicConsume{Queue: "q"}, 5)
		w.must(err)
		got = in.gather()
		w.must(in.cancel())
		var redelivered []id
		for _, d := range got {
			if d.redelivered {
				redelivered = append(redelivered, d.id)
			}
		}
		w.want("the first five", idsOf(got), "[1.1 1.3 1.4 1.6 1.7]")
		w.want("redelivered", redelivered, "[1.1 1.3 1.4 1.6]")
		again.settle(got, reject) // for the second time in the case of 1.3, which passes the limit
		w.must(again.close())
		w.wantQueue("q", slices.Concat([]id{{1, 1}, {1, 4}}, ids[5:]))
	})
}

func TestAnAckFollowsItsQueue(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("q")
		m := w.other()
		m.move(1, "q")
		ids, c := m.fill("q", 1, 5), m.connect()
		in, err := c.subscribe("q")
		w.must(err)
		got := in.gather()
		w.must(in.cancel())
		m.move(2, "q")
		m.move(3, "q")
		c.settle(got[:3], ack)
		w.must(c.close())
		time.Sleep(time.Second)
		w.wantQueue("q", ids[3:])
	})
}

func TestAMoveEndsThoughItsPublisherWouldOutrunIt(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("q")
		w.declare("staying")
		m := w.other()
		m.move(1, "q", "staying")
		ids, c, bystander := m.fill("q", 1, 3000), m.connect(), m.startSteadyPublisher("staying", 1)
		m.beginMove(2, "q")
		for next := (id{2, 1}); m.queue("q").Shard() == 1; time.Sleep(time.Millisecond) {
			if len(ids) > 20_000 {
				t.Fatal("the copy does not gain on its publisher")
			}
			for confirmed, _ := c.confirmed(); c.published < confirmed+200; next.number++ {
				c.publish("", "q", next)
				ids = append(ids, next)
			}
			c.flush()
		}
		w.must(c.confirm())
		bystander.end()
		if bystander.longest > 200*time.Millisecond {
			t.Errorf("a confirm of another queue took %v", bystander.longest)
		}
		w.wantQueue("q", ids)
	})
}

// offer publishes a message to each of some queues, and says whether none refused it.
func (c *client) offer(i id, queues ...string) (taken bool, err error) {
	for _, queue := range queues {
		c.publish("", queue, i)
	}
	if c.transacted {
		err = c.commit()
		if closedWith(err, amqpwire.PreconditionFailed) {
			return false, errRefused
		}
		return err == nil, err
	}
	err = c.confirm()
	if !errors.Is(err, errRefused) {
		return err == nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refused = 0
	return false, nil
}

// keepOffering offers messages until stop is set, on a new connection whenever a commit is refused, and returns those taken.
func (m *machine) keepOffering(stop *atomic.Bool, publisher uint32, transacted bool, queues ...string) (taken []id, refusals int) {
	for next := (id{publisher, 1}); !stop.Load(); {
		c, err := connect(m.server())
		if err == nil && transacted {
			err = c.selectTransactions()
		}
		for ; err == nil && !stop.Load(); next.number++ {
			var ok bool
			ok, err = c.offer(next, queues...)
			if ok {
				taken = append(taken, next)
			} else {
				refusals++
			}
			time.Sleep(m.upTo(4 * time.Millisecond))
		}
		if err != nil && !errors.Is(err, errRefused) {
			m.t.Errorf("a publisher to %v was told: %v", queues, err)
			return taken, refusals
		}
		_ = c.close() // its channel may be closed
	}
	return taken, refusals
}

// A full queue takes nothing, from anybody, and one with room refuses nothing and keeps its order.
func TestLimitsHoldWhileAQueueMoves(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("full", "x-max-length", 10, "x-overflow", "reject-publish")
		w.declare("roomy", "x-max-length", 100_000, "x-overflow", "reject-publish")
		w.declare("dying", "x-message-ttl", 0, "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "full")
		w.declare("other")
		held := w.other().fill("full", 1, 10)
		var stop atomic.Bool
		var clients sync.WaitGroup
		ways := []struct {
			transacted bool
			queues     []string
			taken      []id
			refusals   int
		}{
			{queues: []string{"full"}}, {queues: []string{"roomy"}}, {queues: []string{"dying"}},
			{transacted: true, queues: []string{"full"}}, {transacted: true, queues: []string{"other", "full"}},
			{transacted: true, queues: []string{"roomy"}}, {transacted: true, queues: []string{"other", "roomy"}},
			{transacted: true, queues: []string{"roomy", "other"}},
		}
		for i := range ways {
			way, m := &ways[i], w.all()[i%3]
			clients.Go(func() { way.taken, way.refusals = m.keepOffering(&stop, uint32(2+i), way.transacted, way.queues...) })
		}
		for round := range uint32(7) {
			w.other().move(1+round%3, "full", "roomy")
		}
		stop.Store(true)
		clients.Wait()
		time.Sleep(time.Second) // or the last dead letter could find the room that draining makes

		w.wantQueue("full", held)
		roomy := idsOf(w.drain("roomy"))
		for i, way := range ways {
			what := fmt.Sprint(way.queues, " transacted: ", way.transacted)
			if slices.Contains(way.queues, "full") && (len(way.taken) > 0 || way.refusals == 0) {
				t.Errorf("%s: %d were taken, and %d refused", what, len(way.taken), way.refusals)
			}
			arrived := slices.DeleteFunc(slices.Clone(roomy), func(m id) bool { return m.publisher != uint32(2+i) })
			if slices.Contains(way.queues, "roomy") && (way.refusals > 0 || len(arrived) == 0 || !slices.Equal(arrived, way.taken)) {
				t.Errorf("%s: %d were refused, and of %v there came %v", what, way.refusals, way.taken, arrived)
			}
		}
	})
}

// Each commit acks in two shards, and so has one of them set its message aside meanwhile. Some always is.
func TestAMoveEndsAmidCommitsThatAckInTwoShards(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("anchor")
		w.declare("q")
		m := w.other()
		m.move(1, "anchor")
		m.move(2, "q")
		const n = 4000
		m.fill("anchor", 1, n)
		m.fill("q", 1, n)
		var stop atomic.Bool
		var workers sync.WaitGroup
		defer stop.Store(true)
		for range 32 {
			workers.Go(func() {
				for !stop.Load() {
					if err := m.ackInPairs(&stop, "anchor", "q"); err != nil && !closedWith(err, amqpwire.PreconditionFailed) {
						t.Error(err)
						return
					}
				}
			})
		}
		m.move(3, "q")
		stop.Store(true)
		workers.Wait()
		time.Sleep(2 * time.Minute) // for any message that is still set aside to come back
		if left := m.count("q"); left < n/4 || left == n || left != m.count("anchor") {
			t.Errorf("the queue arrived with %d messages, and the other has %d", left, m.count("anchor"))
		}
	})
}

// ackInPairs acks one message of each of two queues in each transaction.
func (m *machine) ackInPairs(stop *atomic.Bool, queues ...string) error {
	c, err := connect(m.server())
	if err != nil {
		return err
	}
	defer c.end(errClosed)
	err = c.selectTransactions()
	inboxes, inHand := make([]*inbox, len(queues)), make([][]delivery, len(queues))
	for i := 0; i < len(queues) && err == nil; i++ {
		inboxes[i], err = c.consume(amqpwire.BasicConsume{Queue: queues[i]}, 5)
	}
	for err == nil && !stop.Load() {
		for i, in := range inboxes {
			got, _ := in.take()
			inHand[i] = append(inHand[i], got...)
		}
		if len(inHand[0]) == 0 || len(inHand[1]) == 0 {
			time.Sleep(time.Millisecond)
			continue
		}
		c.settle([]delivery{inHand[0][0], inHand[1][0]}, ack)
		inHand[0], inHand[1] = inHand[0][1:], inHand[1][1:]
		time.Sleep(m.upTo(10 * time.Millisecond))
		err = c.commit()
	}
	return err
}

func TestACopyStandsStillUnderAMemoryAlarm(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		w.declare("q")
		m := w.other()
		m.move(1, "q")
		m.load(400)
		leader := w.leaderOf("q")
		uncopied := func() int64 { return leader.node().Shard(1).Uncopied(m.queue("q").ID) }
		whole := uncopied()
		m.beginMove(2, "q")
		time.Sleep(100 * time.Millisecond)
		leader.broker().Alarms().SetMemoryWatermark(1)
		time.Sleep(time.Second)
		left := uncopied()
		time.Sleep(5 * time.Second)
		if left == 0 || left == whole || uncopied() != left || m.count("q") != 400 {
			t.Fatalf("of %d bytes %d were left at the alarm, and %d later", whole, left, uncopied())
		}
		leader.broker().Alarms().SetMemoryWatermark(leader.broker().Options().MemoryWatermark)
		m.awaitArrival("q")
		w.want("messages", m.count("q"), "400")
	})
}

// The rest is for TestFaults.

const fullLength = 20

// overfill keeps offering messages to a queue that nobody consumes, and that refuses them once it is full.
func (tr *traffic) overfill(c *client) error {
	for next := (id{tr.publishers.Add(1), 1}); tr.continueAfterPause(c, 40*time.Millisecond); next.number++ {
		taken, err := c.offer(next, "full")
		if err != nil {
			return err
		}
		if taken {
			tr.noteConfirmed(next, "full")
		}
	}
	return nil
}

func (tr *traffic) checkLimit(held []delivery) {
	tr.account("full", tr.confirmed["full"], held, nil, 0)
	if len(held) > fullLength {
		tr.t.Errorf("a queue with a limit of %d has %d messages", fullLength, len(held))
	}
}

// disturbAMove has a fault strike a leader of either shard at any point of a move, from the first chunk to the change of the catalog.
func (s *faultInjector) disturbAMove() {
	s.healAndAwaitHealth()
	m := s.other()
	from := m.queue(pick(s.world, flows).queue).Shard()
	to := (from+uint32(s.intN(2)))%3 + 1
	leader, _ := m.node().View().Leader([]uint32{from, to}[s.intN(2)])
	if leader.Self.Node() == 0 || from == to || m.relocateQueues(from, to) != nil {
		return
	}
	time.Sleep(s.upTo(pick(s.world, []time.Duration{40 * time.Millisecond, 300 * time.Millisecond})))
	victim := s.named(m.node().Layout().NameOf(leader.Self.Node()))
	switch s.intN(3) {
	case 0:
		s.note("move the queues of shard %d to %d, and power off %s", from, to, victim.name)
		victim.powerOff()
	case 1:
		s.note("move the queues of shard %d to %d, and isolate %s", from, to, victim.name)
		s.net.Isolate(victim.name)
	default:
		other := s.other(victim)
		s.note("move the queues of shard %d to %d, and reset between %s and %s", from, to, victim.name, other.name)
		s.net.Reset(victim.name, other.name)
	}
}
