package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

const notLeader = "NOT_LEADER_FOR_PARTITION"

// The cases mostly wait for elections, so they all run at once, however few the processors.
func TestInACluster(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for elections")
	}
	var cases sync.WaitGroup
	for name, run := range map[string]func(*testing.T){
		"leaders":          everyNodeSendsClientsToThePartitionsLeaders,
		"lost coordinator": aGroupReadsOnWhenItsCoordinatorStops,
		"stored groups":    groupsKeepTheirMembersAsTheClusterGrowsAndFails,
		"consumer group":   aConsumerGroupOutlivesItsCoordinatorAndIsManagedFromAnyNode,
		"cut off":          aLeaderThatIsCutOffGivesNoWrongAnswerAndLosesNoRecord,
		"new leader":       aNewLeaderKnowsRepeatsAndLetsNoBatchOvertake,
		"moves":            partitionsMoveUnderLoadWithTheirOffsetsAndTheirGroups,
		"epochs":           epochsRiseAsPartitionsMoveAndNodesFail,
		"hung node":        clientsAreSentForMetadataWhenANodeHangs,
		"no listener":      aNodeWithNoListenerIsNeitherBrokerNorCoordinator,
	} {
		cases.Go(func() { t.Run(name, run) })
	}
	cases.Wait()
}

// theTopic is "t", which every case has.
func (s *testNode) theTopic() catalog.Topic {
	t, _ := s.broker.Catalog().Topic("/", "t")
	return t
}

func (s *testNode) describe() apitypes.Topic {
	return inspect.DescribeTopic(s.broker, s.theTopic(), true)
}

// commit gives a group one offset in each of the topic's partitions.
func (s *testNode) commit(admin *kadm.Client, group string, offset int64) error {
	var offsets kadm.Offsets
	for n := range s.theTopic().Partitions {
		offsets.AddOffset("t", int32(n), offset, -1)
	}
	for {
		// The client leaves this to its caller if only some partitions are slow to find their leaders.
		if err := admin.CommitAllOffsets(s.ctx, group, offsets); !errors.Is(err, kerr.CoordinatorLoadInProgress) {
			return err
		}
	}
}

// committed lists all of a group's offsets.
func (s *testNode) committed(admin *kadm.Client, group string) (offsets []int64) {
	found, err := admin.FetchOffsets(s.ctx, group)
	if err != nil {
		s.Error(err)
	}
	for _, o := range found.Sorted() {
		offsets = append(offsets, o.At)
	}
	return offsets
}

func everyNodeSendsClientsToThePartitionsLeaders(t *testing.T) {
	f := startCluster(t)
	f.nodes[1].topic("t", 6)
	shards := map[uint32]int{}
	for _, q := range f.theTopic().Partitions {
		shards[q.Shard()]++
	}
	if !maps.Equal(shards, map[uint32]int{1: 2, 2: 2, 3: 2}) {
		t.Errorf("the shards have so many partitions: %v", shards)
	}
	f.spread("t", 0, 0, 1, 1, 2, 2)
	var first *kmsg.MetadataResponse
	f.await("all say the same, and that every replica is in sync", func() bool {
		first = f.metadata("t")
		return !slices.ContainsFunc(f.nodes, func(s *testNode) bool { return !reflect.DeepEqual(s.metadata("t"), first) }) &&
			!slices.ContainsFunc(first.Topics[0].Partitions, func(p kmsg.MetadataResponseTopicPartition) bool {
				return p.ErrorCode != 0 || len(p.Replicas) != 3 || len(p.ISR) != 3 || p.LeaderEpoch < 1
			})
	})
	producers := map[int64]bool{}
	for id, s := range f.nodes {
		if listed := first.Brokers[id]; fmt.Sprint(listed.Host, ":", listed.Port) != s.kafka {
			t.Errorf("broker %d at %s is listed as %+v", id, s.kafka, listed)
		}
		if l := s.dial(); int32(id) != f.leaders("t")[0] {
			l.produce("t", batchOf(nil, "astray"), -1, kerr.NotLeaderForPartition)
			l.fetch(fetchRequest("t", 0), notLeader)
			refuses(t, "asking a follower for the end", endError(l.call(endRequest("t"))), kerr.NotLeaderForPartition)
		}
		c := s.client(eager()...)
		for n := range int32(6) {
			r, err := c.ProduceSync(f.ctx, &kgo.Record{Topic: "t", Partition: n}).First()
			must(t, err)
			if r.Offset != int64(id) {
				t.Errorf("the record through broker %d has the offset %d", id, r.Offset)
			}
			producers[r.ProducerID] = true
		}
	}
	for id, s := range f.nodes {
		s.publish(s.channel(), "t", "key", amqp.Publishing{})
		if d := f.describe(); d.Messages != int64(19+id) {
			t.Errorf("straight after a confirm through broker %d, the topic is %+v", id, d)
		}
	}
	for _, s := range f.nodes {
		if got := s.poll(s.client(kgo.ConsumeTopics("t")), 21); len(got) != 21 || len(producers) != 3 {
			t.Errorf("there are %d records, and %d producers", len(got), len(producers))
		}
	}

	t.Run("a change holds on every node once it is answered", func(t *testing.T) {
		admin := f.admin()
		_, err := admin.CreateTopic(f.ctx, 1, 4, nil, "u")
		refuses(t, "four replicas", err, kerr.InvalidReplicationFactor)
		_, err = admin.CreateTopic(f.ctx, 1, 3, map[string]*string{catalog.MinInSyncConfig: new("3")}, "u")
		refuses(t, "waiting for all three", err, kerr.InvalidConfig)
		created, err := admin.CreateTopic(f.ctx, 1, 1, map[string]*string{catalog.MinInSyncConfig: new("2")}, "u")
		must(t, err)
		if created.ReplicationFactor != 3 || len(f.nodes[2].leaders("u")) != 1 {
			t.Errorf("the topic is %+v", created)
		}
		f.nodes[1].dial().call(&kmsg.CreatePartitionsRequest{Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: "u", Count: 3}}})
		if leaders := f.nodes[2].leaders("u"); len(leaders) != 3 {
			t.Errorf("after growing, the leaders are %v", leaders)
		}
		f.nodes[2].dial().call(&kmsg.DeleteTopicsRequest{TopicNames: []string{"u"}})
		refuses(t, "a deleted topic", kerr.ErrorForCode(f.nodes[1].metadata("u").Topics[0].ErrorCode), kerr.UnknownTopicOrPartition)
		f.addUser("new", catalog.Permissions{})
		f.nodes[2].dialAs("new")
	})

	t.Run("a group has one coordinator, and its offsets show everywhere", func(t *testing.T) {
		admin, coordinators := f.admin(), map[int32]bool{}
		var names []string
		for name := range strings.SplitSeq("abcdefghijkl", "") {
			must(t, f.commit(admin, name, 1))
			coordinator := f.dial().coordinator(name)
			names, coordinators[coordinator] = append(names, name), true
			for id, s := range f.nodes {
				l := s.dial()
				if found := l.coordinator(name); found != coordinator {
					t.Errorf("broker %d gives %s to %d, and the first to %d", id, name, found, coordinator)
				}
				if int32(id) != coordinator {
					l.isNotCoordinator(t, name)
				}
			}
		}
		listed, err := admin.ListGroups(f.ctx)
		must(t, err)
		if !slices.Equal(listed.Groups(), names) || len(coordinators) < 2 {
			t.Errorf("the groups are %v, at %v", listed.Groups(), coordinators)
		}
		deleted, err := admin.DeleteGroups(f.ctx, names[1:]...)
		must(t, err)
		must(t, deleted.Error())
		for _, s := range f.nodes {
			if d := s.describe(); d.Messages != 21 || len(d.Groups) != 1 || d.Groups[0].Lag != 15 || len(d.Groups[0].Offsets) != 6 {
				t.Errorf("the topic is %+v", d)
			}
		}
	})
}

func (l rawClient) isNotCoordinator(t *testing.T, group string) {
	t.Helper()
	commit := &kmsg.OffsetCommitRequest{Version: 7, Group: group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{
		{Topic: "t", Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1)},
	}}
	oldFetch := &kmsg.OffsetFetchRequest{Version: 1, Group: group, Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}}}
	newFetch := &kmsg.OffsetFetchRequest{Version: 8, Groups: []kmsg.OffsetFetchRequestGroup{{Group: group}}}
	for what, code := range map[string]int16{
		"join":      l.call(joinRequest(group, "t")).(*kmsg.JoinGroupResponse).ErrorCode,
		"sync":      l.call(&kmsg.SyncGroupRequest{Group: group}).(*kmsg.SyncGroupResponse).ErrorCode,
		"heartbeat": l.call(&kmsg.HeartbeatRequest{Group: group}).(*kmsg.HeartbeatResponse).ErrorCode,
		"leave":     l.call(&kmsg.LeaveGroupRequest{Group: group}).(*kmsg.LeaveGroupResponse).ErrorCode,
		"commit":    l.call(commit).(*kmsg.OffsetCommitResponse).Topics[0].Partitions[0].ErrorCode,
		"old fetch": l.call(oldFetch).(*kmsg.OffsetFetchResponse).Topics[0].Partitions[0].ErrorCode,
		"fetch":     l.call(&kmsg.OffsetFetchRequest{Version: 5, Group: group}).(*kmsg.OffsetFetchResponse).ErrorCode,
		"new fetch": l.call(newFetch).(*kmsg.OffsetFetchResponse).Groups[0].ErrorCode,
		"forget":    l.call(&kmsg.OffsetDeleteRequest{Group: group}).(*kmsg.OffsetDeleteResponse).ErrorCode,
		"describe":  l.call(&kmsg.DescribeGroupsRequest{Groups: []string{group}}).(*kmsg.DescribeGroupsResponse).Groups[0].ErrorCode,
		"delete":    l.call(&kmsg.DeleteGroupsRequest{Groups: []string{group}}).(*kmsg.DeleteGroupsResponse).Groups[0].ErrorCode,
	} {
		refuses(t, what, kerr.ErrorForCode(code), kerr.NotCoordinator)
	}
}

func aGroupReadsOnWhenItsCoordinatorStops(t *testing.T) {
	f := startCluster(t)
	f.topic("t", 6)
	coordinator := f.dial().coordinator("g")
	s := f.other(coordinator)
	admin, load := s.admin(eager()...), s.load("t", 6)
	load.advance()
	must(t, f.commit(admin, "g", 5))
	member := func() *kgo.Client {
		return s.client(eager(kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit())...)
	}
	members := []*kgo.Client{member(), member()}
	s.shares(admin, "g", 2, 3)

	f.nodes[coordinator].stop()
	for _, other := range []*testNode{s, f.other(coordinator + 1)} {
		l := other.dial()
		s.await("there is a new coordinator", func() bool { return !slices.Contains([]int32{coordinator, noBroker}, l.coordinator("g")) })
	}
	admin = s.admin(eager()...) // the old one never forgets a coordinator that it cannot dial
	s.shares(admin, "g", 2, 3)
	load.advance()
	if offsets := f.committed(admin, "g"); !slices.Equal(offsets, slices.Repeat([]int64{5}, 6)) {
		t.Errorf("the offsets are %v", offsets)
	}
	s.await("the members read on, and commit", func() bool {
		for _, m := range members {
			m.PollFetches(f.ctx).EachRecord(func(r *kgo.Record) {
				if r.Offset < 5 {
					t.Fatalf("a member is given the offset %d", r.Offset)
				}
			})
			_ = m.CommitUncommittedOffsets(f.ctx) // it may be joining again
		}
		return slices.Min(f.committed(admin, "g")) > 20
	})
	load.finish(s.client(eager(kgo.ConsumeTopics("t"))...))
}

func aLeaderThatIsCutOffGivesNoWrongAnswerAndLosesNoRecord(t *testing.T) {
	f := startCluster(t)
	f.topic("t", 3)
	f.topic("quiet", 3)
	leader := f.leaders("quiet")[0]
	old, s := f.nodes[leader], f.other(leader)
	load, consumer := s.load("t", 3), s.client(eager(kgo.ConsumeTopics("t"))...)
	load.advance()
	waiting, ahead, asking, producing := old.dial(), old.dial(), old.dial(), old.dial()
	poll := fetchRequest("quiet", 0)
	poll.MinBytes, poll.MaxWaitMillis = 1, 30_000
	waiting.send(poll)
	ahead.fetch(fetchRequest("quiet", 1), "OFFSET_OUT_OF_RANGE")

	f.net.Isolate(hostOf(leader))
	ahead.send(fetchRequest("quiet", 1))
	asking.send(endRequest("quiet"))
	producing.send(produceRequest("quiet", 0, batchOf(nil, "unconfirmed")))
	for what, l := range map[string]rawClient{"a long poll": waiting, "a fetch from past its end": ahead} {
		if got := fetched(poll, l.receive(poll.ResponseKind())); got != notLeader {
			t.Errorf("%s gives %q", what, got)
		}
	}
	refuses(t, "asking for the end", endError(asking.receive(endRequest("").ResponseKind())), kerr.NotLeaderForPartition)
	_, err := outcomeOf(producing.receive(produceRequest("", 0, nil).ResponseKind()))
	refuses(t, "producing", err, kerr.NotLeaderForPartition)
	f.await("it has lost its lease", func() bool { return old.broker.AwaitCatalogBriefly() != nil })
	asking.send(&kmsg.MetadataRequest{})
	asking.isHungUp()
	newcomer := old.dial()
	newcomer.call(&kmsg.ApiVersionsRequest{})
	newcomer.send(&kmsg.MetadataRequest{})
	if _, err := newcomer.frame(); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("a new connection ends with %v, after which not every client tries again", err)
	}
	if d := old.describe(); d.Unavailable != 3 || d.Messages != 0 || !d.Details[0].Unavailable {
		t.Errorf("it describes the topic as %+v", d)
	}

	load.advance()
	f.net.Heal()
	f.await("it is in step again", func() bool { return len(s.metadata("quiet").Topics[0].Partitions[0].ISR) == 3 })
	load.advance()
	load.finish(consumer)
}

func numbered(producer int64, sequence int32, value string) []byte {
	return batchOf(func(b *kmsg.RecordBatch) { b.ProducerID, b.ProducerEpoch, b.FirstSequence = producer, 0, sequence }, value)
}

func aNewLeaderKnowsRepeatsAndLetsNoBatchOvertake(t *testing.T) {
	f := startCluster(t)
	f.topic("t", 1)
	leader, lines := f.leaders("t")[0], []rawClient{f.nodes[0].dial(), f.nodes[1].dial(), f.nodes[2].dial()}
	lines[leader].produce("t", numbered(1, 0, "a"), 0, nil)
	for id, l := range lines {
		if int32(id) != leader {
			l.produce("t", numbered(2, 0, "x"), -1, kerr.NotLeaderForPartition)
		}
	}
	f.nodes[leader].stop()
	var heir rawClient
	f.await("there is a new leader", func() bool {
		id := f.other(leader).leaders("t")[0]
		if id == noBroker || id == leader {
			return false
		}
		heir = lines[id]
		return endError(heir.call(endRequest("t"))) == nil
	})
	heir.produce("t", numbered(1, 0, "a"), 0, nil)
	heir.produce("t", numbered(1, 2, "c"), -1, kerr.OutOfOrderSequenceNumber)
	heir.produce("t", numbered(1, 1, "b"), 1, nil)
	heir.send(produceRequest("t", 0, numbered(2, 1, "y")))
	heir.isHungUp()
	heir.dial().fetch(fetchRequest("t", 0), "0:a 1:b")
}

func partitionsMoveUnderLoadWithTheirOffsetsAndTheirGroups(t *testing.T) {
	f := newCluster(t)
	f.topic("t", 6)
	f.topic("quiet", 3)
	f.topic("repeats", 3)
	offer := func() []int32 {
		leaders := f.leaders("repeats")
		for n, leader := range leaders {
			request := produceRequest("repeats", int32(n), numbered(1, 0, "once"))
			if offset, err := outcomeOf(f.nodes[leader].dial().call(request)); offset != 0 || err != nil {
				t.Errorf("broker %d gives the batch for partition %d the offset %d, and %v", leader, n, offset, err)
			}
		}
		return leaders
	}
	offer()
	load, consumer, admin := f.load("t", 6), f.client(eager(kgo.ConsumeTopics("t"))...), f.admin(eager()...)
	load.advance()
	must(t, f.commit(admin, "idle", 7))
	f.grow(t)
	waiting, poll := f.nodes[f.leaders("quiet")[0]].dial(), fetchRequest("quiet", 0, 0, 0)
	poll.MinBytes, poll.MaxWaitMillis = 1, 30_000
	waiting.send(poll)

	var groups sync.WaitGroup
	moving, moved := context.WithCancel(f.ctx)
	defer groups.Wait()
	defer moved()
	groups.Go(func() {
		for n := int64(0); moving.Err() == nil; n++ {
			err := f.commit(admin, "busy", n)
			if busy, idle := f.committed(admin, "busy"), f.committed(admin, "idle"); err != nil ||
				!slices.Equal(busy, slices.Repeat([]int64{n}, 6)) || !slices.Equal(idle, slices.Repeat([]int64{7}, 6)) {
				t.Errorf("committing %d gives %v, and then the offsets are %v and %v", n, err, busy, idle)
				return
			}
			if d := f.nodes[n%3].describe(); d.Unavailable == 0 && slices.ContainsFunc(d.Details, func(p apitypes.Partition) bool { return p.Next == 0 }) {
				t.Errorf("a partition that moves seems empty: %+v", d)
				return
			}
		}
	})
	f.rebalance()
	if got := fetched(poll, waiting.receive(poll.ResponseKind())); !strings.Contains(got, notLeader) {
		t.Errorf("a long poll on partitions that move gives %q", got)
	}
	f.spread("t", 0, 0, 1, 1, 2, 2)
	if leaders := offer(); slices.Min(leaders) == slices.Max(leaders) {
		t.Errorf("no partition has moved: the leaders are %v", leaders)
	}
	load.advance()
	moved()
	load.finish(consumer)
}

func aNodeWithNoListenerIsNeitherBrokerNorCoordinator(t *testing.T) {
	f := newCluster(t)
	f.grow(t, func(s *testNode) { s.noListener = true })
	f.topic("t", 3)
	f.spread("t", noBroker, 0, 1)
	if brokers := f.metadata("t").Brokers; len(brokers) != 2 {
		t.Errorf("the brokers are %+v", brokers)
	}
	admin := f.admin()
	for name := range strings.SplitSeq("abcdefghijkl", "") {
		must(t, f.commit(admin, name, 0))
	}
	must(t, f.broker.Cluster().Drain(f.ctx, hostOf(2), quietly))
	f.await("the others lead every partition", func() bool { return !slices.Contains(f.leaders("t"), noBroker) })
}
