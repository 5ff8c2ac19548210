package differential

import (
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/format/amqpwire"
	"github.com/usagi-mq/usagi/internal/node"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

var (
	rabbitURL = flag.String("rabbitmq", "", "compare with the RabbitMQ at this `URL` on loopback, and not with a cluster of usagi")
	firstSeed = flag.Uint64("first", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 5, "how many scripts to play")
	length    = flag.Int("steps", 120, "the steps in a script")
	shrinks   = flag.Bool("shrink", true, "confirm and shrink each difference, which takes some fifty replays")
)

func start(t *testing.T, name, vhost string, cluster config.ClusterFlags) (*node.Node, amqp.URI) {
	const anyPort = "127.0.0.1:0"
	settings, err := config.Load(config.Machine{Getenv: func(string) string { return "" }},
		config.Flags{DataDir: t.TempDir(), Listen: config.Addresses{config.AMQP: anyPort, config.API: anyPort}, Name: name, Cluster: cluster})
	must(t, err)
	settings.Seed.Vhost = vhost
	n, err := node.Start(settings, node.Options{FS: vfs.OS, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	t.Cleanup(func() { must(t, n.Close()) })
	address, _ := n.Addr(config.AMQP)
	uri, err := amqp.ParseURI(fmt.Sprintf("amqp://guest:guest@%s/", address))
	must(t, err)
	uri.Vhost = vhost
	return n, uri
}

func loneUsagi(t *testing.T, vhost string) *broker {
	_, uri := start(t, "lone", vhost, config.ClusterFlags{})
	return &broker{name: "usagi", uris: [2]amqp.URI{uri, uri}}
}

// usagiCluster has each connection on a node of its own, and returns once every shard has a voter on each of three.
func usagiCluster(t *testing.T) *broker {
	var nodes [3]*node.Node
	var uris [3]amqp.URI
	flags := config.ClusterFlags{Address: "127.0.0.1:0", Secret: "a secret for three nodes"}
	for i := range nodes {
		nodes[i], uris[i] = start(t, fmt.Sprint("n", i+1), "/", flags)
		flags.Join = []string{nodes[i].Broker().Cluster().Mesh().Addr()}
	}
	forming := func(n *node.Node) bool {
		c := n.Broker().Cluster()
		for number := range c.Layout().Shards {
			if leader, _ := c.View().Leader(uint32(number)); len(leader.Voters) < len(nodes) {
				return true
			}
		}
		return len(c.Layout().Members) < len(nodes)
	}
	for deadline := time.Now().Add(waitLimit); slices.ContainsFunc(nodes[:], forming); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the cluster has not formed")
		}
	}
	return &broker{name: "the cluster", uris: [2]amqp.URI(uris[:])}
}

func rabbitMQ(t *testing.T) *broker {
	uri, err := amqp.ParseURI(*rabbitURL)
	must(t, err)
	if !net.ParseIP(uri.Host).IsLoopback() {
		t.Fatal("-rabbitmq must have a loopback address, such as 127.0.0.1")
	}
	return &broker{name: "RabbitMQ", uris: [2]amqp.URI{uri, uri}, isRabbitMQ: true}
}

func newMatch(t *testing.T, other *broker) *match {
	return &match{t, [2]*broker{loneUsagi(t, other.uris[0].Vhost), other}, tally{known: map[string]int{}}}
}

func TestTwoBrokersAnswerAlike(t *testing.T) {
	other := rabbitMQ
	if *rabbitURL == "" {
		other = usagiCluster
		if testing.Short() {
			t.Skip("a cluster takes seconds to form")
		}
	}
	m, races := newMatch(t, other(t)), 0
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		if report, raced := m.check(scriptOf(seed, *length)); raced {
			races++
			t.Logf("seed %d differed, but not when it was played again:\n%s", seed, report[strings.LastIndex(report, "\nusagi:"):])
		} else if report != "" {
			t.Errorf("seed %d:\n%s", seed, report)
		}
	}
	t.Logf("%d scripts, %d steps, %d answers and deliveries, %d races", *seeds, m.tally.steps, m.tally.answers, races)
	for _, words := range slices.Sorted(maps.Keys(m.tally.known)) {
		t.Logf("known, %d times: %s", m.tally.known[words], words)
	}
}

func TestADifferenceIsFoundAndShrunk(t *testing.T) {
	forgetful := loneUsagi(t, "/")
	forgetful.name, forgetful.tamper = "a broker that forgets", func(s *step) {
		if got, ok := s.method.(*amqpwire.BasicGetOk); ok {
			got.Redelivered = false
		}
	}
	script := append(scriptOf(1, 10),
		step{channel: 2, method: &amqpwire.QueueDeclare{Queue: "diff.none"}},
		step{channel: 2, method: &amqpwire.BasicPublish{RoutingKey: "diff.none"}, properties: []byte{0, 0}, body: "m"},
		step{channel: 3, method: &amqpwire.BasicGet{Queue: "diff.none"}},
		step{channel: 3, method: &amqpwire.BasicQos{PrefetchCount: 1}},
		step{channel: 3, method: &amqpwire.BasicReject{Requeue: true}, pick: 1},
		step{channel: 4, method: &amqpwire.BasicGet{Queue: "diff.none"}},
		step{channel: 4, method: &amqpwire.QueuePurge{Queue: "diff.none"}})
	const want = `  2: queue.declare Queue="diff.none"
  2: basic.publish RoutingKey="diff.none" "m" "\x00\x00"
  3: basic.get Queue="diff.none"
  3: basic.reject DeliveryTag=1 Requeue
  4: basic.get Queue="diff.none"
usagi:
! 4: basic.get-ok DeliveryTag=1 Redelivered RoutingKey="diff.none" "m" "\x00\x00"
  "diff.none" has 0 ready, 0 consumers
a broker that forgets:
! 4: basic.get-ok DeliveryTag=1 RoutingKey="diff.none" "m" "\x00\x00"
  "diff.none" has 0 ready, 0 consumers
`
	if report, raced := newMatch(t, forgetful).check(script); raced || report != want {
		t.Errorf("raced is %v, and the report:\n%s", raced, report)
	}
}
