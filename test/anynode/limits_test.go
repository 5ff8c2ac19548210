package anynode

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/usagi-mq/usagi/internal/config"
)

func TestLimitsHoldWhenAllNodesDeclareAtOnce(t *testing.T) {
	const vhosts, queues, ownExchanges = 3, 20, 10
	nodes := startTrio(t, func(settings *config.Config) {
		settings.ClusterLimits.Most = map[string]int64{"vhost": vhosts, "queue": queues, "exchange": 7*vhosts + ownExchanges}
		settings.VhostDefaults.Limits = map[string]*config.DefaultLimits{"a": {VhostPattern: "^v", Limits: map[string]int64{"max-queues": 15}}}
	})
	// race has 12 clients make 5 attempts each, and counts those that succeed.
	race := func(refusal string, attempt func(n member, name string) error) int {
		var made atomic.Int64
		var clients sync.WaitGroup
		for client := range 12 {
			clients.Go(func() {
				for i := range 5 {
					if err := attempt(nodes[client%len(nodes)], fmt.Sprintf("v%d-%d", client, i)); err == nil {
						made.Add(1)
					} else {
						fails(t, err, refusal)
					}
				}
			})
		}
		clients.Wait()
		return int(made.Load())
	}
	equal(t, "new vhosts", race("vhost limit of 3", func(n member, name string) error { return n.try("", "PUT", "vhosts/"+name, "{}", nil) }), vhosts-1)
	limited := read[[]struct{ Vhost string }](nodes[2], "vhost-limits")
	equal(t, "vhosts with default limits", len(limited), vhosts-1)
	equal(t, "exchanges", race("exchange limit of 31", func(n member, name string) error {
		return n.try("", "PUT", "exchanges/VHOST/"+name, `{"type":"direct"}`, nil)
	}), ownExchanges)
	equal(t, "queues", race("queue limit in", func(n member, name string) error {
		return n.try("", "PUT", "queues/"+limited[name[len(name)-1]%2].Vhost+"/"+name, fmt.Sprintf(`{"durable":%t}`, n.name != "n2"), nil)
	}), queues)

	id := read[struct{ Value string }](nodes[0], "global-parameters/internal_cluster_id")
	for _, n := range nodes[1:] {
		equal(t, "the cluster's id on "+n.name, read[struct{ Value string }](n, "global-parameters/internal_cluster_id"), id)
	}
}
