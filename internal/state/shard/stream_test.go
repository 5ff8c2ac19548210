package shard

import (
	"testing"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func streamSettings(maxBytes int64) backlog.Settings {
	settings := plainSettings()
	settings.Stream = &backlog.Retention{MaxAge: backlog.Unlimited, MaxBytes: maxBytes, SegmentBytes: 1 << 20}
	return settings
}

// A recorder is a sink that takes everything, and remembers the offsets.
type recorder struct{ offsets []uint64 }

func (*recorder) Started(*Consumer) {}
func (*recorder) Ready() bool       { return true }
func (*recorder) Cancelled()        {}
func (*recorder) Flush()            {}

func (r *recorder) Deliver(d *Delivery) bool {
	r.offsets = append(r.offsets, d.Offset)
	return true
}

func TestAStreamGivesNoOffsetBeforeItsCommit(t *testing.T) {
	s := startFrom(t, crashfs.New(), nil, streamSettings(backlog.Unlimited))
	var got recorder
	if _, err := s.Consume(queueID, Subscription{}, &got); err != nil {
		t.Fatal(err)
	}
	if !publish(s, "a", nil) || len(got.offsets) > 0 {
		t.Error("a message could be confirmed or delivered before it was on disk")
	}
	commit(t, s)
	if len(got.offsets) != 1 {
		t.Errorf("the commit delivered %v", got.offsets)
	}
}

// Publishers' clocks are read before their batches meet, so times in a stream need not rise.
func TestATimeIsFoundAmongTimesOutOfOrder(t *testing.T) {
	s := startFrom(t, crashfs.New(), nil, streamSettings(backlog.Unlimited))
	times := []int64{10, 50, 20, 20, 20, 20, 30, 20, 20, 60, 40}
	var b Batch
	for _, time := range times {
		m := message.Message{Time: time, Properties: []byte{0, 0}, Body: make([]byte, 20)} // two to a block
		b.Enqueue(&m, []Target{{Key: backlog.Key{Queue: queueID}, Persistent: true}}, Check{})
	}
	s.Submit(&b, func(error) {})
	commit(t, s)
	for since, first := range map[int64]int{10: 0, 11: 1, 30: 1, 50: 1, 51: 9, 61: len(times)} {
		var got recorder
		if _, err := s.Consume(queueID, Subscription{Cursor: &Cursor{Start: AtTime, Time: since}}, &got); err != nil {
			t.Fatal(err)
		}
		if len(got.offsets) != len(times)-first {
			t.Errorf("since %d came %v, want all from %d on", since, got.offsets, first)
		}
	}
}

// A replay may cut extents elsewhere than the run that logged the trim.
func TestATrimWithinAnExtentIsExactAndLeavesTheBytesRight(t *testing.T) {
	disk, settings := crashfs.New(), streamSettings(backlog.Unlimited)
	s := startFrom(t, disk, nil, settings)
	for range 3 {
		publish(s, "a", nil)
	}
	s.propose(record.AppendNumbers(nil, kindTrim, queueID, 0, 2))
	commit(t, s)
	restored := startFrom(t, disk, checkpoint(t, s), settings)
	for _, s := range []*Shard{s, restored} {
		expectCounts(t, s, Counts{Ready: 1, Bytes: message.MinOverhead + int64(len("\x00\x00"+"a"))})
	}
}

func TestALimitOfNoBytesKeepsTheNewestMessage(t *testing.T) {
	s := startFrom(t, crashfs.New(), nil, streamSettings(0))
	for range 3 {
		publish(s, "a", nil)
	}
	commit(t, s)
	commit(t, s) // the trim
	if state, _ := s.Inspect(queueID); state.FirstOffset != 2 || state.NextOffset != 3 {
		t.Errorf("got %+v", state)
	}
}
