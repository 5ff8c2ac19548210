package broker_test

import (
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// declareStream declares the one that these tests use, which is named s.
func (r *rig) declareStream(pairs ...any) {
	r.t.Helper()
	r.declareWith("s", streamArgs(pairs...))
}

// impose replaces the policy of every stream.
func (r *rig) impose(pairs ...any) {
	r.t.Helper()
	policy := catalog.Policy{Vhost: broker.DefaultVhost, Name: "p", Pattern: ".*", ApplyTo: "streams", Definition: args(pairs...)}
	must(r.t, r.broker.Catalog().Define(catalog.Definitions{Policies: []catalog.Policy{policy}}))
}

// expectStream wants a cursor to give the offsets from first up to next, each with its own id.
func (r *rig) expectStream(cursor shard.Cursor, first, next uint64) {
	r.t.Helper()
	got, err := r.read("s", cursor, math.MaxInt)
	must(r.t, err)
	expectOffsets(r.t, got, first, next)
}

func expectOffsets(t *testing.T, got []delivery, first, next uint64) {
	t.Helper()
	for i, d := range got {
		if d.offset != first+uint64(i) || d.id != d.offset || !d.intact {
			t.Fatalf("got %+v, want offset %d", d, first+uint64(i))
		}
	}
	if uint64(len(got)) != next-first {
		t.Fatalf("got %d messages, want those from %d up to %d", len(got), first, next)
	}
}

var oldest = shard.Cursor{Start: shard.AtOffset}

func countPackReads(disk *crashfs.FS) *atomic.Int64 {
	var reads atomic.Int64
	disk.SetHook(func(op crashfs.Op) error {
		if op.Kind == crashfs.Read && strings.HasSuffix(op.Path, ".pack") {
			reads.Add(1)
		}
		return nil
	})
	return &reads
}

func TestAgeEmptiesAnIdleStreamAndItsDiskButKeepsItsOffsets(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		const messages, size = 1000, 200
		r := openRig(t, testOptions(disk, tiny))
		r.declareStream("x-max-age", "10s")
		r.fill("", "s", 0, messages, size)
		r.close()

		r = openRig(t, testOptions(disk, tiny))
		time.Sleep(9 * time.Second)
		r.expectStream(oldest, 0, messages)
		time.Sleep(2 * time.Second)
		if packs, _ := filesIn(t, disk, shardDir, ".pack"); len(packs) > 0 {
			t.Errorf("an empty stream has left %v", packs)
		}
		r.close()

		r = openRig(t, testOptions(disk, tiny))
		defer r.close()
		if state, _ := r.state("s"); state.Counts != (shard.Counts{}) || state.FirstOffset != messages || state.NextOffset != messages {
			t.Errorf("the empty stream is %+v", state)
		}
		r.fill("", "s", messages, 1, size)
		r.expectStream(oldest, messages, messages+1)
	})
}

func TestATrickleKeepsToItsAge(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		sizes := tiny
		sizes.Block, sizes.Checkpoint, sizes.Tick = 64<<10, 256, time.Second // so that small extents are merged
		r := openRig(t, testOptions(disk, sizes))
		defer r.close()
		const age = 600
		r.declareStream("x-max-age", fmt.Sprint(age, "s"))
		for id := range uint64(3 * age) {
			r.fill("", "s", id, 1, 200)
			time.Sleep(time.Second)
			if state, _ := r.state("s"); state.Ready < min(int(id), age) || state.Ready > age+age/16 {
				t.Fatalf("after %d s the stream has %d messages", id, state.Ready)
			}
		}
	})
}

func TestASizeLimitBoundsTheDiskBesideAQueueThatKeepsItsOwn(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		const limit, size, rounds, each = 50_000, 200, 100, 50
		r := openRig(t, testOptions(disk, tiny))
		defer r.close()
		r.declareStream("x-max-length-bytes", limit)
		r.declare("q", true)
		for round := range uint64(rounds) {
			r.fill("", "s", round*each, each, size)
			r.fill("", "q", round, 1, size) // which would pin every pack
		}
		rest()
		state, _ := r.state("s")
		if state.Bytes < limit || state.Bytes > limit+limit/16 {
			t.Errorf("the stream has %d bytes", state.Bytes)
		}
		if _, packed := filesIn(t, disk, shardDir, ".pack"); packed > 2*(limit+rounds*size) {
			t.Errorf("the packs take %d bytes", packed)
		}
		r.expectStream(oldest, state.FirstOffset, rounds*each)
		r.drain("q", 0, rounds)
	})
}

func TestAPolicyTrimsALiveStreamAndAConsumerBehindItGoesOn(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		const messages, size, limit, segment = 1000, 100, 10_000, 500
		r := openRig(t, testOptions(disk, tiny))
		defer r.close()
		r.declareStream("x-stream-max-segment-size-bytes", segment)
		r.fill("", "s", 0, messages, size)
		slow := &inbox{room: math.MaxInt}
		_, err := r.Consume("s", shard.Subscription{Cursor: &oldest, Prefetch: 1}, slow)
		must(t, err)

		r.impose("max-length-bytes", limit)
		rest()
		state, _ := r.state("s")
		if state.Bytes < limit || state.Bytes >= limit+segment {
			t.Errorf("the stream has %d bytes", state.Bytes)
		}
		r.Settle(&r.batch, slow.got[0].receipt, shard.Acked)
		must(t, r.flush())
		synctest.Wait()
		expectOffsets(t, slow.got[1:], state.FirstOffset, state.FirstOffset+1)

		r.impose("max-age", "1s")
		time.Sleep(time.Second)
		r.expectStream(oldest, messages, messages)

		r.impose("stream-max-segment-size-bytes", segment) // and no limit
		r.fill("", "s", messages, messages, size)
		time.Sleep(2 * time.Second)
		r.expectStream(oldest, messages, 2*messages)
	})
}

func TestAnOffsetOrATimeIsFoundWithOneRead(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		const messages, step = 2000, 3
		r := openRig(t, testOptions(disk, tiny))
		r.declareStream()
		began := time.Now().UnixMilli()
		for id := range uint64(messages) {
			r.fill("", "s", id, 1, 50)
			time.Sleep(step * time.Millisecond)
		}
		r.close()
		r = openRig(t, testOptions(disk, tiny))
		defer r.close()
		_, err := r.read("s", oldest, 1)
		must(t, err)
		for want := uint64(1); want < messages; want += 97 {
			for _, cursor := range []shard.Cursor{{Start: shard.AtTime, Time: began + int64(want)*step - 1}, {Start: shard.AtOffset, Offset: want}} {
				reads := countPackReads(disk)
				got, err := r.read("s", cursor, 1)
				must(t, err)
				expectOffsets(t, got, want, want+1)
				if reads.Load() > 2 { // a pack's header may be read too
					t.Errorf("%+v took %d reads", cursor, reads.Load())
				}
			}
		}
	})
}

// The manifest lists every extent, so its size shows how many are in memory.
func TestTinySegmentsDoNotCostAnExtentPerMessage(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		const messages, extentRecord = 100_000, 24
		r := openRig(t, testOptions(disk, broker.Sizes{Segment: 1 << 20, Reserve: tiny.Reserve}))
		r.declareStream("x-stream-max-segment-size-bytes", 1)
		r.fill("", "s", 0, messages, 8)
		r.close()
		if _, size := filesIn(t, disk, shardDir, manifest); size > messages*extentRecord/10 {
			t.Errorf("the manifest of %d messages takes %d bytes", messages, size)
		}
	})
}

func TestAFilterCrossesALongStretchWithNoMatch(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		sizes := tiny
		sizes.Block, sizes.Flush, sizes.Checkpoint = 1<<20, 100<<10, math.MaxInt64
		r := openRig(t, testOptions(disk, sizes))
		defer r.close()
		const messages = 10_000
		r.declareStream()
		r.fill("", "s", 0, messages, 8)
		r.put("s", messages, args("x-stream-filter-value", "wanted"), "")
		r.expectStream(shard.Cursor{Start: shard.AtOffset, Filter: map[string]bool{"wanted": true}}, messages, messages+1)
	})
}

func TestAReaderThatWaitsForTheDiskHoldsUpNobody(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		r := openRig(t, testOptions(disk, tiny))
		defer r.close()
		r.declareStream()
		r.fill("", "s", 0, 500, 100)
		rest()
		var failures atomic.Int64
		reading := make(chan struct{})
		disk.SetHook(func(op crashfs.Op) error {
			if op.Kind == crashfs.Read && onStack("shard.(*Shard).runLoads") && failures.Add(1) == 1 {
				<-reading
				return syscall.EMFILE
			}
			return nil
		})
		replaying, live := &inbox{room: math.MaxInt}, &inbox{room: math.MaxInt}
		for in, cursor := range map[*inbox]*shard.Cursor{replaying: &oldest, live: nil} {
			_, err := r.Consume("s", shard.Subscription{Cursor: cursor}, in)
			must(t, err)
		}
		r.fill("", "s", 500, 5, 100)
		synctest.Wait()
		early, fresh := replaying.got, live.got
		close(reading)
		expectOffsets(t, early, 0, 0)
		expectOffsets(t, fresh, 500, 505)
		rest()
		synctest.Wait()
		expectOffsets(t, replaying.got, 0, 505)
	})
}

func TestBlocksThatAStreamIsDoneWithLeaveTheCacheFirst(t *testing.T) {
	onDisk(t, func(t *testing.T, disk *crashfs.FS) {
		sizes := tiny
		// The shard's half of the cache holds a few blocks, even recycled ones that bring long indexes.
		sizes.Block, sizes.Flush, sizes.Cache, sizes.Tick = 16<<10, 8<<20, 512<<10, time.Hour
		r := openRig(t, testOptions(disk, sizes))
		r.declareStream()
		r.declare("q", true)
		r.fill("", "q", 0, 50, 200)
		r.fill("", "s", 0, 3000, 200)
		r.close()
		r = openRig(t, testOptions(disk, sizes))
		defer r.close()
		r.expectStream(oldest, 0, 3000) // fills the cache
		r.drain("q", 0, 1)
		r.expectStream(oldest, 0, 3000)
		reads := countPackReads(disk)
		r.drain("q", 1, 49)
		if reads.Load() > 0 {
			t.Errorf("a replay cost the queue beside it %d reads", reads.Load())
		}
	})
}
