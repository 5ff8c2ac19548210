package broker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// singleNode is the [topology] of a node that is in no cluster. It leads every shard, and its catalog is never behind.
type singleNode struct {
	broker *Broker
	shards [shardCount]*shard.Shard // by number
}

// recoverSingleNode opens the catalog and the shards, and replays the log into them.
func (b *Broker) recoverSingleNode() (err error) {
	n := &singleNode{broker: b}
	b.topology = n
	errMember := fmt.Errorf("the node in %s is a member of a cluster: start it with --cluster and the cluster's secret", b.options.DataDir)
	if is, err := membership.IsMember(b.options.FS, b.options.DataDir); is {
		return errMember
	} else if err != nil {
		return err
	}
	b.host = b.newHost(nil)
	b.local, err = b.openShard(shard.Options{Number: catalog.LocalShard, Dir: b.dir.path(spillDir)})
	if err != nil {
		return err
	}
	n.shards[catalog.LocalShard] = b.local
	packs := b.dir.path(membership.ReplicaDir(dataShard, raftgroup.First))
	n.shards[dataShard], err = b.openShard(shard.Options{Number: dataShard, Dir: packs, Log: b.host})
	if err != nil {
		return err
	}
	log := &catalogLog{host: b.host, stopped: b.stopped}
	b.catalog = catalog.New(log, n, b.catalogOptions())
	log.catalog = b.catalog
	group := func(number uint32, machine raftgroup.Machine) raftgroup.Group {
		g := membership.LoneGroup(b.options.DataDir, number)
		g.Machine = machine
		return g
	}
	err = b.host.Recover(group(membership.Catalog, log), group(dataShard, n.shards[dataShard]))
	if b.catalog.Revision() > 0 {
		return errMember
	}
	return err
}

// Create, Update and Drop are how the catalog keeps the shards' queues in step with its own.
func (n *singleNode) Create(q *catalog.Queue) { n.Serving(q).CreateQueue(q.ID, definitionOf(q)) }
func (n *singleNode) Update(q *catalog.Queue) { n.Serving(q).Redefine(q.ID, *q.Settings()) }
func (n *singleNode) Drop(q *catalog.Queue)   { n.Serving(q).DropQueue(q.ID) }

func (*singleNode) Cluster() *membership.Node                             { return nil }
func (*singleNode) members() []membership.Member                          { return nil }
func (*singleNode) someNodeIsSilent() bool                                { return false }
func (*singleNode) Leased() bool                                          { return true }
func (*singleNode) CheckLease() <-chan struct{}                           { return nil }
func (*singleNode) AwaitCatalog() error                                   { return nil }
func (*singleNode) AwaitCatalogBriefly() error                            { return nil }
func (*singleNode) AwaitPropagation() error                               { return nil }
func (*singleNode) CatchUp(context.Context, uint64) error                 { return nil }
func (*singleNode) ConfirmLeadership(context.Context, *shard.Shard) error { return nil }
func (*singleNode) lastDataShard() uint32                                 { return dataShard }
func (*singleNode) drain()                                                {}

func (n *singleNode) allShards() []*shard.Shard             { return n.shards[:] }
func (n *singleNode) Serving(q *catalog.Queue) *shard.Shard { return n.shards[q.Shard()] }
func (n *singleNode) handleOf(q *catalog.Queue) queueHandle { return localHandle{n.Serving(q), q.ID} }

// Replica returns the one data shard for any number.
func (n *singleNode) Replica(uint32) (*shard.Shard, error) { return n.shards[dataShard], nil }

func (n *singleNode) InspectSince(q *catalog.Queue, _ time.Time) (shard.QueueState, bool) {
	return n.InspectNow(q)
}

func (n *singleNode) InspectNow(q *catalog.Queue) (shard.QueueState, bool) {
	return n.Serving(q).Inspect(q.ID)
}

func (n *singleNode) start() {
	queues := n.broker.catalog.Queues()
	for number, s := range n.shards {
		wanted := map[uint64]shard.Definition{}
		for _, q := range queues {
			if q.Shard() == uint32(number) {
				wanted[q.ID] = definitionOf(q)
			}
		}
		s.Start(wanted)
	}
}

// awaitReady makes sure that a queue which only the shard knew is gone before its id can be used again.
func (n *singleNode) awaitReady() error { return n.shards[dataShard].Sync() }

// prepareStop logs what the non-durable queues hold, since there is no other node to count it.
func (n *singleNode) prepareStop() {
	var queues, messages int
	for _, state := range n.broker.local.InspectAll() {
		if length := state.Length(); length > 0 {
			queues, messages = queues+1, messages+length
		}
	}
	if messages > 0 {
		n.broker.logger.Warn("stopping discards the messages of the queues that are not durable", "queues", queues, "messages", messages)
	}
}

func (n *singleNode) close(cause error) (damaged bool) {
	if errors.Is(cause, errClosed) {
		n.shards[dataShard].Quiesce()
	}
	return false
}
