package simulation

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func (w *world) catalogLeader() *machine {
	for _, m := range w.up() {
		if leader, _ := m.node().Leader(membership.Catalog); leader == m.node().ID() {
			return m
		}
	}
	w.t.Fatal("the catalog has no leader")
	return nil
}

// wantOnEveryNode checks that each node with a lease has a queue with so many bindings, or with -1 lacks it.
func wantOnEveryNode(nodes []*machine, queue string, want int) error {
	for _, m := range nodes {
		bindings := -1
		if q := m.broker().Catalog().Queue(broker.DefaultVhost, queue); q != nil {
			bindings = len(m.broker().Catalog().BindingsTo(q.Vhost, q.Name, false))
		}
		if bindings != want && m.node().Leased() {
			return fmt.Errorf("%s has %d bindings of %s, want %d", m.name, bindings, queue, want)
		}
	}
	return nil
}

func TestChangesInFlightOutliveTheirLeader(t *testing.T) {
	const clients, rounds = 24, 6
	for name, fault := range map[string]func(w *world, leader *machine){
		"dies":        func(_ *world, leader *machine) { leader.powerOff() },
		"is isolated": func(w *world, leader *machine) { w.net.Isolate(leader.name) },
		"hears no reply": func(w *world, leader *machine) { // so its last entries are committed by the next
			for _, m := range w.all() {
				if m != leader {
					w.net.Cut(m.name, leader.name)
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, 3, func(w *world) {
				leader := w.catalogLeader()
				first := w.other(leader)
				survivors := []*machine{first, w.other(leader, first)}
				var running sync.WaitGroup
				var declared atomic.Int64
				midway := make(chan struct{})
				began := first.broker().Catalog().Applied()
				for i := range clients {
					c := survivors[i%2].connect()
					running.Go(func() {
						for round := range rounds {
							queue, exclusive := fmt.Sprint("q", i, "-", round), round%2 == 1
							_, err := c.declare(amqpwire.QueueDeclare{Queue: queue, Durable: true, Exclusive: exclusive})
							if declared.Add(1) == clients*rounds/2 {
								close(midway)
							}
							err = errors.Join(err, wantOnEveryNode(survivors, queue, 0), c.bind("amq.topic", queue, queue), wantOnEveryNode(survivors, queue, 1))
							if exclusive {
								err = errors.Join(err, c.call(&amqpwire.QueueDelete{Queue: queue}), wantOnEveryNode(survivors, queue, -1))
							}
							if err != nil {
								t.Error(err)
								return
							}
						}
					})
				}
				<-midway
				fault(w, leader)
				running.Wait()

				var created, deleted uint64
				for _, m := range survivors {
					_, churn := m.broker().Totals()
					created, deleted = created+churn.QueuesCreated, deleted+churn.QueuesDeleted
				}
				w.want("queues created and deleted", fmt.Sprint(created, deleted), fmt.Sprint(clients*rounds, clients*rounds/2))
				definitions := first.broker().Catalog()
				ids := map[uint64]bool{}
				for _, q := range definitions.Queues() {
					ids[q.ID] = true
				}
				w.want("queues with an id of their own", len(ids), fmt.Sprint(clients*rounds/2))
				if changes, entries := uint64(clients*rounds*5/2), definitions.Applied()-began; entries > changes/2 {
					t.Errorf("%d changes took %d entries", changes, entries)
				}
				if !bytes.Equal(definitions.Snapshot(), survivors[1].broker().Catalog().Snapshot()) {
					t.Error("the survivors' definitions differ")
				}
			})
		})
	}
}

func TestClientsOfAllNodesDeclareAndDeleteOneQueue(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		var running sync.WaitGroup
		for i := range 9 {
			c := w.all()[i%3].connect()
			running.Go(func() {
				for range 10 {
					_, err := c.declare(amqpwire.QueueDeclare{Queue: "contended", Durable: true})
					if err := errors.Join(err, c.call(&amqpwire.QueueDelete{Queue: "contended"})); err != nil {
						t.Error(err)
						return
					}
				}
			})
		}
		running.Wait()
		w.must(wantOnEveryNode(w.all(), "contended", -1))
	})
}

func TestABroadChangeIsNotStarvedByAnotherNodesClients(t *testing.T) {
	simulate(t, 1, 3, func(w *world) {
		var running sync.WaitGroup
		var stop atomic.Bool
		for i := range 10 {
			c := w.named("n3").connect()
			running.Go(func() {
				for round := 0; !stop.Load(); round++ {
					if _, err := c.declare(amqpwire.QueueDeclare{Queue: fmt.Sprint(i, "-", round)}); err != nil || round == 200 {
						t.Errorf("round %d ended with %v, and the vhosts have yet to be added", round, err)
						return
					}
				}
			})
		}
		time.Sleep(10 * time.Millisecond)
		for i := range 5 {
			w.must(w.named("n2").broker().Catalog().Define(catalog.Definitions{Vhosts: []catalog.Vhost{{Name: fmt.Sprint(i)}}}))
		}
		stop.Store(true)
		running.Wait()
	})
}
