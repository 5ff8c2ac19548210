package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/usagi-mq/usagi/internal/catalog"
	"github.com/usagi-mq/usagi/internal/drops"
	"github.com/usagi-mq/usagi/internal/message"
	"github.com/usagi-mq/usagi/internal/replica"
	"github.com/usagi-mq/usagi/internal/shard"
)

// The ids of the Raft groups. A data shard's is its number in the catalog.
const (
	catalogGroup = 0
	dataShard    = 1
	shardCount   = 2 // with catalog.LocalShard
)

// Clients switch on the server's product and version, so those give the level of compatibility.
const (
	CompatibleProduct = "RabbitMQ"
	CompatibleVersion = "4.2.0"
)

// What a new node starts with.
const (
	DefaultVhost    = "/"
	DefaultUser     = "guest"
	DefaultPassword = catalog.PublicPassword
)

// Broker is a running node, without its listeners.
type Broker struct {
	options  Options
	logger   *slog.Logger
	dir      *dataDir
	host     *replica.Host
	catalog  *catalog.Catalog
	shards   shardSet
	budget   *shard.Budget
	alarms   *alarms
	replies  replies
	sessions sessions
	logins   logins
	mishaps  [dropCauses]atomic.Int64
	deaths   [message.Retried]atomic.Int64

	discarded  drops.Ledger
	publishers publishers

	posted, idle chan struct{} // see shard.Options

	complaints rate.Sometimes
	held       atomic.Int64 // see Client.Hold
	draining   atomic.Bool

	// life ends with errClosed, or with the fault that stops the node.
	life    context.Context
	end     context.CancelCauseFunc
	workers sync.WaitGroup
	stopped chan struct{} // closed once nothing more will be committed

	// tenure ends when Close has given up the data directory.
	tenure context.Context
	leave  context.CancelFunc
}

var errClosed = errors.New("the broker was closed")

// Open recovers the node in a data directory, or makes a new one there.
func Open(options Options) (*Broker, error) {
	options = options.withDefaults()
	dir, err := openDataDir(options.FS, options.DataDir)
	if err != nil {
		return nil, err
	}
	b := &Broker{
		options: options, logger: options.Logger, dir: dir,
		budget: shard.NewBudget(options.Sizes.Flush), stopped: make(chan struct{}),
		posted: make(chan struct{}, 1), idle: make(chan struct{}, 1),
		complaints: rate.Sometimes{Interval: 10 * time.Second},
	}
	b.life, b.end = context.WithCancelCause(context.Background())
	b.tenure, b.leave = context.WithCancel(context.Background())
	b.publishers.init()
	b.alarms = newAlarms(options, b.budget)
	b.host = replica.NewHost(replica.Options{
		FS: options.FS, LogDir: dir.path(logDir), Logger: b.logger, Stalled: b.starved,
		SegmentSize: options.Sizes.Segment, CheckpointEvery: options.Sizes.Checkpoint,
	})
	if err = b.recover(); err == nil {
		err = b.start()
	}
	if err != nil {
		b.end(err)
		return nil, b.Close()
	}
	return b, nil
}

func (b *Broker) recover() (err error) {
	if err := b.dir.wipeSpill(); err != nil {
		return err
	}
	if b.shards[catalog.LocalShard], err = b.newShard(spillDir, nil); err != nil {
		return err
	}
	if b.shards[dataShard], err = b.newShard(shardDir, b.host); err != nil {
		return err
	}
	definitions := &definitions{host: b.host, stopped: b.stopped}
	b.catalog = catalog.New(definitions, &b.shards, catalog.Options{
		Logger: b.logger, AccessChanged: b.accessChanged,
		QueueType: b.options.QueueType, ConsumerTimeout: b.options.ConsumerTimeout.Milliseconds(), Hashing: b.options.Hashing,
	})
	definitions.catalog = b.catalog
	return b.host.Recover(
		replica.Group{ID: catalogGroup, Manifest: b.dir.path(catalogDir, manifest), Machine: definitions},
		replica.Group{ID: dataShard, Manifest: b.dir.path(shardDir, manifest), Machine: b.shards[dataShard]},
	)
}

func (b *Broker) newShard(dir string, log shard.Log) (*shard.Shard, error) {
	return shard.New(shard.Options{
		FS: b.options.FS, Dir: b.dir.path(dir), Log: log,
		Budget: b.budget, BlockSize: b.options.Sizes.Block, CacheSize: b.options.Sizes.Cache / shardCount,
		Posted: b.posted, Idle: b.idle, Dropped: b.droppedInShard, Logger: b.logger, Fail: b.end, Stopped: b.stopped,
	})
}

func (b *Broker) start() error {
	b.workers.Go(func() {
		defer close(b.stopped)
		if err := b.host.Run(b.life.Done()); err != nil {
			b.end(err)
		}
	})
	b.catalog.Start()
	b.shards.start(b.catalog.Queues())
	// A queue that only the shard knew is gone before its id can be given out again.
	if err := b.shards[dataShard].Sync(); err != nil {
		return err
	}
	if err := b.seed(); err != nil {
		return err
	}
	b.alarms.check()
	b.workers.Go(func() { b.alarms.watch(b.life.Done()) })
	b.workers.Go(b.upkeep)
	b.workers.Go(b.runCourier)
	b.workers.Go(b.deleteIdle)
	return nil
}

func (b *Broker) seed() error {
	if b.options.Definitions == nil {
		return b.catalog.Seed(*b.options.Seed)
	}
	if err := b.catalog.Define(*b.options.Definitions); err != nil {
		return fmt.Errorf("cannot load the definitions: %w", err)
	}
	return b.catalog.Seed(catalog.Definitions{})
}

func (b *Broker) accessChanged() {
	b.reviewSessions()
	b.discarded.Keep(func(vhost string) bool {
		_, exists := b.catalog.Vhost(vhost)
		return exists
	})
}

// Options are those that the broker was opened with, and the defaults for the rest.
func (b *Broker) Options() *Options { return &b.options }

// ClusterNameParameter is the global parameter that holds the ClusterName.
const ClusterNameParameter = "cluster_name"

// ClusterName is what an operator has called the broker, or else the node's name.
func (b *Broker) ClusterName() (name string) {
	if value, _ := b.catalog.Parameter(ClusterNameParameter); json.Unmarshal(value, &name) != nil {
		return b.options.Name
	}
	return name
}

// Catalog gives the definitions, for administration.
func (b *Broker) Catalog() *catalog.Catalog { return b.catalog }

// Done is closed when the broker is being closed, or has met a fault that it cannot safely outlive,
// such as a failed sync. Close then returns the fault.
func (b *Broker) Done() <-chan struct{} { return b.life.Done() }

// Drain says that consumers are about to be cut off because the node is stopping. They have not
// left of their own accord, so their auto-delete queues are kept. And a log that has no space is no
// longer waited for.
func (b *Broker) Drain() { b.draining.Store(true) }

// Close stops a broker whose clients are gone. After a clean stop there is no log to replay.
func (b *Broker) Close() error {
	defer b.leave()
	b.end(errClosed)
	b.workers.Wait()
	err := context.Cause(b.life)
	if errors.Is(err, errClosed) {
		err = b.finalCheckpoint()
	}
	for _, s := range b.shards {
		if s != nil {
			s.Close()
		}
	}
	closing := errors.Join(b.host.Close(), b.dir.wipeSpill(), b.dir.lock.Close())
	if err == nil {
		err = closing
	}
	return err
}

// AfterClose arranges for f to be called once another node could start in the data directory.
func (b *Broker) AfterClose(f func()) { context.AfterFunc(b.tenure, f) }
