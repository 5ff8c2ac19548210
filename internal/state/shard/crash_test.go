package shard

import (
	"testing"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// These tests commit by hand, to stop at moments that the broker's random power cuts seldom meet.

const queueID = 1

func plainSettings() backlog.Settings {
	const none = backlog.Unlimited
	return backlog.Settings{MessageTTL: none, Expires: none, MaxLength: none, MaxBytes: none, DeliveryLimit: none, ConsumerTimeout: none}
}

func startFrom(t *testing.T, disk vfs.FS, image []byte, settings backlog.Settings) *Shard {
	s := newDurable(t, disk)
	t.Cleanup(s.Close)
	if err := s.Restore(raftgroup.EntryID{}, image); err != nil {
		t.Fatal(err)
	}
	s.Start(map[uint64]Definition{queueID: {Settings: settings}})
	commit(t, s)
	return s
}

func commit(t *testing.T, s *Shard) {
	for _, p := range s.Proposals(nil) {
		entry := raftgroup.Entry{EntryID: raftgroup.EntryID{Index: s.applied.Index + 1}, Data: p.Data, Context: p.Context}
		if err := s.Apply(entry); err != nil {
			t.Fatal(err)
		}
	}
}

func publish(s *Shard, body string, id *DedupID) (waiting bool) {
	var b Batch
	target := Target{Key: backlog.Key{Queue: queueID}, Persistent: true, GuardFlags: GuardFlags{Guarded: id != nil}}
	b.Enqueue(&message.Message{Properties: []byte{0, 0}, Body: []byte(body)}, []Target{target}, Check{ID: id})
	waiting, _ = s.Submit(&b, func(error) {})
	return waiting
}

func expectCounts(t *testing.T, s *Shard, want Counts) {
	t.Helper()
	if got, err := s.Counts(queueID); err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestAnIDOutlivesACrashOnlyWithItsMessage(t *testing.T) {
	disk, settings := crashfs.New(), plainSettings()
	settings.Deduplication = &backlog.Deduplication{TTL: 1 << 40, Size: 10}
	s := startFrom(t, disk, nil, settings)
	publish(s, "kept", &DedupID{1})
	commit(t, s)
	publish(s, "lost in the crash", &DedupID{2})
	if !publish(s, "its duplicate", &DedupID{2}) {
		t.Error("a duplicate could be confirmed before its original was on disk")
	}

	s = startFrom(t, disk, checkpoint(t, s), settings)
	publish(s, "duplicate", &DedupID{1})
	publish(s, "retry", &DedupID{2})
	commit(t, s)
	expectCounts(t, s, Counts{Ready: 2, Bytes: int64(len("kept" + "retry"))})
}

func TestARejectionOutlivesACrashThatComesBeforeItsMove(t *testing.T) {
	disk, settings := crashfs.New(), plainSettings()
	settings.DeadLetter, settings.DeliveryLimit = &backlog.DeadLetter{}, 5
	s := startFrom(t, disk, nil, settings)
	for _, body := range []string{"unacked", "rejected", "returned", "untouched"} {
		publish(s, body, nil)
	}
	commit(t, s)
	s.queues[queueID].lanes[0].deliveryMark = 10 // spares Get a wait for its mark
	var receipts []Receipt
	for range 3 {
		if _, err := s.Get(queueID, false, func(d *Delivery, _ int) { receipts = append(receipts, d.Receipt) }); err != nil {
			t.Fatal(err)
		}
	}
	var b Batch
	b.Settle(receipts[1], Rejected)
	b.Settle(receipts[2], Returned)
	s.Submit(&b, nil)
	commit(t, s)

	s = startFrom(t, disk, checkpoint(t, s), settings)
	expectCounts(t, s, Counts{Ready: 3, Bytes: int64(len("unacked" + "returned" + "untouched"))})
	var batch MoveBatch
	if err := s.TakeMoves(&batch, MoveLimits{Stages: Stages, Largest: 1 << 30}); err != nil || len(batch.Moves) != 1 ||
		batch.Moves[0].DeathReason != message.Rejected || string(batch.Moves[0].Message.Message().Body) != "rejected" {
		t.Errorf("took %+v, %v", batch.Moves, err)
	}
	s.queues[queueID].lanes[0].deliveryMark = 10
	for _, earlier := range []int{0, 1, 0} {
		if _, err := s.Get(queueID, false, func(d *Delivery, _ int) {
			if d.Earlier != earlier {
				t.Errorf("%s has a delivery count of %d, want %d", d.Body, d.Earlier, earlier)
			}
		}); err != nil {
			t.Fatal(err)
		}
	}
}

// A replica without a leader applies nothing after its start, and may still have to save its state.
func TestARestoredShardKnowsItsPlaceInTheLog(t *testing.T) {
	s, at := newDurable(t, crashfs.New()), raftgroup.EntryID{Index: 70, Term: 3}
	defer s.Close()
	var saved raftgroup.EntryID
	err := s.Restore(at, nil)
	s.Quiesce()
	if err == nil {
		err = s.Checkpoint(func(applied raftgroup.EntryID, _ []byte) error {
			saved = applied
			return nil
		})
	}
	if err != nil || saved != at {
		t.Errorf("it saved its state as of %+v, want %+v: %v", saved, at, err)
	}
}
