package membership

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
)

// joinPatience is how long a new node waits for a cluster that may be starting at the same time.
const joinPatience = 30 * time.Second

type application struct {
	Name, Address string
	// Damaged is the number that the node has had, if it must give up its data.
	Damaged uint64
	// Cluster is set by a node that is in one already, and only asks whether this is the same.
	Cluster string
}

type acceptance struct {
	Cluster string
	Member  Member
	Roll    roll
}

// enrol gives the node an identity: the one that it has, or else a new cluster's first, or a joiner's.
func (n *Node) enrol() error {
	id, err := readIdentity(n.options.FS, n.options.Dir)
	n.identity.Store(&id)
	switch isNew := errors.Is(err, fs.ErrNotExist); {
	case isNew && n.options.Recover:
		return fmt.Errorf("%s is not the data directory of a cluster's node", n.options.Dir)
	case isNew:
		return n.enrolAfresh()
	case record.IsDamage(err):
		return fmt.Errorf("%w; %s", err, startOver)
	case err != nil:
		return err
	case n.options.Recover:
		return n.amend(func(id *identity) { id.Cluster, id.Roll, id.Damage, id.Alone = rand.Text(), roll{}, "", true })
	case id.Damage != "":
		return n.rejoin()
	}
	n.mesh.SetPeers(id.Roll.Addresses)
	return n.checkKinship(&id)
}

// checkKinship refuses to start a member that is told to join only nodes which turn it away. Its own cluster
// may be down, so silence counts for nothing.
func (n *Node) checkKinship(id *identity) (refused error) {
	ctx, cancel := context.WithTimeout(n.life, renewEvery)
	defer cancel()
	n.mesh.SetIdentity(peernet.Identity{Name: id.Name})
	for _, address := range n.options.Join {
		if address == n.report.Address {
			continue
		}
		_, err := peernet.CallJoin[acceptance](ctx, n.mesh, address, application{Name: id.Name, Cluster: id.Cluster})
		if err == nil {
			return nil
		} else if !mayPass(err) {
			refused = fmt.Errorf("node %q cannot join the cluster at %s: %w", id.Name, address, err)
		}
	}
	return refused
}

const startOver = "move the node's data directory aside, and start it with an empty one and --join"

// enrolAfresh is for a directory without an identity. One that has lost it must be left as it is.
func (n *Node) enrolAfresh() error {
	held, err := n.groupFiles()
	alone := []string{LogDir, catalogDir, ReplicaDir(1, raftgroup.First)}
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(held, func(name string) bool { return !slices.Contains(alone, name) }):
		return fmt.Errorf("%s is missing, although the data beside it is a cluster member's: %s", n.path(identityFile), startOver)
	case len(n.options.Join) == 0:
		return n.amend(func(id *identity) {
			*id = identity{Cluster: rand.Text(), Node: raftgroup.First.Node(), Name: n.options.Name}
			id.Replicas = map[uint32]raftgroup.ID{Catalog: raftgroup.First, 1: raftgroup.First}
		})
	case len(held) > 0:
		return fmt.Errorf("node %q cannot join, since it holds data of its own in %s: give it an empty data directory, "+
			"or start it without --join, as the first node of a cluster", n.options.Name, n.options.Dir)
	}
	n.mesh.SetIdentity(peernet.Identity{Name: n.options.Name})
	return n.join(n.options.Join, application{Name: n.options.Name, Address: n.report.Address}, "")
}

// rejoin makes a new member of a node whose data is damaged. It has promised Raft things that it may no
// longer be able to keep, so it must not come back under its old number.
func (n *Node) rejoin() error {
	old := n.identity.Load()
	n.options.Logger.Warn("this node's data is damaged, so it will set that aside and copy the others'", "damage", old.Damage)
	n.mesh.SetIdentity(peernet.Identity{Name: old.Name})
	addresses := slices.Concat(slices.Sorted(maps.Values(old.Roll.Addresses)), n.options.Join)
	err := n.join(addresses, application{Name: old.Name, Address: n.report.Address, Damaged: old.Node}, fmt.Sprint("damaged-", old.Node))
	if err != nil { // an operator may mend the files before the next start
		return errors.Join(fmt.Errorf("%s; and %w", old.Damage, err), n.amend(func(id *identity) { id.Damage = "" }))
	}
	return nil
}

// MarkDamaged notes damage to the node's data, and says whether there are others to copy from at its next start.
func (n *Node) MarkDamaged(damage error) bool {
	return len(n.identity.Load().Roll.Addresses) > 1 && n.amend(func(id *identity) { id.Damage = damage.Error() }) == nil
}

func (n *Node) join(addresses []string, a application, aside string) error {
	addresses = slices.DeleteFunc(slices.Clone(addresses), func(address string) bool { return address == a.Address })
	if len(addresses) == 0 {
		return fmt.Errorf("node %q can only join another node, but %s is its own address", a.Name, a.Address)
	}
	ctx, cancel := context.WithTimeout(n.life, joinPatience)
	defer cancel()
	var cause error
	for turn := 0; ctx.Err() == nil; turn++ {
		accepted, err := peernet.CallJoin[acceptance](ctx, n.mesh, addresses[turn%len(addresses)], a)
		switch {
		case err == nil:
			n.options.Logger.Info("joined the cluster", "as", accepted.Member.Name)
			return n.amend(func(id *identity) {
				*id = identity{Cluster: accepted.Cluster, Node: accepted.Member.ID, Name: accepted.Member.Name, Roll: accepted.Roll, Aside: aside}
				id.Replicas = map[uint32]raftgroup.ID{Catalog: raftgroup.NewID(id.Node, 0)}
			})
		case !mayPass(err):
			return fmt.Errorf("node %q cannot join the cluster: %w", a.Name, err)
		case cause == nil:
			n.options.Logger.Warn("cannot join the cluster just now; will keep trying", "cause", err.Error())
			fallthrough
		case ctx.Err() == nil:
			cause = err
		}
		clock.Pause(ctx, renewEvery)
	}
	return fmt.Errorf("node %q could not join the cluster within %v: %w", a.Name, joinPatience, cause)
}

// welcome answers an application, on any member.
func (n *Node) welcome(_ context.Context, _ peernet.Identity, a application) (accepted acceptance, err error) {
	if a.Cluster != "" {
		if a.Cluster != n.identity.Load().Cluster {
			n.options.Logger.Warn("refused a member of another cluster", "node", a.Name)
			err = refusal.New(refusal.Denied, "it is a member of another cluster: start it without --join to stay there, or with an empty data directory")
		}
		return accepted, err
	}
	if err := n.AwaitCatalog(); err != nil {
		return accepted, err
	}
	if err := n.checkSpared(a.Damaged); err != nil {
		return accepted, err
	}
	l, err := n.change(func(l *Layout) (err error) {
		accepted.Member, err = l.accept(n.identity.Load().Cluster, a, n.View())
		return err
	})
	if err != nil {
		return accepted, err
	}
	accepted.Cluster, accepted.Roll = l.Cluster, l.roll()
	return accepted, n.learn(accepted.Roll)
}

// checkSpared refuses to write off a node's replicas while some group cannot do without them.
func (n *Node) checkSpared(node uint64) error {
	for number, s := range n.Layout().Shards {
		if leader, ok := n.View().Leader(uint32(number)); s.On(node) != 0 && (!ok || leader.Self.Node() == node) {
			return refusal.New(refusal.Unavailable, "shard %d has no majority without that node's replica", number)
		}
	}
	return nil
}

// accept adds a member, in place of any that has had its address, which must have lost its data.
func (l *Layout) accept(cluster string, a application, seen View) (Member, error) {
	if l.Cluster != cluster { // a founder has its lease before it has written the layout
		return Member{}, refusal.New(refusal.Unavailable, "the cluster is still being founded")
	}
	if l.LastNode == raftgroup.MaxNode {
		return Member{}, refusal.New(refusal.Precondition, "the cluster has given out all of its %d numbers for nodes", raftgroup.MaxNode)
	}
	if old := l.find(func(m Member) bool { return m.Address == a.Address }); old != nil {
		if seen[old.ID].Up() {
			return Member{}, refusal.New(refusal.Unavailable, "node %q is running, and has the address %s", old.Name, a.Address)
		}
		l.expel(old.ID)
	}
	l.expel(a.Damaged)
	l.LastNode++
	m := Member{ID: l.LastNode, Name: a.Name, Address: a.Address, State: Active}
	// Nodes on one machine have one name by default.
	for i := 2; l.named(m.Name) != nil; i++ {
		if prefix, host, found := strings.Cut(a.Name, "@"); found {
			m.Name = fmt.Sprint(prefix, i, "@", host)
		} else {
			m.Name = fmt.Sprint(prefix, "-", i)
		}
	}
	l.Members = append(l.Members, m)
	return m, nil
}

// admit turns away a node that has been removed. It is the only refusal of its kind that a renewal can meet.
func (n *Node) admit(from peernet.Identity) error {
	if id := n.identity.Load(); id.Roll.struckOff(from.Node) {
		return refusal.New(refusal.NotFound, "%v has been removed from the cluster; to add it again, start it with an empty data directory", from)
	}
	return nil
}
