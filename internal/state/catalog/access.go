package catalog

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// Access is one connection's view of one vhost, as a [Principal]. Each of its methods checks the permissions as they are at
// that time, and who owns an exclusive queue. One goroutine uses it at a time.
type Access struct {
	permissionChecker
	exclusive map[*Queue]struct{} // the queues that it owns; guarded by the state lock
	token     uint64
	commits   uint64
}

// Connect opens a vhost for a principal who has permissions in it.
func (c *Catalog) Connect(who Principal, vhost string) (a *Access, err error) {
	if err := who.CheckExpiry(); err != nil {
		return nil, err
	}
	c.read(func() {
		switch v := c.state.vhosts[vhost]; {
		case v == nil:
			err = noVhost(refusal.NotAllowed, vhost)
		case v.grantOf(who) == nil:
			err = refusal.New(refusal.NotAllowed, "access to vhost '%s' refused for user '%s'", vhost, who.Name)
		default:
			a = &Access{
				permissionChecker: permissionChecker{catalog: c, who: who, vhost: v}, exclusive: map[*Queue]struct{}{}, token: rand.Uint64() | 1,
			}
		}
	})
	return a, err
}

// Principal is whom the client acts for.
func (a *Access) Principal() Principal { return a.who }

// User is the principal's name.
func (a *Access) User() string { return a.who.Name }

// Token is a random number that identifies the connection on every node.
func (a *Access) Token() uint64 { return a.token }

// Vhost is the name of the client's vhost.
func (a *Access) Vhost() string { return a.vhost.name }

// MayImpersonate reports whether the user may publish with another's user_id.
func (a *Access) MayImpersonate() (may bool) {
	if !a.who.IsInternal() {
		return a.who.IsOwner() || a.who.HasAnyTag(impersonatorTag)
	}
	a.catalog.read(func() {
		u := a.catalog.state.userOf(a.who)
		may = u != nil && slices.Contains(u.tags, impersonatorTag)
	})
	return may
}

// CheckAccess says why the client may no longer be connected, if so. Any goroutine may call it.
func (a *Access) CheckAccess() (err error) {
	a.catalog.read(func() {
		switch {
		case a.checkVhost() != nil:
			err = refusal.New(refusal.NotAllowed, "vhost '%s' is deleted", a.vhost.name)
		case a.who.IsInternal() && a.catalog.state.userOf(a.who) == nil:
			err = refusal.New(refusal.NotAllowed, "user '%s' is deleted", a.who.Name)
		default:
			err = a.who.CheckExpiry()
		}
	})
	return err
}

// CheckRead says whether the user may read from a queue of that name.
func (a *Access) CheckRead(queue string) error { return a.check(read, a.vhost.queueNamed(queue)) }

// CheckWrite says whether the user may put messages straight into a queue of that name.
func (a *Access) CheckWrite(queue string) error { return a.check(write, a.vhost.queueNamed(queue)) }

// Close deletes the client's exclusive queues.
func (a *Access) Close() error {
	defer a.catalog.owners.Delete(a.token)
	return a.mutate(func(p *plan) error {
		for q := range a.exclusive {
			p.deleteQueue(q)
		}
		return nil
	})
}

// checkVhost stops a client whose vhost was deleted after its permissions were checked from creating something in a new vhost
// of the same name. The caller holds the state lock.
func (a *Access) checkVhost() error {
	if a.catalog.state.vhosts[a.vhost.name] != a.vhost {
		return noVhost(refusal.NotAllowed, a.vhost.name)
	}
	return nil
}

// ExclusiveQueues lists the queues that Close would delete.
func (a *Access) ExclusiveQueues() (queues []*Queue) {
	a.catalog.read(func() { queues = slices.Collect(maps.Keys(a.exclusive)) })
	return queues
}
