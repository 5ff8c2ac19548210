package kafka

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/protocol/kafka/group"
)

// deadGroup is the state of a group that does not exist. One exists while it has a member or an offset, and for a while
// after its last member has left.
const deadGroup = "Dead"

// groupOffsets are the committed offsets of the groups that one request is about.
type groupOffsets struct {
	committed map[string]offsets
	err       error
}

// offsetsOfOwnGroups returns the offsets of those named groups that this node coordinates, and fetches their members.
func (c *connection) offsetsOfOwnGroups(names []string) (r groupOffsets) {
	if own := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return c.server.coordinates(name) != nil }); len(own) > 0 {
		c.fetchMembers(own...)
		r.committed, r.err = c.offsetsOf(own...)
	}
	return r
}

// lookUp describes a group with one of the coordinator's methods, and returns its offsets.
func (c *connection) lookUp(r groupOffsets, name string, describe func(string) (group.Description, bool)) (group.Description, offsets, error) {
	described, known := describe(name)
	committed := r.committed[name]
	switch err := cmp.Or(c.server.coordinates(name), r.err); {
	case err != nil:
		return group.Description{}, nil, err
	case !known && len(committed) == 0:
		return group.Description{State: deadGroup}, nil, kerr.GroupIDNotFound
	case !known:
		described = group.Description{Kind: group.Classic, State: group.Empty, Type: consumerProtocol}
	}
	if !c.mayAccessGroup(name, committed) || len(committed) == 0 && !c.mayReadAny(described.Topics) {
		return group.Description{}, nil, kerr.GroupAuthorizationFailed
	}
	return described, committed, nil
}

// listGroups returns only those that are this node's, since clients ask every broker.
func (c *connection) listGroups(r *kmsg.ListGroupsRequest, reply *kmsg.ListGroupsResponse) {
	passes := func(filter []string, value string) bool {
		return len(filter) == 0 || slices.ContainsFunc(filter, func(wanted string) bool { return strings.EqualFold(wanted, value) })
	}
	var all groupOffsets
	all.committed, all.err = c.offsetsOf()
	reply.ErrorCode = codeOf(all.err)
	names := slices.AppendSeq(c.server.groups.Names(), maps.Keys(all.committed))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if g, _, err := c.lookUp(all, name, c.server.groups.Summarise); err == nil && passes(r.StatesFilter, g.State) && passes(r.TypesFilter, g.Kind) {
			reply.Groups = append(reply.Groups, kmsg.ListGroupsResponseGroup{Group: name, ProtocolType: g.Type, GroupState: g.State, GroupType: g.Kind})
		}
	}
}

// describeGroups describes a group of the consumer protocol too, which Kafka does not, so that older tools can show it.
func (c *connection) describeGroups(r *kmsg.DescribeGroupsRequest, reply *kmsg.DescribeGroupsResponse) {
	const deadIsError = 6 // from that version
	names := distinct(r.Groups, itself)
	known := c.offsetsOfOwnGroups(names)
	for _, name := range names {
		g, committed, err := c.lookUp(known, name, c.server.groups.Describe)
		result := add(&reply.Groups)
		if r.IncludeAuthorizedOperations && g.State != "" {
			result.AuthorizedOperations = c.groupOperations(committed)
		}
		result.Group, result.State, result.ProtocolType, result.Protocol = name, g.ClassicState(), g.Type, g.Protocol
		if g.State != deadGroup || r.Version >= deadIsError {
			result.ErrorCode = codeOf(err)
		}
		for _, m := range g.Members {
			result.Members = append(result.Members, kmsg.DescribeGroupsResponseGroupMember{
				MemberID: m.Member, InstanceID: unlessEmpty(m.Instance), ClientID: m.Client, ClientHost: m.Host,
				ProtocolMetadata: m.Metadata, MemberAssignment: m.Assignment,
			})
		}
	}
}

func (c *connection) deleteGroups(r *kmsg.DeleteGroupsRequest, reply *kmsg.DeleteGroupsResponse) {
	var changes commit
	names := distinct(r.Groups, itself)
	known := c.offsetsOfOwnGroups(names)
	reply.Groups = make([]kmsg.DeleteGroupsResponseGroup, len(names))
	for i, name := range names {
		g, committed, err := c.lookUp(known, name, c.server.groups.Summarise)
		switch {
		case err != nil:
		case g.State != group.Empty:
			err = kerr.NonEmptyGroup
		case !c.mayReadAll(committed.topics()):
			err = kerr.GroupAuthorizationFailed
		}
		reply.Groups[i].Group, reply.Groups[i].ErrorCode = name, codeOf(err)
		if err != nil {
			continue
		}
		c.server.groups.Forget(name)
		for _, partitions := range committed {
			for _, offset := range partitions {
				changes.offsets, changes.codes = append(changes.offsets, offset.Removal()), append(changes.codes, &reply.Groups[i].ErrorCode)
			}
		}
	}
	c.save(&changes)
	for _, g := range reply.Groups {
		if g.ErrorCode == 0 {
			c.broker.RecordLater(c.client.Principal(), broker.GroupDeletion(c.client.Vhost(), g.Group, known.committed[g.Group].topics()))
		}
	}
}
