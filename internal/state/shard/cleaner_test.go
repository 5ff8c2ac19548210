package shard

import (
	"fmt"
	"log/slog"
	"testing"

	"github.com/usagi-mq/usagi/internal/base/clock"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func streamShard(t *testing.T, flushAt int64) *Shard {
	const block = 4096
	s, err := New(Options{FS: crashfs.New(), Dir: "/shard", Log: idleLog{}, Budget: NewBudget(flushAt), BlockSize: block, CacheSize: 4 * block,
		Logger: slog.New(slog.DiscardHandler), Fail: func(err error) { t.Error(err) }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	_ = s.Restore(raftgroup.EntryID{}, nil)
	s.Start(map[uint64]Definition{queueID: {Settings: streamSettings(backlog.Unlimited)}})
	commit(t, s)
	return s
}

func putKey(t *testing.T, s *Shard, key string, size int) {
	var b Batch
	m := message.Message{Time: 5, Key: []byte(key), Properties: []byte{0, 0}}
	m.Body = make([]byte, max(size-m.Size(), 1))
	b.Enqueue(&m, []Target{{Key: backlog.Key{Queue: queueID}, Persistent: true}}, Check{})
	s.Submit(&b, func(error) {})
	commit(t, s)
}

func cleanAll(t *testing.T, s *Shard) {
	b, _ := s.Bounds(queueID)
	s.propose(record.AppendNumbers(nil, kindClean, queueID, b.Next, 0, 0, 5, 1000))
	commit(t, s)
}

func flush(t *testing.T, s *Shard) {
	if err := s.Flush(); err != nil {
		t.Fatal(err)
	}
}

func compact(t *testing.T, s *Shard, room int64) bool {
	worked, err := s.Compact(room)
	if err != nil {
		t.Fatal(err)
	}
	return worked
}

func drain(t *testing.T, s *Shard) {
	for worked := true; worked; {
		worked = compact(t, s, 1<<40)
	}
}

func keysOf(t *testing.T, s *Shard) map[string]uint64 {
	got := map[string]uint64{}
	if _, err := s.Read(queueID, 0, func(offset uint64, m message.Stored) bool {
		if !kafkabatch.IsBlank(m) {
			got[string(m.Message().Key)] = offset
		}
		return true
	}); err != nil {
		t.Fatal(err)
	}
	return got
}

func TestExtentsMayBeMergedBetweenTheStepsOfACleaning(t *testing.T) {
	s := streamShard(t, 1<<20)
	for i := range 32 {
		putKey(t, s, fmt.Sprint("big", i), 4090)
	}
	for _, key := range []string{"precious", "hot", "hot", "hot", "hot", "hot", "hot"} {
		putKey(t, s, key, 250)
		flush(t, s)
	}
	cleanAll(t, s)
	for p := s.cleaner.pass; p == nil || p.phase != rewriting || p.next == 0; p = s.cleaner.pass {
		compact(t, s, 1<<40)
	}
	putKey(t, s, "other", 250)
	flush(t, s)
	drain(t, s)
	if _, has := keysOf(t, s)["precious"]; !has {
		t.Error("the only record of a key has gone")
	}
}

func TestOneCrowdedKeyDoesNotKeepACleaningFromEnding(t *testing.T) {
	s := streamShard(t, 1<<14)
	for range 400 {
		putKey(t, s, "hot", 60)
	}
	flush(t, s)
	cleanAll(t, s)
	for range 100 {
		compact(t, s, 8000)
	}
	for steps := 0; compact(t, s, 1<<40); steps++ {
		if steps == 1000 {
			t.Fatalf("it has not ended, and is at the share %+v", s.cleaner.pass.share)
		}
	}
	if left := keysOf(t, s); s.queues[queueID].streamLane().Bytes > 500 || left["hot"] != 399 {
		t.Errorf("%v is left, in %d bytes", left, s.queues[queueID].streamLane().Bytes)
	}
}

func TestATombstoneLivesFromWhenItsValuesHaveGone(t *testing.T) {
	s := streamShard(t, 1<<20)
	putKey(t, s, "key", 60)
	cleanAll(t, s) // which is logged as of 1970
	drain(t, s)
	c := s.queues[queueID].cleaning
	c.firstTombstone = 1
	if life := (&backlog.Cleaning{TombstoneLife: 60_000}); c.expiredBelow(life, clock.Now()) != 0 || c.expiredBelow(life, clock.Now()+60_000) != 1 {
		t.Errorf("the cleanings are %+v", c.past)
	}
}

func TestPendingOffsetsCountAgainstTheLimit(t *testing.T) {
	s := streamShard(t, 1<<20)
	q := s.queues[queueID]
	open := s.enlist(q, TransactionRef{Producer{7, 0}, 1})
	open.offsets = map[string]CommittedOffset{}
	for n := 0; q.hasRoomForPending(fmt.Sprint(n)) && n <= MaxCommittedOffsets; n++ {
		open.offsets[fmt.Sprint(n)] = CommittedOffset{}
	}
	if len(open.offsets) != MaxCommittedOffsets {
		t.Errorf("%d offsets are pending", len(open.offsets))
	}
}

func TestAbortedRecordsStayHiddenWhenAManifestIsLost(t *testing.T) {
	s := streamShard(t, 1<<20)
	q := s.queues[queueID]
	m := kafkabatch.Marker(7, 0, true, 5)
	kafkabatch.Of(m)[22] &^= 0x20 // now an ordinary batch of a transaction
	s.lock()
	open := s.enlist(q, TransactionRef{Producer{7, 0}, 1})
	q.appendInTransaction(open, m, nil)
	s.end(q, open, false, 5)
	s.unlock()
	flush(t, s)
	visible := func(s *Shard) (n int) {
		_, _ = s.ReadCommitted(queueID, 0, func(_ uint64, m message.Stored) bool {
			if !kafkabatch.IsBlank(m) {
				n++
			}
			return true
		})
		return n
	}
	o, _ := OpenOffline(s.options.FS, "/shard", nil)
	defer o.Close()
	if err := o.Rebuild(map[uint64]Definition{queueID: *q.Definition}, func(err error) error { return err }); err != nil {
		t.Fatal(err)
	}
	o.shard.queues[queueID].serving = true
	if a, b := visible(s), visible(o.shard); a != 0 || b != 0 {
		t.Errorf("committed batches: %d before, %d after a rebuild", a, b)
	}
}
