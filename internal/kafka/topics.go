package kafka

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/catalog"
)

// brokersChoice stands for a number that the client leaves to the broker.
const brokersChoice = -1

func (c *connection) createTopics(r *kmsg.CreateTopicsRequest, reply *kmsg.CreateTopicsResponse) {
	for _, wanted := range r.Topics {
		spec, err := specOf(wanted)
		if spec.DryRun = r.ValidateOnly; err == nil {
			err = c.client.CreateTopic(spec)
		}
		created := add(&reply.Topics)
		created.Topic = wanted.Topic
		if created.ErrorCode, created.ErrorMessage = verdict(err); err != nil {
			continue
		}
		created.NumPartitions, created.ReplicationFactor = int32(spec.Partitions), 1
		if t, found := c.broker.Catalog().Topic(c.client.Vhost(), spec.Name); found {
			created.TopicID = idOf(t)
			for _, s := range settingsOf(t) {
				created.Configs = append(created.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: s.name, Value: &s.value, Source: int8(s.source)})
			}
		}
	}
}

func specOf(wanted kmsg.CreateTopicsRequestTopic) (spec catalog.TopicSpec, err error) {
	spec.Name, spec.Partitions = wanted.Topic, int(wanted.NumPartitions)
	if spec.Partitions == brokersChoice {
		spec.Partitions = max(len(wanted.ReplicaAssignment), 1)
	}
	if wanted.ReplicationFactor != 1 && wanted.ReplicationFactor != brokersChoice {
		return spec, refuse(kerr.InvalidReplicationFactor, "the replication factor is %d, but there is one broker", wanted.ReplicationFactor)
	}
	for _, assignment := range wanted.ReplicaAssignment {
		err = cmp.Or(err, checkReplicas(assignment.Replicas))
	}
	for _, config := range wanted.Configs {
		if err == nil && config.Value != nil {
			spec.Arguments, err = withConfig(spec.Arguments, config.Name, *config.Value)
		}
	}
	return spec, err
}

func checkReplicas(replicas []int32) error {
	if !slices.Equal(replicas, onlyThisNode) {
		return refuse(kerr.InvalidReplicaAssignment, "there is only the broker %d", nodeID)
	}
	return nil
}

func (c *connection) createPartitions(r *kmsg.CreatePartitionsRequest, reply *kmsg.CreatePartitionsResponse) {
	for _, wanted := range r.Topics {
		var err error
		for _, assignment := range wanted.Assignment {
			err = cmp.Or(err, checkReplicas(assignment.Replicas))
		}
		if err == nil {
			err = c.client.GrowTopic(catalog.TopicSpec{Name: wanted.Topic, Partitions: int(wanted.Count), DryRun: r.ValidateOnly})
		}
		grown := add(&reply.Topics)
		grown.Topic = wanted.Topic
		grown.ErrorCode, grown.ErrorMessage = verdict(err)
	}
}

func (c *connection) deleteTopics(r *kmsg.DeleteTopicsRequest, reply *kmsg.DeleteTopicsResponse) {
	for _, name := range r.TopicNames {
		add(&r.Topics).Topic = &name
	}
	for _, wanted := range r.Topics {
		deleted := add(&reply.Topics)
		deleted.Topic, deleted.TopicID = wanted.Topic, wanted.TopicID
		name, err := c.nameOf(orEmpty(wanted.Topic), wanted.TopicID)
		if err == nil {
			err = c.client.DeleteTopic(name)
		}
		if deleted.ErrorCode, deleted.ErrorMessage = verdict(err); err == nil {
			deleted.Topic = &name
		}
	}
}
