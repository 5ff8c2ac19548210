package broker

import (
	"context"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/cluster/forward"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

const (
	// Failover is how long a node may be without a lease before publishers are told why they wait.
	Failover = 3 * time.Second
	// CutOff is the reason that they are given.
	CutOff = membership.CutOff
)

// Cluster is nil for a node that is in none.
func (b *Broker) Cluster() *membership.Node { return b.cluster }

// recoverMember is recoverAlone for a node of a cluster.
func (b *Broker) recoverMember() (err error) {
	o := &b.options
	b.cluster, err = membership.Open(membership.Options{
		Settings: *o.Cluster, FS: b.dir.fs, Dir: o.DataDir, Logger: b.logger, Name: o.Name, Retain: o.Sizes.Retain,
		OpenShard: b.openShard, Define: definitionOf, Headroom: b.alarms.roomForCopies, Lost: b.lostWithNode, Fail: b.stop,
	})
	if err != nil {
		return err
	}
	o.Name, b.alarms.cluster = b.cluster.Name(), b.cluster
	replication := b.cluster.Replication()
	replication.Headroom = b.alarms.replicaRoom
	b.host = b.newHost(replication)
	b.local, err = b.openShard(shard.Options{Number: b.cluster.LocalShard(), Dir: b.dir.path(spillDir)})
	if err != nil {
		return err
	}
	options := b.catalogOptions()
	options.Cluster = b.cluster
	b.catalog = catalog.New(nil, b.cluster, options)
	b.relay = forward.New(b.cluster, b.catalog, b.abandoned, b.alarms.watermark.Load)
	context.AfterFunc(b.ctx, func() {
		b.relay.Interrupt()
		b.cluster.Interrupt()
	})
	b.introduce()
	b.servePeers()
	b.serveTopics()
	return b.cluster.Recover(b.host, b.catalog, b.local)
}

// AwaitCatalog returns once this node has every change of definitions that has been finished on any other, or
// refuses if it has been cut off for too long. A door calls it before a request that depends on them.
func (b *Broker) AwaitCatalog() error {
	if b.cluster == nil {
		return nil
	}
	return b.cluster.AwaitCatalog()
}

// AwaitPropagation returns once every node has the definitions that this one has. A door calls it before it answers
// a declare, which may have found the work of another that is not finished.
func (b *Broker) AwaitPropagation() error {
	if b.cluster == nil {
		return nil
	}
	return b.cluster.AwaitPropagation()
}

// CheckLease returns nil if the node has every change of definitions that has been finished on any other, and
// else a channel that is closed once it has. It is AwaitCatalog for a door that blocks its publishers instead of refusing them.
func (b *Broker) CheckLease() (renewed <-chan struct{}) {
	if b.cluster == nil {
		return nil
	}
	return b.cluster.CheckLease()
}

// WhenCatalogReady does something that needs the catalog: at once if it can, and else in the background when the
// node has found its cluster, where a failure is only logged.
func (b *Broker) WhenCatalogReady(do func() error) error {
	if b.cluster == nil || b.cluster.Leased() {
		if err := do(); !refusal.Is(err, refusal.Unavailable) {
			return err
		}
	}
	b.workers.Go(func() {
		for clock.Pause(b.ctx, pollEvery) {
			if !b.cluster.Leased() {
				continue
			}
			if err := do(); !refusal.Is(err, refusal.Unavailable) {
				if err != nil && b.ctx.Err() == nil {
					b.logger.Error("a setting could not be put into effect", "error", err)
				}
				return
			}
		}
	})
	return nil
}

// AwaitCatalogBriefly is AwaitCatalog for a door whose clients know the other nodes, and had better turn to one of
// those than wait for longer than a failover takes.
func (b *Broker) AwaitCatalogBriefly() error {
	if b.cluster == nil {
		return nil
	}
	return b.cluster.AwaitCatalogWithin(Failover)
}
