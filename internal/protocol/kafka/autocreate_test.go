package kafka

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/usagi-mq/usagi/internal/admin/doctor"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// creatingByUse gives the node another listener, on which topics are created with three partitions.
func (s *testNode) creatingByUse() *testNode {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	must(s, err)
	server := NewServer(s.broker, Options{Logger: s.options.Logger, Vhost: "/", HandshakeTimeout: patience, AutoCreateTopics: true, Partitions: 3})
	server.Serve(socket, Endpoint{})
	s.Cleanup(func() { must(s, server.Close()) })
	s.kafka = socket.Addr().String()
	return s
}

func askingFor(version int16, create bool, names ...string) *kmsg.MetadataRequest {
	r := &kmsg.MetadataRequest{Version: version, AllowAutoTopicCreation: create}
	for _, name := range names {
		add(&r.Topics).Topic = &name
	}
	return r
}

func (s *testNode) findings() (found []string) {
	diagnosis, err := doctor.Examine(s.broker, doctor.Scope{Vhosts: []string{"/"}, User: catalog.Owner, Monitor: true})
	must(s, err)
	for _, f := range diagnosis.Findings {
		if strings.HasSuffix(f.Check, "_topic") {
			found = append(found, strings.Join([]string{f.Severity, f.Check, f.Name, f.Problem}, " "))
		}
	}
	return found
}

func TestATopicIsCreatedByUseOnlyIfTheClientAsks(t *testing.T) {
	s := start(t).creatingByUse()
	l := s.dial()
	for _, c := range []struct {
		version int16
		create  bool
		name    string
		want    error
	}{
		{12, true, "asked", nil}, {0, false, "oldest", nil}, {3, false, "old", nil}, {4, false, "unasked", kerr.UnknownTopicOrPartition},
		{12, true, "a b", kerr.InvalidTopicException}, {12, false, "..", kerr.InvalidTopicException}, {12, true, "amq.x", kerr.InvalidTopicException},
		{12, true, "__consumer_offsets", kerr.UnknownTopicOrPartition},
	} {
		got := l.call(askingFor(c.version, c.create, c.name)).(*kmsg.MetadataResponse).Topics[0]
		_, exists := s.broker.Catalog().Topic("/", c.name)
		if err := kerr.ErrorForCode(got.ErrorCode); !errors.Is(err, c.want) || exists != (err == nil) || exists && len(got.Partitions) != 3 {
			t.Errorf("%q gives %v and %d partitions; it exists: %v", c.name, err, len(got.Partitions), exists)
		}
	}
	l.produce("produced", batchOf(nil, "v"), -1, kerr.UnknownTopicOrPartition)
	l.produce("a b", batchOf(nil, "v"), -1, kerr.InvalidTopicException)
	l.fetch(fetchRequest("a b", 0), "INVALID_TOPIC_EXCEPTION")
	if created, err := s.admin().CreateTopic(s.ctx, -1, -1, nil, "unnumbered"); err != nil || created.NumPartitions != 3 {
		t.Errorf("with no number it has %d partitions: %v", created.NumPartitions, err)
	}
}

func TestOneRequestCreatesABoundedNumberOfTopics(t *testing.T) {
	s := start(t).creatingByUse()
	var names []string
	for n := range maxCreatedByUse + 1 {
		names = append(names, fmt.Sprint("t", n))
	}
	for _, want := range []int16{kerr.LeaderNotAvailable.Code, 0} {
		if got := s.dial().call(askingFor(12, true, names...)).(*kmsg.MetadataResponse).Topics; got[maxCreatedByUse-1].ErrorCode != 0 || got[maxCreatedByUse].ErrorCode != want {
			t.Errorf("the last two are %+v", got[maxCreatedByUse-1:])
		}
	}
	must(t, s.broker.Catalog().Define(catalog.Definitions{VhostLimits: []catalog.LimitsOf{{Name: "/", Limits: catalog.Limits{catalog.MaxQueues: 3*int64(len(names)) + 2}}}}))
	got := s.dial().call(askingFor(12, true, "over")).(*kmsg.MetadataResponse).Topics[0]
	if found := s.findings(); got.ErrorCode != kerr.PolicyViolation.Code || len(found) != 1 || !strings.Contains(found[0], "queue limit") {
		t.Errorf("past the limit the code is %d, and the doctor finds %q", got.ErrorCode, found)
	}
}

func TestClientsOfEveryNodeRaceToCreateOneTopic(t *testing.T) {
	f := startCluster(t)
	var racers sync.WaitGroup
	for _, s := range f.nodes {
		s.creatingByUse()
		for range 10 {
			l := s.dial()
			racers.Go(func() {
				if got := l.call(askingFor(12, true, "t")).(*kmsg.MetadataResponse).Topics[0]; got.ErrorCode != 0 || len(got.Partitions) != 3 {
					t.Errorf("a racer gets %+v", got)
				}
			})
		}
	}
	racers.Wait()
	for _, s := range f.nodes {
		if streams := s.broker.Catalog().QueuesIn("/"); len(streams) != 3 {
			t.Errorf("a node has the streams %v", streams)
		}
		s.dial().call(askingFor(12, false, "missing"))
	}
	if found := f.findings(); len(found) != 1 || !strings.Contains(found[0], "3 requests") {
		t.Errorf("the doctor finds %q", found)
	}
}

func TestTheDoctorTellsOfMissingAndRefusedTopics(t *testing.T) {
	s := start(t).creatingByUse()
	s.topic("closed", 1)
	s.addUser("ann", catalog.Permissions{Write: "^logs$"})
	ann := s.client(kgo.SASL(plain.Auth{User: "ann", Pass: "ann"}.AsMechanism()), kgo.ClientID("syslog"))
	for range 2 {
		got, err := askingFor(12, true, "logs", "closed").RequestWith(s.ctx, ann.SeedBrokers()[0])
		if err != nil || got.Topics[0].ErrorCode != kerr.UnknownTopicOrPartition.Code || got.Topics[1].ErrorCode != kerr.TopicAuthorizationFailed.Code {
			t.Fatalf("got %+v, %v", got, err)
		}
	}
	s.dial().fetch(fetchRequest("once", 0), "UNKNOWN_TOPIC_OR_PARTITION")
	want := []string{
		`^warning missing_topic logs .*'ann' have made 2 requests .*'syslog'.*lacks the configure permission`, `^warning refused_topic closed `, `^notice missing_topic once `,
	}
	matches := func(found, pattern string) bool { return regexp.MustCompile(pattern).MatchString(found) }
	if found := s.findings(); !slices.EqualFunc(found, want, matches) {
		t.Errorf("the doctor finds %q", found)
	}
	s.topic("logs", 1)
	if found := s.findings(); !slices.EqualFunc(found, want[1:], matches) {
		t.Errorf("once the topic exists, the doctor finds %q", found)
	}
	l := s.dial()
	for n := range 1500 {
		l.call(askingFor(12, false, fmt.Sprint(n, strings.Repeat("x", 2000))))
	}
	if misses := s.broker.TopicMisses(); len(misses) != 1000 || len(misses[0].Topic) > 255 || len(misses[0].Reason) > 600 {
		t.Errorf("%d are remembered, such as %+v", len(misses), misses[0])
	}
}

func TestCheckingThatATopicHasGoneDoesNotBringItBack(t *testing.T) {
	s := start(t).creatingByUse()
	s.topic("t", 1)
	l := s.dial()
	l.call(&kmsg.DeleteTopicsRequest{Version: 5, TopicNames: []string{"t"}})
	for _, want := range []int16{kerr.UnknownTopicOrPartition.Code, 0} {
		got := l.call(askingFor(1, true, "t")).(*kmsg.MetadataResponse).Topics[0]
		if _, exists := s.broker.Catalog().Topic("/", "t"); got.ErrorCode != want || exists != (want == 0) {
			t.Errorf("the code is %d, want %d; it exists: %v", got.ErrorCode, want, exists)
		}
	}
}
