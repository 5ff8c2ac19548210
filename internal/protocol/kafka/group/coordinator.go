package group

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	minSessionTimeout = time.Second
	// MaxSessionTimeout is the longest that a member may be silent.
	MaxSessionTimeout = 30 * time.Minute
	// budget is the memory for all members, which outlast their connections by a session timeout. What is stored of them is less.
	budget = 256 << 20
)

// Identity names a member. Instance is the lasting name of a static one, whose restart needs no rebalance.
type Identity struct{ Member, Instance string }

// Protocol is an assignment strategy that a member knows, with the metadata that the leader needs for it.
type Protocol struct {
	Name     string
	Metadata []byte
}

// JoinRequest is a request to join. Its Member is empty the first time.
type JoinRequest struct {
	Identity
	Client, Host string
	Type         string
	Protocols    []Protocol // the preferred first
	Topics       []string
	// SessionTimeout is how long it may be silent, and RebalanceTimeout how long it may take to join again.
	SessionTimeout, RebalanceTimeout time.Duration
	// CanSkipAssignment says that it can be told to keep the assignments that exist.
	CanSkipAssignment bool
}

// Joined is what a member is told as a generation begins.
type Joined struct {
	Generation               int32
	Member, Leader, Protocol string
	Members                  []Member // for the leader alone
	SkipAssignment           bool     // the leader is to make no assignments
}

// Synced is a member's assignment.
type Synced struct {
	Type, Protocol string
	Assignment     []byte
}

// Coordinator has the groups that have members, and those that have had some lately.
type Coordinator struct {
	storeOf func(group string) (Store, error)
	catalog Catalog

	mu     sync.Mutex
	groups map[string]group
	empty  *simplelru.LRU[string, emptyGroup]
	weight int // the memory that all members take, which budget bounds
}

// NewCoordinator returns one that loads groups as they are asked for. storeOf is called under its lock, and
// refuses a group that is another's.
func NewCoordinator(storeOf func(group string) (Store, error), catalog Catalog) *Coordinator {
	empty, _ := simplelru.NewLRU[string, emptyGroup](maxEmptyGroups, nil) // it fails only for a size of zero
	return &Coordinator{storeOf: storeOf, catalog: catalog, groups: map[string]group{}, empty: empty}
}

// An outcome ends a member's wait.
type outcome[T any] struct {
	value T
	err   error
}

// Join returns once the next generation has begun, or at once if the request changes nothing.
func (c *Coordinator) Join(ctx context.Context, name string, r JoinRequest) (Joined, error) {
	refused := Joined{Generation: -1, Member: r.Member}
	if r.SessionTimeout < minSessionTimeout || r.SessionTimeout > MaxSessionTimeout {
		return refused, kerr.InvalidSessionTimeout
	}
	if r.RebalanceTimeout <= 0 { // its version of the request has no such field
		r.RebalanceTimeout = r.SessionTimeout
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	found, err := c.lookUp(name)
	if err != nil {
		return refused, err
	}
	g, isClassic := found.(*classicGroup)
	if !isClassic {
		joined, err := found.(*consumerGroup).joinClassic(r)
		if err != nil {
			return refused, err
		}
		return joined, nil
	}
	done := make(chan outcome[Joined], 1)
	m, err := g.join(r, done)
	if err != nil {
		return refused, err
	}
	joined, err := await(ctx, g, done)
	if err == nil {
		return joined, nil
	}
	if m.joining == done { // it has hung up
		m.joining = nil
		if r.Member == "" {
			g.remove(m) // it does not know its name, so it would come back as another
		} else {
			g.keepAlive(m)
		}
	}
	return refused, err
}

// Sync returns once the leader has assigned the partitions, which it does by passing assignments, by member id.
func (c *Coordinator) Sync(ctx context.Context, name string, who Identity, generation int32, assignments map[string][]byte) (Synced, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found, err := c.lookUp(name)
	if err != nil {
		return Synced{}, err
	}
	g, isClassic := found.(*classicGroup)
	if !isClassic {
		return found.(*consumerGroup).syncClassic(who, generation)
	}
	m, err := g.current(who, generation)
	if err != nil {
		return Synced{}, err
	}
	weight := c.weight
	for _, assignment := range assignments {
		weight += len(assignment)
	}
	if weight > budget {
		return Synced{}, kerr.GroupMaxSizeReached
	}
	done := make(chan outcome[Synced], 1)
	g.sync(m, assignments, done)
	synced, err := await(ctx, g, done)
	if m.syncing == done {
		m.syncing = nil
		g.keepAlive(m)
	}
	return synced, err
}

// await waits, without the coordinator's lock, for an outcome and then for the store to sync. So a member is told
// nothing that a crash could take back.
func await[T any](ctx context.Context, g *classicGroup, done <-chan outcome[T]) (none T, _ error) {
	g.mu.Unlock()
	defer g.mu.Lock()
	select {
	case o := <-done:
		if o.err == nil {
			o.err = g.store.Sync()
		}
		if o.err != nil {
			return none, o.err
		}
		return o.value, nil
	case <-ctx.Done():
		return none, kerr.CoordinatorNotAvailable
	}
}

// with runs a function on a group, under the lock.
func (c *Coordinator) with(name string, run func(group) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	g, err := c.lookUp(name)
	if err != nil {
		return err
	}
	return run(g)
}

// Heartbeat keeps a classic member in its group, and tells it when it must join again.
func (c *Coordinator) Heartbeat(name string, who Identity, generation int32) error {
	return c.with(name, func(g group) error { return g.heartbeat(who, generation) })
}

// MayCommit refuses offsets from a member whose partitions may be another's by now, and from a stranger unless the group
// has no member. In the consumer protocol the generation is the member's epoch, and a wrong one is kerr.StaleMemberEpoch.
func (c *Coordinator) MayCommit(name string, who Identity, generation int32) error {
	return c.with(name, func(g group) error {
		if generation < 0 && who == (Identity{}) && g.size() == 0 {
			return nil
		}
		return g.mayCommit(who, generation)
	})
}

// MayFetchOffsets refuses a member of the consumer protocol that could not commit. Anybody else may read offsets.
func (c *Coordinator) MayFetchOffsets(name, member string, epoch int32) error {
	if member == "" {
		return nil
	}
	return c.with(name, func(found group) error {
		if g, ok := found.(*consumerGroup); ok {
			return g.mayCommit(Identity{Member: member}, epoch)
		}
		return nil
	})
}

// Leave removes a member, who may be named by its Instance alone.
func (c *Coordinator) Leave(name string, who Identity) error {
	return c.with(name, func(g group) error { return g.leave(who) })
}

// HasMembers reports whether a group has members, and is coordinated here.
func (c *Coordinator) HasMembers(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	g, err := c.lookUp(name)
	return err == nil && g.size() > 0
}

// Close stops the timers, and leaves the groups stored.
func (c *Coordinator) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, g := range c.groups {
		g.unload()
	}
}
