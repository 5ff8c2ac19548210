package kafka

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// metadataAsksToCreate is the first version in which a client says whether to create a missing topic. Earlier ones always want that.
const metadataAsksToCreate = 4

func (c *connection) metadata(r *kmsg.MetadataRequest, reply *kmsg.MetadataResponse) {
	list := c.listBrokers()
	for _, p := range list.brokers {
		reply.Brokers = append(reply.Brokers, kmsg.MetadataResponseBroker{NodeID: p.id, Host: p.host, Port: p.port})
	}
	reply.ControllerID, reply.ClusterID = list.controller, &list.clusterID
	if r.Topics == nil || r.Version == 0 && len(r.Topics) == 0 {
		for _, listed := range c.broker.Catalog().TopicsIn(c.client.Vhost()) {
			if t, err := c.client.SeeTopic(listed.Name); err == nil {
				list.describeTopic(add(&reply.Topics), t)
			}
		}
	}
	topics := creator{connection: c, asked: r.AllowAutoTopicCreation || r.Version < metadataAsksToCreate}
	for _, wanted := range distinct(r.Topics, func(t kmsg.MetadataRequestTopic) string {
		name, _ := c.nameOf(orEmpty(t.Topic), t.TopicID)
		return cmp.Or(name, string(t.TopicID[:]))
	}) {
		described, t := add(&reply.Topics), c.find(topics.findOrCreate, orEmpty(wanted.Topic), wanted.TopicID)
		described.Topic, described.TopicID, described.ErrorCode = wanted.Topic, wanted.TopicID, codeOf(t.err)
		if t.err == nil {
			list.describeTopic(described, t.Topic)
		}
	}
	if r.IncludeClusterAuthorizedOperations {
		reply.AuthorizedOperations = clusterOperations
	}
	if r.IncludeTopicAuthorizedOperations {
		for i, t := range reply.Topics {
			reply.Topics[i].AuthorizedOperations = c.topicOperations(orEmpty(t.Topic))
		}
	}
}

func (c *connection) describeCluster(r *kmsg.DescribeClusterRequest, reply *kmsg.DescribeClusterResponse) {
	if r.EndpointType != reply.EndpointType { // it asks for controllers, and not for brokers
		reply.ErrorCode = kerr.MismatchedEndpointType.Code
		return
	}
	list := c.listBrokers()
	for _, p := range list.brokers {
		reply.Brokers = append(reply.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: p.id, Host: p.host, Port: p.port})
	}
	reply.ControllerID, reply.ClusterID = list.controller, list.clusterID
	if r.IncludeClusterAuthorizedOperations {
		reply.ClusterAuthorizedOperations = clusterOperations
	}
}
