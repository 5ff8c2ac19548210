package kafka

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func (s *testNode) dialAs(user string) rawClient {
	s.Helper()
	l := s.dial()
	must(s, l.logIn("\x00"+user+"\x00"+user))
	return l
}

func joinRequest(group string, topics ...string) *kmsg.JoinGroupRequest {
	subscription := kmsg.ConsumerMemberMetadata{Topics: topics}
	return &kmsg.JoinGroupRequest{
		Version: 9, Group: group, SessionTimeoutMillis: 30_000, ProtocolType: consumerProtocol,
		Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: subscription.AppendTo(nil)}},
	}
}

func (l rawClient) join(r *kmsg.JoinGroupRequest) (*kmsg.JoinGroupResponse, error) {
	l.Helper()
	joined := l.call(r).(*kmsg.JoinGroupResponse)
	return joined, kerr.ErrorForCode(joined.ErrorCode)
}

func TestAStrangerCannotTakeAGroupWhileItsMembersAreAway(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	s.addUser("writer", catalog.Permissions{Write: ".*"})
	must(t, s.admin().CommitAllOffsets(s.ctx, "billing", kadm.Offsets{"t": {0: {At: 1, Topic: "t"}}}))
	l := s.dialAs("writer")
	_, err := l.join(joinRequest("billing"))
	refuses(t, "joining a group that has offsets", err, kerr.GroupAuthorizationFailed)
	_, err = l.join(joinRequest("new", "t"))
	refuses(t, "joining for a topic that it may not read", err, kerr.GroupAuthorizationFailed)
	_, err = s.dial().join(joinRequest("billing", "t"))
	must(t, err)
}

func TestAWaitingFetchGetsNothingThatCameAfterItsPermissionWent(t *testing.T) {
	for what, change := range map[string]catalog.Definitions{
		"the password":    {Users: []catalog.User{{Name: "guest", Credential: &catalog.Credential{Password: "other"}}}},
		"the permissions": {Grants: []catalog.Grant{{User: "guest", Vhost: "/", Permissions: catalog.Permissions{Write: ".*"}}}},
	} {
		t.Run(what, func(t *testing.T) {
			s := start(t)
			s.topic("t", 1)
			s.addUser("writer", catalog.Permissions{Write: ".*"})
			reader, writer := s.dial(), s.dialAs("writer")
			r := fetchRequest("t", 0)
			r.MinBytes, r.MaxWaitMillis = 1, 20_000
			reader.send(r)
			s.awaitLongPoll()
			must(t, s.broker.Catalog().Define(change))
			writer.produce("t", batchOf(nil, "secret"), 0, nil)
			if got := fetched(r, reader.receive(r.ResponseKind())); got != "" && got != "TOPIC_AUTHORIZATION_FAILED" {
				t.Errorf("it gets %q", got)
			}
		})
	}
}

func stacks() string {
	buf := make([]byte, 1<<20)
	return string(buf[:runtime.Stack(buf, true)])
}

func TestAClientIsToldWhatItMayDo(t *testing.T) {
	s := start(t)
	s.topic("in", 1)
	s.topic("out", 1)
	s.addUser("app", catalog.Permissions{Read: "^in$", Write: "^out$", Configure: "^out$"})
	must(t, s.admin().CommitAllOffsets(s.ctx, "own", kadm.Offsets{"in": {0: {Topic: "in"}}}))
	must(t, s.admin().CommitAllOffsets(s.ctx, "shared", kadm.Offsets{"in": {0: {Topic: "in"}}, "out": {0: {Topic: "out"}}}))
	l := s.dialAs("app")
	metadata := l.call(&kmsg.MetadataRequest{Version: 10, IncludeTopicAuthorizedOperations: true, IncludeClusterAuthorizedOperations: true}).(*kmsg.MetadataResponse)
	cluster := l.call(&kmsg.DescribeClusterRequest{IncludeClusterAuthorizedOperations: true}).(*kmsg.DescribeClusterResponse)
	groups := l.call(&kmsg.DescribeGroupsRequest{Version: 5, Groups: []string{"own", "shared"}, IncludeAuthorizedOperations: true}).(*kmsg.DescribeGroupsResponse).Groups
	for _, told := range []struct {
		bits int32
		want string
	}{
		{metadata.Topics[0].AuthorizedOperations, "READ DESCRIBE DESCRIBE_CONFIGS"},
		{metadata.Topics[1].AuthorizedOperations, "WRITE CREATE DELETE ALTER DESCRIBE DESCRIBE_CONFIGS ALTER_CONFIGS"},
		{metadata.AuthorizedOperations, "DESCRIBE DESCRIBE_CONFIGS IDEMPOTENT_WRITE"},
		{cluster.ClusterAuthorizedOperations, "DESCRIBE DESCRIBE_CONFIGS IDEMPOTENT_WRITE"},
		{groups[0].AuthorizedOperations, "READ DELETE DESCRIBE"},
		{groups[1].AuthorizedOperations, "READ DESCRIBE"},
	} {
		var names []string
		for operation := range kmsg.ACLOperation(32) {
			if told.bits>>operation&1 != 0 {
				names = append(names, operation.String())
			}
		}
		if !slices.Equal(names, strings.Fields(told.want)) {
			t.Errorf("it is told %v, want %s", names, told.want)
		}
	}
}
