package broker

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/cluster/forward"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// Failover is how long a node may be without a lease before publishers are told why they wait.
const Failover = membership.Failover

// StartedAttribute is the key under which a node tells the others when it started, in Unix milliseconds.
const StartedAttribute = "started"

// clusterMember is the [topology] of a node in a cluster.
type clusterMember struct {
	*membership.Node
	broker    *Broker
	forwarder *forward.Forwarder
	silent    sync.Map // its keys are the nodes that have failed to respond, and have answered no ping since
	stats     statsCache
}

// recoverClusterMember opens the catalog and this node's replicas, and replays the log into them.
func (b *Broker) recoverClusterMember() (err error) {
	o, c := &b.options, &clusterMember{broker: b}
	c.Node, err = membership.Open(membership.Options{
		Settings: *o.Cluster, Starting: o.Starting, FS: b.dir.fs, Dir: o.DataDir, Logger: b.logger, Name: o.Name, Retain: o.Sizes.Retain,
		OpenShard: b.openShard, Define: definitionOf, Headroom: b.alarms.RoomForCopies, AdmitCopy: b.alarms.AdmitCopy,
		Lost: c.countLostWithNode, Fail: b.stop,
	})
	if err != nil {
		return err
	}
	b.topology, b.cluster = c, c
	o.Name = c.Name()
	b.alarms.Join(c.Node)
	replication := c.Replication()
	replication.Headroom = b.alarms.ReplicaRoom
	b.host = b.newHost(replication)
	b.local, err = b.openShard(shard.Options{Number: c.LocalShard(), Dir: b.dir.path(spillDir)})
	if err != nil {
		return err
	}
	options := b.catalogOptions()
	options.Cluster = c.Node
	b.catalog = catalog.New(nil, c.Node, options)
	c.forwarder = forward.New(c.Node, b.catalog, b.lastConsumerLost, b.alarms.MemoryWatermark)
	context.AfterFunc(b.ctx, func() {
		c.forwarder.Interrupt()
		c.Interrupt()
	})
	c.SetAttribute(StartedAttribute, strconv.FormatInt(time.Now().UnixMilli(), 10))
	b.servePeers()
	return c.Recover(b.host, b.catalog, b.local)
}

func (c *clusterMember) Cluster() *membership.Node    { return c.Node }
func (c *clusterMember) members() []membership.Member { return c.Layout().Members }
func (c *clusterMember) AwaitCatalogBriefly() error   { return c.AwaitCatalogWithin(Failover) }

// someNodeIsSilent is true without a lease too: the view is then out of date, and the silent one may be the catalog's leader.
func (c *clusterMember) someNodeIsSilent() bool {
	if !c.Leased() {
		return true
	}
	for _, seen := range c.View() {
		if !seen.Up() && !seen.Stopped && seen.Silence < silenceAllowed {
			return true
		}
	}
	return false
}

func (c *clusterMember) CatchUp(ctx context.Context, revision uint64) error {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout/2) // so that a node which lags is not taken for silent
	defer cancel()
	return c.AwaitRevision(ctx, revision)
}

func (c *clusterMember) allShards() []*shard.Shard {
	return slices.AppendSeq([]*shard.Shard{c.broker.local}, maps.Values(c.Shards()))
}

func (c *clusterMember) lastDataShard() uint32 {
	return uint32(max(len(c.Layout().Shards)-1, dataShard))
}

func (c *clusterMember) Replica(number uint32) (*shard.Shard, error) {
	if s := c.Shard(number); s != nil {
		return s, nil
	}
	return nil, shard.ErrElsewhere
}

func (c *clusterMember) Serving(q *catalog.Queue) *shard.Shard {
	if s := c.Shard(q.Shard()); s != nil && s.Leading() {
		return s
	}
	return nil
}

// confirmWithin is longer than a leader lasts that does not hear from a majority.
const confirmWithin = 3 * time.Second

func (c *clusterMember) ConfirmLeadership(ctx context.Context, s *shard.Shard) error {
	ctx, cancel := context.WithTimeout(ctx, confirmWithin)
	defer cancel()
	return c.Node.ConfirmLeadership(ctx, s.Number())
}

func (c *clusterMember) handleOf(q *catalog.Queue) queueHandle {
	if q.Shard() == c.LocalShard() {
		return localHandle{c.broker.local, q.ID}
	}
	return c.forwarder.Queue(q)
}

func (c *clusterMember) start()            { c.Start() }
func (c *clusterMember) awaitReady() error { return c.AwaitReady() }

// drain hands over the shards that the node leads. It then waits only so long for other nodes to respond
// to its clients, whose connections cannot end before that.
func (c *clusterMember) drain() {
	c.StepDown()
	time.AfterFunc(2*membership.LeaderTimeout, c.forwarder.Interrupt)
}

func (c *clusterMember) prepareStop() {
	c.broker.Drain()
	c.resign()
}

func (c *clusterMember) close(cause error) (damaged bool) {
	if c.forwarder != nil {
		c.forwarder.Close()
	}
	c.Close()
	return record.IsDamage(cause) && !c.broker.options.Cluster.Recover && c.MarkDamaged(cause)
}
