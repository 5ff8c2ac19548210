package membership

import (
	"maps"
	"slices"
	"time"

	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// Shard is this node's replica of a data shard, or its local shard, or nil.
func (n *Node) Shard(number uint32) *shard.Shard {
	if number == n.LocalShard() {
		return n.local
	}
	return n.Shards()[number]
}

// Shards are this node's replicas of data shards, by number. The map must not be changed.
func (n *Node) Shards() map[uint32]*shard.Shard { return *n.shards.Load() }

func (n *Node) setShard(number uint32, s *shard.Shard) {
	next := maps.Clone(n.Shards())
	next[number] = s
	if s == nil {
		delete(next, number)
	}
	n.shards.Store(&next)
}

// runReconciler keeps the node's replicas as the layout has them. It acts only under a lease: an old layout could bring back a
// replica that has been deleted, which would have forgotten its votes and entries.
func (n *Node) runReconciler() {
	for n.await(n.wakeReconciler) {
		id := n.identity.Load()
		if !n.Leased() || id.Alone || n.Layout().Cluster != id.Cluster {
			continue
		}
		l := n.Layout()
		if err := n.failUnlessTransient(n.reconcile(l)); err != nil {
			n.warnings.Do(func() { n.options.Logger.Warn("cannot set up a replica just now", "error", err) })
			time.AfterFunc(time.Second, func() { notify.Signal(n.wakeReconciler) })
			continue
		}
		n.updateReport(func(r *Report) { r.Layout = l.Version })
	}
}

func (n *Node) reconcile(l *Layout) error {
	if err := n.updatePeers(l.peers()); err != nil {
		return err
	}
	// Of this node its own report is the better guide.
	unfit := slices.DeleteFunc(n.View().underMaintenance(), func(node uint64) bool { return node == n.id })
	if own := n.refreshReport(); own.Stopping || own.Maintenance {
		unfit = append(unfit, n.id)
	}
	for i, s := range l.Shards {
		number := uint32(i)
		if err := n.reconcileReplica(number, &s); err != nil {
			return err
		}
		if s.Survivor != 0 && s.Survivor == n.identity.Load().Replicas[number] {
			if err := n.standAlone(number); err != nil {
				return err
			}
		}
		target := l.targetConfig(number)
		target.Unfit = append(target.Unfit, unfit...)
		n.host.SetTarget(uint64(number), target)
	}
	return nil
}

// reconcileReplica creates or deletes the node's replica of a data shard. The identity lists it only while all its files are
// there.
func (n *Node) reconcileReplica(number uint32, s *Shard) error {
	held, wanted := n.identity.Load().Replicas[number], s.On(n.id)
	if number == Catalog || held == wanted {
		return nil
	}
	if held != 0 {
		if machine := n.Shard(number); machine != nil {
			n.host.Remove(uint64(number))
			n.setShard(number, nil)
			machine.Close()
		}
		if err := n.updateIdentity(func(id *identity) { delete(id.Replicas, number) }); err != nil {
			return err
		}
		n.options.Logger.Info("deleted a replica", "shard", number)
		if err := moveOrDelete(n.options.FS, n.path(ReplicaDir(number, held)), ""); err != nil {
			return err
		}
	}
	if wanted == 0 {
		return nil
	}
	g, err := n.openReplica(number, wanted, s.Founders)
	if err != nil {
		return err
	}
	g.PastTerm = s.PastTerm
	err = n.host.Prepare(g)
	if err == nil {
		err = n.updateIdentity(func(id *identity) { id.Replicas[number] = wanted })
	}
	if err != nil {
		n.Shard(number).Close()
		n.setShard(number, nil)
		return err
	}
	n.options.Logger.Info("created a replica", "shard", number)
	if err := n.host.Add(g); err != nil {
		n.options.Fail(err) // the next start adds it
	}
	return nil
}

func (n *Node) openReplica(number uint32, self raftgroup.ID, founders []raftgroup.ID) (raftgroup.Group, error) {
	dir := ReplicaDir(number, self)
	g := raftgroup.Group{Shard: uint64(number), Self: self, Manifest: n.path(dir, Manifest), Machine: n.machine, Urgent: number == Catalog}
	if slices.Contains(founders, self) {
		g.Founders = founders
	}
	if err := raftgroup.FinishInstalling(n.options.FS, g.Manifest); err != nil || number == Catalog {
		return g, err
	}
	s, err := n.options.OpenShard(shard.Options{Number: number, Dir: n.path(dir), Log: n.host, Directory: &n.directory, Outgoing: n.wakeOutboxes})
	g.Machine = s
	if err == nil {
		n.setShard(number, s)
	}
	return g, err
}

// standAlone makes the node's replica of a shard the only one. The checkpoint makes that durable.
func (n *Node) standAlone(number uint32) error {
	n.options.Logger.Warn("carrying on with a shard that has lost its majority", "shard", number)
	if err := n.host.StandAlone(n.life, uint64(number)); err != nil {
		return err
	}
	return n.host.Checkpoint()
}
