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
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func (r *rig) ids(state string) (ids []string) {
	r.t.Helper()
	synctest.Wait()
	page, err := inspect.Peek(r.Client, "q", inspect.PeekQuery{State: state, Limit: 1000})
	must(r.t, err)
	for _, m := range page.Messages {
		ids = append(ids, m.ID)
	}
	return ids
}

// expectIn wants q to have just these messages in a state, and each to be found by its id.
func (r *rig) expectIn(state string, want []string) {
	r.t.Helper()
	if got := r.ids(state); !slices.Equal(got, want) {
		r.t.Fatalf("the %s messages are %q, want %q", state, got, want)
	}
	for _, id := range want {
		page, err := inspect.Peek(r.Client, "q", inspect.PeekQuery{ID: id, Limit: 1})
		must(r.t, err)
		if page.Messages[0].ID != id || page.Messages[0].State != state {
			r.t.Fatalf("asked for %s, which is %s, it gives %+v", id, state, page.Messages[0])
		}
	}
}

// deleteFirst deletes a message by its id, and returns the others.
func (r *rig) deleteFirst(ids []string) []string {
	r.t.Helper()
	if report := r.transfer(transfer.Delete, apitypes.Selection{IDs: ids[:1]}); report.Count != 1 || len(report.Skipped) > 0 {
		r.t.Fatalf("deleting %s gives %+v", ids[0], report)
	}
	if _, err := inspect.Peek(r.Client, "q", inspect.PeekQuery{ID: ids[0], Limit: 1}); !refusal.Is(err, refusal.NotFound) {
		r.t.Fatalf("a peek at the deleted %s gives %v", ids[0], err)
	}
	return ids[1:]
}

func TestAnIDLastsUntilItsMessageIsDueAndAfter(t *testing.T) {
	for _, crowded := range []bool{false, true} {
		t.Run(fmt.Sprint("unsorted ", crowded), func(t *testing.T) {
			onDisk(t, func(t *testing.T, disk *crashfs.FS) {
				r := openRig(t, testOptions(disk, roomy))
				defer func() { r.close() }()
				if crowded {
					r.crowdLanes()
				}
				r.declare("q", true)
				r.fill("", "q", 100, 50, 100)
				backlog, due := r.ids(apitypes.Ready), time.Now().Add(10*time.Minute)
				for range 12 { // which differ in nothing
					r.put("q", 1, args("x-deliver-after", 10*time.Minute), "")
				}
				ids := r.ids(apitypes.Scheduled)
				for _, left := range []time.Duration{9 * time.Minute, 2 * time.Minute, 3 * time.Second, 500 * time.Millisecond} {
					time.Sleep(time.Until(due.Add(-left)))
					r.expectIn(apitypes.Scheduled, ids)
					ids = r.deleteFirst(ids)
					r.close()
					r = openRig(t, testOptions(disk, roomy))
					r.expectIn(apitypes.Scheduled, ids)
				}
				time.Sleep(time.Second)
				r.expectIn(apitypes.Ready, slices.Concat(backlog, ids))
				r.expectIn(apitypes.Ready, slices.Concat(backlog, r.deleteFirst(ids)))
			})
		})
	}
}

func TestAnIDLastsThroughRetriesAndParking(t *testing.T) {
	withGraveyard(t, func(_ *testing.T, r *rig) {
		r.declareWith("q", args("x-queue-type", "quorum", "x-delayed-retry-min", time.Minute, "x-delayed-retry-max", time.Minute))
		r.fill("", "q", 0, 5, 20)
		ids := r.ids(apitypes.Ready)
		r.giveBack(len(ids), shard.Returned)
		r.expectIn(apitypes.Scheduled, ids)
		ids = r.deleteFirst(ids)
		time.Sleep(61 * time.Second)
		r.expectIn(apitypes.Ready, ids)
		ids = r.deleteFirst(ids)
		for len(r.ids(apitypes.Parked)) == 0 {
			r.giveBack(len(ids), shard.Returned)
			time.Sleep(61 * time.Second)
		}
		r.expectIn(apitypes.Parked, ids)
		r.deleteFirst(ids)
	})
}

func TestAConfirmedDeletionTakesWhatHasFallenDueOrBeenRetried(t *testing.T) {
	withGraveyard(t, func(t *testing.T, r *rig) {
		r.declareWith("q", args("x-delayed-retry-min", time.Hour))
		r.put("q", 0, nil, "")
		for id := range uint64(3) {
			r.put("q", 1+id, args("x-deliver-after", 5*time.Second), "")
		}
		ready := r.dryRun(transfer.Delete, apitypes.Selection{All: true}, 1)
		one := r.dryRun(transfer.Delete, apitypes.Selection{IDs: r.ids(apitypes.Scheduled)[2:]}, 1)
		first := r.dryRun(transfer.Delete, apitypes.Selection{All: true, State: apitypes.Scheduled, Limit: 1}, 1)
		r.giveBack(1, shard.Returned)
		time.Sleep(6 * time.Second)
		for _, chosen := range []apitypes.Selection{ready, one, first} {
			if report := r.transfer(transfer.Delete, chosen); report.Count != 1 || len(report.Skipped) > 0 {
				t.Errorf("%+v gives %+v", chosen, report)
			}
		}
		if counts := r.counts("q"); counts.Ready != 1 || counts.Held != 0 {
			t.Errorf("it leaves %+v", counts)
		}
		r.drain("q", 2, 1)
	})
}

func TestADeletionByIDMissesNoMessageThatIsChangingLanes(t *testing.T) {
	for _, early := range []time.Duration{500 + 1024, -4} { // when their first lane opens, and their last
		withGraveyard(t, func(t *testing.T, r *rig) {
			r.declare("q", true)
			due := time.Now().Add(10*time.Second).UnixMilli()&^1023 + 500
			for id := range uint64(900) {
				r.put("q", id, args("x-deliver-at", int(due)), "")
			}
			ids := r.ids(apitypes.Scheduled)
			time.Sleep(time.Until(time.UnixMilli(due).Add(-early * time.Millisecond)))
			if report := r.transfer(transfer.Delete, apitypes.Selection{IDs: ids[1:]}); report.Count != 899 || len(report.Skipped) > 0 {
				t.Fatalf("the report is %+v", report)
			}
			time.Sleep(2 * time.Second)
			r.expectIn(apitypes.Ready, ids[:1])
		})
	}
}

func TestLookingForAConsumedMessageDoesNotReadTheBacklog(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		r := openRig(t, testOptions(disk, roomy))
		defer r.close()
		r.declare("q", true)
		r.fill("", "q", 0, 500, 200) // some hundred blocks
		id, valid := message.ParseID(r.ids(apitypes.Ready)[0])
		if !valid {
			t.Fatal("a peek shows no valid id")
		}
		r.drain("q", 0, 1)
		q := r.broker.Catalog().Queue(broker.DefaultVhost, "q")
		scan, err := r.broker.Serving(q).ScanIDs(q.ID, []message.LocalID{id})
		must(t, err)
		defer scan.Close()
		for steps, more := 0, true; more; steps++ {
			var seen []shard.BrowsedMessage
			seen, more, err = scan.Next(nil)
			must(t, err)
			if len(seen) > 0 || steps > 10 {
				t.Fatalf("step %d gives %d messages", steps, len(seen))
			}
		}
	})
}
