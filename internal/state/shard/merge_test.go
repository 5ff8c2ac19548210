package shard

import (
	"slices"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// partOf returns the state of a replica that has applied some records. Only one part of a merge may have messages.
func partOf(t *testing.T, disk vfs.FS, number uint32, records ...[]byte) Part {
	s, err := New(Options{FS: disk, Dir: "/shard", Log: idleLog{}, Directory: new(Directory), Budget: NewBudget(1 << 20), BlockSize: 64})
	if err == nil {
		err = s.Apply(raftgroup.Entry{EntryID: raftgroup.EntryID{Index: 1}, Data: slices.Concat(records...)})
	}
	if err != nil {
		t.Fatal(err)
	}
	return Part{Number: number, State: checkpoint(t, s)}
}

// The queue has left shard 1, but its two messages have not reached shard 3. An outbox that is read earlier has a third for it.
func TestAMergeCompletesACopyBeforeItAddsToTheQueue(t *testing.T) {
	disk, key, m := crashfs.New(), backlog.Key{Queue: 5}, &message.Message{Properties: []byte{0, 0}, Body: []byte("m")}
	inOutbox := func(to uint32, records ...[]byte) []byte {
		return appendEnqueue(nil, &message.Message{Body: forcedBatch(slices.Concat(records...))}, []Target{{Key: outboxFor(to), Persistent: true}}, nil)
	}
	imported := appendCopy(nil, kindImport, key, m.Append(nil))
	const lane, copied, mark, bytes, runs, gap, count = 0, 2, 0, 2, 1, 0, 2
	arriving := partOf(t, disk, 3, appendRelocation(nil, kindRelocateIn, 5, relocationState{number: 1, arriving: true}))
	left := partOf(t, disk, 1,
		record.AppendNumbers(nil, kindCreate, 5),
		inOutbox(2, appendEnqueue(nil, m, []Target{{Key: key, Persistent: true}}, nil)),
		inOutbox(3, record.AppendNumbers(nil, kindImportAt, 5, lane, 0), imported, imported),
		inOutbox(3, record.AppendNumbers(nil, kindLaneStates, 5, lane, copied, mark, bytes, runs, gap, count)),
		appendRelocation(nil, kindRelocateOut, 5, relocationState{number: 1, to: 3, stage: relocated}))

	_, messages, err := Merge(disk, "/shard", []Part{left, arriving}, map[uint64]Definition{5: {}})
	if err != nil || messages[5] != 3 {
		t.Errorf("the queue has %d messages, want 3: %v", messages[5], err)
	}
}
