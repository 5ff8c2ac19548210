package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// editsOf reads "name=value" as a set, "name+value" and "name-value" as an append and a subtraction, and a bare name as a deletion.
func editsOf(texts ...string) (edits []kadm.AlterConfig) {
	for _, text := range texts {
		edit := kadm.AlterConfig{Op: kadm.DeleteConfig, Name: text}
		if at := strings.IndexAny(text, "=+-"); at >= 0 {
			ops := map[byte]kadm.IncrementalOp{'=': kadm.SetConfig, '+': kadm.AppendConfig, '-': kadm.SubtractConfig}
			edit = kadm.AlterConfig{Op: ops[text[at]], Name: text[:at], Value: new(text[at+1:])}
		}
		edits = append(edits, edit)
	}
	return edits
}

func outcomeOfAlter(responses kadm.AlterConfigsResponses, err error) error {
	if err != nil {
		return err
	}
	return responses[0].Err
}

func (s *testNode) alter(topic string, edits ...string) error {
	return outcomeOfAlter(s.admin().AlterTopicConfigs(s.ctx, editsOf(edits...), topic))
}

func (s *testNode) configured(topic string, edits ...string) {
	s.Helper()
	s.topic(topic, 1)
	must(s, s.alter(topic, edits...))
}

// hasConfigs checks the configs that are set on the topic t.
func (s *testNode) hasConfigs(want string) {
	s.Helper()
	r := &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "t"}}}
	var own []string
	for _, c := range s.dial().call(r).(*kmsg.DescribeConfigsResponse).Resources[0].Configs {
		if c.Source == kmsg.ConfigSourceDynamicTopicConfig {
			own = append(own, c.Name+"="+*c.Value)
		}
	}
	if got := strings.Join(own, " "); got != want {
		s.Errorf("the configs are %q, want %q", got, want)
	}
}

func TestConfigsAreAlteredOrRefusedWhole(t *testing.T) {
	s := start(t)
	s.topic("t", 2)
	for _, step := range []struct {
		edits   []string
		refused error
		want    string
	}{
		{[]string{"retention.ms=1500", "min.cleanable.dirty.ratio=0.10"}, nil, "min.cleanable.dirty.ratio=0.10 retention.ms=1500"},
		{[]string{"min.cleanable.dirty.ratio", "cleanup.policy+compact"}, nil, "cleanup.policy=delete,compact retention.ms=1500"},
		{[]string{"cleanup.policy-delete", "flush.ms"}, nil, "cleanup.policy=compact retention.ms=1500"},
		{[]string{"retention.ms=1", "segment.ms=soon"}, kerr.InvalidConfig, ""},
		{[]string{"retention.ms+1"}, kerr.InvalidConfig, ""},
		{[]string{"cleanup.policy+shred"}, kerr.InvalidConfig, ""},
		{[]string{"retention.msec=1"}, kerr.InvalidConfig, ""},
		{[]string{"min.insync.replicas=2"}, kerr.InvalidConfig, ""},
		{[]string{"max.message.bytes=16777217"}, kerr.InvalidConfig, ""},
		{[]string{"min.compaction.lag.ms=2", "max.compaction.lag.ms=1"}, kerr.InvalidConfig, ""},
		{[]string{"retention.ms=1", "retention.ms"}, kerr.InvalidRequest, ""},
	} {
		refuses(t, fmt.Sprint(step.edits), s.alter("t", step.edits...), step.refused)
		s.hasConfigs(cmp.Or(step.want, "cleanup.policy=compact retention.ms=1500"))
	}
	refuses(t, "altering no topic", s.alter("none", "flush.ms=1"), kerr.UnknownTopicOrPartition)
	refuses(t, "altering a bad name", s.alter("a b", "flush.ms=1"), kerr.InvalidTopicException)
	refuses(t, "altering a broker", outcomeOfAlter(s.admin().AlterBrokerConfigs(s.ctx, editsOf("num.partitions=2"), 0)), kerr.InvalidRequest)
	s.addUser("ann", catalog.Permissions{Read: ".*", Write: ".*"})
	ann := s.admin(kgo.SASL(plain.Auth{User: "ann", Pass: "ann"}.AsMechanism()))
	refuses(t, "altering without permission", outcomeOfAlter(ann.AlterTopicConfigs(s.ctx, editsOf("flush.ms=1"), "t")), kerr.TopicAuthorizationFailed)
	must(t, outcomeOfAlter(s.admin().ValidateAlterTopicConfigs(s.ctx, editsOf("retention.ms"), "t")))
	s.restart()
	s.hasConfigs("cleanup.policy=compact retention.ms=1500")
	must(t, outcomeOfAlter(s.admin().AlterTopicConfigsState(s.ctx, editsOf("retention.bytes=7"), "t")))
	s.hasConfigs("retention.bytes=7")
}

func TestALowerRetentionTakesEffectOnEveryNode(t *testing.T) {
	f := startCluster(t)
	f.topic("t", 1)
	producer := f.client(eager()...)
	must(t, producer.ProduceSync(f.ctx, &kgo.Record{Topic: "t", Value: []byte("old")}).FirstErr())
	must(t, f.alter("t", "retention.ms=1", "min.insync.replicas=2"))
	for id, s := range f.nodes {
		s.hasConfigs("min.insync.replicas=2 retention.ms=1")
		configs, err := f.admin().DescribeBrokerConfigs(f.ctx, int32(id))
		must(t, err)
		if !slices.ContainsFunc(configs[0].Configs, func(c kadm.Config) bool { return c.Key == "broker.id" && *c.Value == fmt.Sprint(id) }) {
			t.Errorf("the broker %d has %+v", id, configs)
		}
	}
	admin := f.admin(eager()...)
	f.await("the record has gone", func() bool {
		first, err := admin.ListStartOffsets(f.ctx, "t")
		return err == nil && first["t"][0].Offset == 1
	})
}

func TestMaxMessageBytesHoldsForBothProtocols(t *testing.T) {
	s := start(t)
	fits := batchOf(nil, strings.Repeat("x", 100))
	s.configured("t", fmt.Sprint("max.message.bytes=", len(fits)))
	s.dial().produce("t", fits, 0, nil)
	s.dial().produce("t", batchOf(nil, strings.Repeat("x", 101)), -1, kerr.MessageTooLarge)
	ch := s.channel()
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	s.publish(ch, "t", "", amqp.Publishing{Body: make([]byte, len(fits))})
	must(t, ch.Publish("t", "", false, false, amqp.Publishing{Body: make([]byte, len(fits)+1)}))
	if err := <-closed; err.Code != amqp.PreconditionFailed || !strings.Contains(err.Reason, "max.message.bytes") {
		t.Errorf("the channel ends with %v", err)
	}
	must(t, s.alter("t", "compression.type=uncompressed"))
	inflates := &kgo.Record{Topic: "t", Value: make([]byte, 1000)}
	refuses(t, "a batch that grows", s.client(kgo.ProducerBatchCompression(kgo.ZstdCompression())).ProduceSync(s.ctx, inflates).FirstErr(), kerr.MessageTooLarge)
}

func TestATopicStoresItsOwnCompression(t *testing.T) {
	s := start(t)
	given := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	names, value := []string{"uncompressed", "gzip", "snappy", "lz4", "zstd"}, strings.Repeat("value", 20_000)
	for _, name := range names {
		s.configured(name, "compression.type="+name)
	}
	for _, codec := range given {
		producer := s.client(kgo.ProducerBatchCompression(codec))
		for _, name := range names {
			must(t, producer.ProduceSync(s.ctx, &kgo.Record{Topic: name, Value: []byte(value)}).FirstErr())
		}
	}
	for _, r := range s.poll(s.client(kgo.ConsumeTopics(names...)), len(names)*len(given)) {
		if names[r.Attrs.CompressionType()] != r.Topic || string(r.Value) != value {
			t.Errorf("offset %d of %s has the codec %d and %d bytes", r.Offset, r.Topic, r.Attrs.CompressionType(), len(r.Value))
		}
	}
}

func TestLogAppendTimeReachesEveryReader(t *testing.T) {
	s := start(t)
	s.configured("t", "message.timestamp.type=LogAppendTime")
	ch, began, long := s.channel(), time.Now().Truncate(time.Millisecond), time.Unix(1000, 0)
	_, err := ch.QueueDeclare("beside", true, false, false, false, nil)
	must(t, errors.Join(err, ch.ExchangeBind("t", "", "amq.fanout", false, nil), ch.QueueBind("beside", "", "amq.fanout", false, nil)))
	answer := s.dial().call(produceRequest("t", 0, batchOf(nil, "a", "b"))).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
	for range 2 {
		s.publish(ch, "amq.fanout", "", amqp.Publishing{Timestamp: long, Body: make([]byte, 100_000)})
	}
	pushed := s.pushed("t-0", "first", 4)
	for _, versions := range []*kversion.Versions{kversion.Stable(), kversion.V0_10_2()} {
		for i, r := range s.poll(s.client(kgo.ConsumeTopics("t"), kgo.MaxVersions(versions)), 4) {
			if r.Timestamp.Before(began) || r.Timestamp.After(time.Now()) || r.Attrs.TimestampType() != 1 || len(r.Headers) > 0 ||
				i < 2 && r.Timestamp.UnixMilli() != answer.LogAppendTime || pushed[i].Timestamp.Unix() != r.Timestamp.Unix() {
				t.Errorf("record %d has %v of type %d and %v; over AMQP, %v", i, r.Timestamp, r.Attrs.TimestampType(), r.Headers, pushed[i].Timestamp)
			}
		}
	}
	if found, err := s.admin().ListOffsetsAfterMilli(s.ctx, began.UnixMilli(), "t"); err != nil || found["t"][0].Offset != 0 {
		t.Errorf("a search by time finds %+v, %v", found, err)
	}
	if d, _, err := ch.Get("beside", true); err != nil || !d.Timestamp.Equal(long) || len(d.Headers) > 0 || len(d.Body) != 100_000 {
		t.Errorf("the queue's copy has %v and %v: %v", d.Timestamp, d.Headers, err)
	}
}

func TestATopicRefusesRecordsThatBreakItsRules(t *testing.T) {
	s := start(t)
	s.configured("compacted", "cleanup.policy=compact")
	s.configured("timely", "message.timestamp.before.max.ms=60000", "message.timestamp.after.max.ms=60000")
	for _, c := range []struct {
		kgo.Record
		want error
	}{
		{kgo.Record{Topic: "compacted"}, kerr.InvalidRecord},
		{kgo.Record{Topic: "compacted", Key: []byte{}}, nil},
		{kgo.Record{Topic: "timely"}, nil},
		{kgo.Record{Topic: "timely", Timestamp: time.Now().Add(-time.Hour)}, kerr.InvalidTimestamp},
		{kgo.Record{Topic: "timely", Timestamp: time.Now().Add(time.Hour)}, kerr.InvalidTimestamp},
	} {
		refuses(t, c.Topic, s.client().ProduceSync(s.ctx, &c.Record).FirstErr(), c.want)
	}
}

func TestLogDirsHaveThePartitionsThatTheUserMaySee(t *testing.T) {
	s := start(t)
	s.topic("t", 2)
	s.topic("hidden", 1)
	s.dial().produce("t", batchOf(nil, strings.Repeat("x", 5000)), 0, nil)
	s.addUser("ann", catalog.Permissions{Read: "^t$"})
	dirs, err := s.admin(kgo.SASL(plain.Auth{User: "ann", Pass: "ann"}.AsMechanism())).DescribeBrokerLogDirs(s.ctx, 0, nil)
	if topics := dirs["data"].Topics; err != nil || len(topics) != 1 || len(topics["t"]) != 2 || topics["t"][0].Size < 5000 || topics["t"][1].Size != 0 {
		t.Errorf("ann sees %+v, %v", dirs, err)
	}
	dirs, err = s.admin().DescribeBrokerLogDirs(s.ctx, 0, kadm.TopicsSet{"t": {1: {}}})
	if topics := dirs["/data"].Topics; err != nil || len(topics) != 1 || len(topics["t"]) != 1 {
		t.Errorf("an administrator sees %+v, %v", dirs, err)
	}
	if acls := s.dial().call(&kmsg.DescribeACLsRequest{Version: 3}).(*kmsg.DescribeACLsResponse); acls.ErrorCode != kerr.SecurityDisabled.Code {
		t.Errorf("the ACLs are %+v", acls)
	}
}

func TestAPartitionThatMovesIsAReassignment(t *testing.T) {
	first := raftgroup.First
	l := &brokerList{
		layout:      &membership.Layout{Shards: []membership.Shard{1: {Replicas: []raftgroup.ID{first}}, 2: {Replicas: []raftgroup.ID{first}, Leaving: []raftgroup.ID{first + 1}}}},
		replicaSets: map[uint32]replicaSet{1: {replicas: []int32{0}}, 2: {replicas: []int32{0, 1}}},
	}
	for p, want := range map[catalog.Placement]string{{Shard: 1}: "[0] [0] false", {Shard: 1, To: 2}: "[0] [0] true", {Shard: 2}: "[0 1] [0] true"} {
		if got := fmt.Sprintln(l.reassignmentOf(p)); got != want+"\n" {
			t.Errorf("%+v gives %s, want %s", p, got, want)
		}
	}
	s := start(t)
	s.topic("t", 3)
	altered, err := s.admin().AlterPartitionAssignments(s.ctx, kadm.AlterPartitionAssignmentsReq{"t": {0: {0}, 1: {0, 1}, 2: nil}})
	must(t, errors.Join(err, altered["t"][0].Err))
	refuses(t, "other brokers", altered["t"][1].Err, kerr.InvalidReplicaAssignment)
	refuses(t, "cancelling", altered["t"][2].Err, kerr.NoReassignmentInProgress)
	elected, err := s.admin().ElectLeaders(s.ctx, kadm.ElectPreferredReplica, kadm.TopicsSet{"t": {0: {}, 3: {}}})
	must(t, err)
	refuses(t, "electing", elected["t"][0].Err, kerr.ElectionNotNeeded)
	refuses(t, "electing for no partition", elected["t"][3].Err, kerr.UnknownTopicOrPartition)
}

func TestATopicThatIsNamedTwiceIsNotCreated(t *testing.T) {
	s := start(t)
	twice := kmsg.CreateTopicsRequestTopic{Topic: "t", NumPartitions: 1, ReplicationFactor: 1}
	got := s.dial().call(&kmsg.CreateTopicsRequest{Version: 7, Topics: []kmsg.CreateTopicsRequestTopic{twice, twice}}).(*kmsg.CreateTopicsResponse).Topics
	if _, exists := s.broker.Catalog().Topic("/", "t"); exists || len(got) != 1 || got[0].ErrorCode != kerr.InvalidRequest.Code {
		t.Errorf("got %+v; it exists: %v", got, exists)
	}
}
