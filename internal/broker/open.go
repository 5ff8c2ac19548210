package broker

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/time/rate"

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/refusal"
	"github.com/usagi-mq/usagi/internal/broker/alarms"
	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// Open recovers the node in a data directory, or makes a new one there. A member of a cluster that finds its
// data damaged starts again from the others'.
func Open(options Options) (*Broker, error) {
	b, err := open(options.withDefaults())
	if b.damaged {
		b, err = open(options.withDefaults())
	}
	if err != nil {
		return nil, err
	}
	return b, nil
}

func open(options Options) (b *Broker, err error) {
	b = &Broker{
		topology: new(singleNode), // so that Close works if recovery fails at once
		options:  options, logger: options.Logger, discarded: cmp.Or(options.Discarded, new(drops.Ledger)), topicMisses: newTopicMisses(),
		budget: shard.NewBudget(options.Sizes.Flush), stopped: make(chan struct{}),
		movesPending: make(chan struct{}, 1), queuesIdle: make(chan struct{}, 1),
		warnings:   rate.Sometimes{Interval: 10 * time.Second},
		auditQueue: auditQueue{wake: make(chan struct{}, 1), unstored: map[*tally]bool{}},
	}
	b.events = newEvents(b)
	b.dir, err = openDataDir(options.FS, options.DataDir)
	if err != nil {
		return b, err
	}
	if logs, _ := b.dir.fs.List(b.dir.path(membership.LogDir)); len(logs) > 0 { // a new node has no such directory
		b.restarted = time.Now()
	}
	b.ctx, b.stop = context.WithCancelCause(context.Background())
	b.dirHeld, b.dirReleased = context.WithCancel(context.Background())
	b.alarms = alarms.New(alarms.Options{
		FS: b.dir.fs, DataDir: options.DataDir, Logger: b.logger, Budget: b.budget, Changed: b.events.announceAlarm,
		MemoryWatermark: options.MemoryWatermark, DiskFreeLimit: options.DiskFreeLimit, Reserve: options.Sizes.Reserve, Tick: options.Sizes.Tick,
	})
	b.connections = connections.NewRegistry(connections.Limits{Connections: options.MaxConnections, Channels: options.MaxChannels}, b.usageElsewhere)
	b.bufferQuota = bufferquota.New(b.alarms.MemoryWatermark)
	err = b.dir.wipeSpill()
	if err == nil && options.Cluster != nil {
		err = b.recoverClusterMember()
	} else if err == nil {
		err = b.recoverSingleNode()
	}
	if err == nil {
		err = b.removeOrphanPacks()
	}
	if err == nil {
		err = b.run()
		if givenUp := options.Starting.Err(); givenUp != nil { // a planned stop, which hands over whatever the node has come to lead
			return b, cmp.Or(b.Close(), givenUp)
		}
	}
	if err != nil {
		b.stop(err)
		return b, b.Close()
	}
	return b, nil
}

func (b *Broker) newHost(in *raftgroup.Cluster) *raftgroup.Host {
	return raftgroup.NewHost(raftgroup.Options{
		FS: b.dir.fs, LogDir: b.dir.path(membership.LogDir), Logger: b.logger, Stalled: b.retryWrite,
		SegmentSize: b.options.Sizes.Segment, CheckpointEvery: b.options.Sizes.Checkpoint, Cluster: in,
	})
}

func (b *Broker) catalogOptions() catalog.Options {
	return catalog.Options{
		Logger: b.logger, AccessChanged: b.accessChanged, Auditing: b.auditing(),
		FinishMoves: func(q *catalog.Queue) error { return b.handleOf(q).FinishMoves() },
		QueueType:   b.options.QueueType, ConsumerTimeout: b.options.ConsumerTimeout.Milliseconds(), Hashing: b.options.Hashing,
		ReplayHistory: b.replayHistory, VhostDefaults: b.options.VhostDefaults, Limits: b.options.Limits,
	}
}

// openShard adds the options that all shards have in common.
func (b *Broker) openShard(o shard.Options) (*shard.Shard, error) {
	o.FS, o.Budget, o.BlockSize, o.CacheSize = b.dir.fs, b.budget, b.options.Sizes.Block, b.options.Sizes.Cache/shardCount
	o.MovesPending, o.Idle, o.Dropped, o.Logger, o.Fail, o.Stopped = b.movesPending, b.queuesIdle, b.droppedInShard, b.logger, b.stop, b.stopped
	return shard.New(o)
}

func definitionOf(q *catalog.Queue) shard.Definition {
	return shard.Definition{Settings: *q.Settings(), Owner: &shardQueue{Queue: q}}
}

func (b *Broker) run() (err error) {
	b.catalog.Start()
	b.auth = auth.New(b.ctx, auth.Options{
		Catalog: b.catalog, Decided: b.loginDecided, LoopbackUsers: b.options.LoopbackUsers, Backends: b.options.LoginBackends,
	})
	b.start()
	b.workers.Go(func() {
		defer close(b.stopped)
		if err := b.host.Run(b.ctx.Done()); err != nil {
			b.stop(err)
		}
	})
	b.alarms.Check()
	b.workers.Go(func() { b.alarms.Watch(b.ctx.Done()) })
	// Replicas may have much to catch up on, and on a full disk the log may need a checkpoint before it takes more.
	b.workers.Go(b.runHousekeeping)
	err = b.awaitReady()
	if err == nil && b.ctx.Err() == nil {
		err = b.WhenCatalogReady(b.seed)
		if err != nil {
			err = SeedError{err}
		}
	}
	err = cmp.Or(err, context.Cause(b.ctx))
	if err != nil {
		return err
	}
	b.alarms.Check()
	b.workers.Go(b.runMover)
	b.workers.Go(b.deleteIdle)
	b.workers.Go(b.reviewTransactions)
	b.workers.Go(b.storeQueuedEntries)
	b.workers.Go(func() { b.catalog.StoreScramKeys(b.ctx) })
	if b.events != nil {
		b.workers.Go(b.events.run)
	}
	return nil
}

// A SeedError is Open's if it failed to define the Seed or the Definitions of its options.
type SeedError struct{ error }

func (e SeedError) Unwrap() error { return e.error }

func (b *Broker) seed() error {
	if b.options.NoAudit {
		if err := b.catalog.RecordSilence(); err != nil {
			return err
		}
	}
	if b.options.Scram {
		if err := b.catalog.EnableScram(); err != nil {
			return err
		}
	}
	if err := b.events.addExchange(); err != nil { // first, since the definitions may bind to it
		return err
	}
	if b.options.Definitions == nil {
		return b.catalog.Seed(*b.options.Seed)
	}
	loaded := *b.options.Definitions
	loaded.AtStart = true
	if err := b.catalog.Define(loaded); err != nil {
		return fmt.Errorf("cannot load the definitions: %w", err)
	}
	return b.catalog.Seed(catalog.Definitions{})
}

// Unready says why the node is not ready, in words that follow "the node is", or else nothing. See [membership.Node.Unready].
func (b *Broker) Unready() (reason string) {
	if c := b.Cluster(); c != nil {
		reason = c.Unready()
	}
	if reason == "" && b.settingUp.Load() > 0 {
		return "putting its settings into effect"
	}
	return reason
}

// WhenCatalogReady does something that needs the catalog: at once if it can, and else in the background when the
// node has found its cluster, where a failure is only logged.
func (b *Broker) WhenCatalogReady(do func() error) error {
	if b.Leased() {
		if err := do(); !refusal.Is(err, refusal.Unavailable) {
			return err
		}
	}
	b.settingUp.Add(1)
	b.workers.Go(func() {
		defer b.settingUp.Add(-1)
		for clock.Pause(b.ctx, pollEvery) {
			if !b.Leased() {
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
