package broker_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/admin/transfer"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// plan prepares a transfer from q, by a client of its own.
func (r *rig) plan(action transfer.Action, chosen apitypes.Selection) *transfer.Transfer {
	r.t.Helper()
	u, err := connect(r.broker)
	must(r.t, err)
	planned, err := transfer.Plan(u.Client, action, "q", chosen)
	must(r.t, err)
	return planned
}

func (r *rig) run(planned *transfer.Transfer) apitypes.Transfer {
	report, err := planned.Run(r.t.Context(), func(apitypes.Transfer) {})
	if err != nil {
		r.t.Error(err)
	}
	return report
}

func (r *rig) transfer(action transfer.Action, chosen apitypes.Selection) apitypes.Transfer {
	r.t.Helper()
	return r.run(r.plan(action, chosen))
}

// dryRun returns the selection that confirms a dry run.
func (r *rig) dryRun(action transfer.Action, chosen apitypes.Selection, want int) apitypes.Selection {
	r.t.Helper()
	chosen.DryRun = true
	report := r.transfer(action, chosen)
	if report.Count != want {
		r.t.Fatalf("the dry run counts %d, want %d", report.Count, want)
	}
	chosen.DryRun, chosen.Before, chosen.Limit = false, report.Started, 0
	return chosen
}

func (r *rig) counts(queue string) shard.Counts {
	r.t.Helper()
	_, counts, err := r.DeclareQueue(catalog.QueueSpec{Name: queue, Passive: true})
	must(r.t, err)
	return counts
}

// beginDeletion does what a deletion does before the catalog forgets the queue.
func (r *rig) beginDeletion(queue string) {
	r.t.Helper()
	q := r.broker.Catalog().Queue(broker.DefaultVhost, queue)
	_, err := r.broker.Serving(q).CloseQueue(q.ID, false, true)
	must(r.t, err)
}

func forEachDurability(t *testing.T, test func(t *testing.T, r *rig, from, to bool)) {
	t.Helper()
	for _, pair := range [][2]bool{{true, true}, {true, false}, {false, true}, {false, false}} {
		t.Run(fmt.Sprint("durable ", pair), func(t *testing.T) {
			withGraveyard(t, func(t *testing.T, r *rig) { test(t, r, pair[0], pair[1]) })
		})
	}
}

func TestAMoveToAQueueThatIsBeingDeletedLeavesAllInPlace(t *testing.T) {
	forEachDurability(t, func(t *testing.T, r *rig, from, to bool) {
		r.declare("q", from)
		r.declare("to", to)
		r.fill("", "q", 0, 100, 20)
		r.beginDeletion("to")
		report := r.transfer(transfer.Move, apitypes.Selection{All: true, To: "to"})
		want := []apitypes.Share{{Queue: "to", Reason: "queue 'to' in vhost '/' has been deleted", Count: 100}}
		if report.Count != 0 || !slices.Equal(report.Skipped, want) {
			t.Errorf("the report is %+v", report)
		}
		r.expectReady("q", 100)
		r.drain("q", 0, 100)
	})
}

func TestADeletionCountsWhatAMoveHasOnItsWay(t *testing.T) {
	forEachDurability(t, func(t *testing.T, r *rig, from, to bool) {
		r.declare("q", from)
		r.fill("", "q", 0, crowd, 20)
		var deleted int
		for _, ifEmpty := range []bool{true, false, true, false} {
			r.declare("to", to)
			planned, moved := r.plan(transfer.Move, apitypes.Selection{All: true, To: "to", Limit: crowd / 4}), make(chan int)
			go func() { moved <- r.run(planned).Count }()
			for !ifEmpty && r.counts("to").Ready == 0 {
				continue
			}
			n, err := r.DeleteQueue("to", false, ifEmpty)
			count := <-moved
			if refusal.Is(err, refusal.Precondition) {
				n, err = r.DeleteQueue("to", false, false)
			}
			must(t, err)
			if n != count {
				t.Errorf("%d were moved, and the deletion counted %d", count, n)
			}
			deleted += n
		}
		r.expectReady("q", crowd-deleted)
		if dropped := r.broker.Discarded().Total(drops.QueueDeleted); dropped != int64(deleted) {
			t.Errorf("%d are recorded as dropped, of %d", dropped, deleted)
		}
	})
}

func TestTwoMovesDoNotOverfillAQueue(t *testing.T) {
	forEachDurability(t, func(t *testing.T, r *rig, from, to bool) {
		r.declare("q", from)
		r.fill("", "q", 0, crowd, 20)
		_, _, err := r.DeclareQueue(catalog.QueueSpec{Name: "to", Durable: to, Arguments: args("x-max-length", 500)})
		must(t, err)
		moved := make(chan int)
		for range 2 {
			planned := r.plan(transfer.Move, apitypes.Selection{All: true, To: "to"})
			go func() { moved <- r.run(planned).Count }()
		}
		if n := <-moved + <-moved; n != 500 {
			t.Errorf("%d were moved", n)
		}
		r.expectReady("to", 500)
		r.expectReady("q", crowd-500)
	})
}

func TestADeadLetterWaitsOutTheDeletionOfItsTarget(t *testing.T) {
	for _, durable := range []bool{true, false} {
		withGraveyard(t, func(t *testing.T, r *rig) {
			r.declare("to", durable)
			r.declareWith("q", args("x-queue-type", "quorum", "x-overflow", "reject-publish", "x-dead-letter-strategy", "at-least-once",
				"x-dead-letter-exchange", "", "x-dead-letter-routing-key", "to"))
			r.fill("", "q", 0, 10, 20)
			r.beginDeletion("to")
			r.giveBack(10, shard.Rejected)
			time.Sleep(time.Second)
			_, err := r.DeleteQueue("to", false, true)
			must(t, err)
			r.declare("to", durable)
			time.Sleep(2 * time.Second)
			r.expectReady("to", 10)
			page, err := inspect.Peek(r.Client, "to", inspect.PeekQuery{Limit: 1})
			must(t, err)
			if page.Messages[0].Death.Count != 1 {
				t.Errorf("it has died %+v", page.Messages[0].Death)
			}
			r.drain("to", 0, 10)
		})
	}
}

func TestADueMessageWhoseQueuesAreDeletedUnderItIsRoutedAgain(t *testing.T) {
	withGraveyard(t, func(t *testing.T, r *rig) {
		must(t, r.DeclareExchange(catalog.ExchangeSpec{Name: "later", Type: "x-delayed-message", Durable: true, Arguments: args("x-delayed-type", "fanout")}))
		bind := func(queue string) {
			r.declare(queue, true)
			must(t, r.Bind(catalog.Binding{Source: "later", Destination: queue}))
		}
		send := func() {
			m := message.Message{Exchange: []byte("later"), Properties: message.WithHeaders([]byte{0x10, 0, 2}, args("x-delay", 100)), Body: bodyOf(1, 8)}
			var properties message.Properties
			must(t, properties.Parse(m.Properties))
			_, err := r.Publish(&r.batch, &m, &properties, 0)
			must(t, err)
			must(t, r.flush())
			time.Sleep(time.Second)
		}
		bind("a")
		r.beginDeletion("a")
		send()
		bind("b")
		time.Sleep(time.Second)
		r.expectReady("b", 1)
		send() // one queue has taken it, so it is not sent again
		r.expectReady("b", 2)
	})
}

func TestADeadLetterWaitsOutTheDeletionOfADelayingExchange(t *testing.T) {
	withGraveyard(t, func(t *testing.T, r *rig) {
		must(t, r.DeclareExchange(catalog.ExchangeSpec{Name: "later", Type: "x-delayed-message", Durable: true, Arguments: args("x-delayed-type", "fanout")}))
		r.declareWith("q", args("x-queue-type", "quorum", "x-overflow", "reject-publish", "x-dead-letter-strategy", "at-least-once",
			"x-dead-letter-exchange", "later"))
		r.put("q", 1, args("x-delay", time.Hour), "")
		hidden, err := r.ReadDelayed("later")
		must(t, err)
		_, err = r.broker.Serving(hidden).CloseQueue(hidden.ID, false, false)
		must(t, err)
		r.giveBack(1, shard.Rejected)
		time.Sleep(time.Second)
		if held := r.counts("q").Held; held != 1 {
			t.Errorf("%d wait", held)
		}
	})
}

func TestAConfirmedTransferLeavesWhatConsumersHaveGivenBack(t *testing.T) {
	for _, action := range []transfer.Action{transfer.Delete, transfer.Move} {
		withGraveyard(t, func(t *testing.T, r *rig) {
			r.declare("q", true)
			r.fill("", "q", 0, 222, 20)
			held, err := r.take("q", 220, shard.Subscription{})
			must(t, err)
			chosen := apitypes.Selection{All: true, To: map[transfer.Action]string{transfer.Move: "graveyard"}[action]}
			chosen = r.dryRun(action, chosen, 2)
			for _, d := range held {
				r.Settle(&r.batch, d.receipt, shard.Returned)
			}
			r.fill("", "q", 222, 5, 20) // in the dry run's own millisecond
			for _, want := range []int{2, 0} {
				if report := r.transfer(action, chosen); report.Count != want {
					t.Errorf("it took %+v, want %d", report, want)
				}
			}
			r.expectReady("q", 225)
			r.drain("q", 0, 220)
			r.drain("q", 222, 5)
		})
	}
}

func TestAConfirmedTransferLeavesWhatItsDryRunHadNoRoomFor(t *testing.T) {
	withGraveyard(t, func(t *testing.T, r *rig) {
		r.declare("q", true)
		r.fill("", "q", 0, 10, 20)
		must(t, r.govern("graveyard", args("max-length", 3)))
		chosen := r.dryRun(transfer.Move, apitypes.Selection{All: true, To: "graveyard"}, 3)
		must(t, r.govern("graveyard", nil))
		r.drain("q", 0, 1)
		if report := r.transfer(transfer.Move, chosen); report.Count != 2 || !slices.Equal(report.Skipped, []apitypes.Share{{Reason: "no longer waiting in the queue", Count: 1}}) {
			t.Errorf("the report is %+v", report)
		}
		r.drain("q", 3, 7)
	})
}

func TestADryRunFollowsScheduledMessagesFromLaneToLane(t *testing.T) {
	withGraveyard(t, func(t *testing.T, r *rig) {
		r.declareWith("q", args("x-delayed-retry-min", 10*time.Minute))
		r.put("q", 99, nil, "")
		retried, _, err := r.get("q", false)
		must(t, err)
		for id := range uint64(50) {
			r.put("q", id, args("x-deliver-after", 10*time.Minute), "")
		}
		page, err := inspect.Peek(r.Client, "q", inspect.PeekQuery{State: apitypes.Scheduled, Limit: 1})
		must(t, err)
		one := r.dryRun(transfer.Delete, apitypes.Selection{IDs: []string{page.Messages[0].ID}}, 1)
		some := r.dryRun(transfer.Move, apitypes.Selection{All: true, State: apitypes.Scheduled, To: "graveyard", Limit: 40}, 40)
		r.Settle(&r.batch, retried.receipt, shard.Returned)
		r.put("q", 50, args("x-deliver-after", 10*time.Minute), "")

		for range 599 { // through two levels
			time.Sleep(time.Second)
			synctest.Wait()
		}
		if deleted, moved := r.transfer(transfer.Delete, one).Count, r.transfer(transfer.Move, some).Count; deleted != 1 || moved != 39 {
			t.Errorf("%d were deleted and %d moved", deleted, moved)
		}
		time.Sleep(2 * time.Second)
		r.expectReady("q", 12)
		r.drain("graveyard", 1, 39)
		r.drain("q", 99, 1)
		r.drain("q", 40, 11)
	})
}

func TestATransferMissesNoMessageThatIsChangingLanes(t *testing.T) {
	for _, dry := range []bool{false, true} {
		withGraveyard(t, func(t *testing.T, r *rig) {
			r.declare("q", true)
			due := time.Now().Add(10*time.Second).UnixMilli()&^1023 + 500
			for id := range uint64(1500) {
				r.put("q", id, args("x-deliver-at", int(due)), "")
			}
			planned := r.plan(transfer.Move, apitypes.Selection{All: true, State: apitypes.Scheduled, To: "graveyard", DryRun: dry})
			time.Sleep(time.Until(time.UnixMilli(due - 500 - 1024))) // when their lane opens
			report := r.run(planned)
			if dry {
				time.Sleep(time.Second)
				report = r.transfer(transfer.Move, apitypes.Selection{All: true, State: apitypes.Scheduled, To: "graveyard", Before: report.Started})
			}
			if report.Count != 1500 || len(report.Skipped) > 0 {
				t.Fatalf("the report is %+v", report)
			}
			r.drain("graveyard", 0, 1500)
		})
	}
}

func TestATransferIsRefusedIfItsDryRunIsUnknown(t *testing.T) {
	withGraveyard(t, func(t *testing.T, r *rig) {
		r.declare("q", true)
		r.fill("", "q", 0, 3, 20)
		chosen := r.dryRun(transfer.Delete, apitypes.Selection{All: true}, 3)
		refused := func(why string, chosen apitypes.Selection) {
			if _, err := transfer.Plan(r.Client, transfer.Delete, "q", chosen); !refusal.Is(err, refusal.Precondition) {
				t.Errorf("%s, it gives %v", why, err)
			}
		}
		refused("with another choice", apitypes.Selection{Grep: "x", Before: chosen.Before})
		*r = *r.crash(time.Second)
		refused("after a restart", chosen)
	})
}
