package broker

import (
	"context"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A consumer group's membership is in the shard whose leader coordinates it. When a group passes to another
// shard, as when the cluster grows, the new coordinator fetches the membership from the old one.

const (
	readMembershipsMethod   = "broker.memberships.read"
	removeMembershipsMethod = "broker.memberships.remove"
)

// GroupStore gives those of a shard that this node leads. A lone node has one shard for any number.
func (b *Broker) GroupStore(number uint32) (shard.GroupStore, error) {
	if b.cluster == nil {
		number = dataShard
	}
	s, err := b.replicaOf(number)
	if err != nil {
		return shard.GroupStore{}, err
	}
	return s.GroupStore()
}

// LedGroupStores gives those of every shard that this node leads.
func (b *Broker) LedGroupStores() (led []shard.GroupStore) {
	numbers := []uint32{dataShard}
	if b.cluster != nil {
		numbers = slices.Collect(maps.Keys(b.cluster.Shards()))
	}
	for _, number := range numbers {
		if m, err := b.GroupStore(number); err == nil {
			led = append(led, m)
		}
	}
	return led
}

type membershipQuery struct {
	Shard uint32
	Names []shard.GroupName
}

// AdoptGroups looks in a cluster's shards for the groups that have passed to one of them, and removes from
// the others each that adopt has stored. It asks a shard that has no leader again until its context ends.
func (b *Broker) AdoptGroups(ctx context.Context, to uint32, names []shard.GroupName, adopt func(shard.GroupName, []byte) error) {
	queries := map[uint32]membershipQuery{}
	for number := uint32(dataShard); int(number) < len(b.cluster.Layout().Shards); number++ {
		if number != to {
			queries[number] = membershipQuery{number, names}
		}
	}
	for {
		answers, err := askLeaders(ctx, b, readMembershipsMethod, b.readMembershipsHere, queries)
		adopted := map[uint32]membershipQuery{}
		for number, found := range answers {
			delete(queries, number)
			for name, state := range found {
				if adopt(name, state) == nil {
					adopted[number] = membershipQuery{number, append(adopted[number].Names, name)}
				}
			}
		}
		// One that is left behind is removed later by its shard's leader.
		_, _ = askLeaders(ctx, b, removeMembershipsMethod, b.removeMembershipsHere, adopted)
		if err == nil || !b.mayAskAgain(ctx) {
			return
		}
	}
}

func (b *Broker) readMembershipsHere(ctx context.Context, _ peernet.Identity, query membershipQuery) (map[shard.GroupName][]byte, error) {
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

func (b *Broker) removeMembershipsHere(_ context.Context, _ peernet.Identity, query membershipQuery) (removed bool, _ error) {
	m, err := b.GroupStore(query.Shard)
	if err != nil {
		return false, err
	}
	for _, name := range query.Names {
		m.Set(name, nil)
	}
	return true, nil
}
