package kafka

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/broker/backup"
	"github.com/usagi-mq/usagi/internal/replication/peernet/simnet"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// epochEnd asks where an epoch of partition 0 ended, as a client that takes another for the present one.
func (l rawClient) epochEnd(topic string, epoch, present int32) string {
	l.Helper()
	r := &kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
		{Topic: topic, Partitions: []kmsg.OffsetForLeaderEpochRequestTopicPartition{{LeaderEpoch: epoch, CurrentLeaderEpoch: present}}},
	}}
	p := l.call(r).(*kmsg.OffsetForLeaderEpochResponse).Topics[0].Partitions[0]
	if p.ErrorCode != 0 {
		return errorName(p.ErrorCode)
	}
	return fmt.Sprintf("%d ends at %d", p.LeaderEpoch, p.EndOffset)
}

func (s *testNode) partitionsOf(topic string) []kmsg.MetadataResponseTopicPartition {
	return s.metadata(topic).Topics[0].Partitions
}

// restored starts a lone node from a backup of this one.
func (s *testNode) restored() *testNode {
	s.Helper()
	taken, err := backup.Begin(s.ctx, s.broker, "test")
	must(s, err)
	defer taken.Close()
	var file bytes.Buffer
	must(s, taken.Write(s.ctx, &file))
	disk := crashfs.New()
	_, err = backup.Restore(disk, "/data", &file, "the backup")
	must(s, err)
	return startOn(s.TB, disk, "/data", small)
}

func TestEveryRequestHasTheSameLeaderEpoch(t *testing.T) {
	original := start(t)
	original.topic("t", 1)
	original.dial().produceTo("t", 0, "a", "b")
	original.publish(original.channel(), "t", "", amqp.Publishing{})
	s := original.restored()
	s.restart()
	l, epoch := s.dial(), s.partitionsOf("t")[0].LeaderEpoch
	if before := original.partitionsOf("t")[0].LeaderEpoch; before != 0 || epoch <= before {
		t.Fatalf("the epoch is %d, and %d after a restore", before, epoch)
	}

	r, end := fetchRequest("t", 0), endRequest("t")
	r.Topics[0].Partitions[0].CurrentLeaderEpoch, end.Topics[0].Partitions[0].CurrentLeaderEpoch = epoch, epoch
	records := recordsIn(l.call(r).(*kmsg.FetchResponse).Topics[0].Partitions[0])
	if len(records) != 3 || slices.ContainsFunc(records, func(r *kgo.Record) bool { return r.LeaderEpoch != epoch }) {
		t.Errorf("the records are %+v", records)
	}
	if listed := l.call(end).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0]; listed.Offset != 3 || listed.LeaderEpoch != epoch {
		t.Errorf("the end is %+v", listed)
	}
	for asked, want := range map[int32]string{
		noEpoch: "-1 ends at -1", 0: "0 ends at 3", epoch: fmt.Sprint(epoch, " ends at 3"), epoch + 7: fmt.Sprint(epoch, " ends at 3"),
	} {
		if got := l.epochEnd("t", asked, epoch); got != want {
			t.Errorf("asking about epoch %d gives %q, want %q", asked, got, want)
		}
	}

	for believed, want := range map[int32]*kerr.Error{epoch - 1: kerr.FencedLeaderEpoch, epoch + 1: kerr.UnknownLeaderEpoch} {
		r.Topics[0].Partitions[0].CurrentLeaderEpoch, end.Topics[0].Partitions[0].CurrentLeaderEpoch = believed, believed
		l.fetch(r, want.Message)
		refuses(t, "asking for the end", endError(l.call(end)), want)
		if got := l.epochEnd("t", 0, believed); got != want.Message {
			t.Errorf("a client at epoch %d is told %q", believed, got)
		}
	}
}

func epochsRiseAsPartitionsMoveAndNodesFail(t *testing.T) {
	f := &testCluster{testNode: start(t), net: simnet.New(1)}
	f.topic("moving", 3)
	last := f.partitionsOf("moving")
	f.stop()
	f.enrol(f.testNode)
	f.open()
	f.nodes = append(f.nodes, f.testNode)
	load, consumer := f.load("moving", 3), f.client(eager(kgo.ConsumeTopics("moving"))...)
	load.advance()
	// rises waits until a node has news of some partition's leader, and wants its epoch to be higher for that.
	rises := func(s *testNode, when string) {
		t.Helper()
		var now []kmsg.MetadataResponseTopicPartition
		f.await("there are other leaders "+when, func() bool {
			now = s.partitionsOf("moving")
			return !slices.ContainsFunc(now, func(p kmsg.MetadataResponseTopicPartition) bool { return p.ErrorCode != 0 }) &&
				!slices.EqualFunc(now, last, func(a, b kmsg.MetadataResponseTopicPartition) bool { return a.Leader == b.Leader })
		})
		for n, p := range now {
			if p.LeaderEpoch < last[n].LeaderEpoch || p.LeaderEpoch == last[n].LeaderEpoch && p.Leader != last[n].Leader {
				t.Errorf("%s, %+v has become %+v", when, last[n], p)
			}
		}
		last = now
	}
	f.grow(t)
	must(t, consumer.UpdateSeedBrokers(f.nodes[1].kafka, f.nodes[2].kafka))
	for _, to := range []int32{1, 2} { // the first shard's terms get ahead of those that its partitions will move to
		must(t, f.broker.Cluster().Drain(f.ctx, hostOf(f.leaders("moving")[0]), quietly))
		must(t, f.broker.Cluster().Resume(f.ctx, hostOf(last[0].Leader), quietly))
		rises(f.nodes[to], "after a drain")
	}
	f.spread("moving", 0, 1, 2)
	rises(f.testNode, "after a rebalance")
	load.advance()

	stopped := f.leaders("moving")[0]
	f.nodes[stopped].stop()
	s := f.other(stopped)
	rises(s, "after a stop")
	load.advance()
	load.finish(consumer) // which fails if it has been told of a cut

	r := fetchRequest("moving", 0)
	r.Version, r.Topics[0].TopicID = fetchHints, s.metadata("moving").Topics[0].TopicID
	r.Topics[0].Partitions[0].CurrentLeaderEpoch = 1
	f.await("each node names the new leader", func() bool {
		now := s.partitionsOf("moving")[0]
		return !slices.ContainsFunc([]*testNode{s, f.other(stopped + 1)}, func(asked *testNode) bool {
			l := asked.dial()
			defer l.Close()
			response := l.call(r).(*kmsg.FetchResponse)
			hint := response.Topics[0].Partitions[0].CurrentLeader
			return hint.LeaderID != now.Leader || hint.LeaderEpoch != now.LeaderEpoch || len(response.Brokers) != 1 ||
				fmt.Sprint(response.Brokers[0].Host, ":", response.Brokers[0].Port) != f.nodes[now.Leader].kafka
		})
	})
	for n, p := range s.restored().partitionsOf("moving") {
		if p.LeaderEpoch <= last[n].LeaderEpoch {
			t.Errorf("partition %d has the epoch %d, and %d after a restore", n, last[n].LeaderEpoch, p.LeaderEpoch)
		}
	}
}

func clientsAreSentForMetadataWhenANodeHangs(t *testing.T) {
	f := startCluster(t)
	f.topic("t", 3)
	f.spread("t", 0, 1, 2)
	leader := f.leaders("t")[0]
	s, hung := f.nodes[leader], (leader+1)%3
	consumer, producer, old := s.dial(), s.dial(), s.dial()
	for _, l := range []rawClient{consumer, producer} {
		l.call(&kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "test", ClientSoftwareVersion: "1"})
	}
	poll := fetchRequest("t", 0)
	poll.MinBytes, poll.MaxWaitMillis = 1, 30_000
	consumer.send(poll)
	hangs := func(id int32) bool {
		ctx, cancel := context.WithTimeout(f.ctx, pingTimeout)
		defer cancel()
		return s.broker.Cluster().Hangs(ctx, f.nodes[id].broker.Cluster().ID())
	}
	f.await("a node that is up answers", func() bool { return !hangs(hung) })

	f.net.Isolate(hostOf(hung))
	if got := fetched(poll, consumer.receive(poll.ResponseKind())); got != notLeader {
		t.Fatalf("a long poll gives %q", got)
	}
	f.await("the metadata leaves it out", func() bool { return len(s.metadata("t").Brokers) == 2 })
	f.net.Heal()
	if f.leaders("t")[0] != leader {
		t.Skip("a busy machine has brought about another election")
	}
	pipelined := encoded("t", batchOf(nil, "a"))
	_, err := producer.Write(slices.Repeat(pipelined, 2))
	must(t, err)
	if offset, err := outcomeOf(producer.receive(produceRequest("t", 0, nil).ResponseKind())); offset != 0 || err != nil {
		t.Errorf("the first produce gives %d, %v", offset, err)
	}
	producer.isHungUp()
	old.produce("t", batchOf(nil, "b"), 1, nil)
	old.produce("t", batchOf(nil, "c"), 2, nil)
	consumer.fetch(poll, "0:a 1:b 2:c")

	f.nodes[hung].stop()
	f.await("a node that has ended does not hang", func() bool { return !hangs(hung) })
}
