package doctor

import (
	"strings"
	"testing"
	"time"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// soundCluster has three nodes, each of which leads a data shard of ten queues.
func soundCluster() (c apitypes.ClusterStatus) {
	names := []string{"a", "b", "c"}
	c.Node, c.Replicas = "a", 3
	for _, name := range names {
		c.Nodes = append(c.Nodes, apitypes.Member{Name: name, Address: name + ":25672", Standing: apitypes.Active, State: apitypes.Up, Holds: []int{0, 1, 2, 3}})
	}
	for number, leader := range []string{"a", "a", "b", "c"} {
		s := apitypes.Shard{Number: number, State: apitypes.Healthy, Leader: leader, Spare: 1, Queues: 10 * min(number, 1)}
		for _, name := range names {
			s.Replicas = append(s.Replicas, apitypes.Replica{Node: name, State: apitypes.InStep, Voter: true})
		}
		c.Shards = append(c.Shards, s)
	}
	return c
}

func TestWhatIsFoundInACluster(t *testing.T) {
	type status = apitypes.ClusterStatus
	now := time.Now()
	for want, spoil := range map[string]func(c *status){
		"": func(*status) {},
		"critical: Node 'a' has been cut off from the cluster's majority for 3 minutes, so it confirms nothing and changes no definition. It cannot reach node 'c'.": func(c *status) {
			c.CutOff, c.Shards, c.Nodes[0].Since = true, nil, now.Add(-3*time.Minute).UnixMilli()
			c.Nodes[0].State, c.Nodes[1].State, c.Nodes[2].State = apitypes.CutOff, apitypes.Reachable, apitypes.Unreachable
		},
		"critical: Node 'a' has been cut off from the cluster's majority, so it confirms nothing and changes no definition. Its release is incompatible with that of node 'c'.": func(c *status) {
			c.CutOff, c.Shards, c.Nodes[2].Incompatible = true, nil, true
			c.Nodes[0].State, c.Nodes[1].State, c.Nodes[2].State = apitypes.CutOff, apitypes.Unreachable, apitypes.Unreachable
		},
		"warning: Node 'c', at c:25672, is shut out, since it runs an incompatible release.": func(c *status) {
			c.Nodes[2].State, c.Nodes[2].Incompatible = apitypes.Down, true
		},
		"critical: Shard 2 has lost its majority with nodes 'b' and 'c', so nothing goes into or out of its 10 queues.": func(c *status) {
			s := &c.Shards[2]
			s.State, s.Leader, s.Replicas[1].State, s.Replicas[2].State = apitypes.NoQuorum, "", apitypes.Down, apitypes.Down
		},
		"critical: Shard 0 has no leader, although most of its nodes are up, so no definition can change.": func(c *status) {
			c.Shards[0].State, c.Shards[0].Leader = apitypes.Electing, ""
		},
		"critical: Node 'b' is low on disk, so the publishers of every node are blocked.": func(c *status) { c.Nodes[1].Alarm = "low on disk" },
		"warning: Node 'c', at c:25672, has been down or out of reach.":                   func(c *status) { c.Nodes[2].State = apitypes.Down },
		"notice: Node 'c', at c:25672, has been down or out of reach.": func(c *status) {
			c.Nodes[2].State, c.Nodes[2].Standing, c.Nodes[2].Holds = apitypes.Down, apitypes.Drained, nil
		},
		"warning: There is no failure to spare: one more could stop shards 1 and 3.": func(c *status) { c.Shards[1].Spare, c.Shards[3].Spare = 0, 0 },
		"notice: With fewer than three replicas, the failure of one node would stop shard 1.": func(c *status) {
			c.Shards[1].Spare, c.Shards[1].Replicas = 0, c.Shards[1].Replicas[:2]
		},
		"warning: The replica of shard 1 on node 'b' is not in step: it is 12,000 entries behind.": func(c *status) {
			c.Shards[1].Replicas[1].State, c.Shards[1].Replicas[1].Lag = apitypes.Behind, 12000
		},
		"warning: The replica of shard 1 on node 'b' does not answer its leader, on node 'a'.": func(c *status) { c.Shards[1].Replicas[1].State = apitypes.Silent },
		"notice: The replica of shard 1 on node 'b' is new: it is copying, 25% of 4.0 GiB.": func(c *status) {
			c.Shards[1].Replicas[1] = apitypes.Replica{Node: "b", State: apitypes.Copying, Copied: 1 << 30, Size: 4 << 30}
		},
		"notice: The load is very uneven: node 'b' leads 31 queues, and node 'c' leads 10.": func(c *status) { c.Shards[2].Queues = 31 },
	} {
		e := &exam{now: now, cluster: soundCluster()}
		spoil(&e.cluster)
		for _, check := range []func(){e.cutOff, e.lostQuorums, e.othersAlarms, e.nodesDown, e.noSpare, e.laggingReplicas, e.unevenLoad} {
			check()
		}
		var found []string
		for _, f := range e.found {
			problem, _ := f.describe()
			found = append(found, f.severity+": "+problem)
		}
		if got := strings.Join(found, "\n"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
