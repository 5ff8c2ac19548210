package kafka

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/fieldtable"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

// brokersChoice stands for a number that the client leaves to the broker.
const brokersChoice = -1

func (c *connection) createTopics(r *kmsg.CreateTopicsRequest, reply *kmsg.CreateTopicsResponse) {
	copies := c.broker.Copies()
	mentions := map[string]int{}
	for _, wanted := range r.Topics {
		mentions[wanted.Topic]++
	}
	for _, wanted := range distinct(r.Topics, func(wanted kmsg.CreateTopicsRequestTopic) string { return wanted.Topic }) {
		spec, err := c.specOf(wanted, copies)
		if mentions[wanted.Topic] > 1 {
			err = refuse(kerr.InvalidRequest, "the request names the topic twice")
		}
		spec.DryRun = r.ValidateOnly
		if err == nil {
			err = c.afterPropagation(c.client.CreateTopic(spec))
		}
		created := add(&reply.Topics)
		created.Topic = wanted.Topic
		created.ErrorCode, created.ErrorMessage = codeAndText(err)
		if err != nil {
			continue
		}
		created.NumPartitions, created.ReplicationFactor = int32(spec.Partitions), int16(copies)
		configs := spec.AllConfigs()
		if t, found := c.broker.Catalog().Topic(c.client.Vhost(), spec.Name); found {
			created.TopicID, configs = idOf(t), t.Configs()
		}
		for _, config := range c.broker.WithNodeDefaults(configs) {
			described := add(&created.Configs)
			described.Name, described.Value, described.Source = config.Name, &config.Value, int8(sources[config.Source])
		}
	}
}

// afterPropagation holds back the outcome of a change until every node would give the same. Even a refusal may rest on
// another client's change that is not finished.
func (c *connection) afterPropagation(outcome error) error {
	if refusal.Is(outcome, refusal.Unavailable) {
		return outcome
	}
	return cmp.Or(c.broker.AwaitPropagation(), outcome)
}

// specOf reads a request for a topic. It treats the replication factor as a minimum, since all partitions have the same.
func (c *connection) specOf(wanted kmsg.CreateTopicsRequestTopic, copies int) (spec catalog.TopicSpec, err error) {
	spec.Name, spec.Partitions = wanted.Topic, int(wanted.NumPartitions)
	if spec.Partitions == brokersChoice {
		spec.Partitions = cmp.Or(len(wanted.ReplicaAssignment), c.server.defaultPartitions())
	}
	if factor := int(wanted.ReplicationFactor); factor != brokersChoice && (factor < 1 || factor > copies) {
		return spec, refuse(kerr.InvalidReplicationFactor, "the replication factor is %d, but that of every partition here is %d", factor, copies)
	}
	for _, assignment := range wanted.ReplicaAssignment {
		err = cmp.Or(err, c.checkReplicas(assignment.Replicas))
	}
	slices.Reverse(wanted.Configs) // as in Kafka, the last of a name counts
	for _, config := range distinct(wanted.Configs, func(config kmsg.CreateTopicsRequestTopicConfig) string { return config.Name }) {
		if config.Value != nil {
			spec.Configs = spec.Configs.Append([]byte(fieldtable.ClipShortstr(config.Name)), fieldtable.Text(*config.Value))
		}
	}
	return spec, err
}

func (c *connection) checkReplicas(replicas []int32) error {
	switch {
	case c.broker.Cluster() != nil:
		return refuse(kerr.InvalidReplicaAssignment, "the cluster places partitions by itself: leave the assignment out")
	case !slices.Equal(replicas, loneReplicas.replicas):
		return refuse(kerr.InvalidReplicaAssignment, "there is only the broker %d", loneBroker)
	}
	return nil
}

func (c *connection) createPartitions(r *kmsg.CreatePartitionsRequest, reply *kmsg.CreatePartitionsResponse) {
	for _, wanted := range r.Topics {
		var err error
		for _, assignment := range wanted.Assignment {
			err = cmp.Or(err, c.checkReplicas(assignment.Replicas))
		}
		if err == nil {
			err = c.afterPropagation(c.client.GrowTopic(catalog.TopicSpec{Name: wanted.Topic, Partitions: int(wanted.Count), DryRun: r.ValidateOnly}))
		}
		grown := add(&reply.Topics)
		grown.Topic = wanted.Topic
		grown.ErrorCode, grown.ErrorMessage = codeAndText(err)
	}
}

func (c *connection) deleteTopics(r *kmsg.DeleteTopicsRequest, reply *kmsg.DeleteTopicsResponse) {
	c.justDeleted = map[string]bool{}
	for _, name := range r.TopicNames {
		add(&r.Topics).Topic = &name
	}
	for _, wanted := range r.Topics {
		deleted := add(&reply.Topics)
		deleted.Topic, deleted.TopicID = wanted.Topic, wanted.TopicID
		name, err := c.nameOf(orEmpty(wanted.Topic), wanted.TopicID)
		if err == nil {
			err = c.afterPropagation(c.client.DeleteTopic(name))
		}
		deleted.ErrorCode, deleted.ErrorMessage = codeAndText(err)
		if err == nil {
			deleted.Topic, c.justDeleted[name] = &name, true
		}
	}
}
