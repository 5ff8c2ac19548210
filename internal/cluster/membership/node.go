package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/replication/peernet"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// Settings say how a node finds the others.
type Settings struct {
	Network peernet.Network // TCP if nil
	// Address is the one to listen on. Advertised, if it is set, is where the others come to.
	Address, Advertised string
	Secret              []byte
	// Join has the addresses of some members. It counts only for a node that is not one yet.
	Join []string
	// Recover makes the node the only member of a new cluster, with whatever it has of the old one's data.
	Recover bool
}

// Options configure a Node. All are required.
type Options struct {
	Settings
	FS     vfs.FS
	Dir    string
	Logger *slog.Logger
	// Name is the one that a new member asks for.
	Name string
	// Retain is as in [raftgroup.Cluster].
	Retain int64

	// OpenShard completes the options that it is given.
	OpenShard func(shard.Options) (*shard.Shard, error)
	// Define gives what a shard is told about a queue.
	Define func(*catalog.Queue) shard.Definition
	// Headroom gives the least disk that any node has: above its alarm, and for brief work below that.
	Headroom func() (spare, work int64)
	// Lost is told of the non-durable queues of one node, which this one has deleted because that stopped. It must not wait.
	Lost func([]*catalog.Queue)
	// Fail must stop the node.
	Fail func(error)
}

// Node is this node's part in its cluster.
type Node struct {
	options     Options
	id, boot    uint64
	mesh        *peernet.Mesh
	host        *raftgroup.Host
	catalog     *catalog.Catalog
	definitions *definitions
	queues

	life       context.Context
	end        context.CancelFunc
	workers    sync.WaitGroup
	complaints rate.Sometimes
	// Each of these wakes one worker.
	changed, news, chores, reports, orphans, moves, outgoing chan struct{}

	amending sync.Mutex
	identity atomic.Pointer[identity]
	layout   atomic.Pointer[storedLayout]
	shards   atomic.Pointer[map[uint32]*shard.Shard]
	office   atomic.Pointer[office]

	began       time.Time
	leasedUntil atomic.Int64  // counted from began
	revision    atomic.Uint64 // of the catalog, with all its effects
	settled     atomic.Uint64 // a revision that is known to hold on every node
	ticket      uint64        // for the turn that it holds; guarded by the catalog
	renewing    chan struct{} // a mutex, which keeps reports in order
	swept       atomic.Bool   // of an earlier run's non-durable queues

	mu      sync.Mutex
	report  Report
	view    View
	viewed  time.Time
	reigns  map[uint32]*reign
	renewed chan struct{} // is closed at the next renewal
}

type storedLayout struct {
	*Layout
	stored string
}

// Open gives the node its identity, which may take joining a cluster. Recover, Start and AwaitReady follow.
func Open(options Options) (_ *Node, err error) {
	n := &Node{
		options: options, boot: rand.Uint64() | 1, began: time.Now(), complaints: rate.Sometimes{Interval: 10 * time.Second},
		reigns: map[uint32]*reign{}, renewed: make(chan struct{}),
	}
	n.definitions = &definitions{Node: n}
	for _, c := range []*chan struct{}{&n.changed, &n.news, &n.chores, &n.reports, &n.orphans, &n.moves, &n.outgoing, &n.renewing, &n.definitions.arrived} {
		*c = make(chan struct{}, 1)
	}
	n.layout.Store(&storedLayout{Layout: new(Layout)})
	n.shards.Store(&map[uint32]*shard.Shard{})
	n.mesh, err = peernet.Listen(peernet.Options{
		Network: options.Network, Address: options.Address, Secret: options.Secret, Logger: options.Logger, Admit: n.admit,
	})
	if err != nil {
		return nil, fmt.Errorf("cannot listen for the cluster's nodes: %w", err)
	}
	n.life, n.end = context.WithCancel(context.Background())
	n.report.Address = cmp.Or(options.Advertised, n.mesh.Addr())
	err = n.enrol()
	if err == nil {
		err = n.tidy()
	}
	if err != nil {
		n.Close()
		return nil, err
	}
	id := n.identity.Load()
	n.id = id.Node
	n.mesh.SetIdentity(peernet.Identity{Cluster: id.Cluster, Node: id.Node, Name: id.Name})
	n.serve()
	return n, nil
}

func (n *Node) serve() {
	peernet.HandleJoin(n.mesh, n.welcome)
	peernet.Handle(n.mesh, renewMethod, n.grantLease)
	peernet.Handle(n.mesh, reserveMethod, n.giveTurn)
	peernet.Handle(n.mesh, commitMethod, n.commit)
	peernet.Handle(n.mesh, awaitMethod, n.confirmApplied)
	peernet.Handle(n.mesh, outboxMethod, n.takeOutbox)
	peernet.Handle(n.mesh, offerMethod, n.takeOffer)
	peernet.Handle(n.mesh, handOverMethod, n.handOver)
}

// ID is the node's number.
func (n *Node) ID() uint64 { return n.id }

// Name is the node's in the cluster, which may differ from the one that it asked for.
func (n *Node) Name() string { return n.identity.Load().Name }

// Boot is for the catalog.
func (n *Node) Boot() uint64 { return n.boot }

// Mesh is for the other packages that talk to nodes.
func (n *Node) Mesh() *peernet.Mesh { return n.mesh }

// Layout is the one that this node has. It must not be changed.
func (n *Node) Layout() *Layout { return n.layout.Load().Layout }

func (n *Node) readLayout() error {
	stored := n.catalog.Layout()
	if string(stored) == n.layout.Load().stored {
		return nil
	}
	l, err := decodeLayout(stored)
	if err == nil {
		n.layout.Store(&storedLayout{l, string(stored)})
		notify.Signal(n.chores)
	}
	return err
}

// Replication is for the host's options.
func (n *Node) Replication() *raftgroup.Cluster {
	return &raftgroup.Cluster{
		Mesh: n.mesh, Carry: n.path(carryFile), Scratch: n.path(scratchDir), Retain: n.options.Retain,
		Changed: n.changed, Fail: n.options.Fail, Alone: n.identity.Load().Alone, MayLead: n.mayLead,
	}
}

// mayLead keeps a node that may lack a change of policy from serving a shard, whose messages it would drop by the old one.
// One that serves it already waits for the catalog's revision that comes with each message.
func (n *Node) mayLead(shard uint64) bool { return shard == Catalog || n.Leased() }

// Recover opens the node's replicas, and has the host replay their log.
func (n *Node) Recover(host *raftgroup.Host, definitions *catalog.Catalog, local *shard.Shard) error {
	n.host, n.catalog, n.local = host, definitions, local
	var groups []raftgroup.Group
	id := n.identity.Load()
	for number, self := range id.Replicas {
		g, err := n.openReplica(number, self, []raftgroup.ID{raftgroup.First})
		if err != nil {
			return err
		}
		groups = append(groups, g)
	}
	if err := errors.Join(host.Recover(groups...), n.readLayout()); err != nil {
		return err
	}
	n.revision.Store(definitions.Applied())
	switch l := n.Layout(); {
	case id.Alone && l.Cluster == "":
		return fmt.Errorf("the node in %s never received the catalog: recover another", n.options.Dir)
	case !id.Alone && l.Cluster != "" && l.Cluster != id.Cluster:
		return fmt.Errorf("%s is not the one that belongs to the data beside it", n.path(identityFile))
	}
	return nil
}

// Start comes after the catalog's, and before the host runs.
func (n *Node) Start() {
	n.definitions.started = true
	n.local.Start(nil)
	for _, q := range n.catalog.Queues() {
		if q.Durable {
			n.Create(q)
		}
	}
	n.mesh.Start()
	for _, worker := range []func(){
		n.definitions.run, n.watchReplicas, n.keepLease, n.steward, n.control, n.sweep, n.moveQueues, n.shipOutboxes,
	} {
		n.workers.Go(worker)
	}
}

// await waits for a signal, and says whether the node still runs.
func (n *Node) await(c <-chan struct{}) bool {
	select {
	case <-c:
	case <-n.life.Done():
	}
	return n.life.Err() == nil
}

// check stops the node for a fault of its disk that will not pass.
func (n *Node) check(err error) error {
	if err != nil && !vfs.IsTransient(err) && n.life.Err() == nil {
		n.options.Fail(err)
	}
	return err
}

// Interrupt ends whatever waits for another node.
func (n *Node) Interrupt() { n.end() }

// Close leaves the shards open, for a last checkpoint.
func (n *Node) Close() {
	n.end()
	n.mesh.Close()
	n.workers.Wait()
}

// Logger is the one in its options.
func (n *Node) Logger() *slog.Logger { return n.options.Logger }
