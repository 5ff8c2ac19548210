package broker

import (
	"context"

	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A consumer group's membership is in the shard whose leader coordinates it. When a group passes to another
// shard, as when the cluster grows, the new coordinator fetches the membership from the old one.

var (
	readGroupsCall   = shardCall[groupQuery, map[shard.GroupName][]byte]{"broker.groups.read", readGroupsHere}
	removeGroupsCall = shardCall[groupQuery, bool]{"broker.groups.remove", removeGroupsHere}
)

// GroupStore returns the memberships in a shard that this node leads. A single node has one shard for any number.
func (b *Broker) GroupStore(number uint32) (shard.GroupStore, error) {
	s, err := b.Replica(number)
	if err != nil {
		return shard.GroupStore{}, err
	}
	return s.GroupStore()
}

// LedGroupStores returns the GroupStore of every shard that this node leads.
func (b *Broker) LedGroupStores() (led []shard.GroupStore) {
	for _, s := range b.allShards()[1:] {
		if m, err := s.GroupStore(); err == nil {
			led = append(led, m)
		}
	}
	return led
}

type groupQuery struct {
	Shard uint32
	Names []shard.GroupName
}

// AdoptGroups looks in a cluster's shards for the groups that have passed to one of them, and removes from
// the others each that adopt has stored. It asks a shard that has no leader again until its context ends.
func (b *Broker) AdoptGroups(ctx context.Context, to uint32, names []shard.GroupName, adopt func(shard.GroupName, []byte) error) {
	queries := map[uint32]groupQuery{}
	for number := uint32(dataShard); number <= b.lastDataShard(); number++ {
		if number != to {
			queries[number] = groupQuery{number, names}
		}
	}
	for {
		responses, err := readGroupsCall.askLeaders(ctx, b, queries)
		adopted := map[uint32]groupQuery{}
		for number, found := range responses {
			delete(queries, number)
			for name, state := range found {
				if adopt(name, state) == nil {
					adopted[number] = groupQuery{number, append(adopted[number].Names, name)}
				}
			}
		}
		// One that is left behind is removed later by its shard's leader.
		_, _ = removeGroupsCall.askLeaders(ctx, b, adopted)
		if err == nil || !b.awaitNextRound(ctx) {
			return
		}
	}
}

func readGroupsHere(ctx context.Context, b *Broker, query groupQuery) (map[shard.GroupName][]byte, error) {
	s, err := b.confirmedReplica(ctx, query.Shard)
	if err != nil {
		return nil, err
	}
	m, err := s.GroupStore()
	if err != nil {
		return nil, err
	}
	found := map[shard.GroupName][]byte{}
	for _, name := range query.Names {
		if state := m.Get(name); state != nil {
			found[name] = state
		}
	}
	return found, nil
}

func removeGroupsHere(_ context.Context, b *Broker, query groupQuery) (removed bool, _ error) {
	m, err := b.GroupStore(query.Shard)
	if err != nil {
		return false, err
	}
	for _, name := range query.Names {
		m.Set(name, nil)
	}
	return true, nil
}
