package broker

import (
	"context"
	"time"

	"github.com/usagi-mq/usagi/internal/cluster/membership"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A topology is all that differs between a single node ([singleNode]) and a member of a cluster ([clusterMember]).
// [Broker] embeds one, so the exported methods are the broker's own. None is called for each message.
type topology interface {
	// Cluster returns nil on a single node.
	Cluster() *membership.Node
	members() []membership.Member
	// someNodeIsSilent reports whether a node that has lost touch may still come back with its consumers.
	someNodeIsSilent() bool

	// Leased reports whether the node has every change of definitions that has been finished on any other.
	Leased() bool
	// CheckLease returns nil if the node is Leased, and otherwise a channel that is closed once it is.
	// It is for a protocol that blocks its publishers instead of refusing them.
	CheckLease() (renewed <-chan struct{})
	// AwaitCatalog returns once the node is Leased, or refuses if it has been cut off for too long.
	// A protocol calls it before a request that depends on definitions.
	AwaitCatalog() error
	// AwaitCatalogBriefly is AwaitCatalog for a protocol whose clients know the other nodes, and should
	// turn to one of those rather than wait for longer than a failover takes.
	AwaitCatalogBriefly() error
	// AwaitPropagation returns once every node has the definitions that this one has. A protocol calls it
	// before it responds to a declare, which may have found the unfinished work of another.
	AwaitPropagation() error
	// CatchUp waits briefly until this node's catalog has reached a revision that another node has seen.
	CatchUp(ctx context.Context, revision uint64) error

	// allShards returns the local shard, and then this node's replicas of the data shards.
	allShards() []*shard.Shard
	// lastDataShard returns the highest number of a data shard. The lowest is dataShard.
	lastDataShard() uint32
	// Replica returns this node's replica of a shard, or [shard.ErrElsewhere].
	Replica(number uint32) (*shard.Shard, error)
	// Serving returns a queue's shard if this node leads it, and otherwise nil.
	Serving(q *catalog.Queue) *shard.Shard
	// ConfirmLeadership fails unless a shard has all that was committed before the call. A leader that has been
	// deposed, and does not know it yet, has only true records, but may be wrong about where they end.
	ConfirmLeadership(ctx context.Context, s *shard.Shard) error
	handleOf(q *catalog.Queue) queueHandle
	newSubmitter(*Client) submitter

	// InspectSince is [Broker.Inspect] with nothing from before a moment. Queues that are inspected with
	// the same moment share one call to each leader, so it suits a list.
	InspectSince(q *catalog.Queue, moment time.Time) (state shard.QueueState, found bool)
	// InspectNow is [Broker.Inspect] with a call about that queue alone.
	InspectNow(q *catalog.Queue) (state shard.QueueState, found bool)

	// These are the steps of a node's life, in order.
	start()            // before the commit loop runs
	awaitReady() error // once the commit loop and housekeeping run
	drain()            // see [Broker.Drain]
	prepareStop()      // at a planned stop, while the commit loop still runs
	// close comes after the broker's goroutines have ended. It reports whether the node has marked its
	// data as damaged, so that the next start will copy that of the other nodes.
	close(cause error) (damaged bool)
}
