package broker_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/admin/transfer"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// These are about a node with so many lanes that held messages wait unsorted.

// roomy lets a shard have 64 lanes, and an unsorted one as many messages.
var roomy = broker.Sizes{Segment: 64 << 10, Checkpoint: 256 << 10, Flush: 128 << 10, Cache: 8 << 10, Block: 1 << 10, Reserve: 1 << 20, Tick: time.Second}

// heldLanes counts those in which a queue has scheduled messages.
func (r *rig) heldLanes(queue string) int {
	r.t.Helper()
	synctest.Wait()
	q := r.broker.Catalog().Queue(broker.DefaultVhost, queue)
	browser, err := r.broker.Serving(q).Browse(q.ID, shard.Held, nil)
	must(r.t, err)
	defer browser.Close()
	lanes := map[uint64]bool{}
	for more := true; more; {
		var block []shard.BrowsedMessage
		block, more, err = browser.Next(nil)
		must(r.t, err)
		for _, m := range block {
			lanes[m.Lane] = true
		}
	}
	return len(lanes)
}

// crowdLanes returns the node many lanes.
func (r *rig) crowdLanes() {
	r.declare("ballast", true)
	for i := range 70 {
		r.put("ballast", 0, args("x-deliver-after", time.Duration(10+5*i)*time.Hour), "")
	}
}

func TestSparseDelaysShareLanesAndAreOnTime(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		rng := rand.New(rand.NewPCG(3, 4))
		r := openRig(t, testOptions(disk, roomy))
		defer func() { r.close() }()
		r.crowdLanes()
		r.declare("q", true)
		began, delays := time.Now(), make([]time.Duration, 60)
		for id := range delays {
			delays[id] = 5*time.Second + time.Duration(id*id)*100*time.Millisecond
		}
		for _, id := range rng.Perm(len(delays)) {
			r.put("q", uint64(id), args("x-deliver-after", delays[id]), "")
		}
		for id, delay := range delays {
			if id == 20 {
				r.close()
				r = openRig(t, testOptions(disk, roomy))
			}
			if lanes := r.heldLanes("q"); lanes > 10 { // those due within the lead, one reading more, and the unsorted lane
				t.Fatalf("%d messages are in %d lanes", len(delays)-id, lanes)
			}
			time.Sleep(time.Until(began.Add(delay - time.Millisecond)))
			r.expectReady("q", 0)
			time.Sleep(9 * time.Millisecond)
			r.expectReady("q", 1)
			r.drain("q", uint64(id), 1)
		}
	})
}

func TestEqualDelaysKeepTheirOrderAsANodeBecomesCrowded(t *testing.T) {
	for _, downtime := range []time.Duration{0, 5 * time.Minute, time.Hour} {
		for _, gap := range []time.Duration{0, 3 * time.Millisecond} {
			t.Run(fmt.Sprint(downtime, gap), func(t *testing.T) {
				onDisk(t, func(t *testing.T, disk *crashfs.FS) {
					r := openRig(t, testOptions(disk, roomy))
					r.declare("q", true)
					for id := range uint64(300) { // which overfills the unsorted lane
						if id == 100 {
							r.crowdLanes()
						}
						r.put("q", id, args("x-deliver-after", 6*time.Minute), "")
						time.Sleep(gap)
					}
					r.close()
					time.Sleep(downtime)
					r = openRig(t, testOptions(disk, roomy))
					defer r.close()
					time.Sleep(max(6*time.Minute-downtime, 0) + time.Second)
					r.expectReady("q", 300)
					r.drain("q", 0, 300)
				})
			})
		}
	}
}

func TestLateUnsortedMessagesComeInOrderOfTime(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		r := openRig(t, testOptions(disk, roomy))
		r.crowdLanes()
		r.declare("q", true)
		for _, id := range rand.New(rand.NewPCG(5, 6)).Perm(60) {
			r.put("q", uint64(id), args("x-deliver-after", time.Duration(10+id)*time.Second), "")
		}
		r.close()
		time.Sleep(49*time.Second + 500*time.Millisecond)
		r = openRig(t, testOptions(disk, roomy))
		defer r.close()
		r.expectReady("q", 40)
		time.Sleep(20 * time.Second)
		r.drain("q", 0, 60)
	})
}

func TestUnsortedMessagesCanBeChosenPutBackAndPurged(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		r := openRig(t, testOptions(disk, roomy))
		defer r.close()
		r.crowdLanes()
		r.declare("q", true)
		r.declare("closed", true)
		for id := range uint64(40) {
			r.put("q", id, args("x-deliver-after", time.Duration(10+id)*time.Second), "")
		}
		chosen := r.dryRun(transfer.Delete, apitypes.Selection{All: true, State: apitypes.Scheduled, Limit: 10}, 10)
		r.beginDeletion("closed")
		r.transfer(transfer.Move, apitypes.Selection{All: true, State: apitypes.Scheduled, To: "closed"})
		time.Sleep(9 * time.Second) // by when some are in buckets
		if report := r.transfer(transfer.Delete, chosen); report.Count != 10 {
			t.Errorf("the report is %+v", report)
		}
		time.Sleep(15*time.Second + 10*time.Millisecond)
		got, err := r.take("q", r.counts("q").Ready, shard.Subscription{AutoAck: true})
		must(t, err)
		if !slices.EqualFunc(got, []uint64{10, 11, 12, 13, 14}, func(d delivery, id uint64) bool { return d.id == id }) {
			t.Errorf("those that fell due are %+v", got)
		}
		if purged, err := r.Purge("q"); purged != 25 || err != nil {
			t.Errorf("the purge gives %d, %v", purged, err)
		}
		time.Sleep(time.Minute)
		r.expectReady("q", 0)
	})
}

func TestAnyMixOfDelaysIsOnTimeAndInOrder(t *testing.T) {
	delays := []time.Duration{time.Second, 3 * time.Second, 4100 * time.Millisecond, 9 * time.Second, 40 * time.Second, 270 * time.Second}
	for seed := range uint64(20) {
		onDisk(t, func(t *testing.T, disk *crashfs.FS) {
			rng := rand.New(rand.NewPCG(seed, 7))
			r := openRig(t, testOptions(disk, roomy))
			defer func() { r.close() }()
			r.declare("q", true)
			var dues []time.Time
			var kinds []int
			for step := range 40 {
				if step == int(seed%20) {
					r.crowdLanes()
				}
				for range rng.IntN(30) {
					kind := rng.IntN(len(delays))
					r.put("q", uint64(len(dues)), args("x-deliver-after", delays[kind]), "")
					dues, kinds = append(dues, time.Now().Add(delays[kind])), append(kinds, kind)
				}
				down := rng.IntN(5) == 0
				if down {
					r.close()
				}
				time.Sleep(time.Duration(rng.IntN(1<<rng.IntN(19))) * time.Millisecond)
				if down {
					r = openRig(t, testOptions(disk, roomy))
				}
				synctest.Wait()
				var least, most int
				for _, due := range dues {
					if time.Since(due) >= 0 {
						most++
					}
					if time.Since(due) >= 8*time.Millisecond {
						least++
					}
				}
				if ready := r.counts("q").Ready; ready < least || ready > most {
					t.Fatalf("seed %d: %d are ready, want %d to %d", seed, ready, least, most)
				}
			}
			time.Sleep(5 * time.Minute)
			got, err := r.take("q", len(dues), shard.Subscription{AutoAck: true})
			must(t, err)
			last := map[int]uint64{}
			for _, d := range got {
				if earlier, seen := last[kinds[d.id]]; seen && earlier >= d.id {
					t.Fatalf("seed %d: %d comes before %d, with a delay of %v", seed, earlier, d.id, delays[kinds[d.id]])
				}
				last[kinds[d.id]] = d.id
			}
		})
	}
}
