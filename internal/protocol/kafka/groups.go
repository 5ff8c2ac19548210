package kafka

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/protocol/kafka/group"
)

// A group exists while it has a member or an offset. These are the states of one that has no member.
const (
	emptyGroup = "Empty"
	deadGroup  = "Dead"
)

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

// lookUp describes a group, and returns its offsets.
func (c *connection) lookUp(r groupOffsets, name string) (group.Description, offsets, error) {
	described, live := c.server.groups.Describe(name)
	committed := r.committed[name]
	switch err := cmp.Or(c.server.coordinates(name), r.err); {
	case err != nil:
		return group.Description{}, nil, err
	case !live && len(committed) == 0:
		return group.Description{State: deadGroup}, nil, kerr.GroupIDNotFound
	case !live:
		described = group.Description{State: emptyGroup, Type: consumerProtocol}
	}
	if !c.mayAccessGroup(name, committed) {
		return group.Description{}, nil, kerr.GroupAuthorizationFailed
	}
	return described, committed, nil
}

// listGroups returns only those that are this node's, since clients ask every broker.
func (c *connection) listGroups(r *kmsg.ListGroupsRequest, reply *kmsg.ListGroupsResponse) {
	const classic = "classic" // as opposed to the groups whose assignments the broker makes
	passes := func(filter []string, value string) bool {
		return len(filter) == 0 || slices.ContainsFunc(filter, func(wanted string) bool { return strings.EqualFold(wanted, value) })
	}
	var all groupOffsets
	all.committed, all.err = c.offsetsOf()
	reply.ErrorCode = codeOf(all.err)
	names := slices.AppendSeq(c.server.groups.Names(), maps.Keys(all.committed))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if g, _, err := c.lookUp(all, name); err == nil && passes(r.StatesFilter, g.State) && passes(r.TypesFilter, classic) {
			reply.Groups = append(reply.Groups, kmsg.ListGroupsResponseGroup{Group: name, ProtocolType: g.Type, GroupState: g.State, GroupType: classic})
		}
	}
}

func (c *connection) describeGroups(r *kmsg.DescribeGroupsRequest, reply *kmsg.DescribeGroupsResponse) {
	const deadIsError = 6 // from that version
	names := distinct(r.Groups, itself)
	known := c.offsetsOfOwnGroups(names)
	for _, name := range names {
		g, committed, err := c.lookUp(known, name)
		result := add(&reply.Groups)
		if r.IncludeAuthorizedOperations && g.State != "" {
			result.AuthorizedOperations = c.groupOperations(committed)
		}
		result.Group, result.State, result.ProtocolType, result.Protocol = name, g.State, g.Type, g.Protocol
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
		g, committed, err := c.lookUp(known, name)
		switch {
		case err != nil:
		case g.State != emptyGroup:
			err = kerr.NonEmptyGroup
		case !c.mayReadAll(committed.topics()):
			err = kerr.GroupAuthorizationFailed
		}
		reply.Groups[i].Group, reply.Groups[i].ErrorCode = name, codeOf(err)
		if err != nil {
			continue
		}
		for _, partitions := range committed {
			for _, offset := range partitions {
				changes.offsets, changes.codes = append(changes.offsets, offset.Removal()), append(changes.codes, &reply.Groups[i].ErrorCode)
			}
		}
	}
	c.save(&changes)
}
