package kafka

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

func (s *testNode) await(what string, holds func() bool) {
	s.Helper()
	for !holds() {
		time.Sleep(2 * time.Millisecond)
		if s.ctx.Err() != nil {
			s.Fatal("it never came about that", what)
		}
	}
}

// shares waits until a group is stable, and each of its members has so many partitions.
func (s *testNode) shares(admin *kadm.Client, group string, members, each int) {
	s.Helper()
	s.await("the group is in balance", func() bool {
		described, err := admin.DescribeGroups(s.ctx, group)
		must(s, err)
		g := described[group]
		return g.State == "Stable" && len(g.Members) == members && !slices.ContainsFunc(g.Members, func(m kadm.DescribedGroupMember) bool {
			assignment, ok := m.Assigned.AsConsumer()
			return !ok || len(assignment.Topics) != 1 || len(assignment.Topics[0].Partitions) != each
		})
	})
}

func (s *testNode) fill(topic string, partitions int32, value string) {
	s.Helper()
	l := s.dial()
	for n := range partitions {
		_, err := outcomeOf(l.call(produceRequest(topic, n, batchOf(nil, value+strconv.Itoa(int(n))))))
		must(s, err)
	}
}

func TestAGroupSharesATopicAndEachRecordIsReadOnce(t *testing.T) {
	for name, options := range map[string][]kgo.Opt{
		"cooperative": nil, "eager": {kgo.Balancers(kgo.RangeBalancer())}, "old": {kgo.Balancers(kgo.RoundRobinBalancer()), kgo.MaxVersions(eras["0.10"])},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t)
			s.topic("t", 4)
			var mu sync.Mutex
			readBy := map[string][]string{}
			join := func(member string) (leave func()) {
				c := s.client(append(options, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.HeartbeatInterval(20*time.Millisecond),
					kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll())...)
				ctx, cancel := context.WithCancel(s.ctx)
				var reading sync.WaitGroup
				reading.Go(func() {
					for ; ctx.Err() == nil; c.AllowRebalance() {
						records := c.PollFetches(ctx).Records()
						if err := c.CommitRecords(s.ctx, records...); err != nil {
							t.Error(err)
						}
						mu.Lock()
						for _, r := range records {
							readBy[string(r.Value)] = append(readBy[string(r.Value)], member)
						}
						mu.Unlock()
					}
				})
				leave = func() {
					cancel()
					reading.Wait()
					c.CloseAllowingRebalance()
				}
				t.Cleanup(leave)
				return leave
			}
			admin, rounds := s.admin(), 0
			round := func(members int) {
				s.shares(admin, "g", members, 4/members)
				rounds++
				s.fill("t", 4, strconv.Itoa(rounds))
				s.await("all is read", func() bool {
					mu.Lock()
					defer mu.Unlock()
					return len(readBy) == 4*rounds
				})
			}
			leaveA := join("a")
			round(1)
			leaveB := join("b")
			round(2)
			leaveA()
			round(1)
			leaveB()
			counts := map[string]int{}
			for _, members := range readBy {
				for _, member := range members {
					counts[member]++
				}
			}
			if counts["a"] != 6 || counts["b"] != 6 {
				t.Errorf("the records were read by %v", readBy)
			}
		})
	}
}

func TestOffsetsLastUntilTheirGroupOrTheirTopicIsDeleted(t *testing.T) {
	s := start(t)
	s.topic("t", 2)
	for range 3 {
		s.fill("t", 2, "v")
	}
	for _, group := range []string{"g", "h", "i"} {
		must(t, s.admin().CommitAllOffsets(s.ctx, group, kadm.Offsets{"t": {0: {Topic: "t", At: 1, Metadata: "m"}, 1: {Topic: "t", Partition: 1, At: 3}}}))
	}
	_, err := s.admin().DeleteGroup(s.ctx, "i")
	must(t, err)
	s.restart()
	admin := s.admin()
	groups := func(want ...string) {
		t.Helper()
		if listed, err := admin.ListGroups(s.ctx); err != nil || !slices.Equal(listed.Groups(), want) {
			t.Errorf("the groups are %v, %v, want %v", listed.Groups(), err, want)
		}
	}
	groups("g", "h")
	if offsets, err := admin.FetchOffsets(s.ctx, "g"); err != nil || offsets["t"][0].At != 1 || offsets["t"][0].Metadata != "m" || offsets["t"][1].At != 3 {
		t.Errorf("the offsets are %+v, %v", offsets, err)
	}
	described, _ := s.broker.Catalog().Topic("/", "t")
	if g := inspect.DescribeTopic(s.broker, described, true).Groups[0]; g.Lag != 2 || !slices.Equal(g.Offsets, []apitypes.Offset{{Offset: 1, Lag: 2}, {Partition: 1, Offset: 3}}) {
		t.Errorf("the topic has the group %+v", g)
	}

	c := s.client(kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit())
	if got := valuesOf(s.poll(c, 2)); got != "1:v0 2:v0" {
		t.Errorf("the group goes on with %s", got)
	}
	_, err = admin.DeleteGroup(s.ctx, "g")
	refuses(t, "deleting a group that has members", err, kerr.NonEmptyGroup)
	refuses(t, "a stranger's commit", admin.CommitAllOffsets(s.ctx, "g", kadm.Offsets{"t": {0: {Topic: "t"}}}), kerr.UnknownMemberID)
	c.Close()
	_, err = admin.DeleteOffsets(s.ctx, "h", kadm.TopicsSet{"t": {0: {}, 1: {}}})
	must(t, err)
	groups("g")
	_, err = admin.DeleteTopic(s.ctx, "t")
	must(t, err)
	s.topic("t", 2)
	groups("g") // which has had a member just now
	_, err = admin.DeleteGroup(s.ctx, "g")
	must(t, err)
	groups()
	_, err = admin.DeleteGroup(s.ctx, "g")
	refuses(t, "deleting no group", err, kerr.GroupIDNotFound)
}

func TestTopicsAreMadeGrownAndDeleted(t *testing.T) {
	s := start(t)
	admin := s.admin()
	created, err := admin.CreateTopic(s.ctx, 2, -1, map[string]*string{"retention.ms": new("1500"), "retention.bytes": new("-1"), "segment.ms": new("1")}, "t")
	must(t, err)
	for _, c := range []struct {
		name       string
		partitions int32
		replicas   int16
		config     map[string]*string
		want       error
	}{
		{"t", 1, 1, nil, kerr.TopicAlreadyExists}, {"a b", 1, 1, nil, kerr.InvalidTopicException}, {"amq.x", 1, 1, nil, kerr.InvalidTopicException},
		{"u", 0, 1, nil, kerr.InvalidPartitions}, {"u", 1, 3, nil, kerr.InvalidReplicationFactor},
		{"u", 1, 1, map[string]*string{"cleanup.policy": new("shred")}, kerr.InvalidConfig}, {"u", 1, 1, map[string]*string{"retention": new("1")}, kerr.InvalidConfig},
	} {
		_, err := admin.CreateTopic(s.ctx, c.partitions, c.replicas, c.config, c.name)
		refuses(t, "creating "+c.name, err, c.want)
	}
	tried, err := admin.ValidateCreateTopics(s.ctx, 1, 1, nil, "u")
	must(t, errors.Join(err, tried.Error()))
	shrunk, err := admin.UpdatePartitions(s.ctx, 2, "t")
	refuses(t, "not growing", errors.Join(err, shrunk.Error()), kerr.InvalidPartitions)
	grown, err := admin.UpdatePartitions(s.ctx, 3, "t")
	must(t, errors.Join(err, grown.Error()))
	if topics, err := s.admin().ListTopics(s.ctx); err != nil || len(topics) != 1 || len(topics["t"].Partitions) != 3 || topics["t"].ID != created.ID {
		t.Errorf("the topics are %+v, %v", topics, err)
	}
	if age := s.broker.Catalog().Queue("/", "t-2").Settings().Stream.MaxAge; age != 1500 {
		t.Errorf("the new partition keeps messages for %d ms", age)
	}
	if configs, err := admin.DescribeTopicConfigs(s.ctx, "t"); err != nil || !slices.ContainsFunc(configs[0].Configs, func(c kadm.Config) bool { return c.MaybeValue() == "1500" }) {
		t.Errorf("the configs are %+v, %v", configs, err)
	}
	_, err = admin.DeleteTopic(s.ctx, "t")
	must(t, err)
	again, err := admin.CreateTopic(s.ctx, 1, 1, nil, "t")
	if queues := s.broker.Catalog().QueuesIn("/"); err != nil || again.ID == created.ID || len(queues) != 1 {
		t.Errorf("made again, it is %+v with %d streams: %v", again, len(queues), err)
	}
}
