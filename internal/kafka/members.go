package kafka

import (
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/kafka/group"
)

const (
	consumerProtocol = "consumer"
	maxGroupName     = 255
)

func checkGroupName(name string) error {
	if name == "" || len(name) > maxGroupName {
		return refuse(kerr.InvalidGroupID, "a group's name must have 1 to %d bytes", maxGroupName)
	}
	return nil
}

// mayMeet says whether the client may see or disturb a group that reads some topics. Groups have no
// permissions of their own, so it must be able to read one of those.
func (c *connection) mayMeet(topics []string) bool {
	return len(topics) == 0 || slices.ContainsFunc(topics, c.client.MayReadTopic)
}

func (c *connection) checkGroup(name string) error {
	if !c.mayMeet(c.server.groups.Topics(name)) {
		return kerr.GroupAuthorizationFailed
	}
	return checkGroupName(name)
}

func (c *connection) findCoordinator(r *kmsg.FindCoordinatorRequest, reply *kmsg.FindCoordinatorResponse) {
	const ofGroup, ofTransaction = 0, 1
	switch reply.NodeID, reply.Port = -1, -1; r.CoordinatorType {
	case ofGroup:
		reply.NodeID = nodeID
		reply.Host, reply.Port = c.address()
	case ofTransaction:
		reply.ErrorCode, reply.ErrorMessage = verdict(errTransactions)
	default:
		reply.ErrorCode, reply.ErrorMessage = verdict(refuse(kerr.InvalidRequest, "usagi coordinates only groups of consumers"))
	}
	for _, key := range distinct(r.CoordinatorKeys, itself) {
		reply.Coordinators = append(reply.Coordinators, kmsg.FindCoordinatorResponseCoordinator{
			Key: key, NodeID: reply.NodeID, Host: reply.Host, Port: reply.Port, ErrorCode: reply.ErrorCode, ErrorMessage: reply.ErrorMessage,
		})
	}
}

func (c *connection) joinGroup(r *kmsg.JoinGroupRequest, reply *kmsg.JoinGroupResponse) {
	host, _, _ := net.SplitHostPort(c.socket.RemoteAddr().String())
	applicant := group.Applicant{
		Who: group.Who{Member: r.MemberID, Instance: orEmpty(r.InstanceID)}, Client: c.about.id, Host: "/" + host, Type: r.ProtocolType,
		Session: time.Duration(r.SessionTimeoutMillis) * time.Millisecond, Patience: time.Duration(r.RebalanceTimeoutMillis) * time.Millisecond,
	}
	for _, p := range r.Protocols {
		applicant.Protocols = append(applicant.Protocols, group.Protocol{Name: p.Name, Metadata: p.Metadata})
	}
	var subscription kmsg.ConsumerMemberMetadata
	if r.ProtocolType == consumerProtocol && len(r.Protocols) > 0 && subscription.ReadFrom(r.Protocols[0].Metadata) == nil {
		applicant.Topics = slices.DeleteFunc(subscription.Topics, func(name string) bool { return !c.client.MayReadTopic(name) })
	}
	joined, err := group.Joined{Generation: -1, Member: r.MemberID}, c.checkGroup(r.Group)
	if err == nil {
		joined, err = c.server.groups.Join(c.hungUp, r.Group, applicant)
	}
	reply.ErrorCode, reply.Generation, reply.MemberID, reply.LeaderID = codeOf(err), joined.Generation, joined.Member, joined.Leader
	reply.ProtocolType, reply.Protocol = &r.ProtocolType, &joined.Protocol
	for _, m := range joined.Members {
		reply.Members = append(reply.Members, kmsg.JoinGroupResponseMember{MemberID: m.Member, InstanceID: unlessEmpty(m.Instance), ProtocolMetadata: m.Metadata})
	}
}

func (c *connection) syncGroup(r *kmsg.SyncGroupRequest, reply *kmsg.SyncGroupResponse) {
	plan := map[string][]byte{}
	for _, share := range r.GroupAssignment {
		plan[share.MemberID] = share.MemberAssignment
	}
	synced, err := c.server.groups.Sync(c.hungUp, r.Group, group.Who{Member: r.MemberID, Instance: orEmpty(r.InstanceID)}, r.Generation, plan)
	reply.ErrorCode, reply.MemberAssignment = codeOf(err), synced.Assignment
	reply.ProtocolType, reply.Protocol = unlessEmpty(synced.Type), unlessEmpty(synced.Protocol)
}

func (c *connection) heartbeat(r *kmsg.HeartbeatRequest, reply *kmsg.HeartbeatResponse) {
	reply.ErrorCode = codeOf(c.server.groups.Heartbeat(r.Group, group.Who{Member: r.MemberID, Instance: orEmpty(r.InstanceID)}, r.Generation))
}

func (c *connection) leaveGroup(r *kmsg.LeaveGroupRequest, reply *kmsg.LeaveGroupResponse) {
	const many = 3 // the version from which it names any number of members
	err := c.checkGroup(r.Group)
	if err == nil && r.Version < many {
		err = c.server.groups.Leave(r.Group, group.Who{Member: r.MemberID})
	}
	if reply.ErrorCode = codeOf(err); err != nil {
		return
	}
	for _, m := range r.Members {
		err := c.server.groups.Leave(r.Group, group.Who{Member: m.MemberID, Instance: orEmpty(m.InstanceID)})
		reply.Members = append(reply.Members, kmsg.LeaveGroupResponseMember{MemberID: m.MemberID, InstanceID: m.InstanceID, ErrorCode: codeOf(err)})
	}
}

func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}
