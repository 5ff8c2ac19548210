package group

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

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

// Member describes a member.
type Member struct {
	Identity
	Client, Host         string
	Metadata, Assignment []byte
}

// Description is a group as it is now.
type Description struct {
	State, Type, Protocol string
	Members               []Member
}

// Coordinator has the groups that have members.
type Coordinator struct {
	storeOf func(group string) (Store, error)

	mu     sync.Mutex
	groups map[string]*group
	weight int // the memory that all members take, which budget bounds
}

// NewCoordinator returns one that loads groups as they are asked for. storeOf is called under its lock, and
// refuses a group that is another's.
func NewCoordinator(storeOf func(group string) (Store, error)) *Coordinator {
	return &Coordinator{storeOf: storeOf, groups: map[string]*group{}}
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
	g, err := c.lookUp(name)
	if err != nil {
		return refused, err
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
	g, m, err := c.current(name, who, generation)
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
func await[T any](ctx context.Context, g *group, done <-chan outcome[T]) (none T, _ error) {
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

// current finds a member of the present generation, and restarts its session timeout.
func (c *Coordinator) current(name string, who Identity, generation int32) (*group, *member, error) {
	g, err := c.lookUp(name)
	if err != nil {
		return nil, nil, err
	}
	m, err := g.find(who)
	if err != nil {
		return nil, nil, err
	}
	if generation != g.generation {
		return nil, nil, kerr.IllegalGeneration
	}
	g.keepAlive(m)
	return g, m, nil
}

// Heartbeat keeps a member in its group, and tells it when it must join again.
func (c *Coordinator) Heartbeat(name string, who Identity, generation int32) error {
	return c.checkMember(preparing, name, who, generation)
}

// MayCommit refuses offsets from a member whose partitions may be another's by now, and from a
// stranger unless the group has no member.
func (c *Coordinator) MayCommit(name string, who Identity, generation int32) error {
	if generation < 0 && who == (Identity{}) && !c.HasMembers(name) {
		return nil
	}
	return c.checkMember(completing, name, who, generation)
}

func (c *Coordinator) checkMember(refusedIn state, name string, who Identity, generation int32) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	g, _, err := c.current(name, who, generation)
	if err == nil && g.state == refusedIn {
		return kerr.RebalanceInProgress
	}
	return err
}

// Leave removes a member, who may be named by its Instance alone.
func (c *Coordinator) Leave(name string, who Identity) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	g, err := c.lookUp(name)
	if err != nil {
		return err
	}
	if static := g.instances[who.Instance]; who.Member == "" && static != nil {
		who.Member = static.Member
	}
	m, err := g.find(who)
	if err == nil {
		g.remove(m)
	}
	return err
}

// HasMembers reports whether a group has members, and is coordinated here.
func (c *Coordinator) HasMembers(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	g, err := c.lookUp(name)
	return err == nil && len(g.members) > 0
}

// Names lists the groups that are in memory, in no order.
func (c *Coordinator) Names() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.groups))
}

// Topics lists, in order, those that any of a group's members reads.
func (c *Coordinator) Topics(name string) []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if g, err := c.lookUp(name); err == nil {
		return slices.Sorted(maps.Keys(g.topics))
	}
	return nil
}

// Describe returns a group's members. Their protocol and assignments are left out during a rebalance.
func (c *Coordinator) Describe(name string) (d Description, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	g, err := c.lookUp(name)
	if err != nil || len(g.members) == 0 {
		return d, false
	}
	d.State, d.Type = string(g.state), g.kind
	if g.state == stable {
		d.Protocol = g.protocol
	}
	d.Members = g.describeMembers(d.Protocol)
	return d, true
}

// Close stops the timers, and leaves the groups stored.
func (c *Coordinator) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, g := range c.groups {
		g.unload()
	}
}
