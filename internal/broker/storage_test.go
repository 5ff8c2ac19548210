package broker_test

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// onDisk runs a test in virtual time, on a fresh disk.
func onDisk(t *testing.T, test func(*testing.T, *crashfs.FS)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, crashfs.New()) })
}

// rest lets the broker do all that it does when left alone.
func rest() { time.Sleep(50 * tiny.Tick) }

func filesIn(t *testing.T, disk vfs.FS, dir, suffix string) (paths []string, bytes int64) {
	t.Helper()
	names, err := disk.List(filepath.Join(dataPath, dir))
	must(t, err)
	for _, name := range names {
		if strings.HasSuffix(name, suffix) {
			path := filepath.Join(dataPath, dir, name)
			data, err := vfs.ReadFile(disk, path)
			must(t, err)
			paths, bytes = append(paths, path), bytes+int64(len(data))
		}
	}
	return paths, bytes
}

func TestDiskComesBackWhileOldMessagesStayUnacked(t *testing.T) {
	for dir, durable := range map[string]bool{shardDir: true, "spill": false} {
		onDisk(t, func(t *testing.T, disk *crashfs.FS) {
			r := openRig(t, testOptions(disk, tiny))
			defer r.close()
			const messages, size, every = 2000, 200, 100
			r.declare("q", durable)
			r.fill("", "q", 0, messages, size)
			rest()
			if _, full := filesIn(t, disk, dir, ".pack"); full < messages*size*9/10 {
				t.Fatalf("only %d bytes of the backlog are in %s", full, dir)
			}
			var stuck []delivery
			for first := uint64(0); first < messages; first += every {
				d, _, err := r.get("q", false)
				must(t, err)
				stuck = append(stuck, d)
				r.drain("q", first+1, every-1)
			}
			rest()
			if _, left := filesIn(t, disk, dir, ".pack"); left > 3*int64(len(stuck))*size {
				t.Errorf("%d unacked messages pin %d bytes in %s", len(stuck), left, dir)
			}
			if _, log := filesIn(t, disk, logDir, ""); log > 4*tiny.Segment {
				t.Errorf("the idle log takes %d bytes", log)
			}
			for _, d := range stuck {
				r.Settle(&r.batch, d.receipt, shard.Returned)
			}
			must(t, r.flush())
			for _, d := range stuck {
				r.drain("q", d.id, 1)
			}
			rest()
			if packs, _ := filesIn(t, disk, dir, ".pack"); len(packs) > 0 {
				t.Errorf("an empty queue has left %v", packs)
			}
		})
	}
}

func TestMessagesConsumedInTimeReachNoPack(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		var packed atomic.Int64
		disk.SetHook(func(op crashfs.Op) error {
			if op.Kind == crashfs.Create && strings.HasSuffix(op.Path, ".pack") {
				packed.Add(1)
			}
			return nil
		})
		sizes := tiny
		sizes.Checkpoint, sizes.Tick = math.MaxInt64, time.Hour
		// A round fills one block. That alone must not call for a flush, even if it is a recycled one
		// with room for thousands of messages, while all the rounds together would.
		sizes.Block, sizes.Flush = 8<<10, 256<<10
		r := openRig(t, testOptions(disk, sizes))
		r.declare("q", true)
		for id := range uint64(200) {
			r.fill("", "q", 10*id, 10, 200)
			r.drain("q", 10*id, 10)
		}
		r.close()
		if packed.Load() > 0 {
			t.Errorf("%d packs were written", packed.Load())
		}
	})
}

func TestAFannedOutBodyIsStoredOnce(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		r := openRig(t, testOptions(disk, tiny))
		const queues, messages, size = 20, 10, 10_000
		for i := range queues {
			r.declare(fmt.Sprint(i), true)
			must(t, r.Bind(catalog.Binding{Source: everywhere, Destination: fmt.Sprint(i)}))
		}
		r.fill(everywhere, "", 0, messages, size)
		r.close()
		if _, stored := filesIn(t, disk, shardDir, ".pack"); stored < messages*size || stored > messages*size*5/4 {
			t.Errorf("%d bytes of bodies take %d", messages*size, stored)
		}
		r = openRig(t, testOptions(disk, tiny))
		defer r.close()
		for i := range queues {
			r.drain(fmt.Sprint(i), 0, messages)
		}
	})
}

// The manifest lists every extent, so its size shows how many are in memory.
func TestSlowQueuesDoNotKeepAnExtentPerMessage(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		sizes := tiny
		sizes.Block = 64 << 10
		r := openRig(t, testOptions(disk, sizes))
		defer r.close()
		const queues, rounds = 100, 200
		for i := range queues {
			r.declare(fmt.Sprint(i), true)
		}
		for round := range uint64(rounds) {
			for i := range queues {
				must(t, r.publish("", fmt.Sprint(i), bodyOf(round, 16), true))
			}
			must(t, r.flush())
			synctest.Wait()
		}
		rest()
		const extentRecord = 16
		if _, size := filesIn(t, disk, shardDir, manifest); size > queues*rounds*extentRecord/10 {
			t.Errorf("the manifest of %d messages takes %d bytes", queues*rounds, size)
		}
		if open := disk.OpenFiles(); open > 40 {
			t.Errorf("%d files are open", open)
		}
		for i := range queues {
			r.drain(fmt.Sprint(i), 0, rounds)
		}
	})
}

func TestNothingPersistentIsConfirmedOrDeliveredBeforeTheSync(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		r := openRig(t, testOptions(disk, tiny))
		defer r.close()
		r.declare("mixed", true)
		r.declare("other", true)
		rest()
		syncing := make(chan struct{})
		disk.SetHook(func(op crashfs.Op) error {
			if op.Kind == crashfs.Sync {
				<-syncing
			}
			return nil
		})
		must(t, r.publish("", "mixed", bodyOf(0, 8), true))
		seq, _ := r.Submit(&r.batch)
		must(t, r.publish("", "mixed", bodyOf(1, 8), false))
		r.Submit(&r.batch)
		must(t, r.publish("", "other", bodyOf(2, 8), false))
		r.Submit(&r.batch)
		synctest.Wait()
		if r.Committed() >= seq {
			t.Error("a message was confirmed before its sync")
		}
		if ready := r.declare("mixed", true).Ready; ready != 0 {
			t.Errorf("%d messages are ready, though the first is not on disk and the second must follow it", ready)
		}
		if _, found, _ := r.get("other", true); !found {
			t.Error("a transient message waited for the disk with nothing ahead of it")
		}
		close(syncing)
		must(t, r.Await())
		r.drain("mixed", 0, 2)
	})
}

func TestACleanStopFlagsOnlyWhatWasDelivered(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		r := openRig(t, testOptions(disk, tiny))
		r.declare("q", true)
		r.fill("", "q", 0, 10, 8)
		for range 3 {
			_, _, err := r.get("q", false)
			must(t, err)
		}
		r.close()
		r = openRig(t, testOptions(disk, tiny))
		defer r.close()
		got, err := r.take("q", 10, shard.Subscription{})
		must(t, err)
		for i, d := range got {
			if d.redelivered != (i < 3) {
				t.Errorf("message %d has redelivered=%v", i, d.redelivered)
			}
		}
	})
}

func TestAFailedSyncStopsTheNode(t *testing.T) {
	for _, file := range []string{".wal", ".pack", manifest + ".tmp"} {
		onDisk(t, func(t *testing.T, disk *crashfs.FS) {
			r := openRig(t, testOptions(disk, tiny))
			r.declare("q", true)
			var syncs atomic.Int64
			disk.SetHook(func(op crashfs.Op) error {
				if op.Kind == crashfs.Sync && strings.HasSuffix(op.Path, file) && syncs.Add(1) == 1 {
					return syscall.ENOSPC // which is worth a retry from anything but a sync
				}
				return nil
			})
			for id := uint64(0); id < 1000 && r.broker.Context().Err() == nil; id++ {
				must(t, r.publish("", "q", bodyOf(id, 500), true))
				if r.flush() == nil && file == ".wal" {
					t.Error("a message was confirmed although its sync failed")
				}
				synctest.Wait()
			}
			if _, failed := errors.AsType[*vfs.SyncError](r.broker.Close()); !failed || syncs.Load() != 1 {
				t.Errorf("%s: stopped by the failure: %v, after %d syncs", file, failed, syncs.Load())
			}
		})
	}
}

func TestAFullDiskBlocksPublishersWhileConsumersFreeIt(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		options := testOptions(disk, tiny)
		options.DiskFreeLimit = 100 << 10
		r := openRig(t, options)
		defer r.close()
		r.declare("q", true)
		r.fill("", "q", 0, 1000, 500)
		rest()
		r.fill("", "q", 1000, 10, 500) // these need a pack

		// Something else takes every byte that is free.
		const capacity = 1 << 40
		free, err := disk.FreeSpace(dataPath)
		must(t, err)
		disk.SetCapacity(capacity - free)
		rest()
		alarm := r.broker.Alarms().Current()
		if alarm == nil || alarm.Reason != "low on disk" {
			t.Fatalf("the alarm is %v", alarm)
		}
		r.drain("q", 0, 1000)
		rest()
		select {
		case <-alarm.Cleared:
		default:
			t.Fatal("consuming did not end the alarm")
		}
		r.fill("", "q", 1010, 10, 500)
		r.drain("q", 1000, 20)
	})
}

func TestRunningOutOfDescriptorsOnlyDelays(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		r := openRig(t, testOptions(disk, tiny))
		defer r.close()
		r.declare("q", true)
		var opens atomic.Int64
		disk.SetHook(func(op crashfs.Op) error {
			if (op.Kind == crashfs.Open || op.Kind == crashfs.Create) && opens.Add(1)%7 == 0 {
				return syscall.EMFILE
			}
			return nil
		})
		r.fill("", "q", 0, 2000, 300)
		r.drain("q", 0, 2000)
		disk.SetHook(nil)
	})
}

func TestDamageIsNamedAndNeverDelivered(t *testing.T) {
	files := map[string]string{".pack": shardDir, manifest: shardDir, "/" + manifest: catalogDir}
	for suffix, dir := range files {
		onDisk(t, func(t *testing.T, disk *crashfs.FS) {
			r := openRig(t, testOptions(disk, tiny))
			r.declare("q", true)
			r.fill("", "q", 0, 3, 100)
			r.close()
			paths, _ := filesIn(t, disk, dir, strings.TrimPrefix(suffix, "/"))
			must(t, disk.FlipBit(paths[0], 30, 0))

			b, err := broker.Open(testOptions(disk, tiny))
			if err == nil {
				u, _ := connect(b)
				if got, _ := u.take("q", 3, shard.Subscription{}); len(got) > 0 {
					t.Errorf("%d messages of a damaged block were delivered", len(got))
				}
				err = b.Close()
			}
			if damage, ok := errors.AsType[*record.DamageError](err); !ok || damage.Path != paths[0] {
				t.Errorf("a flipped bit in %s gave: %v", paths[0], err)
			}
		})
	}
}

func TestAMissingFileIsNotTakenForAnEmptyNode(t *testing.T) {
	for _, lost := range [][2]string{{shardDir, ".pack"}, {shardDir, manifest}, {catalogDir, manifest}, {logDir, ""}} {
		onDisk(t, func(t *testing.T, disk *crashfs.FS) {
			r := openRig(t, testOptions(disk, tiny))
			r.declare("q", true)
			r.fill("", "q", 0, 3, 100)
			r.close()
			paths, _ := filesIn(t, disk, lost[0], lost[1])
			for _, path := range paths {
				must(t, disk.Rename(path, "/"+filepath.Base(path)))
			}
			if _, err := broker.Open(testOptions(disk, tiny)); err == nil || !strings.Contains(err.Error(), "is missing") {
				t.Fatalf("without %v: %v", paths, err)
			}
			// The refusal harmed nothing.
			for _, path := range paths {
				must(t, disk.Rename("/"+filepath.Base(path), path))
			}
			r = openRig(t, testOptions(disk, tiny))
			defer r.close()
			r.drain("q", 0, 3)
		})
	}
}

func TestManyBacklogsReadInTurnShareTheCache(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		const queues, messages = 40, 200
		sizes := tiny
		sizes.Block, sizes.Flush, sizes.Cache = 64<<10, 8<<20, 1<<20 // room for a fifth of the blocks
		r := openRig(t, testOptions(disk, sizes))
		for i := range queues {
			r.declare(fmt.Sprint(i), true)
			r.fill("", fmt.Sprint(i), 0, messages, 200)
		}
		r.close()
		r = openRig(t, testOptions(disk, sizes))
		defer r.close()
		var reads atomic.Int64
		disk.SetHook(func(op crashfs.Op) error {
			if op.Kind == crashfs.Read && strings.HasSuffix(op.Path, ".pack") {
				reads.Add(1)
			}
			return nil
		})
		for id := range uint64(messages) {
			for i := range queues {
				if d, _, err := r.get(fmt.Sprint(i), true); err != nil || d.id != id || !d.intact {
					t.Fatalf("queue %d gave %+v, %v; want message %d", i, d, err, id)
				}
			}
		}
		if reads.Load() > queues*messages/10 {
			t.Errorf("%d messages took %d reads", queues*messages, reads.Load())
		}
	})
}

func TestALargeMessageIsReadOnceForAllItsQueues(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		r := openRig(t, testOptions(disk, tiny))
		defer r.close()
		for _, name := range []string{"a", "b"} {
			r.declare(name, true)
			must(t, r.Bind(catalog.Binding{Source: everywhere, Destination: name}))
		}
		r.fill(everywhere, "", 0, 1, 1<<20)
		rest()
		copies := map[*byte]bool{}
		for _, name := range []string{"a", "b"} {
			_, err := r.Get(name, false, func(d *shard.Delivery, _ int) { copies[&d.Body[0]] = true })
			must(t, err)
		}
		if len(copies) != 1 {
			t.Errorf("there are %d copies", len(copies))
		}
	})
}
