package clusterscript

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/cluster/forward"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/peernet/simnet"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// DataDir is where each node keeps its files.
const DataDir = "/data"

const (
	vhost           = "/"
	memoryWatermark = 128 << 20
	ample           = 1 << 40 // bytes, for the limits that no script is to reach
)

var (
	errStopped = errors.New("stopped by the script")
	errCrashed = errors.New("crashed by the script")
)

// A machine keeps its name and its disk from one start to the next.
type machine struct {
	name string
	net  *simnet.Net
	disk *crashfs.FS
	node *Node // the latest run, or nil
}

func (m *machine) crash() {
	m.net.PowerOff(m.name)
	if m.node != nil {
		m.node.end(errCrashed)
	}
	m.disk = m.disk.Crash(rand.New(rand.NewPCG(1, 2)))
}

// Node is one run of a node, with what a broker would put around its membership.
type Node struct {
	*membership.Node
	Catalog   *catalog.Catalog
	Forwarder *forward.Forwarder
	// Life ends when the node stops.
	Life context.Context
	// SpareDisk is what the node takes for the least free disk in the cluster.
	SpareDisk atomic.Int64

	end       context.CancelCauseFunc
	host      *raftgroup.Host
	local     *shard.Shard
	workers   sync.WaitGroup
	committed chan struct{} // closed once the commit loop has ended
	closed    chan struct{}
	running   atomic.Bool
	// nextShard, if not zero, overrides the placement of new durable queues.
	nextShard atomic.Uint32
	// catalogHeld keeps the node's catalog from applying a new queue, and so any later change.
	catalogHeld atomic.Bool
}

func newNode() *Node {
	n := &Node{committed: make(chan struct{}), closed: make(chan struct{})}
	n.Life, n.end = context.WithCancelCause(context.Background())
	n.SpareDisk.Store(ample)
	return n
}

// Place lets a script choose the shard of a new queue.
func (n *Node) Place(durable, oneOfSeveral bool) (number uint32, done func()) {
	number, done = n.Node.Place(durable, oneOfSeveral)
	return cmp.Or(n.nextShard.Load(), number), done
}

// open starts the node. close must follow, whether or not it fails.
func (n *Node) open(c *Cluster, options membership.Options) (err error) {
	logger, budget := slog.New(slog.DiscardHandler), shard.NewBudget(ample)
	options.Dir, options.Logger, options.Retain, options.Fail = DataDir, logger, 64<<20, n.end
	options.Starting = n.Life
	options.Headroom = func() (spare, work int64) { return n.SpareDisk.Load(), n.SpareDisk.Load() }
	options.AdmitCopy = func(int) bool { return true }
	options.Define = func(q *catalog.Queue) shard.Definition {
		for n.catalogHeld.Load() && clock.Pause(n.Life, 10*time.Millisecond) {
			continue
		}
		return shard.Definition{Settings: *q.Settings(), Owner: q}
	}
	options.Lost = func(queues []*catalog.Queue) {
		for _, q := range queues {
			c.Event(q.Name, "deleted, since its node is gone")
		}
	}
	options.OpenShard = func(o shard.Options) (*shard.Shard, error) {
		o.FS, o.Budget, o.BlockSize, o.CacheSize = options.FS, budget, 64<<10, 1<<20
		o.Logger, o.Fail, o.Stopped = logger, n.end, n.committed
		return shard.New(o)
	}
	if err := options.FS.MkdirAll(DataDir); err != nil {
		return err
	}
	n.Node, err = membership.Open(options)
	if err != nil {
		return err
	}
	replication := n.Replication()
	replication.Headroom = func() raftgroup.Headroom { return raftgroup.Headroom{Memory: ample, Disk: ample} }
	n.host = raftgroup.NewHost(raftgroup.Options{
		FS: options.FS, LogDir: DataDir + "/" + membership.LogDir, SegmentSize: 256 << 10, CheckpointEvery: ample,
		Logger: logger, Stalled: func(error) bool { return false }, Cluster: replication,
	})
	n.local, err = options.OpenShard(shard.Options{Number: n.LocalShard(), Dir: DataDir + "/spill"})
	if err != nil {
		return err
	}
	n.Catalog = catalog.New(nil, n.Node, catalog.Options{Logger: logger, Cluster: n})
	abandoned := func(owner any) {
		if q := owner.(*catalog.Queue); q.AutoDelete {
			c.Event(q.Name, "lost its last consumer with a link")
		}
	}
	n.Forwarder = forward.New(n.Node, n.Catalog, abandoned, func() int64 { return memoryWatermark })
	context.AfterFunc(n.Life, func() {
		n.Forwarder.Interrupt()
		n.Interrupt()
	})
	if err := n.Recover(n.host, n.Catalog, n.local); err != nil {
		return err
	}

	n.Catalog.Start()
	n.Start()
	n.workers.Go(func() {
		defer close(n.committed)
		if err := n.host.Run(n.Life.Done()); err != nil {
			n.end(err)
		}
	})
	n.workers.Go(n.tickShards)
	n.running.Store(true)
	return n.AwaitReady()
}

func (n *Node) tickShards() {
	for clock.Pause(n.Life, time.Second) {
		for _, s := range n.Shards() {
			s.Tick()
		}
	}
}

// close releases a node whose Life has ended, and returns the reason for that.
func (n *Node) close() error {
	defer close(n.closed)
	n.running.Store(false)
	cause := context.Cause(n.Life)
	n.workers.Wait()
	if n.Forwarder != nil {
		n.Forwarder.Close()
	}
	if n.Node == nil {
		return cause
	}
	n.Close()
	if record.IsDamage(cause) && n.MarkDamaged(cause) {
		cause = errors.New("its data is damaged, and it will copy the others' at its next start")
	}
	if errors.Is(cause, errStopped) {
		cause = cmp.Or(n.host.Checkpoint(), cause)
	}
	for _, s := range n.Shards() {
		s.Close()
	}
	if n.local != nil {
		n.local.Close()
	}
	_ = n.host.Close() // it fails after a crash
	return cause
}
