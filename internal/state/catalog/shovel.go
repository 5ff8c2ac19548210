package catalog

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"

	"github.com/usagi-mq/usagi/internal/base/refusal"
)

const policymakerTag = "policymaker"

// A Shovel is a definition that the catalog stores but does not interpret, together with its progress.
type Shovel struct {
	Vhost, Name string
	Value       string // in JSON
	// Sources name what it reads, once for each address. A definition that keeps one of them keeps the Position.
	Sources []string
	Definer Definer

	// The catalog sets the rest.
	Lineage  uint64 // a random id that changes whenever the Position starts afresh
	Edition  uint64 // a random id that changes with the Value or the Definer
	Restarts uint64
	Node     uint64 // in a cluster, the one that is to run it, or zero
	Progress
	// Partitions has its progress in each partition of a topic. It is read-only, and lasts as long as the Lineage.
	Partitions []Progress
}

// A Definer is whose rights a shovel has: an internal user, or the Owner. The zero Definer has none.
type Definer struct {
	Name  string
	Owner bool
	// Exists becomes false when the user is deleted, so that the shovel does not pass to a later user of that name.
	Exists bool
	// Loopback says that the shovel may log in as a user who can only connect from this machine.
	Loopback bool
}

// Principal is whom the shovel acts for.
func (d Definer) Principal() Principal {
	switch {
	case !d.Exists:
		return Principal{Name: d.Name} // which has no kind, and so may do nothing
	case d.Owner:
		return Owner
	}
	return InternalUser(d.Name)
}

// Is reports whether p is the definer.
func (d Definer) Is(p Principal) bool {
	return d.Exists && d.Principal().Kind == p.Kind && d.Name == p.Name
}

// Progress is what a shovel must remember when it stops, or moves to another node.
type Progress struct {
	Position
	// Left, once Counted, is how many messages it moves before it deletes itself, or how many offsets if it is to stop at
	// the end of a stream. It belongs to one Edition.
	Left    uint64
	Counted bool
}

// Position is how far a shovel has read its source.
type Position struct {
	// Offset, if Placed, is the next to be read from a stream. Otherwise the shovel reads what came Since a Unix time.
	Offset, Since uint64
	Placed        bool
	Stream        uint64 // the id of the stream; or else, with the top bit set, a checksum of the message before Offset
	Alone         bool   // it was a queue's only consumer when it last began
}

func (s Shovel) String() string { return resource{"shovel", s.Vhost, s.Name}.String() }

func (s Shovel) check() error { return checkName("shovel", s.Name) }

// DefinedBy makes a principal the definer of all the shovels. Without a definer, none of them runs. An external user
// cannot be one, since the catalog could not tell later what they may do.
func (d *Definitions) DefinedBy(p Principal, loopback bool) {
	for i := range d.Shovels {
		d.Shovels[i].Definer = Definer{Name: p.Name, Owner: p.IsOwner(), Exists: p.IsOwner() || p.IsInternal(), Loopback: loopback}
	}
}

func (s *stage) addShovel(given Shovel) error {
	v, err := s.vhost(given.Vhost)
	if err == nil && given.Definer.Exists && !given.Definer.Owner {
		_, err = s.user(given.Definer.Name)
	}
	if err != nil {
		return err
	}
	old, found := v.current.shovels[given.Name]
	if err := s.countOnce(countedShovels, given.Vhost, given.Name, found); err != nil {
		return err
	}
	next := Shovel{
		Vhost: given.Vhost, Name: given.Name, Value: given.Value, Sources: given.Sources, Definer: given.Definer,
		Lineage: rand.Uint64(), Edition: rand.Uint64(),
	}
	if found {
		if old.Value == next.Value && old.Definer == next.Definer {
			next = old
		} else {
			next.Node = old.Node
			if slices.ContainsFunc(old.Sources, func(source string) bool { return slices.Contains(next.Sources, source) }) {
				next.Lineage, next.Position = old.Lineage, old.Position
			}
		}
	}
	s.plan.add(true, &putShovel{next})
	return nil
}

// Shovel looks up a shovel.
func (c *Catalog) Shovel(vhostName, name string) (s Shovel, found bool) {
	c.inVhost(vhostName, func(v *vhost) { s, found = v.shovels[name] })
	return s, found
}

// Shovels lists the shovels of all vhosts, in no order.
func (c *Catalog) Shovels() (all []Shovel) {
	c.read(func() {
		for _, v := range c.state.vhosts {
			all = slices.AppendSeq(all, maps.Values(v.shovels))
		}
	})
	return all
}

// ShovelsChanged is signalled, for one reader, after any change to which shovels may run, or where.
func (c *Catalog) ShovelsChanged() <-chan struct{} { return c.shovelsChanged }

func affectsShovels(ch change) bool {
	switch ch.(type) {
	case *putShovel, *deleteShovel, *deleteVhost, *putUser, *deleteUser, *setPermissions, *clearPermissions:
		return true
	}
	return false
}

// CheckDefiner says why a definer's shovel in a vhost may not run now, if so. One that presents a key from the node's files
// needs an administrator.
func (c *Catalog) CheckDefiner(d Definer, vhostName string, usesKey bool) (err error) {
	c.read(func() {
		switch u, v := c.state.users[d.Name], c.state.vhosts[vhostName]; {
		case d.Principal().IsOwner():
		case !d.Exists || u == nil:
			err = refusal.New(refusal.Denied, "user '%s', who defined it, has been deleted", d.Name)
		case slices.Contains(u.tags, administratorTag):
		case usesKey:
			err = refusal.New(refusal.Denied, "user '%s', who defined it, is no administrator, and so may not use a key of the node's", d.Name)
		case !slices.Contains(u.tags, policymakerTag):
			err = refusal.New(refusal.Denied, "user '%s', who defined it, is no longer a policymaker", d.Name)
		case v == nil || v.grantOf(d.Principal()) == nil:
			err = refusal.New(refusal.Denied, "user '%s', who defined it, has no permissions in vhost '%s'", d.Name, vhostName)
		}
	})
	return err
}

// changeShovel commits the change that revise returns for a shovel, unless that is nil.
func (e *Editor) changeShovel(vhostName, name string, revise func(Shovel) change) error {
	return e.edit(func(p *plan) error {
		s, found := e.catalog.state.shovel(vhostName, name)
		if !found {
			return resource{"shovel", vhostName, name}.notFound()
		}
		if ch := revise(s); ch != nil {
			p.add(true, ch)
		}
		return nil
	})
}

func (s *state) shovel(vhostName, name string) (shovel Shovel, found bool) {
	if v := s.vhosts[vhostName]; v != nil {
		shovel, found = v.shovels[name]
	}
	return shovel, found
}

// DeleteShovel deletes a shovel, and its Progress.
func (e *Editor) DeleteShovel(vhost, name string) error {
	return e.changeShovel(vhost, name, func(Shovel) change { return &deleteShovel{vhost, name} })
}

// RetireShovel deletes a shovel that has done its work, unless it has been defined anew.
func (c *Catalog) RetireShovel(done Shovel) error {
	return c.changeShovel(done.Vhost, done.Name, func(s Shovel) change {
		if s.Edition != done.Edition {
			return nil
		}
		return &deleteShovel{s.Vhost, s.Name}
	})
}

// RestartShovel has a shovel connect again, with the Definer and the Progress that it has.
func (c *Catalog) RestartShovel(vhost, name string) error {
	return c.changeShovel(vhost, name, func(s Shovel) change {
		s.Restarts++
		return &putShovel{s}
	})
}

// AssignShovel assigns a shovel to a node, unless it has been reassigned since it was read.
func (c *Catalog) AssignShovel(read Shovel, node uint64) error {
	return c.changeShovel(read.Vhost, read.Name, func(s Shovel) change {
		if s.Node != read.Node {
			return nil
		}
		s.Node = node
		return &putShovel{s}
	})
}

// SaveProgress stores the progress of some shovels, as one entry of the log. It skips whatever a newer definition has reset.
func (c *Catalog) SaveProgress(shovels ...Shovel) error {
	_, err := c.mutateConcurrently(func(p *plan) error {
		for _, s := range shovels {
			stored, found := c.state.shovel(s.Vhost, s.Name)
			progress := stored.Progress
			if s.Lineage == stored.Lineage {
				progress.Position = s.Position
			}
			if s.Edition == stored.Edition {
				progress.Left, progress.Counted = s.Left, s.Counted
			}
			if found && progress != stored.Progress {
				p.add(true, &advanceShovel{s.Vhost, s.Name, progress})
			}
			if advance := s.partitionsSince(stored.Partitions); found && s.Lineage == stored.Lineage && advance != nil {
				p.add(true, advance)
			}
		}
		return nil
	})
	return err
}

const keptPrefix = ReservedPrefix + "kept."

// SpoolQueue names the queue for messages that the shovel has taken from its source, and can neither requeue nor publish.
func (s *Shovel) SpoolQueue() string {
	return fmt.Sprintf("%s%.48s.%016x", keptPrefix, s.Name, s.Lineage)
}

// OwnQueue names the queue at the source in which an exchange's messages wait for the shovel, however long that is stopped.
func (s *Shovel) OwnQueue() string { return fmt.Sprintf("shovel.%.48s.%016x", s.Name, s.Lineage) }

// IsKept says that the queue is, or was, some shovel's SpoolQueue.
func (q *Queue) IsKept() bool { return strings.HasPrefix(q.Name, keptPrefix) }

var ownQueueName = regexp.MustCompile(`(?s)^shovel\..*\.[0-9a-f]{16}$`)

// IsShovels says that the queue is, or was, the OwnQueue of a shovel on this broker or another.
func (q *Queue) IsShovels() bool { return ownQueueName.MatchString(q.Name) }
