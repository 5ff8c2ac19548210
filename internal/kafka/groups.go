package kafka

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/kafka/group"
)

// A group exists while it has a member or an offset. These are the states of one that has no member.
const (
	emptyGroup = "Empty"
	deadGroup  = "Dead"
)

// lookUp describes a group, and gives its offsets.
func (c *connection) lookUp(name string) (group.Description, offsets, error) {
	described, live := c.server.groups.Describe(name)
	committed := c.offsetsOf(name)
	switch {
	case !live && len(committed) == 0:
		return group.Description{State: deadGroup}, nil, kerr.GroupIDNotFound
	case !live:
		described = group.Description{State: emptyGroup, Type: consumerProtocol}
	}
	if !c.mayMeet(name) {
		return group.Description{}, nil, kerr.GroupAuthorizationFailed
	}
	return described, committed, nil
}

func (c *connection) listGroups(r *kmsg.ListGroupsRequest, reply *kmsg.ListGroupsResponse) {
	const classic = "classic" // as opposed to the groups whose assignments the broker makes
	passes := func(filter []string, value string) bool {
		return len(filter) == 0 || slices.ContainsFunc(filter, func(wanted string) bool { return strings.EqualFold(wanted, value) })
	}
	names := append(c.server.groups.Names(), c.broker.Streams().Groups()...)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if g, _, err := c.lookUp(name); err == nil && passes(r.StatesFilter, g.State) && passes(r.TypesFilter, classic) {
			reply.Groups = append(reply.Groups, kmsg.ListGroupsResponseGroup{Group: name, ProtocolType: g.Type, GroupState: g.State, GroupType: classic})
		}
	}
}

func (c *connection) describeGroups(r *kmsg.DescribeGroupsRequest, reply *kmsg.DescribeGroupsResponse) {
	const deadIsError = 6 // from that version
	for _, name := range distinct(r.Groups, itself) {
		g, committed, err := c.lookUp(name)
		told := add(&reply.Groups)
		if r.IncludeAuthorizedOperations && g.State != "" {
			told.AuthorizedOperations = c.groupOperations(committed)
		}
		if told.Group, told.State, told.ProtocolType, told.Protocol = name, g.State, g.Type, g.Protocol; g.State != deadGroup || r.Version >= deadIsError {
			told.ErrorCode = codeOf(err)
		}
		for _, m := range g.Members {
			told.Members = append(told.Members, kmsg.DescribeGroupsResponseGroupMember{
				MemberID: m.Member, InstanceID: unlessEmpty(m.Instance), ClientID: m.Client, ClientHost: m.Host,
				ProtocolMetadata: m.Metadata, MemberAssignment: m.Assignment,
			})
		}
	}
}

func (c *connection) deleteGroups(r *kmsg.DeleteGroupsRequest, reply *kmsg.DeleteGroupsResponse) {
	var m commit
	names := distinct(r.Groups, itself)
	reply.Groups = make([]kmsg.DeleteGroupsResponseGroup, len(names))
	for i, name := range names {
		g, committed, err := c.lookUp(name)
		switch {
		case err != nil:
		case g.State != emptyGroup:
			err = kerr.NonEmptyGroup
		case !c.mayReadAll(committed.topics()):
			err = kerr.GroupAuthorizationFailed
		}
		if reply.Groups[i].Group, reply.Groups[i].ErrorCode = name, codeOf(err); err != nil {
			continue
		}
		for _, partitions := range committed {
			for _, b := range partitions {
				b.Offset = -1
				m.bookmarks, m.codes = append(m.bookmarks, b), append(m.codes, &reply.Groups[i].ErrorCode)
			}
		}
	}
	m.save(c.broker.Streams())
}
