package rabbitctl

import (
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// These verbs are in several tools.
var (
	awaitQuorumVerb = verb{
		usage: "await_online_quorum_plus_one", about: "Wait until the cluster can spare this node", timeout: 2 * time.Minute, run: awaitQuorum,
	}
	checkQuorumVerb = verb{
		usage: "check_if_node_is_quorum_critical", about: "Fail if some shard would stop with this node", run: checkQuorum,
		banner: "Checking if node {node} is critical for quorum of any queues/streams ...",
	}
	checkMirrorsVerb = verb{
		usage: "check_if_node_is_mirror_sync_critical", about: "Succeed if the node runs, since no queue is mirrored",
		run: passIfReachable("Node {node} reported no classic mirrored queues without online synchronised mirrors"),
	}
	checkSyncVerb = verb{
		usage: "check_if_new_quorum_queue_replicas_have_finished_initial_sync", about: "Fail while a new replica on this node catches up", run: checkSync,
		banner: "Checking if node {node} runs promotable replicas of any queues ...",
	}
	checkSizeVerb = verb{usage: "has_reached_target_cluster_size", about: "Fail unless the cluster has the size that the node was given", run: checkSize}
	drainVerb     = verb{
		usage: "drain", about: "Hand over what the node leads, and close its clients and their ports", timeout: never, run: drain,
		banner: "Will put node {node} into maintenance mode. The node will no longer serve any client traffic!",
	}
	reviveVerb = verb{
		usage: "revive", about: "Undo drain, as a restart also does", run: revive,
		banner: "Will put node {node} back into regular operating mode. The node will again serve client traffic and host primary queue replicas.",
	}
)

var upgradeSections = []section{
	helpSection,
	{"Upgrade", []verb{
		awaitQuorumVerb,
		{usage: "await_online_synchronized_mirror", about: "Succeed if the node runs, since no queue is mirrored", run: reachNode},
		drainVerb, reviveVerb,
		checkSizeVerb,
		{usage: "post_upgrade", about: "Spread the leaders over the nodes", timeout: never, run: rebalance,
			banner: "Executing post upgrade tasks...\nRebalancing queue masters..."},
	}},
}

var patternOptions = []*option{
	{name: "vhost-pattern", placeholder: "pattern", about: "has no effect: a shard's queues have one leader"},
	{name: "queue-pattern", placeholder: "pattern", about: "likewise"},
}

var queuesSections = []section{
	helpSection,
	{"Cluster", []verb{
		{usage: "rebalance <all|quorum|classic|stream>", about: "Spread the leaders of all queues over the nodes; no message is copied",
			options: patternOptions, timeout: never, banner: "Re-balancing leaders of {1} queues...", run: rebalance},
	}},
	{"Health checks", []verb{
		checkQuorumVerb, checkSyncVerb, checkMirrorsVerb,
		{usage: "quorum_status <queue>", about: "Show a queue's replicas", banner: "Status of quorum queue {1} on node {node} ...", run: showReplicas},
		{usage: "stream_status <queue>", about: "Show a stream's replicas", banner: "Status of stream {1} on node {node} ...", run: showReplicas},
	}},
}

func drain(c *call) error { return c.put(nil, "usagi", "maintenance") }

func revive(c *call) error { return c.delete("usagi", "maintenance") }

func (c *call) cluster() (cluster apitypes.ClusterStatus, err error) {
	err = c.get(&cluster, "usagi", "cluster")
	return cluster, err
}

func checkSize(c *call) error {
	if err := c.get(nil, "health", "checks", "reached-target-cluster-size"); err != nil {
		return err
	}
	return c.printResult("Node %s reports that the cluster has reached its target size", c.nodeName())
}

func checkSync(c *call) error {
	cluster, err := c.cluster()
	if err != nil {
		return err
	}
	for _, s := range cluster.Shards {
		if slices.ContainsFunc(s.Replicas, func(r apitypes.Replica) bool { return r.Node == cluster.Node && !r.Voter && !r.Leaving }) {
			return fail(exitUnavailable, "The replica of shard %d on node %s has yet to catch up", s.Number, cluster.Node)
		}
	}
	return c.printResult("Node %s reported no queues with promotable replicas", cluster.Node)
}

// rebalance moves only leaders, as RabbitMQ's does, since the Operator runs it after every update.
func rebalance(c *call) error {
	if len(c.args) > 0 && !slices.Contains([]string{"all", "quorum", "classic", "stream"}, c.args[0]) {
		return fail(exitUnavailable, "type %s is not supported. Try one of all, quorum, stream.", c.args[0])
	}
	cluster, err := c.cluster()
	if err == nil && cluster.Clustered {
		err = c.post(nil, "usagi", "cluster", "rebalance", "leaders")
	}
	if err == nil {
		cluster, err = c.cluster()
	}
	if err != nil {
		return err
	}
	var rows [][]any
	for _, m := range cluster.Nodes {
		rows = append(rows, []any{m.Name, m.Queues})
	}
	return c.printRows([]string{"Node name", "Number of queues"}, rows)
}

// showReplicas shows those of the queue's shard, whose log it shares with other queues.
func showReplicas(c *call) error {
	var queue apitypes.QueueInfo
	if err := c.get(&queue, "queues", c.vhost(), c.args[0]); err != nil {
		return ifNotFound(err, errNoObject)
	}
	cluster, err := c.cluster()
	if err != nil {
		return err
	}
	rows := [][]any{{string(queue.Node), "leader", "voter", "", ""}} // it has no other, and no log that is shown
	if queue.Shard != nil && *queue.Shard < len(cluster.Shards) {
		rows = nil
		for _, r := range cluster.Shards[*queue.Shard].Replicas {
			membership := "promotable"
			if r.Voter {
				membership = "voter"
			}
			rows = append(rows, []any{r.Node, raftStateOf(r), membership, r.Index, r.Term})
		}
	}
	return c.printRows([]string{"Node Name", "Raft State", "Membership", "Last Log Index", "Term"}, rows)
}

func raftStateOf(r apitypes.Replica) string {
	switch r.State {
	case apitypes.Leader, apitypes.Unknown:
		return r.State
	case apitypes.Down:
		return "noproc"
	case apitypes.Silent:
		return "timeout"
	}
	return "follower"
}

func (c *call) printRows(header []string, rows [][]any) error {
	c.announce()
	c.printed = true
	if c.wantsJSON() {
		return c.printRecords(header, rows)
	}
	c.printTable(header, rows, c.on(silentOption) || c.on(headlessOption))
	return nil
}
