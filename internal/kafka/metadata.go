package kafka

import (
	"cmp"
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/refusal"
	"github.com/usagi-mq/usagi/internal/route"
)

// A topicID is a hash of the topic's name, and the id of its first stream. So a topic that is deleted
// and created again has another.
type topicID = [16]byte

func idOf(t catalog.Topic) (id topicID) {
	binary.BigEndian.PutUint64(id[:], route.Hash([]byte(t.Name)))
	if first := cmp.Or(t.Partitions...); first != nil {
		binary.BigEndian.PutUint64(id[8:], first.ID)
	}
	return id
}

// nameOf gives the name of a topic that a request names, or else gives by its id.
func (c *connection) nameOf(name string, id topicID) (string, error) {
	if id == (topicID{}) {
		return name, nil
	}
	t, _, found := c.broker.Catalog().TopicOf(c.client.Vhost(), binary.BigEndian.Uint64(id[8:]))
	if !found || idOf(t) != id {
		return "", kerr.UnknownTopicID
	}
	return t.Name, nil
}

// A topic is one that a request names, or the reason why it cannot have that.
type topic struct {
	catalog.Topic
	err error
}

// find takes one of the client's ways to a topic, which says what permission is needed.
func (c *connection) find(use func(string) (catalog.Topic, error), name string, id topicID) (t topic) {
	if name, t.err = c.nameOf(name, id); t.err == nil {
		t.Topic, t.err = use(name)
	}
	return t
}

func (t topic) partition(n int32) (*catalog.Queue, error) {
	if t.err == nil && (n < 0 || int(n) >= len(t.Partitions) || t.Partitions[n] == nil) {
		return nil, refusal.New(refusal.NotFound, "topic '%s' has no partition %d", t.Name, n)
	}
	if t.err != nil {
		return nil, t.err
	}
	return t.Partitions[n], nil
}

func (c *connection) metadata(r *kmsg.MetadataRequest, reply *kmsg.MetadataResponse) {
	self := add(&reply.Brokers)
	self.Host, self.Port = c.address()
	self.NodeID, reply.ControllerID, reply.ClusterID = nodeID, nodeID, new(c.broker.ClusterName())
	if r.Topics == nil || r.Version == 0 && len(r.Topics) == 0 {
		for _, listed := range c.broker.Catalog().TopicsIn(c.client.Vhost()) {
			if t, err := c.client.SeeTopic(listed.Name); err == nil {
				describeTopic(add(&reply.Topics), t)
			}
		}
	}
	for _, wanted := range distinct(r.Topics, func(t kmsg.MetadataRequestTopic) string {
		name, _ := c.nameOf(orEmpty(t.Topic), t.TopicID)
		return cmp.Or(name, string(t.TopicID[:]))
	}) {
		described, t := add(&reply.Topics), c.find(c.client.SeeTopic, orEmpty(wanted.Topic), wanted.TopicID)
		if described.Topic, described.TopicID, described.ErrorCode = wanted.Topic, wanted.TopicID, codeOf(t.err); t.err == nil {
			describeTopic(described, t.Topic)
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

var onlyThisNode = []int32{nodeID}

func describeTopic(described *kmsg.MetadataResponseTopic, t catalog.Topic) {
	described.Topic, described.TopicID = &t.Name, idOf(t)
	for n, q := range t.Partitions {
		p := add(&described.Partitions)
		if p.Partition, p.Leader, p.Replicas, p.ISR = int32(n), nodeID, onlyThisNode, onlyThisNode; q == nil {
			p.Leader, p.ErrorCode = -1, kerr.LeaderNotAvailable.Code
		}
	}
}

func (c *connection) describeCluster(r *kmsg.DescribeClusterRequest, reply *kmsg.DescribeClusterResponse) {
	if r.EndpointType != reply.EndpointType { // it asks for controllers, and not for brokers
		reply.ErrorCode = kerr.MismatchedEndpointType.Code
		return
	}
	self := add(&reply.Brokers)
	self.Host, self.Port = c.address()
	self.NodeID, reply.ControllerID, reply.ClusterID = nodeID, nodeID, c.broker.ClusterName()
	if r.IncludeClusterAuthorizedOperations {
		reply.ClusterAuthorizedOperations = clusterOperations
	}
}
