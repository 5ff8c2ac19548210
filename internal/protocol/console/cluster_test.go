package console_test

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/node"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// startMember also returns a way to stop the node before the test ends.
func startMember(t *testing.T, name string, join ...string) (_ site, stop func()) {
	settings, err := config.Load(config.Machine{Getenv: func(string) string { return "" }}, config.Flags{
		DataDir: t.TempDir(), Listen: config.Addresses{config.AMQP: "none", config.API: "127.0.0.1:0"}, Name: name,
		Cluster: config.ClusterFlags{Address: "127.0.0.1:0", Secret: "a secret for three nodes", Join: join},
	})
	must(t, err)
	n, err := node.Start(settings, node.Options{FS: vfs.OS, Logger: quiet, Version: "1.2.3"})
	must(t, err)
	stop = sync.OnceFunc(func() { must(t, n.Close()) })
	t.Cleanup(stop)
	address, _ := n.Addr(config.API)
	return site{TB: t, node: n, base: "http://" + address.String() + "/"}, stop
}

// comesToSay waits for all the texts at once, since a page is made of several readings.
func (v visitor) comesToSay(address string, texts ...string) (p page) {
	v.Helper()
	eventually(v, address+" says "+strings.Join(texts, ", "), func() bool {
		p = v.get(address)
		said := textOf(p.html)
		return !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(said, text) })
	})
	return p
}

func TestTheClusterPageOfALoneNode(t *testing.T) {
	s := start(t)
	s.logIn("guest").get("").follow("Cluster").says("This node is in no cluster", "1.2.3").omits("Shards", "cut off")
	s.addUser("dev", "management", ".*")
	dev := s.logIn("dev")
	dev.get("").omits("Cluster")
	dev.get("cluster").is(http.StatusForbidden)
}

func TestPagesFollowAClusterAsItFails(t *testing.T) {
	if testing.Short() {
		t.Skip("a cluster takes seconds to form")
	}
	t.Parallel()
	s, _ := startMember(t, "n1")
	first := s.node.Broker().Cluster().Mesh().Addr()
	_, stop2 := startMember(t, "n2", first)
	_, stop3 := startMember(t, "n3", first)
	s.api(`PUT queues/%2F/jobs {"durable":true}`)
	s.api(`POST usagi/topics/%2F/events {"partitions":2}`)
	s.publish("jobs", "one")
	v := s.logIn("guest")
	v.comesToSay("cluster", "Nodes up 3 of 3 Shards at work 4 of 4 Failures to spare 1", "n1 this node", "Shard 0 definitions healthy")
	v.comesToSay("queue?vhost=%2F&name=jobs", "Replicas n1 n2 n3")

	stop3()
	v.comesToSay("cluster", "Nodes up 2 of 3 Shards at work 4 of 4 Failures to spare 0", "n3 · down")
	v.comesToSay("", "has been down or out of reach").follow("Open node").isAt("cluster")

	s.api(`PUT queues/%2F/local {"durable":false}`)
	s.publish("local", "for its readers only")
	v.get("messages?vhost=%2F&name=local").says("for its readers only")

	stop2()
	const banner = "This node is cut off from the cluster’s majority."
	v.comesToSay("cluster", "Nodes in reach 1 of 3", banner, "It cannot reach nodes 'n2' and 'n3'.")
	v.comesToSay("queues", "jobs no quorum")
	v.comesToSay("", "Messages 1 not counting 3 unavailable queues")
	v.get("queue?vhost=%2F&name=jobs").says("No node within reach serves this queue.", "Ready –").follow("Messages").says("No node within reach")
	v.get("messages?vhost=%2F&name=local").is(http.StatusServiceUnavailable).omits("for its readers only")
	v.get("topics").says("not counting 2 unavailable partitions").follow("events").says("events-1 unavailable – –").omits("No group")
	v.get("map?vhost=%2F&queue=jobs").says("no quorum").omits("0 messages")
	v.get("delete-vhost?name=%2F").is(http.StatusServiceUnavailable).says("can neither count nor change")
	v.get("purge-queue?vhost=%2F&name=jobs").is(http.StatusServiceUnavailable).says("its messages cannot be counted")
	for _, address := range []string{"", "doctor", "explain", "drops", "exchanges", "topics", "map", "connections", "channels", "consumers", "policies", "vhosts", "users"} {
		s.logIn("guest").get(address).is(http.StatusOK).says(banner)
	}
}
