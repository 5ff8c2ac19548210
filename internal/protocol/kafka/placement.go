package kafka

import (
	"cmp"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// This file tells administrators' tools where partitions lie, and which are moving.

// A selection has the partitions that a request names, by topic. A nil one stands for all.
type selection map[string]map[int32]bool

func (s selection) add(topic string, partitions []int32) {
	if s[topic] == nil {
		s[topic] = map[int32]bool{}
	}
	for _, n := range partitions {
		s[topic][n] = true
	}
}

// eachSelected visits, topic by topic, the selected partitions that exist and that the client may see.
func (c *connection) eachSelected(selected selection, visit func(topic string, n int32, q *catalog.Queue)) {
	for _, t := range c.broker.Catalog().TopicsIn(c.client.Vhost()) {
		if selected != nil && selected[t.Name] == nil {
			continue
		}
		if _, err := c.client.SeeTopic(t.Name); err != nil {
			continue
		}
		for n, q := range t.Partitions {
			if q != nil && (selected == nil || selected[t.Name][int32(n)]) {
				visit(t.Name, int32(n), q)
			}
		}
	}
}

// logDir is the node's data directory, for a user who could read that in the API too. Others are given a mere name.
func (c *connection) logDir() string {
	if c.client.Principal().HasAnyTag("administrator", "monitoring") {
		return c.broker.Options().DataDir
	}
	return "data"
}

// describeLogDirs gives a replica the size that its leader reports.
func (c *connection) describeLogDirs(r *kmsg.DescribeLogDirsRequest, reply *kmsg.DescribeLogDirsResponse) {
	var selected selection
	if r.Topics != nil {
		selected = selection{}
	}
	for _, wanted := range r.Topics {
		selected.add(wanted.Topic, wanted.Partitions)
	}
	dir, list, own := add(&reply.Dirs), c.listBrokers(), c.server.ownID()
	dir.Dir, dir.UsableBytes = c.logDir(), c.broker.Alarms().Resources().DiskFree
	c.eachSelected(selected, func(topic string, n int32, q *catalog.Queue) {
		if !slices.Contains(list.replicasOf(q.Shard()).replicas, own) {
			return
		}
		if len(dir.Topics) == 0 || dir.Topics[len(dir.Topics)-1].Topic != topic {
			add(&dir.Topics).Topic = topic
		}
		state, _ := c.broker.Inspect(q)
		p := add(&dir.Topics[len(dir.Topics)-1].Partitions)
		p.Partition, p.Size = n, state.Bytes
	})
}

// listReassignments lists the partitions that are being relocated to another shard, and those whose shard is leaving a node.
func (c *connection) listReassignments(r *kmsg.ListPartitionReassignmentsRequest, reply *kmsg.ListPartitionReassignmentsResponse) {
	var selected selection
	if r.Topics != nil {
		selected = selection{}
	}
	for _, wanted := range r.Topics {
		selected.add(wanted.Topic, wanted.Partitions)
	}
	list := c.listBrokers()
	c.eachSelected(selected, func(topic string, n int32, q *catalog.Queue) {
		from, to, moving := list.reassignmentOf(q.Placement())
		if !moving {
			return
		}
		if len(reply.Topics) == 0 || reply.Topics[len(reply.Topics)-1].Topic != topic {
			add(&reply.Topics).Topic = topic
		}
		p := add(&reply.Topics[len(reply.Topics)-1].Partitions)
		p.Partition, p.AddingReplicas, p.RemovingReplicas = n, without(to, from), without(from, to)
		p.Replicas = slices.Concat(to, p.RemovingReplicas)
	})
}

// reassignmentOf returns the brokers that keep a partition, and those that are to.
func (l *brokerList) reassignmentOf(p catalog.Placement) (from, to []int32, moving bool) {
	from, target := l.replicasOf(p.Shard).replicas, cmp.Or(p.To, p.Shard)
	if l.layout == nil || int(target) >= len(l.layout.Shards) {
		return from, from, false
	}
	kept := l.layout.Shards[target]
	for _, id := range kept.Replicas {
		to = append(to, brokerID(id.Node()))
	}
	return from, to, p.To != 0 || len(kept.Leaving) > 0
}

func without(brokers, others []int32) []int32 {
	return slices.DeleteFunc(slices.Clone(brokers), func(id int32) bool { return slices.Contains(others, id) })
}

// alterReassignments takes only the assignment that a partition has. Where the request is not offered at all, Terraform's
// provider changes a replication factor by deleting the topic.
func (c *connection) alterReassignments(r *kmsg.AlterPartitionAssignmentsRequest, reply *kmsg.AlterPartitionAssignmentsResponse) {
	list := c.listBrokers()
	refused := refuse(kerr.InvalidReplicaAssignment, "the cluster places partitions by itself: see usagi cluster rebalance")
	for _, wanted := range r.Topics {
		altered, t := add(&reply.Topics), c.find(c.client.SeeTopic, wanted.Topic, topicID{})
		altered.Topic = wanted.Topic
		for _, partition := range wanted.Partitions {
			q, err := t.partition(partition.Partition)
			p := add(&altered.Partitions)
			p.Partition, p.ErrorCode = partition.Partition, codeOf(err)
			if err != nil {
				continue
			}
			switch from, _, moving := list.reassignmentOf(q.Placement()); {
			case partition.Replicas == nil && !moving:
				p.ErrorCode = kerr.NoReassignmentInProgress.Code
			case !slices.Equal(partition.Replicas, from):
				p.ErrorCode, p.ErrorMessage = codeAndText(refused)
			}
		}
	}
}

// electLeaders moves no leader, since the cluster elects and spreads them by itself. As in Kafka, a request for all partitions
// is not told of those that need no election.
func (c *connection) electLeaders(r *kmsg.ElectLeadersRequest, reply *kmsg.ElectLeadersResponse) {
	list := c.listBrokers()
	outcome := func(q *catalog.Queue) error {
		if list.replicasOf(q.Shard()).err != nil {
			return kerr.EligibleLeadersNotAvailable
		}
		return kerr.ElectionNotNeeded
	}
	if r.Topics == nil {
		c.eachSelected(nil, func(topic string, n int32, q *catalog.Queue) {
			if !errors.Is(outcome(q), kerr.ElectionNotNeeded) {
				r.Topics = append(r.Topics, kmsg.ElectLeadersRequestTopic{Topic: topic, Partitions: []int32{n}})
			}
		})
	}
	for _, wanted := range r.Topics {
		if len(reply.Topics) == 0 || reply.Topics[len(reply.Topics)-1].Topic != wanted.Topic {
			add(&reply.Topics).Topic = wanted.Topic
		}
		t := c.find(c.client.SeeTopic, wanted.Topic, topicID{})
		for _, n := range wanted.Partitions {
			q, err := t.partition(n)
			if err == nil {
				err = outcome(q)
			}
			p := add(&reply.Topics[len(reply.Topics)-1].Partitions)
			p.Partition, p.ErrorCode = n, codeOf(err)
		}
	}
}
