package kafka

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/usagi-mq/usagi/internal/broker"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/protocol/kafka/group"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// liveGroups is the server as a [broker.GroupCoordinator], by which operators see its groups.
type liveGroups struct{ server *Server }

func (l liveGroups) ForgetGroup(name shard.GroupName) {
	if name.Vhost == l.server.options.Vhost {
		l.server.groups.Forget(name.Group)
	}
}

func (l liveGroups) LiveGroups(through shard.GroupStore, wanted shard.GroupName) (list []broker.LiveGroup) {
	s := l.server
	if wanted.Vhost != s.options.Vhost {
		return nil
	}
	names, describe := []string{wanted.Group}, s.groups.Describe
	if wanted.Group == "" {
		names, describe = s.groups.Names(), s.groups.Summarise
	}
	for _, name := range names {
		if store, _ := s.storeOf(name); store != (groupStore{s, through}) {
			continue
		}
		if d, found := describe(name); found {
			g := apitypes.ConsumerGroup{Name: name, State: d.State, Protocol: d.Kind, Assignor: d.Protocol, Members: d.Size}
			for _, m := range d.Members {
				g.Details = append(g.Details, describeMember(m, d.Type))
			}
			list = append(list, broker.LiveGroup{ConsumerGroup: g, Reads: d.Topics})
		}
	}
	return list
}

func describeMember(m group.Member, protocolType string) apitypes.GroupMember {
	described := apitypes.GroupMember{
		ID: m.Member, Instance: m.Instance, Client: m.Client, Host: strings.TrimPrefix(m.Host, "/"), Protocol: m.Kind, Assignment: map[string][]int32{},
	}
	var assignment kmsg.ConsumerMemberAssignment
	if protocolType == consumerProtocol {
		_ = assignment.ReadFrom(m.Assignment) // the partitions come first, and in a rebalance there are none
	}
	for _, t := range assignment.Topics {
		described.Assignment[t.Topic] = append(described.Assignment[t.Topic], t.Partitions...)
	}
	return described
}
