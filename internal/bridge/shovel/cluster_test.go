package shovel_test

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	shovels "github.com/usagi-mq/usagi/internal/bridge/shovel"
	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/broker/definitions"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/protocol/amqp091"
	"github.com/usagi-mq/usagi/internal/replication/peernet/simnet"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func startMember(t *testing.T, network *simnet.Net, name string, join ...string) *broker.Broker {
	quiet := slog.New(slog.DiscardHandler)
	b, err := broker.Open(broker.Options{
		FS: crashfs.New(), DataDir: "/data", Logger: quiet, Name: name, DiskFreeLimit: 1, Sizes: broker.Sizes{Segment: 64 << 10, Reserve: 32 << 10},
		Cluster: &membership.Settings{Network: network.Host(name), Address: name + ":1", Secret: []byte("a secret of some length"), Join: join},
	})
	must(t, err)
	server := amqp091.NewServer(b, amqp091.DefaultOptions(quiet, ""))
	supervisor := shovels.Start(b, shovels.Options{Logger: quiet, Adopt: server.Adopt})
	var closing sync.WaitGroup
	closing.Go(func() { // all at once, or the last would wait for a majority
		<-t.Context().Done()
		exited := supervisor.Close()
		if err := errors.Join(server.Close(), b.Close()); err != nil {
			t.Error(err)
		}
		<-exited
	})
	t.Cleanup(closing.Wait)
	return b
}

// The node that is cut off still reaches both ends, so only its lease can stop it.
func TestOneNodeRunsAShovelEvenInAPartition(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for leases to end")
	}
	t.Parallel()
	ends, network := start(t), simnet.New(1)
	c := ends.client().declare("in", amqp.Table{"x-queue-type": "stream"}).declare("out", nil)
	nodes := []*broker.Broker{startMember(t, network, "n0")}
	nodes = append(nodes, startMember(t, network, "n1", "n0:1"), startMember(t, network, "n2", "n0:1"))
	d, err := definitions.Decode(fmt.Appendf(nil, `{"parameters":[{"component":"shovel","name":"s","value":
		{"src-uri":%q,"src-queue":"in","src-consumer-args":{"x-stream-offset":"first"},"dest-uri":%[1]q,"dest-queue":"out"}}]}`, ends.uri()), "/")
	must(t, err)
	d.DefinedBy(catalog.Owner, true)
	must(t, nodes[1].Catalog().Define(d))
	agreed := func(nodes []*broker.Broker, forwarded uint64) (runner string) {
		for _, b := range nodes {
			eventually(t, b.Options().Name+" knows how it is doing", func() bool {
				s := b.Shovels()[0]
				runner = s.Node
				return s.State == apitypes.ShovelRunning && s.Forwarded == forwarded
			})
		}
		return runner
	}
	c.send("", "in", numbered(0, 10)...)
	first := agreed(nodes, 10)
	eventually(t, "the offset is stored", func() bool { s, _ := nodes[1].Catalog().Shovel("/", "s"); return s.Offset == 10 })

	network.Isolate(first)
	rest := slices.DeleteFunc(slices.Clone(nodes), func(b *broker.Broker) bool { return b.Options().Name == first })
	second := agreed(rest, 0)
	c.send("", "in", numbered(10, 20)...)
	network.Heal()
	if agreed(nodes, 10) != second || second == first {
		t.Errorf("it went from %s to %s, and did not stay there", first, second)
	}
	ends.awaitLength("out", 20)
	c.receiveOnce(0, 20)
}
