package broker_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// These are about messages that the mover has in hand, or has yet to come for.

// crowd is more messages than the mover moves in one round.
const crowd = 3000

// govern returns a queue a policy of its own, or with no definition takes it away.
func (u *user) govern(queue string, definition fieldtable.Table) error {
	if definition == nil {
		return u.broker.Catalog().DeletePolicy(broker.DefaultVhost, queue, false)
	}
	return u.broker.Catalog().Define(catalog.Definitions{Policies: []catalog.Policy{
		{Vhost: broker.DefaultVhost, Name: queue, Pattern: "^" + queue + "$", ApplyTo: "queues", Definition: definition},
	}})
}

func burying(pairs ...any) fieldtable.Table {
	return args(append([]any{"dead-letter-exchange", "", "dead-letter-routing-key", "graveyard"}, pairs...)...)
}

// giveBack takes n messages from q and ends them all in one batch.
func (r *rig) giveBack(n int, outcome shard.Outcome) {
	r.t.Helper()
	for range n {
		d, found, err := r.get("q", false)
		must(r.t, err)
		if !found {
			r.t.Fatalf("q has fewer than %d messages", n)
		}
		r.Settle(&r.batch, d.receipt, outcome)
	}
	r.Submit(&r.batch)
}

func withGraveyard(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		r := openRig(t, testOptions(disk, tiny))
		defer func() { r.close() }()
		r.declare("graveyard", true)
		test(t, r)
	})
}

func TestDeadLettersOutliveThePolicyThatMadeThem(t *testing.T) {
	withGraveyard(t, func(t *testing.T, r *rig) {
		r.declare("q", true)
		r.fill("", "q", 0, 4*crowd, 8)
		must(t, r.govern("q", burying("max-length", 0)))
		if counts := r.declare("q", true); counts.Ready != 0 {
			t.Fatalf("the policy left %+v", counts)
		}
		must(t, r.govern("q", nil))
		r.expectReady("graveyard", 4*crowd)
		r.drain("graveyard", 0, 4*crowd)
	})
}

func TestARetryKeepsItsWaitWhenItsPolicyGoes(t *testing.T) {
	withGraveyard(t, func(t *testing.T, r *rig) {
		r.declare("q", true)
		r.fill("", "q", 0, crowd, 8)
		must(t, r.govern("q", args("delayed-retry-min", time.Second)))
		r.giveBack(crowd, shard.Returned)
		must(t, r.govern("q", nil))
		time.Sleep(time.Second - time.Millisecond)
		r.expectReady("q", 0)
		time.Sleep(10 * time.Millisecond)
		r.expectReady("q", crowd)
	})
}

func TestDeadLettersOutliveTheirQueue(t *testing.T) {
	for name, c := range map[string]struct {
		spec   catalog.QueueSpec
		delete func(*rig)
	}{
		"deleted": {catalog.QueueSpec{Durable: true}, func(r *rig) {
			r.giveBack(crowd, shard.Rejected)
			_, err := r.DeleteQueue("q", false, true)
			must(r.t, err)
		}},
		"exclusive": {catalog.QueueSpec{Exclusive: true}, func(r *rig) {
			r.giveBack(crowd, shard.Rejected)
			must(r.t, r.Close())
		}},
		"auto-delete": {catalog.QueueSpec{Durable: true, AutoDelete: true}, func(r *rig) {
			cancel, err := r.Consume("q", shard.Subscription{}, &inbox{})
			must(r.t, err)
			r.giveBack(crowd, shard.Rejected)
			must(r.t, cancel())
		}},
		"unused": {catalog.QueueSpec{Durable: true, Arguments: args("x-message-ttl", time.Second)}, func(r *rig) {
			must(r.t, r.govern("q", args("expires", time.Second)))
			time.Sleep(2 * time.Second)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			withGraveyard(t, func(t *testing.T, r *rig) {
				c.spec.Name, c.spec.Arguments = "q", append(dying(), c.spec.Arguments...)
				_, _, err := r.DeclareQueue(c.spec)
				must(t, err)
				r.fill("", "q", 0, crowd, 8)
				c.delete(r)
				r.expectReady("graveyard", crowd)
				if r.broker.Catalog().Queue(broker.DefaultVhost, "q") != nil {
					t.Error("the queue is still there")
				}
			})
		})
	}
}

func TestMessagesOnTheirWayToARetryAreCountedAndPurged(t *testing.T) {
	withGraveyard(t, func(t *testing.T, r *rig) {
		r.declareWith("q", args("x-delayed-retry-min", time.Second, "x-max-length", crowd, "x-overflow", "reject-publish"))
		r.fill("", "q", 0, crowd, 8)
		r.giveBack(crowd, shard.Failed)
		must(t, r.publish("", "q", bodyOf(crowd, 8), true))
		if _, refused := r.Submit(&r.batch); len(refused) == 0 {
			t.Error("the full queue took one more")
		}
		if state, _ := r.broker.Inspect(r.broker.Catalog().Queue(broker.DefaultVhost, "q")); state.Held != crowd || state.Bytes != 8*crowd {
			t.Errorf("the queue has %+v", state.Counts)
		}
		if purged, err := r.Purge("q"); purged != crowd || err != nil {
			t.Errorf("purged %d, %v", purged, err)
		}
		time.Sleep(2 * time.Second)
		r.expectReady("q", 0)
	})
}

func TestMessagesThatAreFallingDueAreCountedAndPurged(t *testing.T) {
	withGraveyard(t, func(t *testing.T, r *rig) {
		r.declare("q", true)
		for id := range uint64(crowd) {
			r.put("q", id, args("x-deliver-after", time.Second), "")
		}
		time.Sleep(time.Second + 8*time.Millisecond) // and so wake with the mover
		for counts := (shard.Counts{}); counts.Ready == 0; {
			counts = r.declare("q", true)
			if counts.Ready+counts.Held != crowd {
				t.Fatalf("the queue has %+v", counts)
			}
		}
		if _, err := r.DeleteQueue("q", false, true); !refusal.Is(err, refusal.Precondition) {
			t.Errorf("deleting it if empty gave %v", err)
		}
		if purged, err := r.Purge("q"); purged != crowd || err != nil {
			t.Errorf("purged %d, %v", purged, err)
		}
		r.expectReady("q", 0)
	})
}

func TestRefusedMessagesAreNoPartOfTheirQueue(t *testing.T) {
	withGraveyard(t, func(t *testing.T, r *rig) {
		r.declareWith("q", dying("x-max-length", 1, "x-overflow", "reject-publish-dlx"))
		for id := range uint64(1 + crowd) {
			must(t, r.publish("", "q", bodyOf(id, 8), true))
		}
		must(t, r.flush())
		if purged, err := r.Purge("q"); purged != 1 || err != nil {
			t.Errorf("purged %d, %v", purged, err)
		}
		r.expectReady("graveyard", crowd)
	})
}

func TestAWaitingDeadLetterFitsBackIntoItsOwnQueue(t *testing.T) {
	withGraveyard(t, func(t *testing.T, r *rig) {
		r.declareWith("q", args("x-max-length", 1, "x-overflow", "reject-publish",
			"x-dead-letter-exchange", "amq.direct", "x-dead-letter-strategy", "at-least-once"))
		r.fill("", "q", 0, 1, 8)
		r.giveBack(1, shard.Rejected)
		r.expectReady("q", 0)
		must(t, r.Bind(catalog.Binding{Source: "amq.direct", Destination: "q", Key: "q"}))
		time.Sleep(2 * time.Second)
		r.expectReady("q", 1)
	})
}

func TestWaitingDeadLettersOutlastTheirPolicy(t *testing.T) {
	withGraveyard(t, func(t *testing.T, r *rig) {
		r.declare("q", true)
		must(t, r.govern("graveyard", args("max-length", 0, "overflow", "reject-publish")))
		must(t, r.govern("q", args("dead-letter-exchange", "absent", "dead-letter-strategy", "at-least-once", "max-length", 0)))
		r.fill("", "q", 0, 3, 8)
		for _, next := range []fieldtable.Table{nil, args("dead-letter-exchange", "absent"), burying()} {
			must(t, r.govern("q", next))
			time.Sleep(2 * time.Second)
			if counts := r.declare("q", true); counts.Held != 3 {
				t.Fatalf("under %v the queue has %+v", next, counts)
			}
		}
		must(t, r.govern("graveyard", nil))
		time.Sleep(2 * time.Second)
		r.drain("graveyard", 0, 3)
	})
}

func TestDeadLettersThatMayBeRefusedShareTheirSyncs(t *testing.T) {
	withGraveyard(t, func(t *testing.T, r *rig) {
		must(t, r.govern("graveyard", args("overflow", "reject-publish")))
		r.declareWith("q", dying("x-dead-letter-strategy", "at-least-once"))
		r.fill("", "q", 0, crowd, 8)
		// A commit takes time, though none for the mover's own work.
		r.broker.Options().FS.(*crashfs.FS).SetHook(func(crashfs.Op) error {
			if onStack(phases["commit"]) {
				time.Sleep(time.Millisecond)
			}
			return nil
		})
		must(t, r.govern("q", args("max-length", 0)))
		time.Sleep(crowd / 2 * time.Millisecond)
		r.expectReady("graveyard", crowd)
		r.broker.Options().FS.(*crashfs.FS).SetHook(nil)
	})
}

func TestAQueueCanBeDeletedWhileItsDeadLettersWaitForDisk(t *testing.T) {
	withGraveyard(t, func(t *testing.T, r *rig) {
		r.declareWith("q", dying())
		r.fill("", "q", 0, crowd, 100)
		var full atomic.Bool
		full.Store(true)
		defer full.Store(false)
		r.broker.Options().FS.(*crashfs.FS).SetHook(func(op crashfs.Op) error {
			if full.Load() && strings.HasSuffix(op.Path, ".pack") && onStack("backlog.(*PackJob).Run") {
				return syscall.ENOSPC
			}
			return nil
		})
		must(t, r.govern("q", args("max-length", 0)))
		synctest.Wait()
		atOnce := make(chan struct{})
		close(atOnce)
		if r.Throttle(atOnce) {
			t.Fatal("the mover is not held up")
		}
		_, err := r.DeleteQueue("q", false, false)
		must(t, err)
	})
}

func TestATimeToLiveBeginsAtTheCommit(t *testing.T) {
	withGraveyard(t, func(t *testing.T, r *rig) {
		for name, durable := range map[string]bool{"durable": true, "volatile": false} {
			_, _, err := r.DeclareQueue(catalog.QueueSpec{Name: name, Durable: durable, Arguments: args("x-message-ttl", time.Second)})
			must(t, err)
			must(t, r.publish("", name, bodyOf(0, 8), true))
			must(t, r.publish("", name, bodyOf(1, 8), false))
			time.Sleep(time.Minute)
			_, err = r.Commit(&r.batch)
			must(t, err)
			time.Sleep(time.Second)
			r.expectReady(name, 2)
			time.Sleep(time.Millisecond)
			r.expectReady(name, 0)
		}
	})
}

func TestIDsAreForgottenWhenDeduplicationIsTurnedOff(t *testing.T) {
	withGraveyard(t, func(t *testing.T, r *rig) {
		r.declare("q", true)
		for id := range uint64(2) {
			must(t, r.govern("q", args("message-deduplication", true)))
			r.put("q", id, args("x-deduplication-header", "same"), "")
			must(t, r.govern("q", nil))
		}
		r.expectReady("q", 2)
	})
}

func TestTheMoverLetsGoOfDeletedVhosts(t *testing.T) {
	withGraveyard(t, func(t *testing.T, r *rig) {
		var targets []weak.Pointer[catalog.Queue]
		for i := range 100 {
			vhost := fmt.Sprint("vhost ", i)
			must(t, r.broker.Catalog().Define(catalog.Definitions{Vhosts: []catalog.Vhost{{Name: vhost}}}))
			client, err := r.broker.Connect(catalog.Owner, vhost, func() {})
			must(t, err)
			in := &rig{&user{Client: client, broker: r.broker}, t}
			in.declare("dead", true)
			in.declareWith("q", args("x-message-ttl", 0, "x-dead-letter-exchange", "", "x-dead-letter-routing-key", "dead"))
			in.fill("", "q", 0, 1, 8)
			synctest.Wait()
			in.expectReady("dead", 1)
			targets = append(targets, weak.Make(r.broker.Catalog().Queue(vhost, "dead")))
			must(t, r.broker.Catalog().DeleteVhost(vhost))
		}
		time.Sleep(time.Minute)
		runtime.GC()
		if kept := slices.DeleteFunc(targets, func(q weak.Pointer[catalog.Queue]) bool { return q.Value() == nil }); len(kept) > 25 {
			t.Errorf("%d deleted queues are still in memory", len(kept))
		}
	})
}
