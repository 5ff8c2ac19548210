package shard

import (
	"maps"
	"testing"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func TestARestorePutsBackWhatWasOnItsWayToADeletedQueue(t *testing.T) {
	const source, target, other = 5, 6, 7
	for name, c := range map[string]struct {
		declined bool // by the target's shard, before the backup
		left     []uint64
		want     map[uint64]int
	}{
		"the target lasts": {false, []uint64{source, target}, map[uint64]int{source: 0, target: 1}},
		"it is deleted":    {false, []uint64{source}, map[uint64]int{source: 1}},
		"it has declined":  {true, []uint64{source, target}, map[uint64]int{source: 1, target: 0}},
		"another is left":  {false, []uint64{source, other}, map[uint64]int{source: 0, other: 0}},
	} {
		var from, to Batch
		declinable := Target{Key: backlog.Key{Queue: target}, Persistent: true, GuardFlags: GuardFlags{Guarded: true, NeverEvicts: true, Declinable: true}}
		head := message.Message{Properties: []byte{0, 0}}
		to.Enqueue(&message.Message{Properties: head.Properties, Body: []byte("m")}, []Target{declinable}, Check{Token: 9})
		from.AddFallback(2, &Fallback{Token: 9, To: backlog.Key{Queue: source, Lane: 1}, Head: head.Append(nil), Others: []uint64{other}})
		from.Forward(2, to.Encode(0))

		disk := crashfs.New()
		sender := newDurable(t, disk)
		if err := sender.apply(append(record.AppendNumbers(nil, kindCreate, source), from.records...), false); err != nil {
			t.Fatal(err)
		}
		image := sender.capture()
		if err := sender.run(image.Flush); err != nil {
			t.Fatal(err)
		}
		parts := []Part{{Number: 1, State: image.Bytes()}, {Number: 2}}
		if c.declined {
			parts[1].State = appendSource(nil, BatchSeq{Source: SourceOf(1, 0), Number: 1}, 1, []uint64{Full.Mark(9)})
		}
		wanted := map[uint64]Definition{}
		for _, id := range c.left {
			wanted[id] = Definition{}
		}
		if _, got, err := Merge(disk, "/shard", parts, wanted); err != nil || !maps.Equal(got, c.want) {
			t.Errorf("if %s, the queues have %v, %v", name, got, err)
		}
	}
}
