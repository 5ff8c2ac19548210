package migrate

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A kafka is whatever speaks the protocol at an address: a usagi, or franz-go's fake.
type kafka struct {
	t       *testing.T
	address string
	options []kgo.Opt
	*kadm.Client
}

func reachKafka(t *testing.T, address string, options ...kgo.Opt) *kafka {
	k := &kafka{t: t, address: address, options: options}
	k.Client = kadm.NewClient(k.client())
	return k
}

func startFake(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	cluster, err := kfake.NewCluster(options...)
	must(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

func startForKafka(t *testing.T) (*site, *kafka) {
	s := start(t, "kafka.listeners.tcp.default = 127.0.0.1:0", "cluster_name = "+fmt.Sprint(time.Now().UnixNano()))
	return s, reachKafka(t, s.broker.KafkaAddr())
}

// fromEither runs a test from a usagi and from the fake.
func fromEither(t *testing.T, test func(t *testing.T, from *kafka, to *site, copied *kafka)) {
	t.Parallel()
	for name, source := range map[string]func(*testing.T) *kafka{
		"usagi": func(t *testing.T) *kafka { _, k := startForKafka(t); return k },
		"kfake": func(t *testing.T) *kafka { return reachKafka(t, startFake(t).ListenAddrs()[0]) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			to, copied := startForKafka(t)
			test(t, source(t), to, copied)
		})
	}
}

func (k *kafka) client(options ...kgo.Opt) *kgo.Client {
	c, err := kgo.NewClient(append(append(options, k.options...),
		kgo.SeedBrokers(k.address), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(10*time.Millisecond), kgo.FetchMaxWait(100*time.Millisecond))...)
	must(k.t, err)
	k.t.Cleanup(c.Close)
	return c
}

// create takes configs as NAME=VALUE.
func (k *kafka) create(topic string, partitions int32, configs ...string) {
	k.t.Helper()
	byName := map[string]*string{}
	for _, config := range configs {
		name, value, _ := strings.Cut(config, "=")
		byName[name] = &value
	}
	_, err := k.CreateTopic(k.t.Context(), partitions, 1, byName, topic)
	must(k.t, err)
}

// numberedRecords go round some partitions of "t".
func numberedRecords(from, to, partitions int) (records []*kgo.Record) {
	for n := from; n < to; n++ {
		r := &kgo.Record{Topic: "t", Partition: int32(n % partitions), Key: fmt.Append(nil, "key ", n%11), Timestamp: time.UnixMilli(1_700_000_000_000 + int64(n*n%97))}
		r.Headers = []kgo.RecordHeader{{Key: "n", Value: fmt.Append(nil, n)}, {Key: "null"}}
		if n%5 != 0 {
			r.Value = []byte(strings.Repeat("v", n%200))
		}
		records = append(records, r)
	}
	return records
}

func (k *kafka) produce(records []*kgo.Record, options ...kgo.Opt) {
	k.t.Helper()
	c := k.client(options...)
	defer c.Close()
	must(k.t, c.ProduceSync(k.t.Context(), records...).FirstErr())
}

// begin produces in a transaction, and returns what ends it.
func (k *kafka) begin(id string, records []*kgo.Record) func(kgo.TransactionEndTry) {
	k.t.Helper()
	c := k.client(kgo.TransactionalID(id))
	must(k.t, c.BeginTransaction())
	must(k.t, c.ProduceSync(k.t.Context(), records...).FirstErr())
	return func(commit kgo.TransactionEndTry) { must(k.t, c.EndTransaction(k.t.Context(), commit)) }
}

func (k *kafka) commit(group string, partition int32, offset int64, metadata string) {
	k.t.Helper()
	var offsets kadm.Offsets
	offsets.Add(kadm.Offset{Topic: "t", Partition: partition, At: offset, LeaderEpoch: -1, Metadata: metadata})
	must(k.t, k.CommitAllOffsets(k.t.Context(), group, offsets))
}

// positions lists a group's as "partition:offset metadata".
func (k *kafka) positions(group string) (all []string) {
	k.t.Helper()
	offsets, err := k.FetchOffsets(k.t.Context(), group)
	must(k.t, err)
	for _, o := range offsets.Sorted() {
		all = append(all, strings.TrimSpace(fmt.Sprintf("%d:%d %s", o.Partition, o.At, o.Metadata)))
	}
	return all
}

// bounds lists the first and the stable offset of each partition of "t".
func (k *kafka) bounds() map[int32][2]int64 {
	k.t.Helper()
	c := k.client() // a client that has been used remembers the number of partitions for some seconds
	defer c.Close()
	starts, err := kadm.NewClient(c).ListStartOffsets(k.t.Context(), "t")
	must(k.t, err)
	ends, err := kadm.NewClient(c).ListCommittedOffsets(k.t.Context(), "t")
	must(k.t, err)
	all := map[int32][2]int64{}
	starts.Each(func(o kadm.ListedOffset) { all[o.Partition] = [2]int64{o.Offset, ends["t"][o.Partition].Offset} })
	return all
}

// read describes the first so many committed records of "t", by partition.
func (k *kafka) read(count int) map[int32][]string {
	k.t.Helper()
	c := k.client(kgo.ConsumeTopics("t"), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	defer c.Close()
	ctx, cancel := context.WithTimeout(k.t.Context(), 10*time.Second)
	defer cancel()
	all := map[int32][]string{}
	for count > 0 {
		fetches := c.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			k.t.Fatalf("%v, with %d to come after %v", err, count, all)
		}
		for _, r := range fetches.Records() {
			described := fmt.Sprintf("%d %q %v %q %v %d %d %d", r.Offset, r.Key, r.Value == nil, r.Value, r.Headers, r.Timestamp.UnixMilli(), r.Attrs.TimestampType(), r.Attrs.CompressionType())
			all[r.Partition], count = append(all[r.Partition], described), count-1
		}
	}
	return all
}

// isCopyOf wants the same so many records at the same offsets.
func (k *kafka) isCopyOf(original *kafka, count int) {
	k.t.Helper()
	equal(k.t, "bounds", k.bounds(), original.bounds())
	equal(k.t, "records", k.read(count), original.read(count))
}

func (s *site) tryKafka(ctx context.Context, from *kafka, changes ...func(*KafkaOptions)) (*KafkaReport, error) {
	o := KafkaOptions{Source: KafkaSource{Brokers: from.address}, Progress: func(Progress) {}, Wait: 10 * time.Second}
	for _, change := range changes {
		change(&o)
	}
	return RunKafka(ctx, s.api, o)
}

func (s *site) runKafka(from *kafka, changes ...func(*KafkaOptions)) *KafkaReport {
	s.t.Helper()
	report, err := s.tryKafka(s.t.Context(), from, changes...)
	must(s.t, err)
	return report
}

// copyAll wants a run to leave nothing.
func (s *site) copyAll(from *kafka, changes ...func(*KafkaOptions)) *KafkaReport {
	s.t.Helper()
	report := s.runKafka(from, changes...)
	if !report.Finished() {
		s.t.Fatalf("it is not finished: %v", report.Problems)
	}
	return report
}
