package broker

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/pbnjay/memory"

	"github.com/usagi-mq/usagi/internal/broker/alarms"
	"github.com/usagi-mq/usagi/internal/broker/auth"
	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/config"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/drops"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// Options configure a Broker. But for the first three, a zero field takes its default.
type Options struct {
	FS      vfs.FS
	DataDir string
	Logger  *slog.Logger

	// Starting ends if the start is to be given up. Open then stops waiting for other nodes, and returns its error.
	Starting context.Context
	// Name is the node's: rabbit@ and the host's short name by default, since scripts build it so.
	Name string
	// Cluster is nil for a node that is in none.
	Cluster *membership.Settings
	// PeerCalls are what the node serves to the rest of its cluster on behalf of packages that import this one.
	PeerCalls []PeerCall
	// Seed is what a new node starts with: by default the vhost / and the user guest.
	Seed *catalog.Definitions
	// Definitions are put in the catalog at every start. A new node then has no Seed.
	Definitions *catalog.Definitions
	// LoopbackUsers may log in from this machine only. Nil means guest; an empty list, nobody.
	LoopbackUsers []string
	// LoginBackends are asked about a login that the built-in ones refuse.
	LoginBackends []auth.Backend
	// Scram says that the node offers SCRAM, for which passwords need keys of their own.
	Scram bool
	// These five are as in [catalog.Options].
	VhostDefaults   catalog.VhostDefaults
	Limits          catalog.ClusterLimits
	QueueType       string
	ConsumerTimeout time.Duration
	Hashing         string

	Interceptors config.Interceptors

	// MaxMessageSize bounds a body, and may not exceed LargestMessage.
	MaxMessageSize int
	// MaxConnections and MaxChannels bound those of the whole node. There is no default.
	MaxConnections, MaxChannels int

	// TotalMemory is what a relative limit is a share of: UsableMemory by default.
	TotalMemory int64
	// MemoryWatermark is the bytes of process memory above which publishers are blocked.
	MemoryWatermark int64
	// DiskFreeLimit is the bytes of free disk below which publishers are blocked.
	DiskFreeLimit int64

	// NoAudit keeps what is done through this node out of the audit trail.
	NoAudit bool
	// EventVhost, unless it is empty, is where the node publishes its events, to [catalog.EventExchange].
	EventVhost string

	// Discarded is where it counts drops. It may do so before Open returns, and even if that fails.
	Discarded *drops.Ledger

	Sizes Sizes
}

// Sizes decide how often the storage flushes, checkpoints and compacts. Tests shrink them to meet every transition quickly.
type Sizes struct {
	Segment    int64         // a file of the log
	Checkpoint int64         // the growth of the log between checkpoints, and so what a restart replays
	Flush      int64         // the memory for messages that are in no pack yet
	Cache      int           // the memory for blocks read back from packs
	Block      int           // the unit of reading a backlog
	Reserve    int64         // the disk kept for what frees disk
	Retain     int64         // the entries that each shard keeps for a replica that is away
	Tick       time.Duration // the pace of giving disk back
}

const (
	mib = 1 << 20

	// LargestMessage is the most bytes that a body can have.
	LargestMessage = 128 * mib

	defaultWatermark = 0.4
)

func (o Options) withDefaults() Options {
	o.Starting = cmp.Or(o.Starting, context.Background())
	o.Name = cmp.Or(o.Name, config.DefaultNodeName())
	if o.Seed == nil {
		o.Seed = new(catalog.InitialDefinitions(DefaultVhost, DefaultUser, DefaultPassword))
	}
	if o.LoopbackUsers == nil {
		o.LoopbackUsers = []string{DefaultUser}
	}
	o.MaxMessageSize = cmp.Or(o.MaxMessageSize, LargestMessage)
	o.TotalMemory = cmp.Or(o.TotalMemory, int64(UsableMemory()))
	o.MemoryWatermark = cmp.Or(o.MemoryWatermark, int64(defaultWatermark*float64(o.TotalMemory)))
	o.DiskFreeLimit = cmp.Or(o.DiskFreeLimit, alarms.DefaultDiskFreeLimit)
	o.Sizes = Sizes{
		Segment:    cmp.Or(o.Sizes.Segment, 16*mib),
		Checkpoint: cmp.Or(o.Sizes.Checkpoint, 64*mib),
		Flush:      cmp.Or(o.Sizes.Flush, 16*mib),
		Cache:      cmp.Or(o.Sizes.Cache, 32*mib),
		Block:      cmp.Or(o.Sizes.Block, 256<<10),
		Reserve:    cmp.Or(o.Sizes.Reserve, 64*mib),
		Retain:     cmp.Or(o.Sizes.Retain, 256*mib),
		Tick:       cmp.Or(o.Sizes.Tick, time.Second),
	}
	return o
}

// UsableMemory is the machine's memory, or the container's limit if that is lower.
func UsableMemory() uint64 {
	total := memory.TotalMemory()
	if limit, err := memlimit.FromCgroup(); err == nil && limit < total {
		return limit
	}
	return total
}
