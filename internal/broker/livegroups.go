package broker

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/state/audit"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A LiveGroup is what a consumer group's coordinator knows of it, which is all but its offsets.
type LiveGroup struct {
	// Of this, only what concerns the members is filled in. Details is left out of a list.
	apitypes.ConsumerGroup
	// Reads has the topics that its members read, or that the last one did.
	Reads []string
}

// A GroupCoordinator is the part of a node that has the members of Kafka's groups.
type GroupCoordinator interface {
	// LiveGroups returns a group that it coordinates through a store or, for an empty name, all of them.
	LiveGroups(through shard.GroupStore, name shard.GroupName) []LiveGroup
	// ForgetGroup deletes a group that has no member.
	ForgetGroup(name shard.GroupName)
}

// SetGroupCoordinator is called as the node starts.
func (b *Broker) SetGroupCoordinator(c GroupCoordinator) { b.groupCoordinator.Store(&c) }

type liveGroupQuery struct {
	Shard  uint32
	Name   shard.GroupName
	Forget bool
}

var liveGroupsCall = shardCall[liveGroupQuery, []LiveGroup]{"broker.groups.live", liveGroupsHere}

// LiveGroups returns a vhost's group, or all of them for an empty name, if it has members or has had some lately. With an
// error, which is [shard.ErrElsewhere] if a shard stays without a leader, it returns those that it could get.
func (b *Broker) LiveGroups(ctx context.Context, vhost, name string) (map[string]LiveGroup, error) {
	return b.askCoordinators(ctx, liveGroupQuery{Name: shard.GroupName{Vhost: vhost, Group: name}})
}

// ForgetGroup has the coordinator delete a group that has no member. It leaves the offsets.
func (b *Broker) ForgetGroup(ctx context.Context, vhost, name string) error {
	_, err := b.askCoordinators(ctx, liveGroupQuery{Name: shard.GroupName{Vhost: vhost, Group: name}, Forget: true})
	return err
}

func (b *Broker) askCoordinators(ctx context.Context, query liveGroupQuery) (map[string]LiveGroup, error) {
	queries, found := map[uint32]liveGroupQuery{}, map[string]LiveGroup{}
	for query.Shard = dataShard; query.Shard <= b.lastDataShard(); query.Shard++ {
		queries[query.Shard] = query
	}
	for {
		responses, err := liveGroupsCall.askLeaders(ctx, b, queries)
		for number, groups := range responses {
			delete(queries, number)
			for _, g := range groups {
				if other, seen := found[g.Name]; !seen || g.Members > other.Members || other.State == apitypes.GroupEmpty {
					found[g.Name] = g
				}
			}
		}
		if err == nil || !b.awaitNextRound(ctx) {
			return found, err
		}
	}
}

func liveGroupsHere(ctx context.Context, b *Broker, query liveGroupQuery) ([]LiveGroup, error) {
	s, err := b.confirmedReplica(ctx, query.Shard)
	if err != nil {
		return nil, err
	}
	store, err := s.GroupStore()
	if err != nil {
		return nil, err
	}
	found := map[string]LiveGroup{}
	// One that is stored here, but is another shard's now, has members that its new coordinator has yet to fetch.
	for _, name := range store.Names() {
		if name == query.Name || query.Name.Group == "" && name.Vhost == query.Name.Vhost {
			found[name.Group] = LiveGroup{ConsumerGroup: apitypes.ConsumerGroup{Name: name.Group, State: apitypes.GroupUnknown}}
		}
	}
	if coordinator := b.groupCoordinator.Load(); coordinator != nil {
		if query.Forget {
			(*coordinator).ForgetGroup(query.Name)
		}
		for _, g := range (*coordinator).LiveGroups(store, query.Name) {
			found[g.Name] = g
		}
	}
	return slices.Collect(maps.Values(found)), nil
}

// MaxGroupName is the most bytes in a group's name.
const MaxGroupName = 255

// GroupDeletion is the audit trail's entry for deleting a group that has offsets in some topics.
func GroupDeletion(vhost, group string, topics []string) audit.Entry {
	return audit.Entry{Kind: audit.Messages, Action: "group.deleted", Vhost: vhost, Name: group, Details: audit.Details("topics", strings.Join(topics, ","))}
}
