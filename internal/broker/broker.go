package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/broker/alarms"
	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/broker/connections"
	"github.com/usagi-mq/usagi/internal/format/apitypes"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A single node has one data shard.
const (
	dataShard  = catalog.DataShard
	shardCount = 2 // with catalog.LocalShard
)

// What a new node starts with.
const (
	DefaultVhost    = "/"
	DefaultUser     = auth.Guest
	DefaultPassword = catalog.PublicPassword
)

// Broker is a running node, without its listeners.
type Broker struct {
	topology
	cluster *clusterMember // the topology in a cluster, for code that runs only there, and otherwise nil
	options Options
	logger  *slog.Logger

	// Storage.
	dir                      *dataDir
	host                     *raftgroup.Host
	catalog                  *catalog.Catalog
	local                    *shard.Shard // for the queues that are not durable
	budget                   *shard.Budget
	alarms                   *alarms.Monitor
	movesPending, queuesIdle chan struct{}  // see shard.Options
	warnings                 rate.Sometimes // of writes that have to wait

	// Clients.
	auth        *auth.Authenticator
	connections *connections.Registry
	replies     replies
	maintenance atomic.Bool
	held        atomic.Int64 // see Client.Hold
	bufferQuota *bufferquota.Quota
	coordinator coordinatorSlot // of Kafka's transactions

	// For operators.
	auditQueue     auditQueue
	events         *events // nil unless they are published
	discarded      *drops.Ledger
	topicMisses    *topicMisses
	restarted      time.Time // see RestartedAt
	failedMoves    [drops.Causes]atomic.Int64
	deaths         [message.Retried]atomic.Int64
	shovelReporter atomic.Pointer[func() []apitypes.ShovelStatus]

	groupCoordinator atomic.Pointer[GroupCoordinator]

	settingUp atomic.Int64 // what WhenCatalogReady has yet to do

	// Stopping.
	draining    atomic.Bool
	ctx         context.Context // ends with errClosed, or with the fault that stops the node
	stop        context.CancelCauseFunc
	workers     sync.WaitGroup
	stopped     chan struct{}   // closed once nothing more will be committed
	damaged     bool            // see topology.close
	dirHeld     context.Context // ends when Close has given up the data directory
	dirReleased context.CancelFunc
}

var errClosed = errors.New("the broker was closed")

func (b *Broker) accessChanged() {
	b.connections.Review()
	b.discarded.Keep(func(vhost string) bool {
		_, exists := b.catalog.Vhost(vhost)
		return exists
	})
}

// Options are those that the broker was opened with, and the defaults for the rest.
func (b *Broker) Options() *Options { return &b.options }

// ClusterNameParameter is the global parameter that holds the ClusterName.
const ClusterNameParameter = "cluster_name"

// ClusterName is what an operator has called the broker, or else the name of its oldest node.
func (b *Broker) ClusterName() (name string) {
	if value, _ := b.catalog.Parameter(ClusterNameParameter); json.Unmarshal(value, &name) != nil {
		if members := b.members(); len(members) > 0 {
			return members[0].Name
		}
		return b.options.Name
	}
	return name
}

// Catalog returns the definitions, for administration.
func (b *Broker) Catalog() *catalog.Catalog { return b.catalog }

// Context ends when Done is closed.
func (b *Broker) Context() context.Context { return b.ctx }

// Alarms watches memory and disk.
func (b *Broker) Alarms() *alarms.Monitor { return b.alarms }

// Auth logs clients in.
func (b *Broker) Auth() *auth.Authenticator { return b.auth }

// Done is closed when the broker is being closed, or has met a fault that it cannot safely outlive,
// such as a failed sync. Close then returns the fault.
func (b *Broker) Done() <-chan struct{} { return b.ctx.Done() }

// Drain says that consumers are about to be cut off because the node is stopping. They have not
// left of their own accord, so their durable auto-delete queues are kept. And a log that has no space is no
// longer waited for. In a cluster the node hands over the shards that it leads.
func (b *Broker) Drain() {
	if !b.draining.Swap(true) {
		b.drain()
	}
}

// Close stops a broker whose clients are gone. After a clean stop there is no log to replay.
func (b *Broker) Close() error {
	defer b.dirReleased()
	if b.ctx.Err() == nil {
		b.storeLastEntries()
		b.prepareStop()
	}
	b.stop(errClosed)
	b.workers.Wait()
	err := context.Cause(b.ctx)
	b.damaged = b.close(err)
	if errors.Is(err, errClosed) {
		err = b.finalCheckpoint()
	}
	for _, s := range b.allShards() {
		if s != nil {
			s.Close()
		}
	}
	var closing error
	if b.host != nil {
		closing = b.host.Close()
	}
	return cmp.Or(err, errors.Join(closing, b.dir.wipeSpill(), b.dir.lock.Close()))
}

// AfterClose arranges for f to be called once another node could start in the data directory.
func (b *Broker) AfterClose(f func()) { context.AfterFunc(b.dirHeld, f) }

// Stopped is closed once nothing more will be committed.
func (b *Broker) Stopped() <-chan struct{} { return b.stopped }

// Crowded is closed once the node holds delayed messages for very many queues.
func (b *Broker) Crowded() <-chan struct{} { return b.budget.Crowded() }
