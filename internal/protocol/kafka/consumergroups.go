package kafka

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/protocol/kafka/group"
)

// These are the requests of the consumer protocol, KIP-848.

// groupCatalog is the [group.Catalog] of the server's vhost.
type groupCatalog struct{ server *Server }

func (g groupCatalog) Revision() uint64 { return g.server.broker.Catalog().Applied() }

func (g groupCatalog) Topic(name string) (_ group.Topic, found bool) {
	t, found := g.server.broker.Catalog().Topic(g.server.options.Vhost, name)
	return group.Topic{ID: idOf(t), Partitions: int32(len(t.Partitions))}, found
}

func (c *connection) consumerHeartbeat(r *kmsg.ConsumerGroupHeartbeatRequest, reply *kmsg.ConsumerGroupHeartbeatResponse) {
	response, err := c.passOnHeartbeat(r)
	reply.ErrorCode, reply.ErrorMessage = codeAndText(err)
	reply.MemberID, reply.MemberEpoch, reply.HeartbeatIntervalMillis = unlessEmpty(response.Member), response.Epoch, int32(response.Interval.Milliseconds())
	if response.HasAssignment {
		reply.Assignment = new(kmsg.ConsumerGroupHeartbeatResponseAssignment)
		for _, t := range response.Assignment {
			reply.Assignment.Topics = append(reply.Assignment.Topics, kmsg.ConsumerGroupHeartbeatResponseAssignmentTopic{TopicID: t.ID, Partitions: t.Numbers})
		}
	}
}

func (c *connection) passOnHeartbeat(r *kmsg.ConsumerGroupHeartbeatRequest) (none group.HeartbeatResponse, _ error) {
	if err := cmp.Or(checkGroupName(r.Group), checkHeartbeat(r)); err != nil {
		return none, err
	}
	checkGroup := c.loadGroup
	if r.MemberEpoch == group.Joining { // from then on, the member's heartbeats are taken only from the same user
		checkGroup = c.checkGroup
	}
	if err := checkGroup(r.Group); err != nil {
		return none, err
	}
	if i := slices.IndexFunc(r.SubscribedTopicNames, func(name string) bool { return !c.client.MayReadTopic(name) }); i >= 0 && r.MemberEpoch >= group.Joining {
		return none, refuse(kerr.TopicAuthorizationFailed, "user '%s' may not read topic '%s'", c.client.User(), r.SubscribedTopicNames[i])
	}
	slices.Sort(r.SubscribedTopicNames)
	heartbeat := group.ConsumerHeartbeat{
		Identity: group.Identity{Member: r.MemberID, Instance: orEmpty(r.InstanceID)}, Epoch: r.MemberEpoch,
		User: c.client.User(), Client: c.info.id, Host: c.memberHost(), Rack: r.RackID, Assignor: r.ServerAssignor,
		RebalanceTimeout: time.Duration(r.RebalanceTimeoutMillis) * time.Millisecond,
		SessionTimeout:   c.server.options.ConsumerSessionTimeout,
		Pattern:          r.SubscribedTopicRegex, Resolve: c.readableTopics,
	}
	if r.SubscribedTopicNames != nil { // a copy, since the request's list may be far longer than what a member is charged for
		heartbeat.Names = append([]string{}, slices.Compact(r.SubscribedTopicNames)...)
	}
	if r.Topics != nil {
		heartbeat.Owned = []group.Partition{}
	}
	for _, t := range r.Topics {
		for _, n := range t.Partitions {
			heartbeat.Owned = append(heartbeat.Owned, group.Partition{Topic: t.TopicID, Number: n})
		}
	}
	return c.server.groups.ConsumerHeartbeat(r.Group, heartbeat)
}

func checkHeartbeat(r *kmsg.ConsumerGroupHeartbeatRequest) error {
	const ownID = 1 // the version from which a member makes up its id
	joins, longest := r.MemberEpoch == group.Joining, max(len(r.MemberID), len(orEmpty(r.InstanceID)), len(orEmpty(r.RackID)))
	for _, name := range r.SubscribedTopicNames {
		longest = max(longest, len(name))
	}
	switch {
	case r.MemberID == "" && (r.Version >= ownID || !joins):
		return refuse(kerr.InvalidRequest, "the member's id is empty")
	case r.InstanceID != nil && *r.InstanceID == "":
		return refuse(kerr.InvalidRequest, "the instance's id is empty")
	case longest > math.MaxInt16: // others are told of these, and no response has room for more
		return refuse(kerr.InvalidRequest, "an id or a name has more than %d bytes", math.MaxInt16)
	case r.MemberEpoch < group.LeavingForNow:
		return refuse(kerr.InvalidRequest, "%d is no member's epoch", r.MemberEpoch)
	case joins && (r.RebalanceTimeoutMillis <= 0 || r.SubscribedTopicNames == nil && r.SubscribedTopicRegex == nil || len(r.Topics) > 0):
		return refuse(kerr.InvalidRequest, "a member that joins must have a rebalance timeout, a subscription and no partitions")
	case r.SubscribedTopicRegex != nil:
		_, err := compilePattern(*r.SubscribedTopicRegex)
		return err
	}
	return nil
}

// readableTopics returns, in order, the named topics and those that match, as far as the client may read them.
func (c *connection) readableTopics(wanted group.Subscription) []string {
	names := slices.Clone(wanted.Names)
	if pattern, err := compilePattern(wanted.Pattern); err == nil && wanted.Pattern != "" { // it was checked as it came
		for _, t := range c.broker.Catalog().TopicsIn(c.client.Vhost()) {
			if pattern.MatchString(t.Name) {
				names = append(names, t.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Clone(slices.DeleteFunc(slices.Compact(names), func(name string) bool { return !c.client.MayReadTopic(name) }))
}

func (c *connection) describeConsumerGroups(r *kmsg.ConsumerGroupDescribeRequest, reply *kmsg.ConsumerGroupDescribeResponse) {
	memberTypes := map[string]int8{group.Classic: 0, group.Consumer: 1}
	names := distinct(r.Groups, itself)
	known := c.offsetsOfOwnGroups(names)
	for _, name := range names {
		g, committed, err := c.lookUp(known, name, c.server.groups.Describe)
		if err == nil && g.Kind != group.Consumer { // on which a client asks again with DescribeGroups
			err = refuse(kerr.GroupIDNotFound, "the group is a classic one")
		}
		err = cmp.Or(checkGroupName(name), err)
		result := add(&reply.Groups)
		result.Group = name
		result.ErrorCode, result.ErrorMessage = codeAndText(err)
		if err != nil {
			continue
		}
		result.State, result.Epoch, result.AssignmentEpoch, result.AssignorName = g.State, g.Epoch, g.Epoch, cmp.Or(g.Protocol, group.Uniform)
		if r.IncludeAuthorizedOperations {
			result.AuthorizedOperations = c.groupOperations(committed)
		}
		for _, m := range g.Members {
			result.Members = append(result.Members, kmsg.ConsumerGroupDescribeResponseGroupMember{
				MemberID: m.Member, InstanceID: unlessEmpty(m.Instance), RackID: unlessEmpty(m.Rack), MemberEpoch: m.Epoch, MemberType: memberTypes[m.Kind],
				ClientID: m.Client, ClientHost: m.Host, SubscribedTopics: m.Names, SubscribedTopicRegex: unlessEmpty(m.Pattern),
				Assignment: assignmentOf(m.Assigned), TargetAssignment: assignmentOf(m.Target),
			})
		}
	}
}

func assignmentOf(topics []group.TopicPartitions) (assignment kmsg.Assignment) {
	for _, t := range topics {
		if t.Name != "" {
			assignment.TopicPartitions = append(assignment.TopicPartitions, kmsg.AssignmentTopicPartition{TopicID: t.ID, Topic: t.Name, Partitions: t.Numbers})
		}
	}
	return assignment
}
