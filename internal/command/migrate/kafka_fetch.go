package migrate

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
)

// Batches are fetched and passed on as they are, still compressed. A consumer would take them apart, and would not say where a
// partition stands after offsets that have no record.

const (
	fetchBytes = 4 << 20
	// fetchPartitions keeps a request small, however many partitions are waiting their turn.
	fetchPartitions = 1000
	fetchWaitMillis = 500
	readCommitted   = 1
)

// A cursor is a fetcher's own place in a partition. Of the partition it reads only what stays the same during a round.
type cursor struct {
	*partition
	next   uint64
	failed bool
}

func (c *cursor) offset() uint64 { return max(c.next, c.first) }

// isLasting says that asking again would not help.
func isLasting(err error) bool {
	code, isCode := errors.AsType[*kerr.Error](err)
	_, isFault := errors.AsType[*kafkabatch.Fault](err)
	return isFault || isCode && !code.Retriable && !errors.Is(err, kerr.OffsetOutOfRange)
}

// fetchAll reads a leader's partitions up to their goals. It leaves one that fails to the next round.
func (k *kafkaClient) fetchAll(ctx context.Context, leader int32, cursors []*cursor, loads chan<- load) {
	for len(cursors) > 0 && ctx.Err() == nil {
		loads <- k.fetch(ctx, leader, cursors[:min(len(cursors), fetchPartitions)])
		cursors = slices.DeleteFunc(cursors, func(c *cursor) bool { return c.failed || c.next >= c.goal })
	}
}

func (k *kafkaClient) fetch(ctx context.Context, leader int32, cursors []*cursor) (l load) {
	l.failures = map[*partition]error{}
	response, err := fetchRequest(cursors).RequestWith(ctx, k.Broker(int(leader)))
	if err == nil {
		err = kerr.ErrorForCode(response.ErrorCode)
	}
	if err != nil {
		for _, c := range cursors {
			c.failed, l.failures[c.partition] = true, err
		}
		return l
	}
	answers, size := answersIn(response)
	l.body = make([]byte, 0, size+size/8)
	var batches []byte
	for _, c := range cursors {
		answer := cmp.Or(answers[place{name: c.topic.name, partition: c.number}], answers[place{id: c.topic.id, partition: c.number}])
		section := c.section()
		section.From, section.To = c.next, c.offset()
		err = nil
		if answer != nil {
			batches, section.To, err = appendCommitted(batches[:0], answer, c.offset())
			section.Batches = batches
		}
		if size == 0 && err == nil && section.To < c.goal { // it had room for any of them
			// A compacted partition may have lost its last batches. In any other the source has failed, as a read from remote storage may.
			if answer != nil && c.topic.compacted && response.ThrottleMillis == 0 && answer.LastStableOffset >= int64(c.goal) {
				section.To = c.goal
			} else {
				c.failed = true
			}
		}
		if section.To > section.From {
			if c.topic.compacted && (answer == nil || lacksOffsets(answer.RecordBatches, section.From, section.To)) {
				l.thinned = append(l.thinned, c.partition)
			}
			l.add(c.partition, section)
			c.next = section.To
		}
		if err != nil {
			c.failed, l.failures[c.partition] = true, err
		}
	}
	if len(l.sections) == 0 && len(l.failures) == 0 { // the same request would only get the same response
		for _, c := range cursors {
			c.failed = true
		}
	}
	return l
}

func fetchRequest(cursors []*cursor) *kmsg.FetchRequest {
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes, request.IsolationLevel = fetchWaitMillis, 1, fetchBytes, readCommitted
	for i, c := range cursors {
		if i == 0 || c.topic != cursors[i-1].topic {
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: c.topic.name, TopicID: c.topic.id})
		}
		wanted, topic := kmsg.NewFetchRequestTopicPartition(), &request.Topics[len(request.Topics)-1]
		wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = c.number, int64(c.offset()), fetchBytes
		topic.Partitions = append(topic.Partitions, wanted)
	}
	return request
}

// A place names a partition in a response, which has either the names of topics or their ids.
type place struct {
	name      string
	id        [16]byte
	partition int32
}

func answersIn(response *kmsg.FetchResponse) (answers map[place]*kmsg.FetchResponseTopicPartition, size int) {
	answers = map[place]*kmsg.FetchResponseTopicPartition{}
	for _, t := range response.Topics {
		for i, p := range t.Partitions {
			answers[place{t.Topic, t.TopicID, p.Partition}], size = &t.Partitions[i], size+len(p.RecordBatches)
		}
	}
	return answers, size
}

// appendCommitted appends the batches that a consumer of committed records would get from an offset on, and returns the offset
// from which it would fetch next. With an error, those are the batches before the one at fault.
func appendCommitted(buf []byte, answer *kmsg.FetchResponseTopicPartition, next uint64) ([]byte, uint64, error) {
	if answer.ErrorCode != 0 {
		return buf, next, kerr.ErrorForCode(answer.ErrorCode)
	}
	aborted := abortsIn(answer)
	for rest := answer.RecordBatches; len(rest) > 0; {
		batch, after, err := kafkabatch.Cut(rest)
		switch {
		case errors.Is(err, kafkabatch.ErrCutShort):
			return buf, next, nil
		case err != nil:
		case batch.IsLegacy():
			buf, next, err = appendLegacy(buf, batch, next)
		default:
			if committed := aborted.spare(batch); committed && batch.Count() > 0 {
				buf, err = batch.AppendFrom(buf, next)
			}
			if _, end := batch.Offsets(); err == nil {
				next = max(next, end)
			}
		}
		if err != nil {
			return buf, next, err
		}
		rest = after
	}
	return buf, next, nil
}

var decompressor = kgo.DefaultDecompressor()

// appendLegacy converts a message from before Kafka 0.11, which may wrap others.
func appendLegacy(buf, message []byte, next uint64) ([]byte, uint64, error) {
	read, after := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: int64(next)}, &kmsg.FetchResponseTopicPartition{RecordBatches: message}, decompressor, nil)
	if read.Err != nil {
		return buf, next, &kafkabatch.Fault{Code: kerr.CorruptMessage, Text: read.Err.Error()}
	}
	for _, r := range read.Records {
		buf = kafkabatch.AppendSingle(buf, uint64(r.Offset), max(r.Timestamp.UnixMilli(), -1), r.Key, r.Value)
	}
	return buf, uint64(after), nil
}

// aborts has, for each producer, the first offsets of its aborted transactions whose markers are still to come, in order.
type aborts map[int64][]int64

func abortsIn(answer *kmsg.FetchResponseTopicPartition) aborts {
	all := aborts{}
	for _, transaction := range answer.AbortedTransactions {
		all[transaction.ProducerID] = append(all[transaction.ProducerID], transaction.FirstOffset)
	}
	for _, offsets := range all {
		slices.Sort(offsets)
	}
	return all
}

// spare is given a partition's batches in order, and says whether one has records that are committed.
func (a aborts) spare(batch kafkabatch.Batch) bool {
	producer, _, _ := batch.Producer()
	_, end := batch.Offsets()
	within := batch.IsTransactional() && len(a[producer]) > 0 && a[producer][0] < int64(end)
	if within && batch.IsMarker() {
		a[producer] = a[producer][1:]
	}
	return !within && !batch.IsMarker()
}
