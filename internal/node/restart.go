package node

import (
	"cmp"
	"context"
	"fmt"

	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/storage/datadir"
)

// This file has the commands with which scripts for RabbitMQ form a cluster: reset and join_cluster. A broker is alone or a member
// for as long as it is open, so each ends this Node, and leaves word of how the next is to start.

// A restart is that word.
type restart struct {
	erase bool
	// leaving says that the node stops when its cluster has removed it, and that any other stop is no restart.
	leaving bool
	// cluster stands in for that of the settings, if it has an address.
	cluster config.Cluster
}

// clusterOf is that of the settings or, for a node that commands have made a member, the one for which it stood by.
func clusterOf(settings config.Config, options Options) config.Cluster {
	if settings.Cluster.Address == "" {
		if is, _ := membership.IsMember(options.FS, settings.DataDir); is { // opening the broker reports a failure
			return settings.Standby.Cluster
		}
	}
	return settings.Cluster
}

// standBy lets other nodes join one that runs alone. Clients do not need that, so a failure does not stop the start.
func (n *Node) standBy() (stop func()) {
	c := n.settings.Standby.Cluster
	if c.Address == "" || n.core.Cluster() != nil {
		return func() {}
	}
	stop, err := membership.StandBy(membership.Settings{Address: c.Address, Advertised: c.Advertised, Secret: c.Secret}, n.logger, n.foundCluster)
	if err != nil {
		n.logger.Warn("no other node can join this one", "cause", err.Error())
		return func() {}
	}
	n.logger.Info("listening for nodes that have the Erlang cookie and ask to join", "address", c.Address)
	return stop
}

func (n *Node) foundCluster(asker string) error {
	switch {
	case asker == n.settings.NodeName():
		return refusal.New(refusal.Precondition, "node '%s' cannot join itself", asker)
	case n.core.UnderMaintenance(): // it may be about to join a third
		return refusal.New(refusal.Unavailable, "node '%s' awaits start_app", n.settings.NodeName())
	}
	n.logger.Warn("restarting as the first member of a cluster, since another node asks to join", "node", asker)
	return n.restartAs(&restart{cluster: n.settings.Standby.Cluster})
}

func (n *Node) restartAs(next *restart) error {
	if n.life.Err() != nil || !n.restart.CompareAndSwap(nil, next) {
		return refusal.New(refusal.Unavailable, "the node is stopping, or leaving its cluster")
	}
	if !next.leaving {
		n.stop()
	}
	return nil
}

func (n *Node) hasOtherMembers() bool {
	return n.core.Cluster() != nil && len(n.core.Cluster().Layout().Members) > 1
}

// reset begins to make the node a new one. A member first has its replicas moved to the others.
func (n *Node) reset() error {
	if !n.core.UnderMaintenance() {
		return refusal.New(refusal.Precondition, "a reset deletes all that the node holds, so it needs stop_app first")
	}
	next := &restart{erase: true, leaving: n.hasOtherMembers()}
	if err := n.restartAs(next); err != nil || !next.leaving {
		return err
	}
	err := n.core.Cluster().Leave()
	if err != nil {
		n.restart.Store(nil)
	}
	return err
}

// join begins to make the node a member of another's cluster, and returns false if it is one already.
func (n *Node) join(ctx context.Context, other string) (restarting bool, _ error) {
	c := n.settings.Cluster
	if c.Address == "" {
		c = n.settings.Standby.Cluster
	}
	if c.Address == "" {
		return false, refusal.New(refusal.Precondition, "this node cannot join a cluster: %s", cmp.Or(n.settings.Standby.Hindrance,
			"start it as rabbitmq-server, with an Erlang cookie, or else give it --cluster and --cluster-secret-file"))
	}
	address, err := c.AddressOf(other)
	if err != nil {
		return false, refusal.New(refusal.Precondition, "%v", err)
	}
	if n.core.Cluster() == nil { // before the other is disturbed
		if err := n.checkEmpty(); err != nil {
			return false, err
		}
	}
	cluster, err := membership.AskForCluster(ctx, c.Secret, address, n.settings.NodeName())
	switch {
	case err != nil:
		return false, err
	case n.core.Cluster() != nil && n.core.Cluster().Layout().Cluster == cluster:
		return false, nil
	case n.hasOtherMembers():
		return false, refusal.New(refusal.Precondition, "this node is a member of another cluster: run stop_app and reset first")
	}
	if err := n.closeIfEmpty(ctx); err != nil {
		return false, err
	}
	c.Join, c.Size = []string{address}, 0
	return true, n.restartAs(&restart{erase: true, cluster: c})
}

// closeIfEmpty turns the clients away, so that no message arrives once the queues have been found empty.
func (n *Node) closeIfEmpty(ctx context.Context) error {
	before := n.core.UnderMaintenance()
	if err := n.maintenance.set(true); err != nil {
		return err
	}
	if err := cmp.Or(n.core.Evacuate(ctx), n.checkEmpty()); err != nil {
		return cmp.Or(n.maintenance.set(before), err)
	}
	return nil
}

func (n *Node) checkEmpty() error {
	for _, q := range n.core.Catalog().Queues() {
		if state, _ := n.core.Inspect(q); state.Away || state.Length() > 0 {
			return refusal.New(refusal.Precondition, "a node that joins gives up its data, but queue '%s' in vhost '%s' has messages: "+
				"let the other node join this one, or run stop_app and reset to delete them", q.Name, q.Vhost)
		}
	}
	return nil
}

// Restarting says whether a command has asked for a restart.
func (n *Node) Restarting() bool { return n.restart.Load() != nil }

// Finish is Close for the owner of a node that has [Options.Restarts]. If a command has asked for a restart, it prepares the data
// directory for that. It then returns true, and the cluster that the next start must have, if that is not the settings' own.
func (n *Node) Finish() (again bool, _ config.Cluster, _ error) {
	err := n.Close()
	files, dir := n.wait.options.FS, n.settings.DataDir
	next := n.restart.Load()
	switch {
	case next == nil, next.leaving && !membership.WasRemoved(files, dir), !next.leaving && err != nil:
		return false, config.Cluster{}, err
	case next.erase:
		n.logger.Warn("deleting the node's data, to start as a new node", "dir", dir)
		if err := datadir.Erase(files, dir, func() error { return membership.RemoveData(files, dir) }); err != nil {
			return false, config.Cluster{}, fmt.Errorf("cannot delete the node's data: %w", err)
		}
	}
	return true, next.cluster, nil
}
