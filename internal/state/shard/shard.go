package shard

import (
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/state/drops"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// The reasons for which a shard refuses a request.
var (
	ErrNoQueue   = errors.New("no such queue")
	ErrInUse     = errors.New("in use")
	ErrNotEmpty  = errors.New("not empty")
	ErrExclusive = errors.New("in exclusive use")
	ErrStream    = errors.New("not supported by stream queues")
	ErrStopped   = errors.New("the node has stopped")
	// ErrElsewhere says that another replica leads, or may soon, or that the queue is in another shard.
	// What had been proposed may or may not take effect.
	ErrElsewhere = errors.New("the queue is not served by this node just now")
)

// Log is told when a durable shard has proposals.
type Log interface {
	Wake()
	WakeSoon()
}

// Options configure a Shard.
type Options struct {
	Number uint32 // in the catalog
	FS     vfs.FS
	Dir    string // for its packs
	Log    Log    // nil for the local shard

	// Directory, unless it is nil, makes the shard a replicated one. Outgoing is then signalled, without
	// waiting, when it owes something to another.
	Directory *Directory
	Outgoing  chan<- struct{}

	Budget               *Budget
	BlockSize, CacheSize int

	// MovesPending and Idle are signalled, without waiting, when TakeMoves and Idle have something to give.
	MovesPending, Idle chan<- struct{}

	// Dropped, if set, is told under the lock of n messages that a queue has discarded, and given one
	// of them unless they went in bulk.
	Dropped func(owner any, cause drops.Cause, n int, sample message.Stored, now int64)

	Logger  *slog.Logger
	Fail    func(error)     // is told of damage, and must stop the node
	Stopped <-chan struct{} // is closed once nothing more will be committed

	readOnly bool
}

// Shard holds queues.
type Shard struct {
	options Options
	loaders sync.WaitGroup
	diskMu  sync.Mutex // is held, before mu, while packs are written or removed

	mu             sync.Mutex
	store          *backlog.Store
	queues         map[uint64]*liveQueue
	streamsByGroup map[string]map[uint64]struct{} // the streams in which each has a bookmark
	lastLookup     *liveQueue                     // the one last looked up
	started        bool                           // recovery is over and, if it is replicated, it leads
	closed         bool
	applied        raftgroup.Position
	saved          raftgroup.Position // by the last checkpoint
	consumerSeq    uint64             // counts consumers
	chargedDirty   int                // the dirty bytes that the budget knows of

	retiredPosition uint64 // see retire
	prepared        preparations

	groupMembers groupMembers

	// In a cluster.
	leadership      chan struct{}
	sources         map[uint64]*source
	remoteConsumers map[uint64]*Consumer // by token
	outboxes        map[uint32]struct{}
	outboxProgress  event // see AwaitOutboxes
	outboxHolds     int   // see HoldOutboxes
	sealedQueues    int   // queues
	lastRepair      int64

	proposals
	loads
	timers        timers
	awaitingMover []*liveQueue
	stalls        stalls
	idle          []any

	// What a locked section has gathered, for unlock to finish.
	woken    []*liveQueue // to dispatch
	toFlush  []*Consumer  // to flush
	removals removals
	records  []byte // to propose
	time     time.Time
	millis   int64

	appends []*Appended // those of the entry being applied that are still to come

	// Scratch.
	targets     []target
	targetLanes []*lane
	delivery    Delivery
}

// New returns a shard. A durable one is then recovered by its replica; both need Start.
func New(options Options) (*Shard, error) {
	store, err := openStore(options)
	if err != nil {
		return nil, err
	}
	return &Shard{
		options: options, store: store, timers: newTimers(),
		queues: map[uint64]*liveQueue{}, streamsByGroup: map[string]map[uint64]struct{}{},
		sources: map[uint64]*source{}, remoteConsumers: map[uint64]*Consumer{}, outboxes: map[uint32]struct{}{},
	}, nil
}

func openStore(o Options) (*backlog.Store, error) {
	return backlog.Open(o.FS, o.Dir, backlog.Options{Durable: o.Log != nil, BlockSize: o.BlockSize, CacheSize: o.CacheSize, ReadOnly: o.readOnly})
}

// Close waits for reads under way and lets go of the shard's files.
func (s *Shard) Close() {
	s.lock()
	s.closed = true
	if s.timers.timer != nil {
		s.timers.timer.Stop()
	}
	s.unlock()
	s.loaders.Wait()
	s.diskMu.Lock()
	defer s.diskMu.Unlock()
	s.lock()
	defer s.unlock()
	if s.replicated() { // the node may go on without it
		for _, q := range s.queues {
			s.applyDrop(q)
		}
	}
	s.store.Close()
}

func (s *Shard) durable() bool { return s.options.Log != nil }

func (s *Shard) lock() { s.mu.Lock() }

// unlock finishes what the locked section began, so that each party is woken once for all of it.
func (s *Shard) unlock() {
	s.dispatchWoken()
	s.proposeGathered()
	if dirty := s.store.Dirty(); dirty != s.chargedDirty {
		s.options.Budget.addDirty(dirty - s.chargedDirty)
		s.chargedDirty = dirty
	}
	urgency := s.urgency
	s.urgency, s.millis = nothingNew, 0
	s.mu.Unlock()
	switch urgency {
	case awaited:
		s.options.Log.Wake()
	case background:
		s.options.Log.WakeSoon()
	}
}
