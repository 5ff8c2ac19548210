package catalog

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

// Access is one connection's identity. Its methods check the user's permissions as they are at the
// time, and who owns an exclusive queue. One goroutine uses it at a time.
type Access struct {
	guard
	exclusive map[*Queue]struct{} // the queues that it owns; guarded by the state lock
	token     uint64
}

// Connect lets a principal into a vhost.
func (c *Catalog) Connect(who Principal, vhost string) (cl *Access, err error) {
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
			cl = &Access{guard{catalog: c, who: who, vhost: v}, map[*Queue]struct{}{}, rand.Uint64() | 1}
		}
	})
	return cl, err
}

// Principal is whom the client acts for.
func (cl *Access) Principal() Principal { return cl.who }

// User is the principal's name.
func (cl *Access) User() string { return cl.who.Name }

// Token tells the client from any other, on any node.
func (cl *Access) Token() uint64 { return cl.token }

// Vhost is the name of the client's vhost.
func (cl *Access) Vhost() string { return cl.vhost.name }

// MayImpersonate reports whether the user may publish with another's user_id.
func (cl *Access) MayImpersonate() (may bool) {
	if !cl.who.IsInternal() {
		return cl.who.IsOwner() || cl.who.HasAnyTag(impersonatorTag)
	}
	cl.catalog.read(func() {
		u := cl.catalog.state.userOf(cl.who)
		may = u != nil && slices.Contains(u.tags, impersonatorTag)
	})
	return may
}

// CheckAccess says why the client may no longer be connected, if so. Any goroutine may call it.
func (cl *Access) CheckAccess() (err error) {
	cl.catalog.read(func() {
		switch {
		case cl.checkVhost() != nil:
			err = refusal.New(refusal.NotAllowed, "vhost '%s' is deleted", cl.vhost.name)
		case cl.who.IsInternal() && cl.catalog.state.userOf(cl.who) == nil:
			err = refusal.New(refusal.NotAllowed, "user '%s' is deleted", cl.who.Name)
		default:
			err = cl.who.CheckExpiry()
		}
	})
	return err
}

// CheckRead says whether the user may read from a queue of that name.
func (cl *Access) CheckRead(queue string) error { return cl.check(read, cl.vhost.queueNamed(queue)) }

// CheckWrite says whether the user may put messages straight into a queue of that name.
func (cl *Access) CheckWrite(queue string) error { return cl.check(write, cl.vhost.queueNamed(queue)) }

// Close deletes the client's exclusive queues.
func (cl *Access) Close() error {
	defer cl.catalog.owners.Delete(cl.token)
	return cl.catalog.mutate(func(p *plan) error {
		for q := range cl.exclusive {
			p.deleteQueue(q)
		}
		return nil
	})
}

// checkVhost needs the state lock. It stops a client whose vhost was deleted after its permissions
// were checked from creating something in a new vhost of the same name.
func (cl *Access) checkVhost() error {
	if cl.catalog.state.vhosts[cl.vhost.name] != cl.vhost {
		return noVhost(refusal.NotAllowed, cl.vhost.name)
	}
	return nil
}

// ExclusiveQueues lists the queues that Close would delete.
func (cl *Access) ExclusiveQueues() (queues []*Queue) {
	cl.catalog.read(func() { queues = slices.Collect(maps.Keys(cl.exclusive)) })
	return queues
}
