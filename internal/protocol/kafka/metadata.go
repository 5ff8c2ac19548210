package kafka

import (
	"cmp"
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/routing"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A topicID is a hash of the topic's name, and the id of its first stream. So a topic that is deleted
// and created again has another.
type topicID = [16]byte

func idOf(t catalog.Topic) (id topicID) {
	binary.BigEndian.PutUint64(id[:], routing.Hash([]byte(t.Name)))
	if first := cmp.Or(t.Partitions...); first != nil {
		binary.BigEndian.PutUint64(id[8:], first.ID)
	}
	return id
}

// nameOf returns the name of a topic that a request identifies by name or by id.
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

// A topic is the result of looking up one that a request names: the topic, or why the client cannot use it.
type topic struct {
	catalog.Topic
	err error
}

// find looks a topic up with use, which is the client's method for the permission that is needed.
func (c *connection) find(use func(string) (catalog.Topic, error), name string, id topicID) (t topic) {
	name, t.err = c.nameOf(name, id)
	if t.err == nil {
		t.Topic, t.err = use(name)
	}
	return t
}

func (t topic) partition(n int32) (*catalog.Queue, error) {
	switch {
	case t.err != nil:
		return nil, t.err
	case n < 0 || int(n) >= len(t.Partitions) || t.Partitions[n] == nil:
		return nil, refusal.New(refusal.NotFound, "topic '%s' has no partition %d", t.Name, n)
	}
	return t.Partitions[n], nil
}

// ledPartition returns a partition and its shard, and refuses one that this node does not lead.
func (c *connection) ledPartition(t topic, n int32) (*catalog.Queue, *shard.Shard, error) {
	q, err := t.partition(n)
	if err != nil {
		return nil, nil, err
	}
	if s := c.broker.Serving(q); s != nil {
		return q, s, nil
	}
	return nil, nil, shard.ErrElsewhere
}

// leadershipChecker returns [broker.Broker.ConfirmLeadership] for one request, which need ask only once about each shard.
func (c *connection) leadershipChecker() func(*shard.Shard) error {
	results := map[*shard.Shard]error{}
	return func(s *shard.Shard) error {
		if _, asked := results[s]; !asked {
			results[s] = c.broker.ConfirmLeadership(c.ctx, s)
		}
		return results[s]
	}
}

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
	for _, wanted := range distinct(r.Topics, func(t kmsg.MetadataRequestTopic) string {
		name, _ := c.nameOf(orEmpty(t.Topic), t.TopicID)
		return cmp.Or(name, string(t.TopicID[:]))
	}) {
		described, t := add(&reply.Topics), c.find(c.client.SeeTopic, orEmpty(wanted.Topic), wanted.TopicID)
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

// describeTopic reports no leader epochs. Clients use them to find out that a new leader has cut the log, and
// none ever cuts what could have been fetched.
func (l *brokerList) describeTopic(described *kmsg.MetadataResponseTopic, t catalog.Topic) {
	described.Topic, described.TopicID = &t.Name, idOf(t)
	for n, q := range t.Partitions {
		p, set := add(&described.Partitions), replicaSet{leader: noBroker, err: kerr.LeaderNotAvailable}
		if q != nil {
			set = l.replicasOf(q.Shard())
		}
		p.Partition, p.ErrorCode = int32(n), codeOf(set.err)
		p.Leader, p.Replicas, p.ISR, p.OfflineReplicas = set.leader, set.replicas, set.inSync, set.offline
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
