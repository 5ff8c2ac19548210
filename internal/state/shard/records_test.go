package shard

import (
	"bytes"
	"encoding/hex"
	"log/slog"
	"reflect"
	"strings"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

type idleLog struct{}

func (idleLog) Wake()     {}
func (idleLog) WakeSoon() {}

func newDurable(t testing.TB, disk vfs.FS) *Shard {
	s, err := New(Options{
		FS: disk, Dir: "/shard", Log: idleLog{}, Budget: NewBudget(1 << 20), BlockSize: 64, CacheSize: 256,
		Logger: slog.New(slog.DiscardHandler), Fail: func(err error) { t.Error(err) },
	})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func sampleLog() (log []byte) {
	m := &message.Message{Time: 1, Key: []byte("k"), Properties: []byte{0, 0}, Body: []byte("m")}
	plain, urgent, stream := backlog.Key{Queue: 5}, backlog.Key{Queue: 6, Lane: 4}, backlog.Key{Queue: 7}
	log = record.AppendNumbers(log, kindCreate, 5)
	log = record.AppendNumbers(log, kindCreate, 6)
	log = appendEnqueue(log, m, []Target{{Key: plain, Persistent: true}, {Key: urgent}}, nil)
	log = record.AppendNumbers(log, kindAdvance, 5, 0, 300)
	m.Extras = &message.Extras{HasTTL: true, TTL: 9, Due: 10, Returns: 2, DeathReason: message.Expired, Died: true, BCC: []byte("V")}
	log = appendEnqueue(log, m, []Target{{Key: plain, Persistent: true}}, nil)
	log = appendRemove(log, plain, []backlog.Range{{From: 0, To: 1}}, 1)
	log = record.AppendNumbers(log, kindMark, 5, 0, 400)
	log = backlog.AppendNote(log, kindNote, plain, backlog.Note{Position: 300, Returns: 3, DeathReason: 1, Size: 1})
	log = appendDedup(log, 5, dedupEntry{id: DedupID{0: 0xaa, 15: 0xbb}, time: 7})
	log = record.AppendNumbers(log, kindCreate, 7)
	log = backlog.AppendExtentLimits(log, kindExtentLimits, stream, backlog.ExtentLimits{SizeBits: 20, TimeBits: 62})
	m.Extras = nil
	for range 2 {
		log = appendEnqueue(log, m, []Target{{Key: stream, Persistent: true}}, nil)
	}
	log = record.AppendNumbers(log, kindTrim, 7, 0, 1)
	return record.AppendNumbers(log, kindDrop, 6)
}

// kafkaLog goes on from sampleLog with a transaction that has been aborted, one that is open, and a compaction.
func kafkaLog() []byte {
	ref := TransactionRef{Producer{ID: 9, Epoch: 1}, 2}
	log := appendEnlistment(sampleLog(), 7, &enlistment{TransactionRef: ref, records: backlog.Range{From: 1, To: 2}})
	log = appendEnd(log, Step{Stream: 7, TransactionRef: ref}, 3)
	ref.Number++
	log = appendEnlistment(log, 7, &enlistment{TransactionRef: ref, offsets: map[string]CommittedOffset{"g": {Stream: 7, Group: "g", Offset: 4}}})
	log = appendTransaction(log, Transaction{Name: TransactionName{"/", "t"}, TransactionRef: ref, User: "u", Stage: Ongoing, Timeout: 5, Read: []uint64{7}})
	return record.AppendNumbers(record.AppendNumbers(log, kindFirstOffset, 7, 1), kindClean, 7, 3, 0, 0, 6, 8)
}

func TestKafkasRecordsOnDiskDoNotChange(t *testing.T) {
	s := newDurable(t, crashfs.New())
	if err := s.Apply(raftgroup.Entry{Data: kafkaLog()}); err != nil {
		t.Fatal(err)
	}
	const (
		open   = "2506000000" + "070901030000" + "270e000000" + "070903" + "1106000000" + "070500016700"
		logged = "2506000000" + "070901020102" + "2606000000" + "070901020003" + open +
			"2912000000" + "012f" + "0174" + "0175" + "090103" + "0000" + "01" + "050000" + "00" + "0107" +
			"22020000000701" + "2306000000" + "070300000608"
		saved = "22020000000701" + open + "2806000000" + "0701" + "09010203" + "240c000000" + "07" + "030000" + "000000" + "000800" + "0306"
	)
	if got := hex.EncodeToString(kafkaLog()[len(sampleLog()):]); got != logged {
		t.Errorf("the log has\n%s, want\n%s", got, logged)
	}
	if got := hex.EncodeToString(s.queues[7].appendOwnState(nil)); got != saved {
		t.Errorf("a manifest has\n%s, want\n%s", got, saved)
	}
}

func checkpoint(t testing.TB, s *Shard) (image []byte) {
	if err := s.Checkpoint(func(_ raftgroup.EntryID, state []byte) error { image = state; return nil }); err != nil {
		t.Fatal(err)
	}
	return image
}

func TestTheRecordsOnDiskDoNotChange(t *testing.T) {
	const time, parts = "010000000000", "00" + "016b" + "020000" + "6d"
	const (
		positional = "0319000000" + "01" + "50" + "01" + "03" + time + "07" + "01090a02020156" + parts
		tagged     = "031d000000" + "01" + "50" + "01" + "a3" + time + "0b" + "1809" + "200a" + "2802" + "3002" + "120156" + parts
	)
	want, _ := hex.DecodeString("010100000005" + "010100000006" +
		"0313000000" + "02" + "50" + "6304" + "01" + "00" + time + parts +
		"0504000000" + "0500ac02" +
		tagged +
		"0405000000" + "0500010001" +
		"0604000000" + "05009003" +
		"0707000000" + "0500ac02030101" +
		"1012000000" + "0507" + "aa0000000000000000000000000000bb" +
		"010100000007" + "0804000000" + "0700143e" +
		strings.Repeat("0311000000"+"01"+"70"+"01"+"00"+time+parts, 2) +
		"0903000000" + "070001" +
		"020100000006")
	if got := sampleLog(); !bytes.Equal(got, want) {
		t.Errorf("got  %x\nwant %x", got, want)
	}
	// The same message, with its extras as earlier releases stored them.
	extrasOf := func(enqueue string) message.Extras {
		raw, _ := hex.DecodeString(enqueue)
		return (&Batch{records: raw}).message(&guard{}).Extras()
	}
	if old, want := extrasOf(positional), extrasOf(tagged); !reflect.DeepEqual(old, want) || old.TTL != 9 {
		t.Errorf("positional extras read as %+v, want %+v", old, want)
	}
}

// Whatever Apply accepts must make a state that can be saved and restored.
func FuzzApply(f *testing.F) {
	f.Add(sampleLog())
	f.Add(kafkaLog())
	f.Fuzz(func(t *testing.T, batch []byte) {
		disk := crashfs.New()
		s := newDurable(t, disk)
		if s.Apply(raftgroup.Entry{EntryID: raftgroup.EntryID{Index: 2}, Data: batch}) != nil {
			return
		}
		image := checkpoint(t, s)
		if restored := newDurable(t, disk); restored.Restore(raftgroup.EntryID{}, image) != nil || len(restored.queues) != len(s.queues) {
			t.Fatalf("%d queues were saved as %x, and %d restored", len(s.queues), image, len(restored.queues))
		}
	})
}

// Whatever Restore accepts must be a state that can be started and dropped.
func FuzzRestore(f *testing.F) {
	disk := crashfs.New()
	s := newDurable(f, disk)
	if err := s.Apply(raftgroup.Entry{EntryID: raftgroup.EntryID{Index: 2}, Data: kafkaLog()}); err != nil {
		f.Fatal(err)
	}
	f.Add(checkpoint(f, s))
	f.Fuzz(func(t *testing.T, image []byte) {
		s := newDurable(t, disk)
		defer s.Close()
		if s.Restore(raftgroup.EntryID{}, image) != nil {
			return
		}
		s.Start(nil)
		s.Tick() // which proposes the drop of an empty queue
		for _, p := range s.Proposals(nil) {
			if err := s.Apply(raftgroup.Entry{Data: p.Data, Context: p.Context}); err != nil {
				t.Fatal(err)
			}
		}
		if len(s.queues) > 0 {
			t.Fatalf("%d queues are left", len(s.queues))
		}
	})
}
