package migrate

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"encoding/pem"
	"hash/crc32"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
)

func (k *kafka) configs() map[string]string {
	described, err := k.DescribeTopicConfigs(k.t.Context(), "t")
	must(k.t, err)
	all := map[string]string{}
	for _, config := range described[0].Configs {
		all[config.Key] = config.MaybeValue()
	}
	return all
}

func TestATopicComesFromKafkaWholeAndAnotherRunCatchesUp(t *testing.T) {
	fromEither(t, func(t *testing.T, from *kafka, to *site, copied *kafka) {
		from.create("t", 3, "retention.bytes=12345678", "max.message.bytes=2000000")
		for i, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
			from.produce(numberedRecords(60*i, 60*i+60, 3), kgo.ProducerBatchCompression(codec))
		}
		from.commit("billing", 0, 17, "a note")
		from.commit("billing", 2, 100, "")

		planned := to.runKafka(from, func(o *KafkaOptions) { o.DryRun = true })
		want := []*Topic{{Name: "t", Partitions: 3, Created: true, Copied: 300, Positions: 2}}
		equal(t, "the plan", planned.Topics, want)
		if topics, _ := copied.ListTopics(t.Context()); len(topics) > 0 {
			t.Errorf("a dry run has made %v", topics.Names())
		}
		equal(t, "the report", to.copyAll(from).Topics, want)
		copied.isCopyOf(from, 300)
		equal(t, "positions", copied.positions("billing"), []string{"0:17 a note", "2:100"})
		for _, name := range []string{"retention.bytes", "max.message.bytes", "retention.ms", "cleanup.policy"} {
			equal(t, name, copied.configs()[name], from.configs()[name])
		}

		_, err := from.UpdatePartitions(t.Context(), 4, "t")
		must(t, err)
		from.produce(numberedRecords(300, 340, 4))
		from.commit("billing", 0, 3, "")
		from.commit("billing", 2, 105, "")
		copied.commit("billing", 2, 50, "")
		report := to.copyAll(from)
		equal(t, "the second report", report.Topics, []*Topic{{Name: "t", Partitions: 4, Copied: 40, Positions: 1}})
		says(t, report.Notes, "They have committed here", "group 'billing' in topic 't'")
		copied.isCopyOf(from, 340)
		equal(t, "later positions", copied.positions("billing"), []string{"0:3", "2:50"})
		to.copyAll(from, func(o *KafkaOptions) { o.Overwrite = true })
		equal(t, "overwritten positions", copied.positions("billing"), []string{"0:3", "2:105"})
		groups, err := copied.ListGroups(t.Context())
		must(t, err)
		equal(t, "groups", groups.Groups(), []string{"billing"})
	})
}

func TestOnlyWhatKafkaHasCommittedComes(t *testing.T) {
	fromEither(t, func(t *testing.T, from *kafka, to *site, copied *kafka) {
		from.create("t", 2)
		aborted := from.begin("a", numberedRecords(0, 10, 2))
		from.begin("b", numberedRecords(10, 20, 2))(kgo.TryCommit)
		from.produce(numberedRecords(20, 30, 2))
		aborted(kgo.TryAbort)
		from.begin("a", numberedRecords(30, 40, 2))(kgo.TryCommit)
		from.begin("a", numberedRecords(40, 50, 2))(kgo.TryAbort)
		open := from.begin("c", numberedRecords(50, 60, 2))
		from.produce(numberedRecords(60, 70, 2))
		from.commit("reads all", 0, 38, "")

		held := to.runKafka(from)
		says(t, held.Problems, "a transaction that is still open")
		equal(t, "left", held.Topics[0].Left, 20)
		copied.isCopyOf(from, 30)
		equal(t, "a position past the copy", copied.positions("reads all"), []string{"0:29"})
		open(kgo.TryCommit)
		to.copyAll(from)
		to.restart()
		copied = reachKafka(t, to.broker.KafkaAddr())
		copied.isCopyOf(from, 50)
		equal(t, "positions", copied.positions("reads all"), []string{"0:38"})
	})
}

func TestAPartitionThatBeginsPastZeroKeepsItsOffsets(t *testing.T) {
	fromEither(t, func(t *testing.T, from *kafka, to *site, copied *kafka) {
		from.create("t", 3, "message.timestamp.type=LogAppendTime")
		from.produce(numberedRecords(0, 90, 3), kgo.ProducerLinger(50*time.Millisecond), kgo.ProducerBatchCompression(kgo.ZstdCompression()))
		deleteBefore := func(partition int32, offset int64) {
			var offsets kadm.Offsets
			offsets.AddOffset("t", partition, offset, -1)
			deleted, err := from.DeleteRecords(t.Context(), offsets)
			must(t, err)
			must(t, deleted.Error())
		}
		deleteBefore(0, 13) // within a batch
		deleteBefore(1, 30)
		equal(t, "copied", to.copyAll(from).Topics[0].Copied, 47)
		copied.isCopyOf(from, 47)

		from.produce(numberedRecords(0, 10, 1))
		deleteBefore(0, 35)
		says(t, to.copyAll(from).Missing, "removed records before they were copied", "partition 0 of topic 't': offsets 30 to 34")
		says(t, copied.read(52)[0][17], "35 ")
	})
}

func TestACompactedTopicKeepsItsOffsets(t *testing.T) {
	t.Parallel()
	fake := startFake(t)
	from := reachKafka(t, fake.ListenAddrs()[0])
	to, copied := startForKafka(t)
	from.create("t", 1, "cleanup.policy=compact", "retention.ms=-1")
	records := slices.DeleteFunc(numberedRecords(0, 100, 1), func(r *kgo.Record) bool { return r.Value == nil })
	records[3].Key, records[30].Key = []byte("once"), []byte("also once")
	for some := range slices.Chunk(records, 20) {
		from.produce(some, kgo.ProducerLinger(50*time.Millisecond))
	}
	from.produce([]*kgo.Record{{Topic: "t", Key: []byte("last"), Value: []byte("v")}})
	fake.Compact()
	from.commit("g", 0, 10, "")
	to.copyAll(from)
	copied.isCopyOf(from, 14)
	equal(t, "positions", copied.positions("g"), []string{"0:10"})
	equal(t, "the policy", copied.configs()["cleanup.policy"], "compact")

	second, copiedAgain := startForKafka(t)
	second.copyAll(copied)
	copiedAgain.isCopyOf(from, 14)
}

func TestARunThatMayHaveMissedATombstoneSaysSo(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		life             string
		compacts, doubts bool
	}{{"0", true, true}, {"0", false, false}, {"3600000", true, false}} {
		fake := startFake(t)
		from := reachKafka(t, fake.ListenAddrs()[0])
		to, _ := startForKafka(t)
		from.create("t", 1, "cleanup.policy=compact", "delete.retention.ms="+c.life)
		put := func(key string, value []byte) {
			from.produce([]*kgo.Record{{Topic: "t", Key: []byte(key), Value: value}})
		}
		put("gone", []byte("v"))
		to.copyAll(from)
		put("gone", nil)
		for range 3 {
			put("stays", []byte("v"))
		}
		if c.compacts {
			fake.Compact()
		}
		to.restart()
		if !c.doubts {
			to.copyAll(from)
			continue
		}
		says(t, to.runKafka(from).Problems, "may keep keys here that the source has deleted", "topic 't'")
		_, err := reachKafka(t, to.broker.KafkaAddr()).DeleteTopic(t.Context(), "t")
		must(t, err)
		to.copyAll(from)
	}
}

func TestPositionsAreTranslatedWhereOffsetsCannotBeKept(t *testing.T) {
	fromEither(t, func(t *testing.T, from *kafka, to *site, copied *kafka) {
		from.create("t", 1, "segment.ms=7777")
		copied.create("t", 1)
		copied.produce(numberedRecords(1000, 1004, 1))
		from.produce(numberedRecords(0, 10, 1))
		to.copyAll(from)
		copied.produce(numberedRecords(1004, 1007, 1))
		from.produce(numberedRecords(10, 20, 1))
		for group, offset := range map[string]int64{"early": 6, "between": 10, "late": 15, "done": 20} {
			from.commit(group, 0, offset, "")
		}
		says(t, to.copyAll(from).Notes, "offsets are higher than at the source", "by 7 at its end", "segment.ms is 604800000 here, and 7777 there")
		for group, want := range map[string]string{"early": "0:10", "between": "0:14", "late": "0:22", "done": "0:27"} {
			equal(t, group, copied.positions(group), []string{want})
		}
		withoutOffset := func(record string) string { return record[strings.IndexByte(record, ' '):] }
		here, there := copied.read(27)[0], from.read(20)[0]
		equal(t, "what early reads next", withoutOffset(here[10]), withoutOffset(there[6]))
		equal(t, "what late reads next", withoutOffset(here[22]), withoutOffset(there[15]))
	})
}

func TestRecordsComeOnceThoughRunsAreInterruptedAndOverlap(t *testing.T) {
	t.Parallel()
	fake := startFake(t)
	from := reachKafka(t, fake.ListenAddrs()[0])
	to, copied := startForKafka(t)
	from.create("t", 5)
	from.produce(numberedRecords(0, 1000, 5), kgo.ProducerBatchMaxBytes(2000), kgo.ProducerBatchCompression(kgo.NoCompression()))
	fake.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		request.(*kmsg.FetchRequest).MaxBytes = 3000
		return nil, nil, false
	})
	var runs sync.WaitGroup
	for range 3 {
		runs.Go(func() {
			for steps := 2; steps < 8; steps++ {
				ctx, interrupt := context.WithCancel(t.Context())
				seen := 0
				_, _ = to.tryKafka(ctx, from, func(o *KafkaOptions) {
					o.Progress = func(Progress) {
						seen++
						if seen == steps {
							time.AfterFunc(time.Duration(steps)*200*time.Microsecond, interrupt)
							fake.ShufflePartitionLeaders()
						}
					}
				})
				interrupt()
			}
		})
	}
	runs.Wait()
	to.copyAll(from)
	copied.isCopyOf(from, 1000)
}

// answerFetches has the fake answer every fetch of "t" with what a function makes of each partition.
func answerFetches(fake *kfake.Cluster, answer func(*kmsg.FetchResponseTopicPartition)) {
	fake.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		response := request.ResponseKind().(*kmsg.FetchResponse)
		for _, t := range request.(*kmsg.FetchRequest).Topics {
			topic := kmsg.FetchResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
			for _, wanted := range t.Partitions {
				p := kmsg.FetchResponseTopicPartition{Partition: wanted.Partition, LastStableOffset: 1 << 20}
				answer(&p)
				topic.Partitions = append(topic.Partitions, p)
			}
			response.Topics = append(response.Topics, topic)
		}
		return response, nil, true
	})
}

func legacyMessage(offset int64, value string) []byte {
	m := (&kmsg.MessageV1{Offset: offset, Magic: 1, Timestamp: 77, Value: []byte(value)}).AppendTo(nil)
	binary.BigEndian.PutUint32(m[8:], uint32(len(m)-12))
	binary.BigEndian.PutUint32(m[12:], crc32.ChecksumIEEE(m[16:]))
	return m
}

func TestWhatASourceFailsToSendIsNotTakenForAGap(t *testing.T) {
	t.Parallel()
	fake := startFake(t, kfake.NumBrokers(1))
	from := reachKafka(t, fake.ListenAddrs()[0])
	to, copied := startForKafka(t)
	from.create("t", 4)
	from.produce(numberedRecords(0, 40, 4))
	answerFetches(fake, func(p *kmsg.FetchResponseTopicPartition) {
		switch p.Partition {
		case 1:
			p.ErrorCode = kerr.TopicAuthorizationFailed.Code
		case 2:
			p.RecordBatches = kafkabatch.AppendSingle(kafkabatch.AppendSingle(nil, 0, 1, nil, []byte("good")), 1, 1, nil, []byte("bad"))
			p.RecordBatches[len(p.RecordBatches)-2]++
		case 3:
			p.RecordBatches = slices.Concat(legacyMessage(2, "old"), legacyMessage(9, "older"), legacyMessage(10, "cut short")[:30])
		}
	})
	report := to.runKafka(from, func(o *KafkaOptions) { o.Wait = 0 })
	says(t, report.Problems, "sends nothing for offsets that it has", "TOPIC_AUTHORIZATION_FAILED", "fails its checksum")
	equal(t, "left", report.Topics[0].Left, 29)
	equal(t, "bounds", copied.bounds(), map[int32][2]int64{0: {0, 0}, 1: {0, 0}, 2: {0, 1}, 3: {0, 10}})
	says(t, copied.read(3)[3], `[2 "" false "old" [] 77 0 0 9 "" false "older" [] 77 0 0]`)
}

func TestKafkaIsReachedWithTLSAndALogin(t *testing.T) {
	t.Parallel()
	web := httptest.NewTLSServer(nil) // for its certificate
	web.Close()
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: web.Certificate().Raw}), 0o600))
	fake := startFake(t, kfake.NumBrokers(1), kfake.TLS(&tls.Config{Certificates: web.TLS.Certificates}), kfake.EnableSASL(), kfake.EnableACLs(),
		kfake.Superuser("SCRAM-SHA-512", "ann", "secret"), kfake.Superuser("PLAIN", "bob", "secret"), kfake.SeedTopics(1, "t", "other"))
	trusting, err := KafkaSource{CAFile: caFile}.tlsConfig()
	must(t, err)
	from := reachKafka(t, fake.ListenAddrs()[0], kgo.DialTLSConfig(trusting), kgo.SASL(scram.Auth{User: "ann", Pass: "secret"}.AsSha512Mechanism()))
	from.produce(numberedRecords(0, 5, 1))
	_, err = from.CreateACLs(t.Context(), kadm.NewACLs().Allow("User:carol").AllowHosts().Topics("t").ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead))
	must(t, err)
	to, copied := startForKafka(t)
	as := func(source KafkaSource) func(*KafkaOptions) {
		return func(o *KafkaOptions) {
			source.Brokers = from.address
			o.Source, o.Topics, o.Wait = source, []string{"t"}, 0
		}
	}
	for want, source := range map[string]KafkaSource{
		"does it need --from-tls": {User: "bob", Password: "secret"},
		"unknown authority":       {TLS: true},
		"or --from-user":          {CAFile: caFile},
		"or another password":     {CAFile: caFile, User: "bob", Password: "wrong"},
		"must be PLAIN, SCRAM":    {User: "bob", Password: "secret", Mechanism: "GSSAPI"},
		"USAGI_FROM_PASSWORD":     {User: "bob"},
	} {
		_, err := to.tryKafka(t.Context(), from, as(source))
		says(t, err, want)
	}
	to.copyAll(from, as(KafkaSource{CAFile: caFile, User: "bob", Password: "secret"}))
	report := to.copyAll(from, as(KafkaSource{CAFile: caFile, User: "ann", Password: "secret", Mechanism: "scram-sha-512"}))
	says(t, report.Missing, "ACLs are not brought", "User:carol", "Kafka gives out no passwords", "ann")
	equal(t, "topics", len(report.Topics), 1)
	copied.isCopyOf(from, 5)
}

func TestWhatCannotComeFromKafkaIsReported(t *testing.T) {
	t.Parallel()
	from := reachKafka(t, startFake(t).ListenAddrs()[0])
	to, copied := startForKafka(t)
	from.create("t", 1, "min.insync.replicas=1", "local.retention.ms=5000")
	from.create("taken", 1)
	to.declare("taken-0", "")
	from.produce(numberedRecords(0, 3, 1))
	member := from.client(kgo.ConsumerGroup("running"), kgo.ConsumeTopics("t"))
	must(t, member.CommitRecords(t.Context(), member.PollFetches(t.Context()).Records()...))
	report := to.runKafka(from)
	says(t, report.Missing, "local.retention.ms=5000 is left out", "min.insync.replicas is left out")
	says(t, report.Problems, "a queue has the name 'taken-0'", "still have members at the source", "group 'running'")
	copied.isCopyOf(from, 3)

	var once sync.Once
	report = to.runKafka(from, func(o *KafkaOptions) {
		o.Progress = func(Progress) { once.Do(func() { from.create("late", 1) }) }
	})
	says(t, report.Problems, "They are new", "topic 'late'")

	says(t, to.runKafka(copied).Problems, "the source is this usagi itself")
	copied.isCopyOf(from, 3)
	_, err := to.tryKafka(t.Context(), from, func(o *KafkaOptions) { o.Topics = []string{"typo"} })
	says(t, err, `the source shows no topic "typo"`)
}
