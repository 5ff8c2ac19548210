package kafka

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

var eras = map[string]*kversion.Versions{
	"0.8": kversion.V0_8_2(), "0.9": kversion.V0_9_0(), "0.10": kversion.V0_10_2(), "0.11": kversion.V0_11_0(),
	"1.1": kversion.V1_1_0(), "2.3": kversion.V2_3_0(), "2.8": kversion.V2_8_0(), "3.5": kversion.V3_5_0(), "now": kversion.Stable(),
}

func TestEveryEraReadsWhatEveryOtherWrote(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	var want []string
	for era, versions := range eras {
		for name, codec := range map[string]kgo.CompressionCodec{
			"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
		} {
			if name == "lz4" && (era == "0.8" || era == "0.9") {
				continue
			}
			c := s.client(kgo.MaxVersions(versions), kgo.DefaultProduceTopic("t"), kgo.ProducerBatchCompression(codec, kgo.NoCompression()))
			var records []*kgo.Record
			for range 3 {
				records = append(records, kgo.KeyStringRecord("k", strings.Repeat(era+name, 30)))
			}
			for _, result := range c.ProduceSync(s.ctx, records...) {
				must(t, result.Err)
				if result.Record.Offset != int64(len(want)) {
					t.Fatalf("%s with %s is told the offset %d, want %d", era, name, result.Record.Offset, len(want))
				}
				want = append(want, fmt.Sprintf("%d:%s", len(want), result.Record.Value))
			}
			c.Close()
		}
	}
	s.publish(s.channel(), "t", "k", amqp.Publishing{Body: []byte("AMQP")})
	want = append(want, fmt.Sprintf("%d:AMQP", len(want)))
	for era, versions := range eras {
		c := s.client(kgo.MaxVersions(versions), kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{"t": {0: kgo.NewOffset().At(1)}}))
		if got := valuesOf(s.poll(c, len(want)-1)); got != strings.Join(want[1:], " ") {
			t.Errorf("%s reads %.200s", era, got)
		}
	}
	for i, d := range s.pushed("t-0", int64(1), len(want)-1) {
		if got := fmt.Sprintf("%d:%s", d.Headers["x-stream-offset"], d.Body); got != want[i+1] || d.RoutingKey != "k" {
			t.Fatalf("AMQP reads %s with the key %q, want %s", got, d.RoutingKey, want[i+1])
		}
	}
}

func TestAKeyHasOnePartitionThroughBothProtocols(t *testing.T) {
	s := start(t)
	s.topic("t", 7)
	ch, c := s.channel(), s.client(kgo.DefaultProduceTopic("t"), kgo.ConsumeTopics("t"), kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)))
	must(t, ch.ExchangeBind("t", "#", "amq.topic", false, nil))
	const keys = 60
	for n := range keys {
		key := strings.Repeat("é", n%5) + strconv.Itoa(n*n*n)
		s.publish(ch, "amq.topic", key, amqp.Publishing{Body: []byte("1")})
		must(t, c.ProduceSync(s.ctx, kgo.KeyStringRecord(key, "2")).FirstErr())
	}
	seen, used := map[string]string{}, map[int32]bool{}
	for _, r := range s.poll(c, 2*keys) {
		seen[fmt.Sprintf("%d %s", r.Partition, r.Key)] += string(r.Value)
		used[r.Partition] = true
	}
	for key, order := range seen {
		if order != "12" || len(used) != 7 {
			t.Errorf("%s has %q, and %d partitions are used", key, order, len(used))
		}
	}
}

func TestMessagesAndRecordsMapToEachOther(t *testing.T) {
	s := start(t)
	ch, then := s.channel(), time.UnixMilli(1_700_000_000_123)
	_, err := ch.QueueDeclare("plain", true, false, false, false, amqp.Table{"x-queue-type": "stream"})
	must(t, err)
	c, long, fetch := s.client(kgo.DefaultProduceTopic("plain"), kgo.ConsumeTopics("plain")), strings.Repeat("k", 256), bytes.Repeat([]byte("v"), 200<<10)
	must(t, c.ProduceSync(s.ctx,
		&kgo.Record{Key: []byte("k"), Value: []byte("v"), Timestamp: then, Headers: []kgo.RecordHeader{{Key: "text", Value: []byte("é")}, {Key: "raw", Value: []byte{0xff}}, {Key: "null"}}},
		&kgo.Record{Key: []byte(long), Value: fetch, Timestamp: then, Headers: []kgo.RecordHeader{{Key: long}, {Key: "large", Value: fetch}}},
		&kgo.Record{Key: []byte{0xff}, Timestamp: then},
	).FirstErr())
	s.publish(ch, "", "plain", amqp.Publishing{Body: []byte("v"), Timestamp: then, Headers: amqp.Table{"list": []any{1, "a", true}}})

	got := s.pushed("plain", "first", 3)
	for i, want := range []amqp.Table{
		{"text": "é", "raw": []byte{0xff}, "null": nil},
		{"x-kafka-key": long, "x-kafka-headers-omitted": int64(2)},
		{"x-kafka-key": []byte{0xff}},
	} {
		want["x-stream-offset"] = int64(i)
		if !reflect.DeepEqual(got[i].Headers, want) || got[i].DeliveryMode != amqp.Persistent {
			t.Errorf("record %d has the headers %.200v", i, got[i].Headers)
		}
	}
	if got[0].RoutingKey != "k" || got[0].Timestamp.Unix() != then.Unix() || got[1].RoutingKey != "" || !bytes.Equal(got[1].Body, fetch) {
		t.Errorf("the first comes as %+v", got[0])
	}
	records := s.poll(c, 4)
	if r := records[3]; string(r.Key) != "plain" || r.Timestamp.UnixMilli() != 1000*then.Unix() || len(r.Headers) != 1 || string(r.Headers[0].Value) != `[1,"a",true]` {
		t.Errorf("the message comes as %+v", r)
	}
	if records[2].Value != nil || len(records[1].Headers) != 2 {
		t.Errorf("a record does not come back as it went: %+v", records[2])
	}
}

func TestAnyOffsetIsFoundAmongBatchesAndMessages(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	l, ch, next := s.dial(), s.channel(), int64(0)
	value := func(offset int64) string { return fmt.Sprintf("%0200d", offset) }
	for round := range 90 {
		var values []string
		for range round % 9 {
			values = append(values, value(next+int64(len(values))))
		}
		if values == nil {
			s.publish(ch, "t", "", amqp.Publishing{Body: []byte(value(next))})
			next++
		} else {
			l.produce("t", batchOf(nil, values...), next, nil)
			next += int64(len(values))
		}
	}
	for range 2 {
		l = s.dial()
		owner, err := s.broker.Connect(catalog.InternalUser("guest"), "/", func() {})
		must(t, err)
		for offset := range next {
			r := fetchRequest("t", offset)
			r.Topics[0].Partitions[0].PartitionMaxBytes = 1
			if got := fetched(r, l.call(r)); !strings.HasPrefix(got, fmt.Sprint(offset, ":", value(offset))) {
				t.Fatalf("from %d comes %.300s", offset, got)
			}
			if page, err := inspect.Peek(owner, "t-0", inspect.PeekQuery{Offset: new(uint64(offset)), Limit: 1, Truncate: 200}); err != nil || page.Messages[0].Payload != value(offset) {
				t.Fatalf("a peek at %d shows %+v, %v", offset, page, err)
			}
			if offset%37 == 0 && string(s.pushed("t-0", offset, 1)[0].Body) != value(offset) {
				t.Fatalf("AMQP starts at %d with another", offset)
			}
		}
		if d := s.pushed("t-0", "last", 1)[0]; string(d.Body) != value(next-1) {
			t.Errorf("the last is %s", d.Body)
		}
		s.restart()
	}
}

func TestBadRecordsAreRefusedAndStoreNothing(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	l := s.dial()
	flipped := batchOf(nil, "a")
	flipped[len(flipped)-2] ^= 1
	encoder, err := zstd.NewWriter(nil)
	must(t, err)
	bomb := encoder.EncodeAll(make([]byte, kafkabatch.MaxInflated+1), nil)
	for _, c := range []struct {
		records []byte
		want    error
	}{
		{flipped, kerr.CorruptMessage},
		{nil, kerr.CorruptMessage},
		{batchOf(nil, "a")[:64], kerr.CorruptMessage},
		{append(batchOf(nil, "a"), batchOf(nil, "b")...), kerr.InvalidRecord},
		{batchOf(nil), kerr.InvalidRecord},
		{batchOf(func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 2, 1 }, "a"), kerr.InvalidRecord},
		{batchOf(func(b *kmsg.RecordBatch) { b.NumRecords, b.LastOffsetDelta = 1, 0 }, "a", "b"), kerr.InvalidRecord},
		{batchOf(func(b *kmsg.RecordBatch) { b.LastOffsetDelta = 9 }, "a"), kerr.InvalidRecord},
		{batchOf(func(b *kmsg.RecordBatch) { b.Attributes = 1 << 4 }, "a"), kerr.InvalidRecord},
		{batchOf(func(b *kmsg.RecordBatch) { b.Attributes = 1 }, "no gzip"), kerr.CorruptMessage},
		{batchOf(func(b *kmsg.RecordBatch) { b.Attributes = 5 }, "a"), kerr.UnsupportedCompressionType},
		{batchOf(func(b *kmsg.RecordBatch) { b.Attributes, b.Records = 4, bomb }, "a"), kerr.MessageTooLarge},
		{batchOf(nil, string(make([]byte, kafkabatch.MaxSize))), kerr.MessageTooLarge},
	} {
		l.produce("t", c.records, -1, c.want)
	}
	l.produce("absent", batchOf(nil, "a"), -1, kerr.UnknownTopicOrPartition)
	l.produce("t-0", batchOf(nil, "a"), -1, kerr.UnknownTopicOrPartition)
	if _, err := outcomeOf(l.call(produceRequest("t", 1, batchOf(nil, "a")))); !errors.Is(err, kerr.UnknownTopicOrPartition) {
		t.Errorf("a partition that is not there gives %v", err)
	}
	l.produce("t", batchOf(nil, "first"), 0, nil)
	l.fetch(fetchRequest("t", 0, 0), "0:first | UNKNOWN_TOPIC_OR_PARTITION")
	for _, offset := range []int64{2, -1} {
		l.fetch(fetchRequest("t", offset), "OFFSET_OUT_OF_RANGE")
	}

	silent := produceRequest("t", 0, batchOf(nil, "second"))
	silent.Acks = 0
	l.send(silent)
	l.fetch(fetchRequest("t", 1), "1:second")
	silent.Topics[0].Topic = "absent"
	l.send(silent)
	l.isHungUp()
}

func TestARepeatedBatchIsStoredOnceEvenAfterARestart(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	numbered := func(epoch int16, sequence int32, values ...string) []byte {
		return batchOf(func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch, b.FirstSequence = 9, epoch, sequence }, values...)
	}
	l := s.dial()
	l.produce("t", numbered(0, 1<<31-2, "a"), 0, nil)
	l.produce("t", numbered(0, 1<<31-1, "b", "c"), 1, nil)
	s.restart()
	l = s.dial()
	l.produce("t", numbered(0, 1<<31-2, "a"), 0, nil)
	l.produce("t", numbered(0, 2, "gap"), -1, kerr.OutOfOrderSequenceNumber)
	l.produce("t", numbered(0, 1, "d"), 3, nil)
	l.produce("t", numbered(1, 2, "gap"), -1, kerr.OutOfOrderSequenceNumber)
	l.produce("t", numbered(1, 0, "e"), 4, nil)
	l.produce("t", numbered(0, 2, "old"), -1, kerr.InvalidProducerEpoch)
	l.fetch(fetchRequest("t", 0), "0:a 1:b 2:c 3:d 4:e")
}

func TestAFetchKeepsToItsLimitsAndWaitsForItsMinimum(t *testing.T) {
	s := start(t)
	s.topic("t", 2)
	l, size := s.dial(), int32(len(batchOf(nil, "a")))
	for n := range int32(4) {
		l.call(produceRequest("t", n%2, batchOf(nil, string('a'+n))))
	}
	r := fetchRequest("t", 0, 0)
	r.MaxWaitMillis, r.MinBytes = 60_000, 1
	for limit, want := range map[int32]string{1: "0:a | ", 3*size - 1: "0:a 1:c | ", 3 * size: "0:a 1:c | 0:b"} {
		r.MaxBytes = limit
		l.fetch(r, want)
	}
	r.MaxBytes, r.Topics[0].Partitions[0].PartitionMaxBytes, r.Topics[0].Partitions[1].PartitionMaxBytes = 1<<20, size, 1
	l.fetch(r, "0:a | ")

	r = fetchRequest("t", 2, 2)
	r.MaxWaitMillis, r.MinBytes = 60_000, 2*size
	l.send(r)
	other := s.dial()
	other.call(produceRequest("t", 1, batchOf(nil, "e")))
	other.call(produceRequest("t", 0, batchOf(nil, "f")))
	if got := fetched(r, l.receive(r.ResponseKind())); got != "2:f | 2:e" {
		t.Errorf("a long poll gives %q", got)
	}

	r = fetchRequest("t", 3)
	r.MaxWaitMillis, r.MinBytes = 1, 1
	l.fetch(r, "")
	r.MaxWaitMillis = 60_000
	l.send(r)
	other.call(&kmsg.DeleteTopicsRequest{TopicNames: []string{"t"}})
	if got := fetched(r, l.receive(r.ResponseKind())); got != "UNKNOWN_TOPIC_OR_PARTITION" {
		t.Errorf("a long poll of a deleted topic gives %q", got)
	}
}

func TestATimeIsFoundByTimestampsInAnyOrder(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	l, filler := s.dial(), strings.Repeat("x", 2000) // so that each batch has a block
	for i, first := range []int64{5000, 1000, 9000, 7000} {
		l.produce("t", batchOf(func(b *kmsg.RecordBatch) { b.FirstTimestamp = first }, filler, filler), int64(2*i), nil)
	}
	s.publish(s.channel(), "t", "", amqp.Publishing{Timestamp: time.Unix(12, 0)})
	for range 2 {
		for time, want := range map[int64][2]int64{
			0: {0, 5000}, 1005: {0, 5000}, 5001: {1, 5010}, 5011: {4, 9000}, 9011: {8, 12000}, 12001: {-1, -1},
			latest: {9, -1}, earliest: {0, -1}, latestStamp: {8, 12000},
		} {
			r := &kmsg.ListOffsetsRequest{Version: 7, Topics: []kmsg.ListOffsetsRequestTopic{{Topic: "t", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: time}}}}}
			if p := l.call(r).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0]; [2]int64{p.Offset, p.Timestamp} != want || p.ErrorCode != 0 {
				t.Errorf("at %d: got %+v, want %v", time, p, want)
			}
		}
		s.restart()
		l = s.dial()
	}
}

func TestAnAlarmHoldsProducersBackButNotConsumers(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	l := s.dial()
	l.produce("t", batchOf(nil, "a"), 0, nil)
	s.broker.Alarms().SetMemoryWatermark(1)
	r := produceRequest("t", 0, batchOf(nil, "b"))
	r.TimeoutMillis = 1
	if _, err := outcomeOf(l.call(r)); !errors.Is(err, kerr.RequestTimedOut) {
		t.Errorf("during an alarm a produce gives %v", err)
	}
	r.TimeoutMillis = 60_000
	l.send(r)
	s.dial().fetch(fetchRequest("t", 0), "0:a")
	s.broker.Alarms().SetMemoryWatermark(1 << 60)
	if offset, err := outcomeOf(l.receive(r.ResponseKind())); offset != 1 {
		t.Errorf("after it, a produce gives %d, %v", offset, err)
	}
}
