package shovel_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"reflect"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/usagi-mq/usagi/internal/bridge/amqpclient"
	"github.com/usagi-mq/usagi/internal/bridge/loader"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/format/message"
)

func (s *site) rawClient() *amqpclient.Conn {
	socket, err := net.Dial("tcp", s.amqp)
	must(s.T, err)
	c, err := amqpclient.Open(s.Context(), socket, amqpclient.Options{Vhost: "/", User: "guest", Password: "guest", Mechanisms: []string{"AMQPLAIN"}})
	must(s.T, err)
	s.Cleanup(func() { c.Close(time.Second) })
	must(s.T, c.OpenChannel())
	return c
}

func TestPropertiesArriveByteForByte(t *testing.T) {
	t.Parallel()
	here, there := start(t), start(t)
	here.client().declare("in", limitedTo(0))
	var deep fieldtable.Table
	for range fieldtable.MaxDepth - 1 {
		deep = fieldtable.Table{}.With("d", fieldtable.Nested(deep))
	}
	odd := fieldtable.Table{}.With("z", fieldtable.Value{Type: 'L', Data: make([]byte, 8)}).With("", fieldtable.Text("")).Append([]byte("z"), fieldtable.Bool(true)).With("\xff", fieldtable.Array())
	sent := [][]byte{
		message.WithHeaders([]byte{0, 0}, deep), message.WithHeaders([]byte{0, 0}, odd), message.WithHeaders([]byte{0, 0}, nil),
		[]byte("\x98\x44\x00\x00\x00\xff\xff\xff\xff\xff\xff\xff\xff\x01c"), // empty, zero, far off, and a cluster_id
	}
	from, to := here.rawClient(), there.rawClient()
	for _, properties := range sent {
		must(t, from.Write(from.AppendPublish(nil, &message.Portable{Key: []byte("in"), Properties: properties}, false)))
	}
	here.do(shovel(`"dest-uri":%q,"dest-queue":"out"`, there.uri()))
	there.awaitLength("out", len(sent))
	for _, want := range sent {
		d, err := amqpclient.Call[*amqpclient.Delivery](to, &amqpwire.BasicGet{Queue: "out", NoAck: true})
		must(t, err)
		if !bytes.Equal(d.Properties, want) {
			t.Errorf("%q came as %q", want, d.Properties)
		}
	}
}

func TestPropertiesThatFillAFrameMayGrow(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.client().declare("in", amqp.Table{"x-queue-type": "stream"}).send("", "in", amqp.Publishing{Headers: amqp.Table{"h": strings.Repeat("x", 128<<10-40)}})
	s.do(shovel(`"dest-queue":"out","dest-add-forward-headers":true,%s`, fromFirst))
	s.awaitLength("out", 1)
}

func (s *site) kafka(topic string) *kgo.Client {
	address, _ := s.Addr(config.Kafka)
	c, err := kgo.NewClient(kgo.SeedBrokers(address.String()), kgo.DefaultProduceTopic(topic), kgo.ConsumeTopics(topic))
	must(s.T, err)
	s.Cleanup(c.Close)
	return c
}

// records returns a topic's first so many by partition, with only what a producer has set.
func (s *site) records(topic string, n int) map[int32][]kgo.Record {
	got := map[int32][]kgo.Record{}
	for c := s.kafka(topic); n > 0; {
		ctx, cancel := context.WithTimeout(s.Context(), 20*time.Second)
		fetches := c.PollFetches(ctx)
		cancel()
		must(s.T, fetches.Err())
		for _, r := range fetches.Records() {
			got[r.Partition] = append(got[r.Partition], kgo.Record{Key: r.Key, Value: r.Value, Timestamp: r.Timestamp, Headers: append([]kgo.RecordHeader{}, r.Headers...)})
			n--
		}
	}
	return got
}

const fromFirst = `"src-consumer-args":{"x-stream-offset":"first"}`

func TestKafkasRecordsArriveAsTheyWere(t *testing.T) {
	t.Parallel()
	here, there := start(t), start(t)
	here.do(`POST api/usagi/topics/%2F/t {"partitions":1}`)
	there.do(`POST api/usagi/topics/%2F/u {"partitions":1}`, `POST api/usagi/topics/%2F/v {"partitions":1}`)
	long := strings.Repeat("k", 300)
	headers := []kgo.RecordHeader{{Key: "a", Value: []byte("1")}, {Key: "null"}, {Key: "a", Value: []byte{}}, {Key: "\xff", Value: []byte{0xff}}}
	for _, name := range []string{
		"", long, "CC", "BCC", "x-deliver-after", "x-deliver-at", "x-stream-offset", "x-delivery-count", "x-kafka-key", "x-kafka-timestamp", "x-kafka-header",
	} {
		headers = append(headers, kgo.RecordHeader{Key: name, Value: []byte("99999999999999")})
	}
	var sent []*kgo.Record
	for _, key := range [][]byte{nil, {}, []byte("k"), {0, 0xff}, []byte(long)} {
		for _, value := range [][]byte{nil, {}, []byte("v")} {
			sent = append(sent, &kgo.Record{Key: key, Value: value, Timestamp: time.UnixMilli(1_700_000_000_001 + int64(len(sent))), Headers: headers[:len(sent)+1]})
		}
	}
	must(t, here.kafka("t").ProduceSync(t.Context(), sent...).FirstErr())
	here.client().send("t", "over AMQP", amqp.Publishing{Timestamp: time.Unix(5, 0), Headers: amqp.Table{"n": 1}})
	here.do(shovel(`"src-queue":"t-0",%s,"dest-uri":%q,"dest-queue":"u-0"`, fromFirst, there.uri()))
	there.do(shovel(`"src-queue":"u-0",%s,"dest-exchange":"v"`, fromFirst))

	want := here.records("t", len(sent)+1)[0]
	for _, topic := range []string{"u", "v"} {
		for i, got := range there.records(topic, len(want))[0] {
			if !reflect.DeepEqual(got, want[i]) {
				t.Errorf("in %s, record %d is\n%#v, want\n%#v", topic, i, got, want[i])
			}
		}
	}
	offsets, err := kadm.NewClient(there.kafka("u")).ListOffsetsAfterMilli(t.Context(), sent[7].Timestamp.UnixMilli(), "u")
	must(t, err)
	if got := offsets["u"][0].Offset; got != 7 {
		t.Errorf("a search by time finds offset %d", got)
	}
}

func TestARecordsKeyPicksItsPartitionThoughItIsNoRoutingKey(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.do(`POST api/usagi/topics/%2F/t {"partitions":1}`, `POST api/usagi/topics/%2F/shovelled {"partitions":5}`, `POST api/usagi/topics/%2F/produced {"partitions":5}`)
	for _, topic := range []string{"t", "produced"} {
		var records []*kgo.Record
		for n := range 30 {
			records = append(records, &kgo.Record{Key: fmt.Appendf(nil, "\xff%d", n), Timestamp: time.UnixMilli(1)})
		}
		must(t, s.kafka(topic).ProduceSync(t.Context(), records...).FirstErr())
	}
	s.do(shovel(`"src-queue":"t-0",%s,"dest-exchange":"shovelled"`, fromFirst))
	if got, want := s.records("shovelled", 30), s.records("produced", 30); !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestADelayThatMeantNothingAtRabbitMQIsNotRefused(t *testing.T) {
	t.Parallel()
	s := start(t)
	c := s.client().declare("in", nil).declare("out", nil)
	loader, err := loader.New(s.Broker(), "/", "in", "")
	must(t, err)
	properties := message.WithReplyTo(message.WithHeaders([]byte{0, 0}, fieldtable.Table{}.With("x-deliver-at", fieldtable.Text("noon"))), "amq.rabbitmq.reply-to")
	_, err = loader.Load(t.Context(), []message.Portable{{Properties: properties}})
	must(t, err)
	s.do(shovel(`"src-uri":%q,"dest-queue":"out"`, asRabbitMQ(s)))
	if got := c.next("out").Headers; !reflect.DeepEqual(got, amqp.Table{"x-shovelled-deliver-at": "noon", "x-shovelled-reply-to": "amq.rabbitmq.reply-to"}) {
		t.Errorf("got %v", got)
	}
}
