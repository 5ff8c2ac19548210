package kafka

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"log/slog"
	"math"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/goleak"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/protocol/amqp091"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// TestMain makes the property tests repeatable. -rapid.seed=0 draws a fresh seed.
func TestMain(m *testing.M) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		log.Fatal(err)
	}
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/dlclark/regexp2/v2.runClock"))
}

const patience = time.Minute

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A testNode is a running broker with listeners for Kafka and AMQP.
type testNode struct {
	testing.TB
	ctx         context.Context
	options     broker.Options
	broker      *broker.Broker
	server      *Server
	kafka, amqp string
	stop        func()
	noListener  bool // it has no listener for Kafka
	diskLost    bool
}

// small makes a few hundred records pass through flushes and compactions.
var small = broker.Sizes{Segment: 256 << 10, Flush: 64 << 10, Block: 4 << 10, Reserve: 32 << 10, Tick: 20 * time.Millisecond}

func start(t testing.TB) *testNode { return startOn(t, crashfs.New(), "/data", small) }

func startOn(t testing.TB, files vfs.FS, dir string, sizes broker.Sizes, adjust ...func(*testNode)) *testNode {
	s := &testNode{TB: t, options: broker.Options{
		FS: files, DataDir: dir, Logger: slog.New(slog.DiscardHandler), Hashing: catalog.SHA256,
		MemoryWatermark: math.MaxInt64, DiskFreeLimit: 1, Sizes: sizes,
	}}
	var cancel context.CancelFunc
	s.ctx, cancel = context.WithTimeout(context.Background(), patience)
	for _, adjust := range adjust {
		adjust(s)
	}
	s.open()
	t.Cleanup(func() {
		cancel()
		s.stop()
	})
	return s
}

func (s *testNode) open() {
	b, err := broker.Open(s.options)
	must(s, err)
	listen := func() (net.Listener, string) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(s, err)
		return listener, listener.Addr().String()
	}
	var forKafka, forAMQP net.Listener
	forKafka, s.kafka = listen()
	forAMQP, s.amqp = listen()
	ours := NewServer(b, Options{Logger: s.options.Logger, Vhost: "/", HandshakeTimeout: patience})
	other := amqp091.NewServer(b, amqp091.DefaultOptions(s.options.Logger, "1"))
	if s.noListener {
		must(s, forKafka.Close())
	} else {
		ours.Serve(forKafka, Endpoint{})
	}
	other.Serve(forAMQP)
	s.server = ours
	s.broker, s.stop = b, sync.OnceFunc(func() {
		b.Drain()
		err := errors.Join(ours.Close(), other.Close(), b.Close())
		if !s.diskLost {
			must(s, err)
		}
	})
}

// restart leaves the clients from before behind.
func (s *testNode) restart() {
	s.stop()
	s.open()
}

func (s *testNode) client(options ...kgo.Opt) *kgo.Client {
	s.Helper()
	c, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(s.kafka), kgo.FetchMaxWait(100 * time.Millisecond), kgo.ProducerLinger(0)}, options...)...)
	must(s, err)
	s.Cleanup(c.Close)
	return c
}

func (s *testNode) admin(options ...kgo.Opt) *kadm.Client {
	return kadm.NewClient(s.client(options...))
}

func (s *testNode) topic(name string, partitions int) {
	s.Helper()
	owner, err := s.broker.Connect(catalog.Owner, "/", func() {})
	must(s, err)
	must(s, owner.CreateTopic(catalog.TopicSpec{Name: name, Partitions: partitions}))
}

// addUser gives the user its name for a password.
func (s *testNode) addUser(name string, p catalog.Permissions) {
	s.Helper()
	must(s, s.broker.Catalog().Define(catalog.Definitions{
		Users: []catalog.User{{Name: name, Credential: &catalog.Credential{Password: name}}}, Grants: []catalog.Grant{{User: name, Vhost: "/", Permissions: p}},
	}))
}

func (s *testNode) channel() *amqp.Channel {
	s.Helper()
	conn, err := amqp.Dial("amqp://" + s.amqp)
	must(s, err)
	s.Cleanup(func() { conn.Close() })
	ch, err := conn.Channel()
	must(s, err)
	must(s, errors.Join(ch.Confirm(false), ch.Qos(1000, 0, false)))
	return ch
}

func (s *testNode) publish(ch *amqp.Channel, exchange, key string, m amqp.Publishing) {
	s.Helper()
	confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, m)
	must(s, err)
	if taken, err := confirm.WaitContext(s.ctx); !taken {
		s.Fatal("a message was not confirmed:", err)
	}
}

// pushed returns the first n deliveries from a stream's offset.
func (s *testNode) pushed(stream string, from any, n int) (got []amqp.Delivery) {
	s.Helper()
	deliveries, err := s.channel().Consume(stream, "", false, false, false, false, amqp.Table{"x-stream-offset": from})
	must(s, err)
	for len(got) < n {
		select {
		case d := <-deliveries:
			got = append(got, d)
			must(s, d.Ack(false))
		case <-s.ctx.Done():
			s.Fatalf("%d of %d messages came", len(got), n)
		}
	}
	return got
}

// poll returns at least n records.
func (s *testNode) poll(c *kgo.Client, n int) (got []*kgo.Record) {
	s.Helper()
	for len(got) < n {
		fetches := c.PollFetches(s.ctx)
		must(s, fetches.Err())
		got = append(got, fetches.Records()...)
	}
	return got
}

func valuesOf(records []*kgo.Record) string {
	var values []string
	for _, r := range records {
		values = append(values, fmt.Sprintf("%d:%s", r.Offset, r.Value))
	}
	return strings.Join(values, " ")
}

// A rawClient is a connection on which a test sends each request as it is.
type rawClient struct {
	*testNode
	net.Conn
}

func (s *testNode) dial() rawClient {
	s.Helper()
	conn, err := net.Dial("tcp", s.kafka)
	must(s, err)
	s.Cleanup(func() { conn.Close() })
	must(s, conn.SetDeadline(time.Now().Add(patience)))
	return rawClient{s, conn}
}

func (l rawClient) send(r kmsg.Request) {
	l.Helper()
	frame := kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, r, 7)
	if frame == nil {
		l.Fatal("kmsg cannot encode the request")
	}
	if bytes.Contains(frame, compact(overlong)) {
		frame = bytes.ReplaceAll(frame, compact(overlong), compact(strings.Repeat("x", math.MaxInt16+1)))
		binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	}
	_, err := l.Write(frame)
	must(l, err)
}

// overlong stands, in a flexible request, for a string that is one byte longer than kmsg will write.
const overlong = "(overlong)"

func compact(s string) []byte { return append(binary.AppendUvarint(nil, uint64(len(s)+1)), s...) }

func (l rawClient) frame() ([]byte, error) {
	var size [4]byte
	if _, err := io.ReadFull(l.Conn, size[:]); err != nil {
		return nil, err
	}
	frame := make([]byte, binary.BigEndian.Uint32(size[:]))
	_, err := io.ReadFull(l.Conn, frame)
	return frame, err
}

func (l rawClient) receive(response kmsg.Response) kmsg.Response {
	l.Helper()
	frame, err := l.frame()
	must(l, err)
	fields := kbin.Reader{Src: frame}
	fields.Int32()
	if response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		kmsg.SkipTags(&fields)
	}
	must(l, response.ReadFrom(fields.Src))
	return response
}

func (l rawClient) call(r kmsg.Request) kmsg.Response {
	l.Helper()
	l.send(r)
	return l.receive(r.ResponseKind())
}

func (l rawClient) isHungUp() {
	l.Helper()
	if frame, err := l.frame(); err == nil || errors.Is(err, context.DeadlineExceeded) || strings.Contains(err.Error(), "timeout") {
		l.Errorf("the connection gives %q, %v, and should have been closed", frame, err)
	}
}

// batchOf makes a batch with a record for each value, at the times 1000, 1010 and so on.
func batchOf(adjust func(*kmsg.RecordBatch), values ...string) []byte {
	n := int32(len(values))
	b := kmsg.RecordBatch{Magic: 2, LastOffsetDelta: n - 1, NumRecords: n, FirstTimestamp: 1000, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1}
	for i, value := range values {
		r := kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: 10 * int64(i), Value: []byte(value)}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
	}
	if adjust != nil {
		adjust(&b)
	}
	b.Length = int32(49 + len(b.Records))
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[21:], crc32.MakeTable(crc32.Castagnoli)))
	return b.AppendTo(nil)
}

func produceRequest(topic string, partition int32, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 10_000, Topics: []kmsg.ProduceRequestTopic{
		{Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: partition, Records: records}}},
	}}
}

func outcomeOf(response kmsg.Response) (int64, error) {
	p := response.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
	return p.BaseOffset, kerr.ErrorForCode(p.ErrorCode)
}

// produce wants records to be taken at an offset of partition 0, or else to be refused.
func (l rawClient) produce(topic string, records []byte, offset int64, refused error) {
	l.Helper()
	if got, err := outcomeOf(l.call(produceRequest(topic, 0, records))); got != offset || !errors.Is(err, refused) {
		l.Errorf("a produce gives the offset %d and %v, want %d and %v", got, err, offset, refused)
	}
}

func fetchRequest(topic string, offsets ...int64) *kmsg.FetchRequest {
	r := kmsg.NewPtrFetchRequest()
	r.Version, r.Topics = 12, []kmsg.FetchRequestTopic{{Topic: topic}}
	for n, offset := range offsets {
		p := add(&r.Topics[0].Partitions)
		p.Partition, p.FetchOffset, p.PartitionMaxBytes = int32(n), offset, 1<<20
	}
	return r
}

// fetched describes each partition of a response: its records, or else its error.
func fetched(r *kmsg.FetchRequest, response kmsg.Response) string {
	var parts []string
	for i, p := range response.(*kmsg.FetchResponse).Topics[0].Partitions {
		got, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: r.Topics[0].Partitions[i].FetchOffset}, &p, kgo.DefaultDecompressor(), nil)
		if got.Err != nil {
			name, _, _ := strings.Cut(got.Err.Error(), ":")
			parts = append(parts, name)
		} else {
			parts = append(parts, valuesOf(got.Records))
		}
	}
	return strings.Join(parts, " | ")
}

func (l rawClient) fetch(r *kmsg.FetchRequest, want string) {
	l.Helper()
	if got := fetched(r, l.call(r)); got != want {
		l.Errorf("a fetch gives %q, want %q", got, want)
	}
}
