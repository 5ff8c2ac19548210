package catalog

import (
	"bytes"
	"errors"
	"sync"
	"testing"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// If any of these waited for the mutation mutex, the test would deadlock.
func TestWhatChangesNothingDoesNotWaitForACommit(t *testing.T) {
	n := newNode(t)
	n.exchange("x", "direct")
	n.bound("q", "x", "k")
	slow, ran := n.connect(), false
	n.beforeCommit = func() error {
		n.exchange("x", "direct")
		n.bound("q", "x", "k")
		n.routes(n.client.NewRouter(), "q", "x", "k")
		n.refused(errOf(n.client.DeclareQueue(QueueSpec{Name: "new", Passive: true})), refusal.NotFound, "no queue 'new' IV")
		n.ok(errOf(n.client.ReadQueue("q")))
		n.ok(n.client.Unbind(Binding{Source: "x", Destination: "q", Key: "other"}))
		n.ok(n.client.DeleteQueue("absent", always))
		n.ok(n.client.DeleteExchange("absent", false))
		n.ok(errOf(n.Authenticate("", "guest", "guest")))
		n.ok(n.connect().Close())
		ran = len(n.Snapshot()) > 0 && len(n.live) == 2
		return nil
	}
	n.ok(errOf(slow.DeclareQueue(QueueSpec{Name: "new", Durable: true})))
	if !ran {
		t.Error("the queue was not created before its commit")
	}
}

func TestFailedCommitChangesNothing(t *testing.T) {
	n := newNode(t)
	n.ok(n.client.DeclareExchange(ExchangeSpec{Name: "transient", Type: "fanout", AutoDelete: true}))
	n.bound("q", "transient", "")
	before, broken := n.Snapshot(), errors.New("log is closed")
	n.beforeCommit = func() error { return broken }
	for _, err := range []error{
		errOf(n.client.DeclareQueue(QueueSpec{Name: "new", Durable: true})),
		n.client.DeclareExchange(delaying("new", "direct")),
		n.client.DeleteQueue("q", always),
		n.client.Bind(Binding{Source: "amq.fanout", Destination: "q"}),
		n.DeleteVhost("/"),
	} {
		if !errors.Is(err, broken) {
			t.Errorf("got %v", err)
		}
	}
	if !bytes.Equal(n.Snapshot(), before) || len(n.live) != 1 {
		t.Errorf("the state changed, and %d queues are live", len(n.live))
	}
	n.routes(n.client.NewRouter(), "q", "transient", "")
}

func TestRedeclareDuringADeletionMakesANewQueue(t *testing.T) {
	n := newNode(t)
	spec, consumer := QueueSpec{Name: "q", Durable: true}, n.connect()
	for range 50 {
		old := n.declare(spec)
		var again *Queue
		var redeclaring sync.WaitGroup
		n.ok(n.client.DeleteQueue("q", func(*Queue) error {
			// Wait for the redeclare to start, so that it runs while the queue is still there.
			started := make(chan struct{})
			redeclaring.Go(func() {
				close(started)
				again, _ = consumer.DeclareQueue(spec)
			})
			<-started
			return nil
		}))
		redeclaring.Wait()
		if again == old || !n.live[again] {
			t.Fatal("the redeclare was given the queue that was being deleted")
		}
	}
}

func TestRacingDeclaresMakeOneQueue(t *testing.T) {
	n := newNode(t)
	var declaring sync.WaitGroup
	var got [8]*Queue
	for i := range got {
		a := n.connect()
		declaring.Go(func() { got[i], _ = a.DeclareQueue(QueueSpec{Name: "q", Durable: true}) })
	}
	declaring.Wait()
	for _, q := range got {
		if !n.live[q] || len(n.live) != 1 {
			t.Fatalf("got %v, with %d live", q, len(n.live))
		}
	}
}

func TestRoutingWhileDefinitionsChange(t *testing.T) {
	n := newNode(t)
	n.bound("steady", "amq.topic", "#")
	done := make(chan struct{})
	var routing sync.WaitGroup
	defer routing.Wait()
	defer close(done)
	for range 2 {
		r := n.connect().NewRouter()
		routing.Go(func() {
			for i := 0; ; i++ {
				select {
				case <-done:
					return
				default:
				}
				queues, err := r.Route([]byte("amq.topic"), []byte{byte(i % 2)}, nil, nil)
				if got := namesOf(queues); got != "steady" && got != "passing steady" {
					t.Errorf("reached %q: %v", got, err)
					return
				}
			}
		})
	}
	for range 20 {
		n.exchange("x", "fanout")
		n.link("amq.topic", "x", "*")
		n.bound("passing", "x", "")
		n.ok(n.client.DeleteQueue("passing", always))
		n.ok(n.client.DeleteExchange("x", false))
	}
}
