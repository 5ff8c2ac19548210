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

// steward keeps the node's replicas as the layout has them. It acts only under a lease: an old layout
// could bring back a replica that has been deleted, with all its promises forgotten.
func (n *Node) steward() {
	for n.await(n.chores) {
		id := n.identity.Load()
		if !n.Leased() || id.Alone || n.Layout().Cluster != id.Cluster {
			continue
		}
		l := n.Layout()
		if err := n.check(n.heed(l)); err != nil {
			n.complaints.Do(func() { n.options.Logger.Warn("cannot set up a replica just now", "error", err) })
			time.AfterFunc(time.Second, func() { notify.Signal(n.chores) })
			continue
		}
		n.revise(func(r *Report) { r.Layout = l.Version })
	}
}

func (n *Node) heed(l *Layout) error {
	if err := n.learn(l.roll()); err != nil {
		return err
	}
	stopping := n.observe().Stopping
	for i, s := range l.Shards {
		number := uint32(i)
		if err := n.hold(number, &s); err != nil {
			return err
		}
		if s.Heir != 0 && s.Heir == n.identity.Load().Replicas[number] {
			if err := n.inherit(number); err != nil {
				return err
			}
		}
		wish := l.wish(number)
		if stopping {
			wish.Unfit = append(wish.Unfit, n.id)
		}
		n.host.SetTarget(uint64(number), wish)
	}
	return nil
}

// hold makes or deletes the node's replica of a data shard. The identity lists it only while all its files are there.
func (n *Node) hold(number uint32, s *Shard) error {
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
		if err := n.amend(func(id *identity) { delete(id.Replicas, number) }); err != nil {
			return err
		}
		n.options.Logger.Info("gave up a replica", "shard", number)
		if err := clearAway(n.options.FS, n.path(ReplicaDir(number, held)), ""); err != nil {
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
	err = n.host.Prepare(g)
	if err == nil {
		err = n.amend(func(id *identity) { id.Replicas[number] = wanted })
	}
	if err != nil {
		n.Shard(number).Close()
		n.setShard(number, nil)
		return err
	}
	n.options.Logger.Info("took on a replica", "shard", number)
	if err := n.host.Add(g); err != nil {
		n.options.Fail(err) // the next start adds it
	}
	return nil
}

func (n *Node) openReplica(number uint32, self raftgroup.ID, founders []raftgroup.ID) (raftgroup.Group, error) {
	dir := ReplicaDir(number, self)
	g := raftgroup.Group{Shard: uint64(number), Self: self, Manifest: n.path(dir, Manifest), Machine: n.definitions}
	if slices.Contains(founders, self) {
		g.Founders = founders
	}
	if err := raftgroup.FinishInstalling(n.options.FS, g.Manifest); err != nil || number == Catalog {
		return g, err
	}
	s, err := n.options.OpenShard(shard.Options{Number: number, Dir: n.path(dir), Log: n.host, Directory: &n.directory, Outgoing: n.outgoing})
	g.Machine = s
	if err == nil {
		n.setShard(number, s)
	}
	return g, err
}

// inherit makes the node's replica of a shard the only one. That lasts from the checkpoint on.
func (n *Node) inherit(number uint32) error {
	n.options.Logger.Warn("carrying on with a shard that has lost its majority", "shard", number)
	if err := n.host.StandAlone(n.life, uint64(number)); err != nil {
		return err
	}
	return n.host.Checkpoint()
}
