package membership

import (
	"cmp"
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

const (
	joinMethod = "join"
	// joinTimeout is how long a node that can only join waits for a cluster that may be starting at the same time.
	joinTimeout = 30 * time.Second
)

type joinRequest struct {
	Name, Address string
	// Token is the same in all of a node's requests, until it has stored the answer to one.
	Token string
	// Damaged is the node's former number, if it is giving up its damaged data.
	Damaged uint64
}

func (f founder) joinRequest() joinRequest {
	return joinRequest{Name: f.Name, Address: f.Address, Token: f.Token}
}

type joinResponse struct {
	Cluster string
	Member  Member
	Peers   peerList
}

// loadIdentity reads the node's identity. If there is none, or its data is marked as damaged, it makes a new one.
func (n *Node) loadIdentity(ctx context.Context) error {
	id, err := readIdentity(n.options.FS, n.options.Dir)
	n.identity.Store(&id)
	switch isNew := errors.Is(err, fs.ErrNotExist); {
	case isNew && n.options.Recover:
		return fmt.Errorf("%s is not the data directory of a cluster's node", n.options.Dir)
	case isNew:
		return n.createIdentity(ctx)
	case record.IsDamage(err):
		return fmt.Errorf("%w; %s", err, startOver)
	case err != nil:
		return err
	case n.options.Recover:
		return n.updateIdentity(func(id *identity) { id.Cluster, id.Peers, id.Damage, id.Alone = rand.Text(), peerList{}, "", true })
	case id.Damage != "":
		return n.rejoin(ctx)
	}
	n.mesh.SetPeers(id.Peers.Addresses)
	return nil
}

const startOver = "move the node's data directory aside, and start it with an empty one and --join"

// createIdentity founds or joins a cluster. It refuses a member's directory that has lost its identity, and leaves that as it
// is.
func (n *Node) createIdentity(ctx context.Context) error {
	held, err := n.groupFiles()
	alone := []string{LogDir, catalogDir, ReplicaDir(1, raftgroup.First)}
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(held, func(name string) bool { return !slices.Contains(alone, name) }):
		return fmt.Errorf("%s is missing, although the data beside it is a cluster member's: %s", n.path(identityFile), startOver)
	case n.options.Size == 0 && len(n.options.Join) == 0:
		return n.becomeFirstMember()
	case n.options.Size == 0 && len(held) > 0:
		return n.errHasData()
	}
	n.mesh.SetIdentity(peernet.Identity{Name: n.options.Name})
	if err := n.becomeCandidate(len(held) > 0); err != nil {
		return err
	}
	if n.options.Size > 0 {
		return n.joinOrFound(ctx)
	}
	return n.join(ctx, n.options.Join, n.candidacy.Load().Self.joinRequest(), "")
}

// becomeFirstMember founds a cluster of one, with any data that the node has from running alone.
func (n *Node) becomeFirstMember() error {
	return n.updateIdentity(func(id *identity) {
		*id = identity{Cluster: rand.Text(), Node: raftgroup.First.Node(), Name: n.options.Name}
		id.Replicas = map[uint32]raftgroup.ID{Catalog: raftgroup.First, 1: raftgroup.First}
	})
}

func (n *Node) errHasData() error {
	return fmt.Errorf("node %q cannot join, since it holds data of its own in %s: give it an empty data directory, "+
		"or start it without --join, as the first node of a cluster", n.options.Name, n.options.Dir)
}

// rejoin makes a new member of a node whose data is damaged. It may have lost votes and entries that Raft relies on it to
// remember, so it must not come back under its old number.
func (n *Node) rejoin(ctx context.Context) error {
	old := n.identity.Load()
	n.options.Logger.Warn("this node's data is damaged, so it will set that aside and copy the others'", "damage", old.Damage)
	n.mesh.SetIdentity(peernet.Identity{Name: old.Name})
	addresses := slices.Concat(slices.Sorted(maps.Values(old.Peers.Addresses)), n.options.Join)
	aside := fmt.Sprint("damaged-", old.Node)
	err := n.join(ctx, addresses, joinRequest{Name: old.Name, Address: n.mesh.Advertised(), Token: aside, Damaged: old.Node}, aside)
	if err != nil { // an operator may fix the files before the next start
		return errors.Join(fmt.Errorf("%s; and %w", old.Damage, err), n.updateIdentity(func(id *identity) { id.Damage = "" }))
	}
	return nil
}

// MarkDamaged notes damage to the node's data, and says whether there are others to copy from at its next start.
func (n *Node) MarkDamaged(damage error) bool {
	return len(n.identity.Load().Peers.Addresses) > 1 && n.updateIdentity(func(id *identity) { id.Damage = damage.Error() }) == nil
}

// join asks at some addresses in turn, for up to joinTimeout.
func (n *Node) join(starting context.Context, targets []string, a joinRequest, aside string) error {
	targets = slices.DeleteFunc(slices.Clone(targets), func(target string) bool { return target == a.Address })
	if len(targets) == 0 {
		return fmt.Errorf("node %q can only join another node, but %s is its own address", a.Name, a.Address)
	}
	ctx, cancel := context.WithTimeout(starting, joinTimeout)
	defer cancel()
	var cause error
	for attempt := 0; ctx.Err() == nil; attempt++ {
		addresses, temporary := n.resolve(ctx, targets[attempt%len(targets)])
		for _, address := range addresses {
			var err error
			temporary, err = n.askToJoin(ctx, address, a, aside)
			if temporary == nil {
				return err
			}
		}
		if cause == nil || ctx.Err() == nil {
			cause = temporary
		}
		if ctx.Err() == nil {
			n.reportWaiting(fmt.Sprint("a cluster to join: ", cause))
		}
		clock.Pause(ctx, renewEvery)
	}
	return cmp.Or(starting.Err(), fmt.Errorf("node %q could not join the cluster within %v: %w", a.Name, joinTimeout, cause))
}

// askToJoin makes the node a member by way of the one at an address. A failure that may pass is returned as temporary.
func (n *Node) askToJoin(ctx context.Context, address string, a joinRequest, aside string) (temporary, _ error) {
	response, err := peernet.CallJoin[joinResponse](ctx, n.mesh, address, joinMethod, a)
	if err != nil && isTemporary(err) {
		return err, nil
	} else if err != nil {
		return nil, fmt.Errorf("node %q cannot join the cluster: %w", a.Name, err)
	}
	n.options.Logger.Info("joined the cluster", "as", response.Member.Name)
	return nil, n.updateIdentity(func(id *identity) {
		*id = identity{Cluster: response.Cluster, Node: response.Member.ID, Name: response.Member.Name, Peers: response.Peers, SetAsideIn: aside}
		id.Replicas = map[uint32]raftgroup.ID{Catalog: raftgroup.NewID(id.Node, 0)}
	})
}

// serveJoin handles a request to join. Any member can.
func (n *Node) serveJoin(_ context.Context, _ peernet.Identity, a joinRequest) (response joinResponse, err error) {
	if n.identity.Load().Node == 0 {
		return response, refusal.New(refusal.Unavailable, "the node at %s is in no cluster either; to found one together, give all nodes --cluster-size", n.mesh.Advertised())
	}
	if err := n.checkJoinable(); err != nil {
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

// addMember adds a member. It replaces any that had the same address and is down, which must have lost its data. But a request
// that has been granted before changes nothing: one that its sender gave up on may be carried out after a later one.
func (l *Layout) addMember(cluster string, a joinRequest, view View) (Member, error) {
	if l.Cluster != cluster { // a founder has its lease before it has written the layout
		return Member{}, refusal.New(refusal.Unavailable, "the cluster is still being founded")
	}
	if same := l.find(func(m Member) bool { return m.Address == a.Address && m.JoinToken == a.Token }); same != nil && a.Token != "" {
		return *same, nil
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
	return l.appendMember(a.Name, a.Address, a.Token), nil
}

// appendMember gives a node the next number, and a name that no member has.
func (l *Layout) appendMember(name, address, joinToken string) Member {
	l.LastNode++
	m := Member{ID: l.LastNode, Name: name, Address: address, State: Active, JoinToken: joinToken}
	// Nodes on one machine have one name by default.
	for i := 2; l.named(m.Name) != nil; i++ {
		if prefix, host, found := strings.Cut(name, "@"); found {
			m.Name = fmt.Sprint(prefix, i, "@", host)
		} else {
			m.Name = fmt.Sprint(prefix, "-", i)
		}
	}
	l.Members = append(l.Members, m)
	return m
}

// admit turns away a node that has been removed. No other refusal that a renewal can meet is NotFound, so renew knows it by
// that.
func (n *Node) admit(from peernet.Identity) error {
	if id := n.identity.Load(); id.Peers.removed(from.Node) {
		return refusal.New(refusal.NotFound, "%v has been removed from the cluster; to add it again, start it with an empty data directory", from)
	}
	return nil
}
