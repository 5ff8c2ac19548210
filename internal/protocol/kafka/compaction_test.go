package kafka

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (s *testNode) compactedTopic(name string, partitions int32, configs ...string) {
	s.Helper()
	all := map[string]*string{"cleanup.policy": new("compact"), "segment.ms": new("1"), "min.cleanable.dirty.ratio": new("0")}
	for pair := range slices.Chunk(configs, 2) {
		all[pair[0]] = &pair[1]
	}
	_, err := s.admin().CreateTopic(s.ctx, partitions, -1, all, name)
	must(s, err)
}

// contents describes all that partition 0 has.
func (s *testNode) contents(topic string) string {
	l, r := s.dial(), fetchRequest(topic, 0)
	defer l.Close()
	return fetched(r, l.call(r))
}

func (s *testNode) awaitContents(topic, want string) {
	s.Helper()
	s.await("the topic has "+want, func() bool { return s.contents(topic) == want })
}

// keyed makes records from pairs such as a=1. One without a value is a tombstone.
func keyed(topic string, pairs ...string) (records []*kgo.Record) {
	for _, pair := range pairs {
		key, value, hasValue := strings.Cut(pair, "=")
		records = append(records, &kgo.Record{Topic: topic, Key: []byte(key)})
		if hasValue {
			records[len(records)-1].Value = []byte(value)
		}
	}
	return records
}

func TestCompactionKeepsTheLatestOfEachKeyInEveryCodec(t *testing.T) {
	s := start(t)
	long := strings.Repeat("z", 300) // which is worth compressing
	for i, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		topic := fmt.Sprint("t", i)
		s.compactedTopic(topic, 1)
		producer := s.client(kgo.ProducerBatchCompression(codec), kgo.ProducerLinger(20*time.Millisecond))
		must(t, producer.ProduceSync(s.ctx, keyed(topic, "a="+long, "b="+long, "c=1", "a=2", "d=1", "e=1", "d")...).FirstErr())
		s.publish(s.channel(), topic, "e", amqp.Publishing{Body: []byte("2")})
		s.publish(s.channel(), topic, "", amqp.Publishing{Body: []byte("keyless")})
		s.publish(s.channel(), topic, "c", amqp.Publishing{Body: []byte("2")})
		s.publish(s.channel(), topic, "c", amqp.Publishing{Body: []byte("3")})
		want := "1:" + long + " 3:2 6: 7:2 8:keyless 10:3"
		s.awaitContents(topic, want)
		var pushed []string
		for _, d := range s.pushed(topic+"-0", "first", 6) {
			pushed = append(pushed, fmt.Sprintf("%d:%s", d.Headers["x-stream-offset"], d.Body))
		}
		old := fetchRequest(topic, 0)
		old.Version = 3
		s.dial().fetch(old, want)
		s.dial().fetch(fetchRequest(topic, 4), "6: 7:2 8:keyless 10:3")
		if got := strings.Join(pushed, " "); got != want {
			t.Errorf("an AMQP consumer gets %q", got)
		}
	}
}

func TestAReaderReachesTheEndOfATopicThatEndsInAGap(t *testing.T) {
	s := start(t)
	s.compactedTopic("t", 1, "delete.retention.ms", "50")
	must(t, s.client().ProduceSync(s.ctx, keyed("t", "a=1", "b=1", "b")...).FirstErr())
	s.awaitContents("t", "0:1")
	s.restart()
	p := s.dial().call(fetchRequest("t", 1)).(*kmsg.FetchResponse).Topics[0].Partitions[0]
	if got, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: 1}, &p, kgo.DefaultDecompressor(), nil); len(got.Records) > 0 || next != 3 {
		t.Errorf("a reader gets %+v, and goes on from %d", got, next)
	}
	must(t, s.client().ProduceSync(s.ctx, keyed("t", "a=2")...).FirstErr())
	s.awaitContents("t", "3:2")
}

// The topic "eager" shows that the cleaner has had its turn.
func TestTheConfigsDelayCompaction(t *testing.T) {
	s := start(t)
	untouched := map[string][]string{"young": {"min.compaction.lag.ms", "3600000"}, "active": {"segment.ms", "3600000"}}
	overdue := map[string][]string{"lagging": {"segment.ms", "3600000", "max.compaction.lag.ms", "200"}, "eager": nil}
	for topic, configs := range untouched {
		s.compactedTopic(topic, 1, configs...)
		must(t, s.client().ProduceSync(s.ctx, keyed(topic, "a=1", "a=2")...).FirstErr())
	}
	s.compactedTopic("clean", 1, "min.cleanable.dirty.ratio", "0.5")
	large := strings.Repeat("v", 2000)
	plain := s.client(kgo.ProducerBatchCompression(kgo.NoCompression()))
	must(t, plain.ProduceSync(s.ctx, keyed("clean", "a=0", "a=1", "b="+large)...).FirstErr())
	s.awaitContents("clean", "1:1 2:"+large)
	must(t, plain.ProduceSync(s.ctx, keyed("clean", "a=2")...).FirstErr())
	for topic, configs := range overdue {
		s.compactedTopic(topic, 1, configs...)
		must(t, s.client().ProduceSync(s.ctx, keyed(topic, "a=1", "a=2")...).FirstErr())
		s.awaitContents(topic, "1:2")
	}
	for topic, want := range map[string]string{"young": "0:1 1:2", "active": "0:1 1:2", "clean": "1:1 2:" + large + " 3:2"} {
		if got := s.contents(topic); got != want {
			t.Errorf("%s has %.40q", topic, got)
		}
	}
}

// With so little memory, an index takes 16,000 records. A consumer is at work in the stream throughout.
func TestMoreKeysThanFitInMemoryAreCompacted(t *testing.T) {
	const keys = 20_000
	sizes := small
	sizes.Flush = 4 << 10
	s := startOn(t, crashfs.New(), "/data", sizes)
	s.compactedTopic("t", 1, "segment.ms", "3600000")
	var pairs []string
	for n := range 2 * keys {
		pairs = append(pairs, fmt.Sprint(n*7919%keys, "=", n))
	}
	must(t, s.client(kgo.ProducerBatchMaxBytes(3000)).ProduceSync(s.ctx, keyed("t", pairs...)...).FirstErr())
	_, err := s.admin().AlterTopicConfigs(s.ctx, []kadm.AlterConfig{{Name: "segment.ms", Value: new("1")}}, "t")
	must(t, err)
	deliveries, err := s.channel().Consume("t-0", "", false, false, false, false, amqp.Table{"x-stream-offset": "first"})
	must(t, err)
	for last := int64(-1); last < 2*keys-1; {
		d := <-deliveries
		offset := d.Headers["x-stream-offset"].(int64)
		if offset <= last || offset > max(last+1, keys) || string(d.Body) != strconv.FormatInt(offset, 10) {
			t.Fatalf("record %s comes at offset %d, after %d", d.Body, offset, last)
		}
		last = offset
		must(t, d.Ack(false))
	}
	s.await("the first half is gone", func() bool { return strings.HasPrefix(s.contents("t"), fmt.Sprint(keys, ":")) })
	if got := strings.Count(s.contents("t"), ":"); got != keys {
		t.Errorf("%d records are left", got)
	}
}

func TestACompactedTopicKeepsItsOffsetsWhenItMoves(t *testing.T) {
	f := newCluster(t)
	f.compactedTopic("t", 3)
	write := func(pairs ...string) {
		for partition := range int32(3) {
			records := keyed("t", pairs...)
			for _, r := range records {
				r.Partition = partition
			}
			must(t, f.client(eager()...).ProduceSync(f.ctx, records...).FirstErr())
		}
	}
	write("a=1", "b=1", "a=2", "c=1")
	f.awaitContents("t", "1:1 2:2 3:1")
	f.grow(t)
	f.spread("t", 0, 1, 2)
	write("c=2")
	r := fetchRequest("t", 0, 0, 0)
	for partition, leader := range f.leaders("t") {
		l := f.nodes[leader].dial()
		f.await("the partition is compacted again", func() bool { return strings.Split(fetched(r, l.call(r)), " | ")[partition] == "1:1 2:2 4:2" })
	}
}
