package catalog

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

type request func(*Access) error

// duringASync starts the requests in order, each on a connection of its own, while the log is busy with another change. It
// returns their errors, and how many entries they took.
func (n *node) duringASync(requests ...request) (errs []error, entries int) {
	var running sync.WaitGroup
	errs, before := make([]error, len(requests)), len(n.batches)
	synced := make(chan struct{})
	next := n.beforeCommit
	n.beforeCommit = func() error {
		<-synced
		n.beforeCommit = next
		return nil
	}
	running.Go(func() { n.exchange("earlier", "direct") })
	for i, r := range requests {
		synctest.Wait()
		a := n.connect()
		running.Go(func() { errs[i] = r(a) })
	}
	synctest.Wait()
	close(synced)
	running.Wait()
	return errs, len(n.batches) - before - 1
}

func declaring(spec QueueSpec) request {
	return func(a *Access) error { return errOf(a.DeclareQueue(spec)) }
}

func declaringDurable(name string) request { return declaring(QueueSpec{Name: name, Durable: true}) }

func bindingTo(queue, exchange, key string) request {
	return func(a *Access) error { return a.Bind(Binding{Source: exchange, Destination: queue, Key: key}) }
}

func deleting(queue string) request {
	return func(a *Access) error { return a.DeleteQueue(queue, always) }
}

func TestIndependentChangesShareAnEntry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t)
		n.bound("old", "amq.topic", "#")
		n.bound("kept", "amq.direct", "")
		errs, entries := n.duringASync(
			declaringDurable("a"), declaring(QueueSpec{Name: "transient"}), declaringDurable("b"), deleting("old"),
			bindingTo("kept", "amq.topic", "one"), bindingTo("kept", "amq.topic", "two"),
		)
		n.ok(errors.Join(errs...))
		if got := namesOf(n.Queues()); entries != 1 || got != "a b kept transient" || len(n.live) != 4 {
			t.Errorf("%d entries left %q, with %d live", entries, got, len(n.live))
		}
		again := n.restart()
		if got := namesOf(again.Queues()); got != "a b kept" {
			t.Errorf("a restart left %q", got)
		}
		again.routes(again.client.NewRouter(), "kept", "amq.topic", "one")
		again.routes(again.client.NewRouter(), "kept", "amq.topic", "two")
	})
}

func TestAChangeThatLosesAConflictIsRefusedAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t)
		n.bound("old", "amq.direct", "")
		n.bound("kept", "amq.direct", "")
		n.exchange("x", "fanout")
		errs, entries := n.duringASync(
			declaringDurable("new"), declaring(QueueSpec{Name: "new"}), declaringDurable("new"),
			deleting("old"), bindingTo("old", "amq.topic", "#"),
			bindingTo("kept", "x", ""), func(a *Access) error { return a.DeleteExchange("x", true) },
		)
		n.ok(errors.Join(errs[0], errs[2], errs[3], errs[5]))
		if !refusal.Is(errs[1], refusal.Precondition) {
			t.Errorf("a declare that differs got %v", errs[1])
		}
		n.refused(errs[4], refusal.NotFound, "no queue 'old' IV")
		n.refused(errs[6], refusal.Precondition, "exchange 'x' IV in use")
		if got := namesOf(n.restart().Queues()); entries != 1 || got != "kept new" || len(n.live) != 2 {
			t.Errorf("%d entries left %q, with %d live", entries, got, len(n.live))
		}
	})
}

func TestDeclaresThatShareAnEntryKeepToTheLimitOfQueues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t)
		n.declare(QueueSpec{Name: "old"})
		n.ok(n.Define(Definitions{VhostLimits: []LimitsOf{{"/", Limits{MaxQueues: 4}}}}))
		errs, entries := n.duringASync(declaringDurable("a"), declaring(QueueSpec{Name: "b"}), declaringDurable("c"), declaringDurable("d"))
		n.ok(errors.Join(errs[:3]...))
		n.refused(errs[3], refusal.Precondition, "cannot declare queue 'd': queue limit in vhost '/' (4) is reached")
		if entries != 1 {
			t.Errorf("they took %d entries", entries)
		}
	})
}

func TestAFailedEntryFailsAllOfItsChanges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, broken := newNode(t), errors.New("log is closed")
		n.bound("old", "amq.direct", "")
		n.beforeCommit = func() error { return broken }
		errs, _ := n.duringASync(declaringDurable("a"), declaring(QueueSpec{Name: "b"}), deleting("old"))
		if slices.ContainsFunc(errs, func(err error) bool { return !errors.Is(err, broken) }) {
			t.Errorf("got %v", errs)
		}
		if got := namesOf(n.Queues()); got != "old" || len(n.live) != 1 {
			t.Errorf("that left %q, with %d live", got, len(n.live))
		}
	})
}

// randomRequest draws from few names, so that requests meet.
func randomRequest(r *rand.Rand) (string, request) {
	name, flag := func() string { return []string{"a", "b"}[r.IntN(2)] }, func() bool { return r.IntN(2) == 0 }
	b := Binding{Source: name(), Destination: name(), ToExchange: r.IntN(4) == 0, Key: name()}
	switch r.IntN(12) {
	case 0, 1:
		spec := QueueSpec{Name: name(), Durable: flag()}
		return fmt.Sprint("declare queue ", spec), declaring(spec)
	case 2, 3:
		spec := ExchangeSpec{Name: name(), Type: "direct", Durable: flag(), AutoDelete: r.IntN(4) > 0}
		return fmt.Sprint("declare exchange ", spec), func(a *Access) error { return a.DeclareExchange(spec) }
	case 4:
		return "delete queue " + b.Destination, deleting(b.Destination)
	case 5:
		return fmt.Sprint("delete exchange ", b), func(a *Access) error { return a.DeleteExchange(b.Source, b.Key == "a") }
	case 6, 7:
		return fmt.Sprint("unbind ", b), func(a *Access) error { return a.Unbind(b) }
	case 8:
		limits := Definitions{VhostLimits: []LimitsOf{{"/", Limits{MaxQueues: 1 + r.Int64N(2)}}}}
		return fmt.Sprint("limit ", limits.VhostLimits), func(a *Access) error { return a.catalog.Define(limits) }
	}
	return fmt.Sprint("bind ", b), func(a *Access) error { return a.Bind(b) }
}

func TestConcurrentChangesEndAsInSomeOrder(t *testing.T) {
	orders := [][]int{{0, 1, 2}, {0, 2, 1}, {1, 0, 2}, {1, 2, 0}, {2, 0, 1}, {2, 1, 0}}
	for seed := range uint64(1500) {
		synctest.Test(t, func(t *testing.T) {
			var names [3]string
			var requests [3]request
			prepared := func() *node {
				n, r := newNode(t), rand.New(rand.NewPCG(seed, 0))
				n.ok(n.put(Definitions{Users: []User{{Name: "guest", Credential: new(Credential)}}})) // its hash had a random salt
				for _, name := range []string{"a", "b"} {
					n.declare(QueueSpec{Name: name, Durable: r.IntN(2) == 0})
					n.ok(n.client.DeclareExchange(ExchangeSpec{Name: name, Type: "direct", Durable: r.IntN(2) == 0, AutoDelete: true}))
					n.ok(bindingTo(name, "a", "a")(n.client))
				}
				for range r.IntN(6) {
					_, do := randomRequest(r)
					_ = do(n.client)
				}
				for i := range requests {
					names[i], requests[i] = randomRequest(r)
				}
				return n
			}
			n := prepared()
			errs, _ := n.duringASync(requests[:]...)
			got := fmt.Sprint(errs, describe(n, false))
			if !slices.ContainsFunc(orders, func(order []int) bool {
				serial, errs := prepared(), make([]error, len(order))
				serial.exchange("earlier", "direct")
				for _, i := range order {
					errs[i] = requests[i](serial.connect())
				}
				return fmt.Sprint(errs, describe(serial, false)) == got
			}) {
				t.Errorf("seed %d: no order of %q gives\n%s", seed, names, got)
			}
			if durable := describe(n.restart(), false); !slices.Equal(durable, describe(n, true)) {
				t.Errorf("seed %d: a restart after %q gives\n%s", seed, names, durable)
			}
		})
	}
}
