package kafka

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func joinHeartbeat(group, member string, topics ...string) *kmsg.ConsumerGroupHeartbeatRequest {
	return &kmsg.ConsumerGroupHeartbeatRequest{
		Version: 1, Group: group, MemberID: member, RebalanceTimeoutMillis: 60_000, SubscribedTopicNames: topics, Topics: []kmsg.ConsumerGroupHeartbeatRequestTopic{},
	}
}

// beat readies the request for the next time, as that of a member that does at once what it is told.
func (l rawClient) beat(r *kmsg.ConsumerGroupHeartbeatRequest) error {
	l.Helper()
	response := l.call(r).(*kmsg.ConsumerGroupHeartbeatResponse)
	if response.Assignment != nil {
		r.MemberEpoch, r.Topics = response.MemberEpoch, r.Topics[:0]
		for _, t := range response.Assignment.Topics {
			r.Topics = append(r.Topics, kmsg.ConsumerGroupHeartbeatRequestTopic(t))
		}
	}
	return kerr.ErrorForCode(response.ErrorCode)
}

func (l rawClient) describeConsumerGroup(group string) kmsg.ConsumerGroupDescribeResponseGroup {
	return l.call(&kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{group}}).(*kmsg.ConsumerGroupDescribeResponse).Groups[0]
}

// comesToHave sends heartbeats until the group's only member has these partitions.
func (l rawClient) comesToHave(r *kmsg.ConsumerGroupHeartbeatRequest, want string) {
	l.Helper()
	operator := l.dial()
	l.await("the member has "+want, func() bool {
		must(l, l.beat(r))
		g := operator.describeConsumerGroup(r.Group)
		var has []string
		for _, t := range g.Members[0].Assignment.TopicPartitions {
			has = append(has, fmt.Sprint(t.Topic, t.Partitions))
		}
		slices.Sort(has)
		return g.State == "Stable" && strings.Join(has, " ") == want
	})
}

func TestAPatternStandsForTheTopicsThatItsUserMayRead(t *testing.T) {
	s := start(t)
	for _, name := range []string{"log.a", "log.secret", "old.log.a"} {
		s.topic(name, 1)
	}
	s.addUser("app", catalog.Permissions{Read: `log\.[ab]$`})
	l, r := s.dialAs("app"), joinHeartbeat("g", "m")
	r.SubscribedTopicRegex = new(`log\..*`)
	l.comesToHave(r, "log.a[0]")
	s.topic("log.b", 2)
	l.comesToHave(r, "log.a[0] log.b[0 1]")
	_, err := s.admin().UpdatePartitions(s.ctx, 2, "log.a")
	must(t, err)
	_, err = s.admin().DeleteTopic(s.ctx, "log.b")
	must(t, err)
	l.comesToHave(r, "log.a[0 1]")
	s.addUser("app", catalog.Permissions{Read: `secret`})
	l.comesToHave(r, "log.secret[0]")

	s.addUser("stranger", catalog.Permissions{Read: "^old"})
	stranger := s.dialAs("stranger")
	refuses(t, "a stranger's joining", stranger.beat(joinHeartbeat("g", "n", "old.log.a")), kerr.GroupAuthorizationFailed)
	refuses(t, "its describing", kerr.ErrorForCode(stranger.describeConsumerGroup("g").ErrorCode), kerr.GroupAuthorizationFailed)
	refuses(t, "naming a topic that it may not read", stranger.beat(joinHeartbeat("h", "n", "old.log.a", "log.a")), kerr.TopicAuthorizationFailed)
	r.MemberEpoch = -1
	refuses(t, "its leaving for another", stranger.beat(r), kerr.UnknownMemberID)
}

func TestAMalformedHeartbeatIsRefused(t *testing.T) {
	type heartbeat = kmsg.ConsumerGroupHeartbeatRequest
	l := start(t).dial()
	for n, c := range []struct {
		spoil func(*heartbeat)
		want  error
	}{
		{func(r *heartbeat) { r.Group = "" }, kerr.InvalidGroupID},
		{func(r *heartbeat) { r.MemberID = "" }, kerr.InvalidRequest},
		{func(r *heartbeat) { r.MemberID = overlong }, kerr.InvalidRequest},
		{func(r *heartbeat) { r.InstanceID = new("") }, kerr.InvalidRequest},
		{func(r *heartbeat) { r.MemberEpoch = -3 }, kerr.InvalidRequest},
		{func(r *heartbeat) { r.RebalanceTimeoutMillis = -1 }, kerr.InvalidRequest},
		{func(r *heartbeat) { r.SubscribedTopicNames = nil }, kerr.InvalidRequest},
		{func(r *heartbeat) { r.MemberEpoch = 1 }, kerr.UnknownMemberID},
		{func(r *heartbeat) { r.ServerAssignor = new("sticky") }, kerr.UnsupportedAssignor},
		{func(r *heartbeat) { r.SubscribedTopicRegex = new("a)|(b") }, kerr.InvalidRegularExpression},
		{func(r *heartbeat) { r.SubscribedTopicRegex = new(strings.Repeat("a{1000}", 40)) }, kerr.InvalidRegularExpression},
		{func(r *heartbeat) { r.Version, r.MemberID = 0, "" }, nil}, // it is given an id
	} {
		r := joinHeartbeat("g", "m", "t")
		c.spoil(r)
		refuses(t, fmt.Sprint("heartbeat ", n), l.beat(r), c.want)
	}
}

func TestGroupsAreListedByTypeAndCanBeDeletedOnceEmpty(t *testing.T) {
	s := start(t)
	s.topic("t", 2)
	s.addUser("stranger", catalog.Permissions{Read: "^other$"})
	l, r := s.dial(), joinHeartbeat("new", "m", "t")
	old := l.form("old")
	must(t, l.beat(r))
	lists := func(l rawClient, want string, types ...string) {
		t.Helper()
		var got []string
		for _, g := range l.call(&kmsg.ListGroupsRequest{Version: 5, TypesFilter: types}).(*kmsg.ListGroupsResponse).Groups {
			got = append(got, g.Group, g.GroupType, g.GroupState)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("the groups of the types %v are %v, want %s", types, got, want)
		}
	}
	lists(l, "new consumer Stable old classic Stable")
	lists(l, "new consumer Stable", "Consumer")
	refuses(t, "describing a classic group", kerr.ErrorForCode(l.describeConsumerGroup("old").ErrorCode), kerr.GroupIDNotFound)
	s.shares(s.admin(), "new", 1, 2)
	fetched := l.call(&kmsg.OffsetFetchRequest{Version: 9, Groups: []kmsg.OffsetFetchRequestGroup{{Group: "new", MemberID: &r.MemberID, MemberEpoch: 9}}})
	refuses(t, "fetching offsets in another epoch", kerr.ErrorForCode(fetched.(*kmsg.OffsetFetchResponse).Groups[0].ErrorCode), kerr.StaleMemberEpoch)
	_, err := s.admin().DeleteGroup(s.ctx, "new")
	refuses(t, "deleting a group that has a member", err, kerr.NonEmptyGroup)

	r.MemberEpoch = -1
	must(t, l.beat(r))
	l.call(&kmsg.LeaveGroupRequest{Group: old.Group, MemberID: old.MemberID})
	lists(l, "new consumer Empty old classic Empty")
	lists(s.dialAs("stranger"), "")
	deleted, err := s.admin().DeleteGroups(s.ctx, "new", "old")
	must(t, err)
	must(t, deleted.Error())
	lists(l, "")
}

func TestAConsumerGroupGoesOnAfterALossOfPower(t *testing.T) {
	s := start(t)
	s.topic("t", 2)
	r := joinHeartbeat("g", "m", "t")
	must(t, s.dial().beat(r))
	l := s.crashed().dial()
	newcomer := joinHeartbeat("g", "n", "t")
	must(t, l.beat(newcomer))
	must(t, l.beat(r))
	if len(newcomer.Topics) > 0 || r.MemberEpoch != 1 || len(r.Topics[0].Partitions) != 1 {
		t.Errorf("the newcomer has %v, and the member %v in epoch %d", newcomer.Topics, r.Topics, r.MemberEpoch)
	}
}

// readers checks, by the clients' callbacks, that no partition has two.
type readers struct {
	*testNode
	mu sync.Mutex
	of map[int32]string
}

func (r *readers) start(name string, options ...kgo.Opt) *kgo.Client {
	note := func(from, to string) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, _ *kgo.Client, changed map[string][]int32) {
			r.mu.Lock()
			defer r.mu.Unlock()
			for _, n := range changed["t"] {
				if r.of[n] != from {
					r.Errorf("partition %d passes from %q to %q, but %q has it", n, from, to, r.of[n])
				}
				r.of[n] = to
			}
		}
	}
	return r.client(append(options, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.HeartbeatInterval(20*time.Millisecond),
		kgo.OnPartitionsAssigned(note("", name)), kgo.OnPartitionsRevoked(note(name, "")), kgo.OnPartitionsLost(note("nobody, as none may be lost", "")))...)
}

func (r *readers) comeToBe(want ...string) {
	r.Helper()
	r.await(fmt.Sprint("the readers are ", want), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return slices.Equal(slices.Sorted(maps.Values(r.of)), want)
	})
}

func TestAnApplicationChangesItsProtocolInARollingRestartAndBack(t *testing.T) {
	for name, classic := range map[string]kgo.GroupBalancer{"eager": kgo.RangeBalancer(), "cooperative": kgo.CooperativeStickyBalancer()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t)
			s.topic("t", 4)
			r, admin := &readers{testNode: s, of: map[int32]string{}}, s.admin()
			a := r.start("a", kgo.Balancers(classic))
			r.comeToBe("a", "a", "a", "a")
			b := r.start("b", kgo.ServerSideBalancer())
			r.comeToBe("a", "a", "b", "b")
			a.Close()
			r.comeToBe("b", "b", "b", "b")
			r.start("c", kgo.Balancers(classic))
			r.comeToBe("b", "b", "c", "c")
			b.Close()
			s.await("the group is a classic one", func() bool {
				described, err := admin.DescribeGroups(s.ctx, "g")
				must(t, err)
				return described["g"].Protocol == classic.ProtocolName()
			})
			r.comeToBe("c", "c", "c", "c")
		})
	}
}

func FuzzCompilePattern(f *testing.F) {
	f.Add(`(^log\..*)|\Qa`)
	f.Fuzz(func(t *testing.T, pattern string) {
		compiled, err := compilePattern(pattern)
		if err != nil {
			refuses(t, "compiling", kerr.ErrorForCode(codeOf(err)), kerr.InvalidRegularExpression)
		} else if found := compiled.FindString("log.a"); found != "" && found != "log.a" {
			t.Errorf("it matches the part %q", found)
		}
	})
}
