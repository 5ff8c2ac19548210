package kafka

import (
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	sasl "github.com/twmb/franz-go/pkg/sasl/plain"
	"pgregory.net/rapid"

	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

func as(user string) kgo.Opt { return kgo.SASL(sasl.Auth{User: user, Pass: user}.AsMechanism()) }

func (l rawClient) logIn(token string) error {
	l.Helper()
	l.call(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: auth.Plain})
	return kerr.ErrorForCode(l.call(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(token)}).(*kmsg.SASLAuthenticateResponse).ErrorCode)
}

func refuses(t *testing.T, what string, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("%s gives %v, want %v", what, err, want)
	}
}

func TestGuestNeedsNoPasswordOnlyWhileItHasTheDefault(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	before := s.dial()
	before.produce("t", batchOf(nil, "a"), 0, nil)
	must(t, s.broker.Catalog().Define(catalog.Definitions{Users: []catalog.User{{Name: "guest", Credential: &catalog.Credential{Password: "other"}}}}))
	for _, l := range []rawClient{before, s.dial()} {
		l.send(fetchRequest("t", 0))
		l.isHungUp()
	}
	for _, token := range []string{"\x00guest\x00guest", "\x00nobody\x00other", "admin\x00guest\x00other", "\x00\x00", "guest"} {
		l := s.dial()
		refuses(t, token, l.logIn(token), kerr.SaslAuthenticationFailed)
		l.isHungUp()
	}
	l := s.dial()
	must(t, l.logIn("guest\x00guest\x00other"))
	l.fetch(fetchRequest("t", 0), "0:a")
	if c := s.broker.Connections().List(); !slices.ContainsFunc(c, func(s *connections.Entry) bool { return s.Describe().Mechanism == auth.Plain }) {
		t.Errorf("it is not among the connections: %v", c)
	}
	must(t, s.broker.Catalog().DeleteUsers([]string{"guest"}, false))
	l.isHungUp()
}

func TestALoginOnceBegunMustBeFinished(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	l := s.dial()
	l.call(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: auth.Plain})
	l.send(fetchRequest("t", 0))
	l.isHungUp()

	l = s.dial()
	refuses(t, "Kerberos", kerr.ErrorForCode(l.call(&kmsg.SASLHandshakeRequest{Mechanism: "GSSAPI"}).(*kmsg.SASLHandshakeResponse).ErrorCode), kerr.UnsupportedSaslMechanism)

	l = s.dial() // as before Kafka 1.0
	l.call(&kmsg.SASLHandshakeRequest{Mechanism: auth.Plain})
	_, err := l.Write([]byte("\x00\x00\x00\x0c\x00guest\x00guest"))
	must(t, err)
	_, err = l.frame()
	must(t, err)
	l.produce("t", batchOf(nil, "a"), 0, nil)
}

func TestEachRequestNeedsItsPermissionOnTheTopicsName(t *testing.T) {
	s := start(t)
	s.topic("secret", 1)
	s.addUser("builder", catalog.Permissions{Configure: "^t$"})
	s.addUser("writer", catalog.Permissions{Write: "^t$"})
	s.addUser("reader", catalog.Permissions{Read: "^t$"})
	unless := func(allowed bool) error {
		if allowed {
			return nil
		}
		return kerr.TopicAuthorizationFailed
	}
	for _, user := range []string{"builder", "writer", "reader"} {
		admin, l := s.admin(as(user)), s.dial()
		must(t, l.logIn("\x00"+user+"\x00"+user))
		_, err := admin.CreateTopic(s.ctx, 1, 1, nil, "t")
		refuses(t, user+" creating", err, unless(user == "builder"))
		_, err = outcomeOf(l.call(produceRequest("t", 0, batchOf(nil, "a"))))
		refuses(t, user+" producing", err, unless(user == "writer"))
		refuses(t, user+" fetching", kerr.ErrorForCode(l.call(fetchRequest("t", 0)).(*kmsg.FetchResponse).Topics[0].Partitions[0].ErrorCode), unless(user == "reader"))
		refuses(t, user+" committing", admin.CommitAllOffsets(s.ctx, "g", kadm.Offsets{"t": {0: {At: 1, Topic: "t"}}}), unless(user == "reader"))
		if topics, err := admin.ListTopics(s.ctx); err != nil || !slices.Equal(topics.Names(), []string{"t"}) {
			t.Errorf("%s sees %v, %v", user, topics.Names(), err)
		}
	}
	l := s.dial()
	must(t, l.logIn("\x00writer\x00writer"))
	offsets := l.call(&kmsg.OffsetFetchRequest{Version: 3, Group: "g", Topics: []kmsg.OffsetFetchRequestTopic{{Topic: "t", Partitions: []int32{0}}}}).(*kmsg.OffsetFetchResponse)
	refuses(t, "reading offsets", kerr.ErrorForCode(offsets.Topics[0].Partitions[0].ErrorCode), kerr.TopicAuthorizationFailed)
	refuses(t, "deleting", kerr.ErrorForCode(l.call(&kmsg.DeleteTopicsRequest{TopicNames: []string{"t"}}).(*kmsg.DeleteTopicsResponse).Topics[0].ErrorCode), kerr.TopicAuthorizationFailed)
	refuses(t, "deleting a group", kerr.ErrorForCode(l.call(&kmsg.DeleteGroupsRequest{Groups: []string{"g"}}).(*kmsg.DeleteGroupsResponse).Groups[0].ErrorCode), kerr.GroupAuthorizationFailed)
	if groups := l.call(&kmsg.ListGroupsRequest{}).(*kmsg.ListGroupsResponse).Groups; len(groups) > 0 {
		t.Errorf("a stranger sees %v", groups)
	}

	s.poll(s.client(as("reader"), kgo.ConsumeTopics("t"), kgo.ConsumerGroup("live")), 1)
	join := &kmsg.JoinGroupRequest{Group: "live", SessionTimeoutMillis: 6000, ProtocolType: consumerProtocol, Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "cooperative-sticky"}}}
	refuses(t, "joining", kerr.ErrorForCode(l.call(join).(*kmsg.JoinGroupResponse).ErrorCode), kerr.GroupAuthorizationFailed)
}

func TestWhatIsNotOfferedIsSaid(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	l := s.dial()
	l.send(&kmsg.ApiVersionsRequest{Version: 99})
	versions := l.receive(&kmsg.ApiVersionsResponse{}).(*kmsg.ApiVersionsResponse)
	refuses(t, "a later version", kerr.ErrorForCode(versions.ErrorCode), kerr.UnsupportedVersion)
	if len(versions.ApiKeys) != len(kinds) {
		t.Errorf("it is told of %d requests", len(versions.ApiKeys))
	}

	claims := binary.BigEndian.AppendUint32(nil, maxProduce+1)
	for _, request := range [][]byte{
		kmsg.NewRequestFormatter().AppendRequest(nil, &kmsg.WriteTxnMarkersRequest{}, 1), append(claims, 0, 0), []byte("GET / HTTP/1.1\r\n\r\n"),
		kmsg.NewRequestFormatter().AppendRequest(nil, &kmsg.ProduceRequest{Version: 9, Acks: 1, Topics: make([]kmsg.ProduceRequestTopic, maxListed+1)}, 1),
	} {
		l := s.dial()
		_, err := l.Write(request)
		must(t, err)
		l.isHungUp()
	}
}

// Each request, in each version, is answered in a form that kmsg can read, whatever is in it.
func TestNoRequestHarmsTheNode(t *testing.T) {
	s := start(t)
	s.topic("t", 1)
	l := s.dial()
	l.produce("t", batchOf(nil, "a"), 0, nil)
	for key, kind := range kinds {
		for version := range kind.newest + 1 {
			r := key.Request()
			r.SetVersion(version)
			if key == kmsg.Produce {
				r.(*kmsg.ProduceRequest).Acks = 1
			}
			l.call(r)
		}
	}
	keys := slices.Sorted(maps.Keys(kinds))
	rapid.Check(t, func(t *rapid.T) {
		key := rapid.SampledFrom(keys).Draw(t, "key")
		frame := binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, uint16(key)), rapid.Uint16Max(uint16(kinds[key].newest)).Draw(t, "version"))
		frame = append(append(frame, 0, 0, 0, 1, 0, 0), rapid.SliceOfN(rapid.SampledFrom([]byte{0, 0, 0, 0, 1, 1, 2, 't', 0xff}), 0, 80).Draw(t, "body")...)
		l := s.dial()
		_, err := l.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
		must(s, errors.Join(err, l.Conn.(*net.TCPConn).CloseWrite()))
		_, err = io.Copy(io.Discard, l.Conn)
		must(s, errors.Join(err, l.Close()))
	})
	l.call(&kmsg.MetadataRequest{})
}
