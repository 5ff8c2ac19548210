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
	// Address is the one to listen on. Advertised, if it is set, is the one that the other nodes dial.
	Address, Advertised string
	Secret              []byte
	// Join has the addresses of other nodes, and perhaps this one's. A name stands for all of its addresses. A node that is a
	// member already goes by its own data instead.
	Join []string
	// Size, if it is set, is the least number of nodes that found a cluster together, if none of them is in one. Otherwise a new
	// node joins, or without Join founds a cluster by itself.
	Size int
	// Waiting, if it is set, is told again and again why a node that has yet to serve cannot, in words that follow "the node is".
	Waiting func(reason string)
	// Recover makes the node the only member of a new cluster, with whatever it has of the old one's data.
	Recover bool
}

// Options configure a Node. All are required.
type Options struct {
	Settings
	// Starting ends if the start is to be given up. Open and AwaitReady then return its error.
	Starting context.Context
	FS       vfs.FS
	Dir      string
	Logger   *slog.Logger
	// Name is the name that a new member asks for.
	Name string
	// Retain is as in [raftgroup.Cluster].
	Retain int64

	// OpenShard opens a shard, adding to the options those that all shards have in common.
	OpenShard func(shard.Options) (*shard.Shard, error)
	// Define returns what a shard is told about a queue.
	Define func(*catalog.Queue) shard.Definition
	// Headroom returns the least free disk that any node has: above its alarm, and for brief work below the alarm.
	Headroom func() (spare, work int64)
	// AdmitCopy is told the bytes of each step of a relocation. It returns false while any node has an alarm.
	AdmitCopy func(bytes int) bool
	// Lost is called with the non-durable queues that this node has deleted because their own node stopped. It must not block.
	Lost func([]*catalog.Queue)
	// Fail reports a fault that the node cannot outlive, and must stop the node.
	Fail func(error)
}

// Node is this node's part in its cluster.
type Node struct {
	options  Options
	id, boot uint64
	mesh     *peernet.Mesh
	host     *raftgroup.Host
	catalog  *catalog.Catalog
	machine  *catalogMachine
	queues
	proposer

	life     context.Context
	end      context.CancelFunc
	workers  sync.WaitGroup
	warnings rate.Sometimes
	// Each of these wakes one of the goroutines that Start lists.
	wakeWatcher, wakeRenewer, wakeReconciler, wakeController, wakeCleaner, wakeRelocator, wakeOutboxes chan struct{}

	identityMu  sync.Mutex
	identity    atomic.Pointer[identity]
	candidacy   atomic.Pointer[probeResponse] // what it answers until it has an identity
	layout      atomic.Pointer[storedLayout]
	shards      atomic.Pointer[map[uint32]*shard.Shard]
	leaderState atomic.Pointer[leaderState]

	openedAt       time.Time
	leasedUntil    atomic.Int64  // a duration since openedAt
	leasedSince    atomic.Int64  // likewise: when it last got a lease after being without
	revision       atomic.Uint64 // the catalog's latest that has had all its effects here
	propagated     atomic.Uint64 // a revision that every holder of a lease is known to have
	renewing       chan struct{} // a mutex, which keeps reports in order
	orphansDeleted atomic.Bool   // the non-durable queues of the node's earlier run are gone
	caughtUp       atomic.Bool   // it has lacked nothing at some time since it was last cut off

	mu       sync.Mutex
	report   Report
	view     View
	viewedAt time.Time
	leaders  map[uint32]*leaderTerm
	renewed  notify.Event // the lease has been renewed
}

type storedLayout struct {
	*Layout
	stored string
}

// Open loads or creates the node's identity, which may mean founding or joining a cluster. Call Recover, Start and AwaitReady next.
func Open(options Options) (_ *Node, err error) {
	options.Network = cmp.Or(options.Network, peernet.TCP)
	n := &Node{
		options: options, boot: rand.Uint64() | 1, openedAt: time.Now(), warnings: rate.Sometimes{Interval: 10 * time.Second},
		leaders: map[uint32]*leaderTerm{}, queues: queues{relocating: map[uint64]*catalog.Queue{}, placing: map[uint32]int{}},
	}
	n.commits = make(chan struct{}, commitsInFlight)
	n.machine = &catalogMachine{Node: n}
	for _, c := range []*chan struct{}{
		&n.wakeWatcher, &n.wakeRenewer, &n.wakeReconciler, &n.wakeController, &n.wakeCleaner, &n.wakeRelocator, &n.wakeOutboxes,
		&n.machine.wake, &n.renewing,
	} {
		*c = make(chan struct{}, 1)
	}
	n.layout.Store(&storedLayout{Layout: new(Layout)})
	n.shards.Store(&map[uint32]*shard.Shard{})
	n.mesh, err = peernet.Listen(peernet.Options{
		Network: options.Network, Address: options.Address, Advertised: options.Advertised, Secret: options.Secret,
		Logger: options.Logger, Admit: n.admit,
	})
	if err != nil {
		return nil, fmt.Errorf("cannot listen for the cluster's nodes: %w", err)
	}
	n.life, n.end = context.WithCancel(context.Background())
	n.report.Address = n.mesh.Advertised()
	n.registerHandlers()
	err = n.loadIdentity(options.Starting)
	if err == nil {
		err = n.removeLeftovers()
	}
	if err != nil {
		n.Close()
		return nil, err
	}
	id := n.identity.Load()
	n.id = id.Node
	n.mesh.SetIdentity(peernet.Identity{Cluster: id.Cluster, Node: id.Node, Name: id.Name})
	return n, nil
}

func (n *Node) registerHandlers() {
	peernet.HandleJoin(n.mesh, probeMethod, n.serveProbe)
	peernet.HandleJoin(n.mesh, joinMethod, n.serveJoin)
	peernet.HandleJoin(n.mesh, clusterMethod, n.serveCluster)
	peernet.HandleJoin(n.mesh, shrinkMethod, n.serveShrink)
	peernet.Handle(n.mesh, pingMethod, servePing)
	peernet.Handle(n.mesh, renewMethod, n.serveRenewal)
	peernet.Handle(n.mesh, reserveMethod, n.serveReserve)
	peernet.Handle(n.mesh, commitMethod, n.serveCommit)
	peernet.Handle(n.mesh, awaitMethod, n.serveAwait)
	peernet.Handle(n.mesh, outboxMethod, n.serveOutbox)
	peernet.Handle(n.mesh, handOverMethod, n.serveHandOver)
}

// ID is the node's number.
func (n *Node) ID() uint64 { return n.id }

// Name is the node's name in the cluster, which may differ from the one that it asked for.
func (n *Node) Name() string { return n.identity.Load().Name }

// Boot is a random number that tells this run of the node from any other. It implements [catalog.Cluster].
func (n *Node) Boot() uint64 { return n.boot }

// Mesh lets other packages talk to the other nodes.
func (n *Node) Mesh() *peernet.Mesh { return n.mesh }

// Layout returns the layout in this node's copy of the catalog. The caller must not change it.
func (n *Node) Layout() *Layout { return n.layout.Load().Layout }

func (n *Node) readLayout() error {
	stored := n.catalog.Layout()
	if string(stored) == n.layout.Load().stored {
		return nil
	}
	l, err := decodeLayout(stored)
	if err == nil {
		n.layout.Store(&storedLayout{l, string(stored)})
		notify.Signal(n.wakeReconciler)
	}
	return err
}

// Replication returns the cluster's part of the Raft host's options.
func (n *Node) Replication() *raftgroup.Cluster {
	return &raftgroup.Cluster{
		Mesh: n.mesh, TailFile: n.path(carryFile), Scratch: n.path(scratchDir), Retain: n.options.Retain,
		Changed: n.wakeWatcher, Fail: n.options.Fail, Alone: n.identity.Load().Alone, MayLead: n.mayLead,
	}
}

// mayLead keeps a node without a lease from taking the lead of a data shard: it may lack a change of policy, and would drop
// messages by the old one. A node that leads already is safe, since it waits for the catalog's revision that comes with each
// batch.
func (n *Node) mayLead(shard uint64) bool { return shard == Catalog || n.Leased() }

// Recover opens the node's replicas, and has the host replay their log.
func (n *Node) Recover(host *raftgroup.Host, definitions *catalog.Catalog, local *shard.Shard) error {
	n.host, n.catalog, n.local = host, definitions, local
	var groups []raftgroup.Group
	id := n.identity.Load()
	for number, self := range id.Replicas {
		g, err := n.openReplica(number, self, id.firstVoters(number))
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

// Start begins the node's background work. Call it after the catalog's Start, and before the host's Run.
func (n *Node) Start() {
	n.machine.started = true
	n.local.Start(nil)
	for _, q := range n.catalog.Queues() {
		if q.Durable {
			n.Create(q)
		}
	}
	n.mesh.Start()
	for _, worker := range []func(){
		n.machine.run, n.runWatcher, n.runRenewer, n.runReconciler, n.runController, n.runCleaner, n.runRelocator, n.forwardOutboxes,
	} {
		n.workers.Go(worker)
	}
}

// await waits for a signal, and returns false if the node has stopped.
func (n *Node) await(c <-chan struct{}) bool {
	select {
	case <-c:
	case <-n.life.Done():
	}
	return n.life.Err() == nil
}

// failUnlessTransient stops the node for a fault of its disk that will not pass. It returns err.
func (n *Node) failUnlessTransient(err error) error {
	if err != nil && !vfs.IsTransient(err) && n.life.Err() == nil {
		n.options.Fail(err)
	}
	return err
}

// Interrupt ends whatever waits for another node.
func (n *Node) Interrupt() { n.end() }

// Close ends the node's links and goroutines. It leaves the shards open, for a last checkpoint.
func (n *Node) Close() {
	n.end()
	n.mesh.Close()
	n.workers.Wait()
}

// Logger returns the logger in the node's options.
func (n *Node) Logger() *slog.Logger { return n.options.Logger }
