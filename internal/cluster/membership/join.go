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

// joinTimeout is how long a new node waits for a cluster that may be starting at the same time.
const joinTimeout = 30 * time.Second

type joinRequest struct {
	Name, Address string
	// Damaged is the node's former number, if it is giving up its damaged data.
	Damaged uint64
	// Cluster is set by a node that is in one already, and only asks whether this is the same.
	Cluster string
}

type joinResponse struct {
	Cluster string
	Member  Member
	Peers   peerList
}

// loadIdentity reads the node's identity. If there is none, or its data is marked as damaged, it makes a new one.
func (n *Node) loadIdentity() error {
	id, err := readIdentity(n.options.FS, n.options.Dir)
	n.identity.Store(&id)
	switch isNew := errors.Is(err, fs.ErrNotExist); {
	case isNew && n.options.Recover:
		return fmt.Errorf("%s is not the data directory of a cluster's node", n.options.Dir)
	case isNew:
		return n.createIdentity()
	case record.IsDamage(err):
		return fmt.Errorf("%w; %s", err, startOver)
	case err != nil:
		return err
	case n.options.Recover:
		return n.updateIdentity(func(id *identity) { id.Cluster, id.Peers, id.Damage, id.Alone = rand.Text(), peerList{}, "", true })
	case id.Damage != "":
		return n.rejoin()
	}
	n.mesh.SetPeers(id.Peers.Addresses)
	return n.checkSameCluster(&id)
}

// checkSameCluster refuses to start a member if some of its join addresses turn it away, and none accepts it. An address that
// does not respond proves nothing, since the node's own cluster may be down.
func (n *Node) checkSameCluster(id *identity) (refused error) {
	ctx, cancel := context.WithTimeout(n.life, renewEvery)
	defer cancel()
	n.mesh.SetIdentity(peernet.Identity{Name: id.Name})
	for _, address := range n.options.Join {
		if address == n.report.Address {
			continue
		}
		_, err := peernet.CallJoin[joinResponse](ctx, n.mesh, address, joinRequest{Name: id.Name, Cluster: id.Cluster})
		if err == nil {
			return nil
		} else if !isTemporary(err) {
			refused = fmt.Errorf("node %q cannot join the cluster at %s: %w", id.Name, address, err)
		}
	}
	return refused
}

const startOver = "move the node's data directory aside, and start it with an empty one and --join"

// createIdentity founds or joins a cluster. It refuses a member's directory that has lost its identity, and leaves that as it
// is.
func (n *Node) createIdentity() error {
	held, err := n.groupFiles()
	alone := []string{LogDir, catalogDir, ReplicaDir(1, raftgroup.First)}
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(held, func(name string) bool { return !slices.Contains(alone, name) }):
		return fmt.Errorf("%s is missing, although the data beside it is a cluster member's: %s", n.path(identityFile), startOver)
	case len(n.options.Join) == 0:
		return n.updateIdentity(func(id *identity) {
			*id = identity{Cluster: rand.Text(), Node: raftgroup.First.Node(), Name: n.options.Name}
			id.Replicas = map[uint32]raftgroup.ID{Catalog: raftgroup.First, 1: raftgroup.First}
		})
	case len(held) > 0:
		return fmt.Errorf("node %q cannot join, since it holds data of its own in %s: give it an empty data directory, "+
			"or start it without --join, as the first node of a cluster", n.options.Name, n.options.Dir)
	}
	n.mesh.SetIdentity(peernet.Identity{Name: n.options.Name})
	return n.join(n.options.Join, joinRequest{Name: n.options.Name, Address: n.report.Address}, "")
}

// rejoin makes a new member of a node whose data is damaged. It may have lost votes and entries that Raft relies on it to
// remember, so it must not come back under its old number.
func (n *Node) rejoin() error {
	old := n.identity.Load()
	n.options.Logger.Warn("this node's data is damaged, so it will set that aside and copy the others'", "damage", old.Damage)
	n.mesh.SetIdentity(peernet.Identity{Name: old.Name})
	addresses := slices.Concat(slices.Sorted(maps.Values(old.Peers.Addresses)), n.options.Join)
	err := n.join(addresses, joinRequest{Name: old.Name, Address: n.report.Address, Damaged: old.Node}, fmt.Sprint("damaged-", old.Node))
	if err != nil { // an operator may fix the files before the next start
		return errors.Join(fmt.Errorf("%s; and %w", old.Damage, err), n.updateIdentity(func(id *identity) { id.Damage = "" }))
	}
	return nil
}

// MarkDamaged notes damage to the node's data, and says whether there are others to copy from at its next start.
func (n *Node) MarkDamaged(damage error) bool {
	return len(n.identity.Load().Peers.Addresses) > 1 && n.updateIdentity(func(id *identity) { id.Damage = damage.Error() }) == nil
}

func (n *Node) join(addresses []string, a joinRequest, aside string) error {
	addresses = slices.DeleteFunc(slices.Clone(addresses), func(address string) bool { return address == a.Address })
	if len(addresses) == 0 {
		return fmt.Errorf("node %q can only join another node, but %s is its own address", a.Name, a.Address)
	}
	ctx, cancel := context.WithTimeout(n.life, joinTimeout)
	defer cancel()
	var cause error
	for attempt := 0; ctx.Err() == nil; attempt++ {
		response, err := peernet.CallJoin[joinResponse](ctx, n.mesh, addresses[attempt%len(addresses)], a)
		switch {
		case err == nil:
			n.options.Logger.Info("joined the cluster", "as", response.Member.Name)
			return n.updateIdentity(func(id *identity) {
				*id = identity{Cluster: response.Cluster, Node: response.Member.ID, Name: response.Member.Name, Peers: response.Peers, SetAsideIn: aside}
				id.Replicas = map[uint32]raftgroup.ID{Catalog: raftgroup.NewID(id.Node, 0)}
			})
		case !isTemporary(err):
			return fmt.Errorf("node %q cannot join the cluster: %w", a.Name, err)
		case cause == nil:
			n.options.Logger.Warn("cannot join the cluster just now; will keep trying", "cause", err.Error())
			fallthrough
		case ctx.Err() == nil:
			cause = err
		}
		clock.Pause(ctx, renewEvery)
	}
	return fmt.Errorf("node %q could not join the cluster within %v: %w", a.Name, joinTimeout, cause)
}

// serveJoin handles a request to join. Any member can.
func (n *Node) serveJoin(_ context.Context, _ peernet.Identity, a joinRequest) (response joinResponse, err error) {
	if a.Cluster != "" {
		if a.Cluster != n.identity.Load().Cluster {
			n.options.Logger.Warn("refused a member of another cluster", "node", a.Name)
			err = refusal.New(refusal.Denied, "it is a member of another cluster: start it without --join to stay there, or with an empty data directory")
		}
		return response, err
	}
	if err := n.AwaitCatalog(); err != nil {
		return response, err
	}
	if err := n.checkReplaceable(a.Damaged); err != nil {
		return response, err
	}
	l, err := n.changeLayout(func(l *Layout) (err error) {
		response.Member, err = l.addMember(n.identity.Load().Cluster, a, n.View())
		return err
	})
	if err != nil {
		return response, err
	}
	response.Cluster, response.Peers = l.Cluster, l.peers()
	return response, n.updatePeers(response.Peers)
}

// checkReplaceable refuses to give up a node's replicas while some group has no leader elsewhere.
func (n *Node) checkReplaceable(node uint64) error {
	for number, s := range n.Layout().Shards {
		if leader, ok := n.View().Leader(uint32(number)); s.On(node) != 0 && (!ok || leader.Self.Node() == node) {
			return refusal.New(refusal.Unavailable, "shard %d has no majority without that node's replica", number)
		}
	}
	return nil
}

// addMember adds a member. It replaces any that had the same address and is down, which must have lost its data.
func (l *Layout) addMember(cluster string, a joinRequest, view View) (Member, error) {
	if l.Cluster != cluster { // a founder has its lease before it has written the layout
		return Member{}, refusal.New(refusal.Unavailable, "the cluster is still being founded")
	}
	if l.LastNode == raftgroup.MaxNode {
		return Member{}, refusal.New(refusal.Precondition, "the cluster has given out all of its %d numbers for nodes", raftgroup.MaxNode)
	}
	if old := l.find(func(m Member) bool { return m.Address == a.Address }); old != nil {
		if view[old.ID].Up() {
			return Member{}, refusal.New(refusal.Unavailable, "node %q is running, and has the address %s", old.Name, a.Address)
		}
		l.removeMember(old.ID)
	}
	l.removeMember(a.Damaged)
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

// admit turns away a node that has been removed. No other refusal that a renewal can meet is NotFound, so renew knows it by
// that.
func (n *Node) admit(from peernet.Identity) error {
	if id := n.identity.Load(); id.Peers.removed(from.Node) {
		return refusal.New(refusal.NotFound, "%v has been removed from the cluster; to add it again, start it with an empty data directory", from)
	}
	return nil
}
