package metrics

import (
	"strconv"

	"github.com/usagi-mq/usagi/internal/admin/inspect"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
)

// clusterFamilies are absent from a single node. One that is cut off reports only what it is sure of.
var clusterFamilies = []source{
	family[apitypes.ClusterStatus]{objects: (*scrape).membership, keepLabels: true, metrics: []metric[apitypes.ClusterStatus]{
		{"usagi_cluster_leased", "1 while the node is in touch with the cluster's majority.",
			func(c *apitypes.ClusterStatus) float64 { return oneIf(!c.CutOff) }},
		{"usagi_cluster_members", "Nodes in the cluster.",
			func(c *apitypes.ClusterStatus) float64 { return float64(len(c.Nodes)) }},
		{"usagi_cluster_members_up", "Nodes that are running, as far as this one knows.",
			func(c *apitypes.ClusterStatus) float64 { return float64(c.Running()) }},
		{"rabbitmq_unreachable_cluster_peers_count", "Nodes that are down, as far as this one knows.",
			func(c *apitypes.ClusterStatus) float64 { return float64(len(c.Nodes) - c.Running()) }},
		{"usagi_cluster_queues_moving", "Queues on their way to another shard.",
			func(c *apitypes.ClusterStatus) float64 { return float64(len(c.Moving)) }},
	}},
	family[apitypes.Member]{objects: (*scrape).members, keepLabels: true, metrics: []metric[apitypes.Member]{
		{"usagi_cluster_member_up", "1 for each node that is running, as far as this one knows.",
			func(m *apitypes.Member) float64 { return oneIf(m.Running()) }},
	}},
	family[shardView]{objects: (*scrape).shards, keepLabels: true, metrics: []metric[shardView]{
		{"usagi_shard_leader", "1 on the node that leads the shard.",
			func(s *shardView) float64 { return oneIf(s.Leader == s.from) }},
		{"usagi_shard_quorum", "1 while the shard has a leader and a majority.",
			func(s *shardView) float64 { return oneIf(s.Leader != "") }},
		{"usagi_shard_spare_failures", "How many more of the shard's nodes may fail before it stops.",
			func(s *shardView) float64 { return float64(s.Spare) }},
		{"usagi_shard_queues", "Queues in the shard.",
			func(s *shardView) float64 { return float64(s.Queues) }},
	}},
	family[apitypes.Replica]{objects: (*scrape).replicas, keepLabels: true, metrics: []metric[apitypes.Replica]{
		{"usagi_replica_in_step", "1 while the replica has next to all that its shard has confirmed.",
			func(r *apitypes.Replica) float64 { return oneIf(r.Current()) }},
		{"usagi_replica_lag_entries", "Committed entries of the log that the replica lacks.",
			func(r *apitypes.Replica) float64 { return float64(r.Lag) }},
		{"usagi_replica_snapshot_remaining_bytes", "What the replica has yet to copy of a snapshot.",
			func(r *apitypes.Replica) float64 { return float64(r.Size - r.Copied) }},
	}},
}

// A shardView is a shard as one node sees it.
type shardView struct {
	apitypes.Shard
	from string
}

// cluster is zero for a single node.
func (s *scrape) cluster() *apitypes.ClusterStatus {
	if s.clusterState == nil {
		s.clusterState = new(apitypes.ClusterStatus)
		if s.broker.Cluster() != nil {
			*s.clusterState = inspect.ClusterStatus(s.broker)
		}
	}
	return s.clusterState
}

func (s *scrape) membership() []object[apitypes.ClusterStatus] {
	if !s.cluster().Clustered {
		return nil
	}
	return []object[apitypes.ClusterStatus]{{state: *s.cluster()}}
}

func (s *scrape) members() (list []object[apitypes.Member]) {
	for _, m := range s.cluster().Nodes {
		list = append(list, labelled(m, "member", m.Name))
	}
	return list
}

func (s *scrape) shards() (list []object[shardView]) {
	for _, shard := range s.cluster().Shards {
		if shard.State != apitypes.Unknown {
			list = append(list, labelled(shardView{shard, s.cluster().Node}, "shard", strconv.Itoa(shard.Number)))
		}
	}
	return list
}

// replicas are those of the shards that this node leads, so that each comes from one node.
func (s *scrape) replicas() (list []object[apitypes.Replica]) {
	for _, shard := range s.cluster().Shards {
		for _, r := range shard.Replicas {
			if shard.Leader == s.cluster().Node {
				list = append(list, labelled(r, "member", r.Node, "shard", strconv.Itoa(shard.Number)))
			}
		}
	}
	return list
}
