package shard

import (
	"github.com/google/btree"

	"github.com/usagi-mq/usagi/internal/base/counters"
)

// A liveQueue is one queue in memory. Its parts are embedded by value, so that dispatch follows no pointer to reach
// them. Losing leadership replaces it with a copy that has a zero leaderState; see dropLeaderState.
type liveQueue struct {
	id uint64
	*Definition
	closed   bool // deleted or replaced; records for it may still be on their way through the log
	replaced bool // replaced by dropLeaderState

	replicatedState
	leaderState
	streamState
}

// replicatedState is what Apply changes and a checkpoint saves, so every replica has it.
type replicatedState struct {
	lanes      []*lane      // of ready messages, in the order of delivery; the last is lane 0
	schedule   *schedule    // the other lanes; nil until a message is held, parked or refused
	dedup      *dedupWindow // nil unless it remembers an id
	relocation relocationState
}

// streamState is the replicated state that only a stream has.
type streamState struct {
	producers map[int64]*producer
	offsets   map[string]CommittedOffset // by consumer group
	transactionState
	cleaning *cleaningState // nil until it is first compacted
}

// leaderState is what only the node that serves a queue knows. It is never saved: rewind derives the counts and the
// queued moves from the replicated state, and the rest starts empty. Apply may read it to wake consumers and to keep
// statistics, but what Apply stores must not depend on it.
type leaderState struct {
	serving    bool // clients may use it; false while it is dormant (leadership.go)
	maintained bool // it needs runMaintenance after every event
	exclusive  bool // its one consumer is exclusive
	yielding   bool // the active consumer is to be replaced once it has settled everything

	// Whether it is in one of the shard's lists.
	woken       bool // to be dispatched when the lock is released (Shard.woken)
	loading     bool // waits for a block from disk (Shard.wanted or Shard.deferred)
	awaitsMover bool // has pending moves (Shard.awaitingMover)
	idle        bool // has outlasted its x-expires (Shard.idle)

	ready      tally // in the ready lanes
	parked     tally // in ParkedLane
	admitted   tally // admitted under a length limit, and not yet applied
	unacked    tally // delivered, and not yet settled
	traffic    counters.Counts
	recent     RecentEvents
	capacity   Capacity
	highStreak int // how many messages in a row have left from above the lowest priority

	consumers *btree.BTreeG[*Consumer] // the first is the one to make active; nil if there is none
	rotation  rotation                 // the consumers that can take a message now
	active    *Consumer                // under x-single-active-consumer
	unread    *lane                    // the lane whose head the block reader is to read from disk
	used      int64                    // when a client last used it, on the monotonic clock; for x-expires
	timer     int64                    // when it next needs maintenance, or zero

	// A stream's readers that wait for its next message.
	caughtUp rotation
	pullers  map[*Watch]struct{}

	cleaningPlan *cleaningPlan // of a compacted stream
	copyBegun    bool          // this leader has begun its relocation

	queuedMoves   []moveRun // waiting for TakeMoves
	mover         *Consumer // owns the receipts that TakeMoves hands out
	moves         moveProgress
	takenByBroker int // messages that the mover, an operator's transfer or a prepared transaction has taken
	prepared      int // the last of those, which go along if the queue relocates

	// Operators' scans and dry runs.
	selections []*selection
	scans      map[uint64]*Scan // by id
	dryRuns    []*DryRun        // oldest first

	// A deletion under way.
	closedAt     int64 // when it began, on the monotonic clock
	closeOutcome Closed
	abandoned    int // dead letters that were still waiting for the mover then
}
