package kafka

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/usagi-mq/usagi/internal/protocol/kafka/group"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A group's members are stored in the shard through which it is coordinated, so the next leader has them.

// reviewEvery is how soon a node lets go of a group that has become another's, and loads one that has become its own.
const reviewEvery = 250 * time.Millisecond

// A groupStore is the [group.Store] of one shard, for one leadership.
type groupStore struct {
	server *Server
	stored shard.GroupStore
}

// storeOf refuses a group that is not this node's.
func (s *Server) storeOf(name string) (group.Store, error) {
	number, err := s.shardOf(name)
	if err != nil {
		return nil, err
	}
	stored, err := s.broker.GroupStore(number)
	if err != nil {
		return nil, kerr.NotCoordinator
	}
	return groupStore{s, stored}, nil
}

func (s *Server) fullName(name string) shard.GroupName {
	return shard.GroupName{Vhost: s.options.Vhost, Group: name}
}

func (g groupStore) Load(name string) []byte { return g.stored.Get(g.server.fullName(name)) }

func (g groupStore) Save(name string, state []byte) {
	g.stored.Set(g.server.fullName(name), state)
}

func (g groupStore) Sync() error {
	err := g.stored.Sync()
	if errors.Is(err, shard.ErrElsewhere) {
		return kerr.NotCoordinator
	}
	return ofCoordinator(err)
}

// loadGroup refuses a group that another node coordinates, and otherwise fetches any members that another shard stores.
func (c *connection) loadGroup(name string) error {
	err := c.server.coordinates(name)
	if err == nil {
		c.fetchMembers(name)
	}
	return err
}

// fetchMembers looks in the other shards for those of this node's groups that have no members here, since they
// may have been another shard's until now. It gives up on a shard that stays without a leader.
func (c *connection) fetchMembers(names ...string) {
	s := c.server
	if c.broker.Cluster() == nil {
		return
	}
	missing := map[uint32][]shard.GroupName{}
	for _, name := range names {
		if number, err := s.shardOf(name); err == nil && !s.groups.HasMembers(name) {
			missing[number] = append(missing[number], s.fullName(name))
		}
	}
	if len(missing) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(c.ctx, offsetsTimeout)
	defer cancel()
	for number, names := range missing {
		c.broker.AdoptGroups(ctx, number, names, func(name shard.GroupName, state []byte) error { return s.groups.Adopt(name.Group, state) })
	}
}

// An orphanGroup is stored in a shard other than the one through which it is coordinated.
type orphanGroup struct {
	stored shard.GroupStore
	name   shard.GroupName
}

// reviewGroups brings the groups in memory into line with the shards that this node leads. It removes the orphans
// that have been so for some time, and returns the rest, each with when it was first seen.
func (s *Server) reviewGroups(earlier map[orphanGroup]time.Time, keepFor time.Duration) map[orphanGroup]time.Time {
	var own []string
	orphans := map[orphanGroup]time.Time{}
	for _, stored := range s.broker.LedGroupStores() {
		for _, name := range stored.Names() {
			if store, _ := s.storeOf(name.Group); name.Vhost == s.options.Vhost && store == (groupStore{s, stored}) {
				own = append(own, name.Group)
				continue
			}
			since, known := earlier[orphanGroup{stored, name}]
			if !known {
				since = time.Now()
			}
			if time.Since(since) < keepFor {
				orphans[orphanGroup{stored, name}] = since
			} else {
				stored.Set(name, nil)
			}
		}
	}
	s.groups.Review(own)
	return orphans
}

// keepReviewingGroups is for a cluster. An orphan waits to be adopted for as long as its members could be silent.
func (s *Server) keepReviewingGroups(ctx context.Context) {
	var orphans map[orphanGroup]time.Time
	markStarted := sync.OnceFunc(func() { s.broker.Cluster().SetAttribute(startedAttribute, "true") })
	for tick := time.Tick(reviewEvery); ; {
		select {
		case <-tick:
			markStarted()
			orphans = s.reviewGroups(orphans, group.MaxSessionTimeout)
		case <-ctx.Done():
			return
		}
	}
}
