package kafka

import (
	"bytes"
	"cmp"
	"math"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/protocol/kafka/group"
	"github.com/usagi-mq/usagi/internal/state/catalog"
)

const (
	consumerProtocol = group.ConsumerType
	maxGroupName     = broker.MaxGroupName
)

func checkGroupName(name string) error {
	if name == "" || len(name) > maxGroupName {
		return refuse(kerr.InvalidGroupID, "a group's name must have 1 to %d bytes", maxGroupName)
	}
	return nil
}

// mayAccessGroup reports whether the client may see or disturb a group. Groups have no permissions of their own,
// so it must be able to read one of the topics that the members read or, failing those, have read.
func (c *connection) mayAccessGroup(name string, committed offsets) bool {
	topics := c.server.groups.Topics(name)
	if len(topics) == 0 {
		topics = committed.topics()
	}
	return c.mayReadAny(topics)
}

// mayReadAny is true of an empty list.
func (c *connection) mayReadAny(topics []string) bool {
	return len(topics) == 0 || slices.ContainsFunc(topics, c.client.MayReadTopic)
}

func (c *connection) checkGroup(name string) error {
	if err := checkGroupName(name); err != nil {
		return err
	}
	if err := c.loadGroup(name); err != nil {
		return err
	}
	var committed map[string]offsets
	if len(c.server.groups.Topics(name)) == 0 {
		var err error
		// A shard that does not respond need not keep out a client who may read whatever is in it.
		committed, err = c.offsetsOf(name)
		if err != nil && !c.mayReadEverything() {
			return err
		}
	}
	if !c.mayAccessGroup(name, committed[name]) {
		return kerr.GroupAuthorizationFailed
	}
	return nil
}

func (c *connection) mayReadEverything() bool {
	return !slices.ContainsFunc(c.broker.Catalog().TopicsIn(c.client.Vhost()), func(t catalog.Topic) bool { return !c.client.MayReadTopic(t.Name) })
}

func (c *connection) joinGroup(r *kmsg.JoinGroupRequest, reply *kmsg.JoinGroupResponse) {
	joined := group.Joined{Generation: -1, Member: r.MemberID}
	join, err := c.joinRequestOf(r)
	err = cmp.Or(c.checkGroup(r.Group), err)
	if err == nil {
		joined, err = c.server.groups.Join(c.hungUp, r.Group, join)
	}
	reply.ErrorCode, reply.Generation, reply.MemberID, reply.LeaderID = codeOf(err), joined.Generation, joined.Member, joined.Leader
	reply.Protocol, reply.SkipAssignment = &joined.Protocol, joined.SkipAssignment
	if err == nil {
		reply.ProtocolType = &r.ProtocolType
	}
	for _, m := range joined.Members {
		reply.Members = append(reply.Members, kmsg.JoinGroupResponseMember{MemberID: m.Member, InstanceID: unlessEmpty(m.Instance), ProtocolMetadata: m.Metadata})
	}
}

// joinRequestOf keeps no part of the request, which may be far larger than what a member is charged for.
func (c *connection) joinRequestOf(r *kmsg.JoinGroupRequest) (group.JoinRequest, error) {
	const skipsAssignment = 9 // from that version
	join := group.JoinRequest{
		Identity: group.Identity{Member: r.MemberID, Instance: orEmpty(r.InstanceID)}, Client: c.info.id, Host: c.memberHost(), Type: r.ProtocolType,
		SessionTimeout:    time.Duration(r.SessionTimeoutMillis) * time.Millisecond,
		RebalanceTimeout:  time.Duration(r.RebalanceTimeoutMillis) * time.Millisecond,
		CanSkipAssignment: r.Version >= skipsAssignment,
	}
	longest := max(len(join.Instance), len(join.Type))
	for _, p := range r.Protocols {
		join.Protocols = append(join.Protocols, group.Protocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)})
		longest = max(longest, len(p.Name))
	}
	if longest > math.MaxInt16 { // others are told of these, and no response has room for more
		return join, kerr.InvalidRequest
	}
	var subscription kmsg.ConsumerMemberMetadata
	if r.ProtocolType == consumerProtocol && len(r.Protocols) > 0 {
		_ = subscription.ReadFrom(r.Protocols[0].Metadata) // the topics come first, and the rest is the leader's business
	}
	for _, name := range subscription.Topics {
		if c.client.MayReadTopic(name) {
			join.Topics = append(join.Topics, name)
		}
	}
	if len(join.Topics) == 0 && len(subscription.Topics) > 0 {
		return join, kerr.GroupAuthorizationFailed
	}
	slices.Sort(join.Topics)
	return join, nil
}

// memberHost is in the form that Kafka gives it.
func (c *connection) memberHost() string {
	host, _, _ := net.SplitHostPort(c.socket.RemoteAddr().String())
	return "/" + host
}

func (c *connection) syncGroup(r *kmsg.SyncGroupRequest, reply *kmsg.SyncGroupResponse) {
	reply.ErrorCode = codeOf(c.loadGroup(r.Group))
	if reply.ErrorCode != 0 {
		return
	}
	assignments := map[string][]byte{}
	for _, assignment := range r.GroupAssignment {
		assignments[assignment.MemberID] = assignment.MemberAssignment
	}
	synced, err := c.server.groups.Sync(c.hungUp, r.Group, group.Identity{Member: r.MemberID, Instance: orEmpty(r.InstanceID)}, r.Generation, assignments)
	reply.ErrorCode, reply.MemberAssignment = codeOf(err), synced.Assignment
	reply.ProtocolType, reply.Protocol = unlessEmpty(synced.Type), unlessEmpty(synced.Protocol)
}

func (c *connection) heartbeat(r *kmsg.HeartbeatRequest, reply *kmsg.HeartbeatResponse) {
	err := c.loadGroup(r.Group)
	if err == nil {
		err = c.server.groups.Heartbeat(r.Group, group.Identity{Member: r.MemberID, Instance: orEmpty(r.InstanceID)}, r.Generation)
	}
	reply.ErrorCode = codeOf(err)
}

func (c *connection) leaveGroup(r *kmsg.LeaveGroupRequest, reply *kmsg.LeaveGroupResponse) {
	const many = 3 // the version from which it names any number of members
	err := c.checkGroup(r.Group)
	if err == nil && r.Version < many {
		err = c.server.groups.Leave(r.Group, group.Identity{Member: r.MemberID})
	}
	reply.ErrorCode = codeOf(err)
	if err != nil {
		return
	}
	for _, m := range r.Members {
		err := c.server.groups.Leave(r.Group, group.Identity{Member: m.MemberID, Instance: orEmpty(m.InstanceID)})
		reply.Members = append(reply.Members, kmsg.LeaveGroupResponseMember{MemberID: m.MemberID, InstanceID: m.InstanceID, ErrorCode: codeOf(err)})
	}
}

func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
