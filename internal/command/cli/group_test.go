package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/usagi-mq/usagi"
)

// startWithTopic has a topic t, whose two partitions each have records from noon on the first four days of 2020.
func startWithTopic(t *testing.T) (*usagi.Broker, *kgo.Client) {
	dir := t.TempDir()
	node, err := usagi.Start(usagi.Config{DataDir: dir, AMQPAddr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", KafkaAddr: "127.0.0.1:0"})
	check(t, err)
	t.Cleanup(func() { check(t, node.Close()) })
	t.Setenv("USAGI_DATA_DIR", dir)
	t.Setenv("USAGI_URL", "")
	succeed(t, "", "topic", "create", "t", "--partitions", "2")
	client, err := kgo.NewClient(kgo.SeedBrokers(node.KafkaAddr()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	check(t, err)
	t.Cleanup(client.Close)
	for n := range 8 {
		record := &kgo.Record{Topic: "t", Partition: int32(n % 2), Timestamp: time.Date(2020, 1, 1+n/2, 12, 0, 0, 0, time.Local)}
		check(t, client.ProduceSync(t.Context(), record).FirstErr())
	}
	return node, client
}

func reset(group, to string, more ...string) []string {
	return append([]string{"group", "reset", group, "--topic", "t", "--to", to}, more...)
}

func TestAGroupIsResetToWhereverIsAsked(t *testing.T) {
	_, client := startWithTopic(t)
	isAt := func(first, second int64) {
		t.Helper()
		offsets, err := kadm.NewClient(client).FetchOffsets(t.Context(), "a/b")
		if err != nil || offsets["t"][0].At != first || offsets["t"][1].At != second {
			t.Errorf("the offsets are %+v, %v, want %d and %d", offsets, err, first, second)
		}
	}
	shows(t, succeed(t, "", reset("a/b", "latest", "--dry-run")...), "The new group 'a/b' would have 0 messages to read in 2 partitions of topic 't': it would skip 8")
	same(t, succeed(t, "", "group", "list", "--json"), "[]\n")
	for _, c := range []struct {
		to            string
		more          []string
		first, second int64
	}{
		{"Latest", nil, 4, 4}, {"2020-01-03", nil, 2, 2}, {"2020-01-02 12:00", nil, 1, 1}, {"1h", nil, 4, 4}, {"1960-01-01", nil, 0, 0},
		{"3", []string{"--partition", "1"}, 0, 3}, {"latest", []string{"--dry-run"}, 0, 3},
	} {
		succeed(t, "", reset("a/b", c.to, c.more...)...)
		isAt(c.first, c.second)
	}
	shows(t, succeed(t, "", "group", "list"), "│ a/b   │ Empty │          │       0 │ t      │   5 │")
	shows(t, succeed(t, "", reset("a/b", "earliest", "--json")...), `"skipped":0,"repeated":3,`, `{"partition":1,"old_offset":3,"new_offset":0,"lag":4}`)
	shows(t, succeed(t, "", "audit", "--action", "group.reset"), `a/b  partitions=2 repeated=3 skipped=0 to="earliest" topic="t"`)

	fails(t, "no partition has reached the offset 1577880000000", reset("a/b", "1577880000000")...)
	fails(t, "--to is not earliest, latest or an offset", reset("a/b", "soon")...)
	fails(t, "has no partition 2", reset("a/b", "latest", "--partition", "0,2")...)
	fails(t, "1 to 255 bytes", reset(strings.Repeat("g", 256), "latest")...)
	fails(t, "no topic 'u'", reset("a/b", "latest", "--topic", "u")...)
	isAt(0, 0)
}

func TestAGroupIsChangedOnlyOnceItsConsumersHaveStopped(t *testing.T) {
	node, _ := startWithTopic(t)
	for protocol, option := range map[string]kgo.Opt{"classic": kgo.Balancers(kgo.RangeBalancer()), "consumer": kgo.ServerSideBalancer()} {
		c, err := kgo.NewClient(kgo.SeedBrokers(node.KafkaAddr()), kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"), kgo.DisableAutoCommit(), kgo.ClientID("\x1b[2J"), option)
		check(t, err)
		t.Cleanup(c.Close)
		check(t, c.PollFetches(t.Context()).Err())
		described := succeed(t, "", "group", "describe", "g")
		shows(t, described, "Group g: Stable, 1 member, a lag of 8", "the "+protocol+" protocol", "127.0.0.1", "│ t     │         1 │ none   │            0 │           4 │   4 │ 1      │")
		if strings.Contains(described, "\x1b") {
			t.Error("a client's name reaches the terminal as it is")
		}
		fails(t, "has 1 member: stop its consumers first", reset("g", "latest")...)
		fails(t, "has 1 member", "group", "delete", "g", "--dry-run")
		c.Close()
		same(t, succeed(t, "", "group", "delete", "g", "--dry-run"), "Would delete group \"g\", which has no offsets.\n")
		shows(t, succeed(t, "", "group", "delete", "g", "--json"), `"state":"Empty","protocol":"`+protocol)
		fails(t, "no group 'g'", "group", "describe", "g")
	}
	shows(t, succeed(t, "", "audit", "--kind", "messages"), "group.deleted")
}

func TestAGroupShowsOnlyTheTopicsThatItsUserMayRead(t *testing.T) {
	node, _ := startWithTopic(t)
	succeed(t, "", "topic", "create", "secret")
	succeed(t, "", reset("shared", "1")...)
	for _, group := range []string{"shared", "private"} {
		succeed(t, "", reset(group, "0", "--topic", "secret")...)
	}
	succeed(t, `{"users": [{"name": "ada", "password": "pw", "tags": ["management"]}],
		"permissions": [{"user": "ada", "vhost": "/", "configure": ".*", "write": ".*", "read": "^t$"}]}`, "ctl", "import_definitions")
	t.Setenv("USAGI_URL", "http://ada:pw@"+node.HTTPAddr())
	seen := succeed(t, "", "group", "list", "--json") + succeed(t, "", "group", "describe", "shared")
	shows(t, seen, `"topics":["t"],"lag":6`, "topics that you may not read")
	if strings.Contains(seen, "secret") || strings.Contains(seen, "private") {
		t.Errorf("the user sees %s", seen)
	}
	fails(t, "may read none of the topics", "group", "describe", "private")
	fails(t, "may not read", "group", "delete", "shared")
	fails(t, "topic 'secret'", reset("shared", "latest", "--topic", "secret")...)
	succeed(t, "", reset("shared", "latest")...)
}
