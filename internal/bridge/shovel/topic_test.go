package shovel_test

import (
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// topicShovel is the request that defines "s", from the local topic "t" unless later fields say otherwise.
func topicShovel(fields string, args ...any) string {
	return strings.Replace(shovel(fields, args...), `"src-queue":"in"`, `"src-topic":"t"`, 1)
}

func createTopic(name string, partitions int) string {
	return fmt.Sprintf(`POST api/usagi/topics/%%2F/%s {"partitions":%d}`, name, partitions)
}

// producer puts each record in the partition that it names.
func (s *site) producer(options ...kgo.Opt) *kgo.Client {
	address, _ := s.Addr(config.Kafka)
	c, err := kgo.NewClient(append(options, kgo.SeedBrokers(address.String()), kgo.DefaultProduceTopic("t"), kgo.RecordPartitioner(kgo.ManualPartitioner()))...)
	must(s.T, err)
	s.Cleanup(c.Close)
	return c
}

// spread makes numbered records that go round some partitions, with keys that would hash elsewhere.
func spread(from, to, partitions int) (records []*kgo.Record) {
	for n := from; n < to; n++ {
		r := &kgo.Record{Partition: int32(n % partitions), Timestamp: time.UnixMilli(1_700_000_000_000 + int64(n))}
		r.Headers = []kgo.RecordHeader{{Key: "n", Value: fmt.Append(nil, n)}, {Key: "x-kafka-partition", Value: []byte("0")}}
		if n%7 != 0 {
			r.Key = fmt.Append(nil, "key ", n%4)
		}
		if n%5 != 0 {
			r.Value = fmt.Append(nil, n)
		}
		records = append(records, r)
	}
	return records
}

func (s *site) produce(records []*kgo.Record) {
	s.Helper()
	c := s.producer()
	defer c.Close()
	must(s.T, c.ProduceSync(s.Context(), records...).FirstErr())
}

func (s *site) awaitTopic(name string, partitions, messages int) {
	s.Helper()
	want := fmt.Sprintf(`"partitions":%d,"messages":%d,`, partitions, messages)
	eventually(s.T, name+" has "+want, func() bool {
		_, text := s.request("guest", "GET api/usagi/topics/%2F/"+name)
		return strings.Contains(text, want)
	})
}

func sameRecords(t *testing.T, got, want map[int32][]kgo.Record) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("the copy has\n%v, want\n%v", got, want)
	}
}

func (s *site) awaitBacklog(want int) {
	s.Helper()
	eventually(s.T, fmt.Sprint("the backlog is ", want), func() bool {
		return strings.Contains(s.do("GET api/shovels?backlog=true"), fmt.Sprintf(`"backlog":%d,`, want))
	})
}

func (s *site) awaitNoShovel() {
	s.Helper()
	eventually(s.T, "the shovel has deleted itself", func() bool { return len(s.Broker().Catalog().Shovels()) == 0 })
}

func TestATopicIsCopiedPartitionByPartitionAsItGrows(t *testing.T) {
	t.Parallel()
	here, there := start(t), start(t)
	here.do(`POST api/usagi/topics/%2F/t {"partitions":3,"arguments":{"x-topic-configs":{"retention.ms":"999999","message.timestamp.type":"CreateTime","segment.ms":"5000"},"x-max-length-bytes":1000000}}`)
	here.produce(spread(0, 60, 3))
	here.client().send("t", "over AMQP", amqp.Publishing{Body: []byte("with no timestamp"), Headers: amqp.Table{"CC": []any{"x"}, "x-deliver-after": 0}})
	there.do(topicShovel(`"src-uri":%q,"dest-queue-args":{"x-max-age":"1D"}`, here.uri()))
	there.awaitTopic("t", 3, 61)
	there.shows(running, `"src_topic":"t"`, `"dest_topic":"t"`, `"partitions":3`)

	here.do(`PATCH api/usagi/topics/%2F/t {"partitions":5}`)
	here.produce(spread(60, 100, 5))
	there.awaitTopic("t", 5, 101)
	sameRecords(t, there.records("t", 101), here.records("t", 101))
	there.awaitBacklog(0)
	if text := there.do("GET api/queues/%2F/t-4"); !strings.Contains(text, `"x-max-age":"1D"`) || !strings.Contains(text, `"x-topic-configs":{"segment.ms":"5000"}`) ||
		!strings.Contains(text, `"x-max-length-bytes":1000000`) {
		t.Errorf("a new partition is %s", text)
	}

	reader := there.client()
	must(t, reader.Qos(1, 0, false))
	deliveries, err := reader.Consume("t-1", "", false, false, false, false, amqp.Table{"x-stream-offset": "first"})
	must(t, err)
	if d := <-deliveries; d.Exchange != "t" || d.RoutingKey != "key 1" || d.Headers["x-kafka-partition"] != nil {
		t.Errorf("over AMQP a record has %q, %q and %v", d.Exchange, d.RoutingKey, d.Headers)
	}
	if strings.Contains(there.logged(), `level=WARN msg="shovel`) {
		t.Error(there.logged())
	}
}

func TestATopicsShovelResumesAfterARestartAndAnEdit(t *testing.T) {
	t.Parallel()
	here, there := start(t), start(t)
	there.do(createTopic("t", 4))
	there.produce(spread(0, 40, 4))
	definition := `"src-uri":%q,"dest-topic":"copy"`
	here.do(topicShovel(definition, there.uri()))
	here.awaitTopic("copy", 4, 40)
	here.restart()
	there.produce(spread(40, 50, 2))
	here.awaitTopic("copy", 4, 50)
	here.do(topicShovel(definition+`,"src-prefetch-count":1`, there.uri()))
	there.produce(spread(50, 70, 4))
	here.awaitTopic("copy", 4, 70)
	sameRecords(t, here.records("copy", 70), there.records("t", 70))
}

func TestATopicsShovelLosesNothingOverBrokenConnections(t *testing.T) {
	t.Parallel()
	here, there := start(t), start(t)
	here.do(createTopic("t", 7))
	const count = 1500
	here.produce(spread(0, count, 7))
	here.do(topicShovel(`"src-uri":%q,"dest-uri":%q,"src-prefetch-count":50,"src-delete-after":"queue-length"`, flakyProxy(here, 60_000), flakyProxy(there, 45_000)))
	here.awaitNoShovel()
	var copied int
	topic, _ := there.Broker().Catalog().Topic("/", "t")
	for _, q := range topic.Partitions {
		state, _ := there.Broker().InspectNow(q)
		copied += int(state.NextOffset)
	}
	got := there.records("t", copied)
	for partition, records := range got { // what comes again is a run that has come before
		seen := map[string]bool{}
		got[partition] = slices.DeleteFunc(records, func(r kgo.Record) (again bool) {
			again, seen[string(r.Headers[0].Value)] = seen[string(r.Headers[0].Value)], true
			return again
		})
	}
	sameRecords(t, got, here.records("t", count))
}

func TestATopicThatIsMadeAnewIsCopiedFromItsStart(t *testing.T) {
	t.Parallel()
	here, there := start(t), start(t)
	here.do(createTopic("t", 3))
	here.produce(spread(0, 9, 3))
	held := make(chan struct{}, 1) // while it has a token, no new connection gets through
	uri := proxy(here, func(to io.Writer, from io.Reader) {
		held <- struct{}{}
		<-held
		_, _ = io.Copy(to, from)
	})
	there.do(topicShovel(`"src-uri":%q`, uri))
	there.awaitTopic("t", 3, 9)
	held <- struct{}{}
	here.do("DELETE api/usagi/topics/%2F/t", createTopic("t", 2))
	here.produce(spread(100, 120, 2))
	<-held
	there.awaitTopic("t", 3, 29)
}

func TestAPlainStreamIsCopiedAsATopic(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.client().declare("t", amqp.Table{"x-queue-type": "stream"})
	s.produce(spread(0, 10, 1))
	s.do(topicShovel(`"dest-topic":"copy","src-delete-after":8`))
	s.awaitNoShovel()
	s.awaitTopic("copy", 1, 8)
	sameRecords(t, s.records("copy", 8), map[int32][]kgo.Record{0: s.records("t", 10)[0][:8]})
	if q := s.Broker().Catalog().Queue("/", "copy"); q == nil || q.Type() != catalog.Stream {
		t.Errorf("the copy is %v", q)
	}
}

func TestATopicsShovelSaysWhatRetentionHasTaken(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.do(createTopic("t", 2), createTopic("copy", 1))
	s.produce(spread(0, 10, 2))
	s.do(topicShovel(`"dest-topic":"copy","dest-predeclared":true`))
	s.shows("topic 'copy' has only 1 of the 2 partitions that the source has")
	s.awaitBacklog(10)
	s.do(`PUT api/policies/%2F/p {"pattern":"^t-1$","apply-to":"streams","definition":{"max-age":"1s"}}`)
	s.awaitBacklog(5)
	s.do(topicShovel(`"dest-topic":"copy"`))
	s.awaitTopic("copy", 2, 5)
	s.shows(running, "the offsets 0 to 4 of stream 't-1' were removed before the shovel had read them")
}

func TestATopicsShovelNeedsOnlyItsTopicsPermissions(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.do(createTopic("t", 2), createTopic("secret", 1))
	s.produce(spread(0, 4, 2))
	s.addUser("ann", "policymaker", `^(t|copy)(-\d+)?$`)
	s.as("ann", topicShovel(`"dest-topic":"copy"`))
	s.awaitTopic("copy", 2, 4)
	s.as("ann", topicShovel(`"src-topic":"secret","dest-topic":"copy"`))
	s.shows("access to topic 'secret' in vhost '/' refused for user 'ann'")
}

func TestWhatCannotCopyATopicIsRefused(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.refuses("guest", topicShovel(`"ack-mode":"on-confirm"`), http.StatusBadRequest, "dest-topic is the source itself")
	s.refuses("guest", topicShovel(`"dest-queue":"out"`), http.StatusBadRequest, "dest-queue does not go with src-topic")
	s.refuses("guest", shovel(`"dest-topic":"t"`), http.StatusBadRequest, "dest-topic needs src-topic")
	s.do(topicShovel(`"dest-uri":%q`, asRabbitMQ(s)))
	s.shows("no topic 't' in vhost '/'")
	s.do(createTopic("t", 1))
	s.shows("it is no usagi, or too old a one to copy a topic")
}

func TestAPublisherMayChooseThePartition(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.do(createTopic("t", 3))
	c := s.client()
	returns := c.NotifyReturn(make(chan amqp.Return, 1))
	for _, partition := range []int{2, 2, 0, 3} {
		must(t, c.Publish("t", "key", true, false, amqp.Publishing{Headers: amqp.Table{"x-kafka-partition": partition}}))
	}
	if returned := <-returns; returned.ReplyCode != amqp.NoRoute {
		t.Errorf("a partition that is missing gives %v", returned)
	}
	if got := s.records("t", 3); len(got[0]) != 1 || len(got[2]) != 2 || len(got[0][0].Headers) != 0 {
		t.Errorf("the topic has %v", got)
	}
}
