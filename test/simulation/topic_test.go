package simulation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/protocol/session"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

const recordsInBatch = 3

// topicTraffic is an idempotent producer, alone on its partition, and a group that follows it. So a
// record's offset must be its sequence number, however often it was sent.
type topicTraffic struct {
	acknowledged uint32 // records
	committed    int64  // the group's offset, as last acknowledged
}

// produce goes on for as long as its node leads the partition.
func (tr *traffic) produce(c *client) error {
	producer, err := asOwner(c.broker)
	if err != nil {
		return err
	}
	publisher := session.NewPublisher(c.broker, producer)
	for state := &tr.topic; tr.continueAfterPause(c, 400*time.Millisecond); {
		if err := c.broker.AwaitCatalogBriefly(); err != nil {
			return err
		}
		records := recordsFrom(state.acknowledged)
		admitted, err := publisher.AdmitRecords(len(records), broker.Refuse, c.broker.Done())
		if err != nil {
			continue
		}
		t, _ := c.broker.Catalog().Topic(broker.DefaultVhost, "topic")
		partition := t.Partitions[0]
		if c.broker.Serving(partition) == nil {
			admitted.Close()
			return nil
		}
		var outcome shard.Appended
		err = admitted.Append(t, partition, records, &outcome)
		admitted.Submit()
		admitted.Close()
		if err := errors.Join(err, producer.Await(), outcome.Err); errors.Is(err, shard.ErrElsewhere) || errors.Is(err, shard.ErrNoQueue) {
			return nil
		} else if err != nil {
			return err
		}
		if outcome.Offset != uint64(state.acknowledged) {
			return fmt.Errorf("record %d got the offset %d", state.acknowledged, outcome.Offset)
		}
		state.acknowledged += recordsInBatch
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		mark := shard.CommittedOffset{Stream: partition.ID, Group: "group", Offset: int64(state.acknowledged)}
		if c.broker.CommitOffsets(ctx, broker.DefaultVhost, []shard.CommittedOffset{mark})[0] == nil {
			state.committed = mark.Offset
		}
		cancel()
	}
	return nil
}

func recordsFrom(sequence uint32) []byte {
	batch := kmsg.RecordBatch{Magic: 2, NumRecords: recordsInBatch, LastOffsetDelta: recordsInBatch - 1, ProducerID: 1, FirstSequence: int32(sequence)}
	for i := range uint32(recordsInBatch) {
		r := kmsg.Record{OffsetDelta: int32(i), Value: id{number: sequence + i}.body()}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		batch.Records = r.AppendTo(batch.Records)
	}
	return batch.AppendTo(nil)
}

func (tr *traffic) checkTopic() {
	got := tr.drain("topic-0")
	for i, d := range got {
		if d.offset != uint64(i) || d.number != uint32(i) || !d.intact {
			tr.t.Fatalf("the topic's record %d is %+v", i, d)
		}
	}
	if len(got) < int(tr.topic.acknowledged) {
		tr.t.Errorf("the topic has %d records, of %d that were answered", len(got), tr.topic.acknowledged)
	}
	marks, err := pick(tr.world, tr.up()).broker().CommittedOffsets(tr.t.Context(), broker.DefaultVhost, []string{"group"}, nil)
	tr.must(err)
	if tr.topic.committed > 0 && (len(marks) != 1 || marks[0].Offset < tr.topic.committed) {
		tr.t.Errorf("the group committed %d, and has %+v", tr.topic.committed, marks)
	}
	tr.note("%d records were answered", tr.topic.acknowledged)
}
