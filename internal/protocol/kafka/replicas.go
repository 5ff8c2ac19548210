package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// A replicaSet is the brokers that keep a shard. err says why it has no leader.
type replicaSet struct {
	leader                    int32
	replicas, inSync, offline []int32
	term                      uint64
	err                       error
}

var loneReplicas = replicaSet{leader: loneBroker, replicas: []int32{loneBroker}, inSync: []int32{loneBroker}}

func (l *brokerList) replicasOf(shard uint32) replicaSet {
	if l.layout == nil {
		return loneReplicas
	}
	if _, known := l.replicaSets[shard]; !known {
		l.replicaSets[shard] = l.findReplicas(shard)
	}
	return l.replicaSets[shard]
}

func (l *brokerList) findReplicas(shard uint32) replicaSet {
	leader, term := l.server.broker.Cluster().LeaderAndTerm(shard)
	status, _ := l.seen.Leader(shard)
	if int(shard) >= len(l.layout.Shards) { // it was added just now
		return replicaSet{leader: noBroker, term: term, err: kerr.LeaderNotAvailable}
	}
	set, kept := replicaSet{leader: brokerID(leader), term: term}, l.layout.Shards[shard]
	for _, id := range slices.Concat(kept.Replicas, kept.Leaving) {
		node := id.Node()
		inStep := func(f raftgroup.Follower) bool { return f.ID == id && f.InStep }
		set.replicas = append(set.replicas, brokerID(node))
		if _, listed := l.find(brokerID(node)); !listed && !l.seen[node].Up() {
			set.offline = append(set.offline, brokerID(node))
		} else if node == leader || id == status.Self || slices.ContainsFunc(status.Followers, inStep) {
			set.inSync = append(set.inSync, brokerID(node))
		}
	}
	if _, listed := l.find(set.leader); !listed {
		set.leader, set.err = noBroker, kerr.LeaderNotAvailable
		if m := l.layout.Member(leader); m != nil && l.seen[leader].Up() && !l.seen[leader].Maintenance {
			l.server.warnings.Do(func() {
				l.server.options.Logger.Warn("Kafka's clients cannot reach the partitions that a node leads: give it the same kinds of "+
					"Kafka listener and the same kafka.vhost as this one, or drain it", "node", m.Name)
			})
		}
	}
	return set
}

// replicasAndEpoch returns a partition's replicas, and the epoch that goes with the leader among them.
func (l *brokerList) replicasAndEpoch(q *catalog.Queue) (replicaSet, int32) {
	placement := q.Placement()
	set := l.replicasOf(placement.Shard)
	return set, epochOf(placement, l.layout, set.term)
}

func (l *brokerList) describeTopic(described *kmsg.MetadataResponseTopic, t catalog.Topic) {
	described.Topic, described.TopicID = &t.Name, idOf(t)
	for n, q := range t.Partitions {
		p, set := add(&described.Partitions), replicaSet{leader: noBroker, err: kerr.LeaderNotAvailable}
		if q != nil {
			set, p.LeaderEpoch = l.replicasAndEpoch(q)
		}
		p.Partition, p.ErrorCode = int32(n), codeOf(set.err)
		p.Leader, p.Replicas, p.ISR, p.OfflineReplicas = set.leader, set.replicas, set.inSync, set.offline
	}
}
