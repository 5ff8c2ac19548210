package shard

import (
	"errors"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/usagi-mq/usagi/internal/base/notify"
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
	// ErrElsewhere means that another replica leads or soon may, or that the queue is in another shard. What had been
	// proposed may or may not take effect.
	ErrElsewhere = errors.New("the queue is not served by this node just now")
)

// A Log is the commit loop, which a durable shard wakes when it has proposals: at once if somebody awaits them.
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

	// Directory, if set, makes the shard a replicated one. Outgoing is then signalled when an outbox gains a batch.
	Directory *Directory
	Outgoing  chan<- struct{}

	Budget               *Budget
	BlockSize, CacheSize int

	// MovesPending and Idle are signalled when TakeMoves and Idle have something to return.
	MovesPending, Idle chan<- struct{}

	// Dropped, if set, is told under the lock of n discarded messages. sample is one of them, or nil for a bulk drop.
	Dropped func(owner any, cause drops.Cause, n int, sample message.Stored, now int64)

	Logger  *slog.Logger
	Fail    func(error)     // reports damaged data, and must stop the node
	Stopped <-chan struct{} // is closed once nothing more will be committed

	readOnly bool
}

// Shard holds queues.
type Shard struct {
	options      Options
	blockReaders sync.WaitGroup
	diskMu       sync.Mutex // held while packs are written or removed; taken before mu

	mu             sync.Mutex
	store          *backlog.Store
	queues         map[uint64]*liveQueue
	streamsByGroup map[string]map[uint64]struct{} // the streams in which each consumer group has committed an offset
	lastLookup     *liveQueue                     // caches lookup
	started        bool                           // recovery is over and, if it is replicated, it leads
	closed         bool
	partial        bool // Replace has failed, and is to be called again
	applied        raftgroup.EntryID
	saved          raftgroup.EntryID // where the last checkpoint was taken
	consumerSeq    uint64            // the last Consumer.seq given out
	prefetches     int               // under way
	chargedDirty   int               // the unflushed bytes that the budget has been told of

	retiredPosition uint64 // see retire
	prepared        preparations

	groupMembers groupMembers

	// Kafka's transactions, and compaction.
	transactions    map[TransactionName]Transaction
	enlistedStreams map[uint64]struct{} // those in which one is open
	afterLogGap     bool                // see loggap.go
	cleaner         cleaner

	// In a cluster.
	leadership      chan struct{}        // closed when this replica stops leading
	sources         map[uint64]*source   // the senders of forwarded batches
	remoteConsumers map[uint64]*Consumer // by token
	outboxes        map[uint32]struct{}  // by the shard that they are for
	applies         notify.Event         // an entry has been applied
	outboxProgress  notify.Event         // batches have left an outbox
	outboxHolds     int                  // callers of HoldOutboxes
	lastRepair      int64                // when repairQueues last ran

	// Relocations.
	departures       map[uint64]*departure // the calls of Relocate, by queue
	copies           *semaphore.Weighted   // the bytes that they are copying
	handovers        int                   // how many of them have sealed their queues, which have yet to arrive
	handoverProgress notify.Event          // one has ended its seal, or its queue has arrived

	proposals
	loads
	timers        timers
	awaitingMover []*liveQueue
	stalls        stalls
	idle          []any // owners of the queues that x-expires is to delete

	// Work that builds up while the lock is held, for unlock to finish.
	woken    []*liveQueue // to dispatch
	toFlush  []*Consumer
	removals removals
	records  []byte // to propose
	time     time.Time
	millis   int64 // zero until the clock has been read; see clock

	appends []*Appended // where to report the remaining appends of the entry being applied

	// Scratch.
	targets     []target
	targetLanes []*lane
	delivery    Delivery
}

// New returns an empty shard. Recover a durable one through Restore and Apply; then call Start, or in a cluster Lead.
func New(options Options) (*Shard, error) {
	store, err := openStore(options)
	if err != nil {
		return nil, err
	}
	return &Shard{
		options: options, store: store, timers: newTimers(), stalls: stalls{queues: map[*liveQueue]struct{}{}},
		queues: map[uint64]*liveQueue{}, streamsByGroup: map[string]map[uint64]struct{}{},
		transactions: map[TransactionName]Transaction{}, enlistedStreams: map[uint64]struct{}{}, cleaner: newCleaner(),
		sources: map[uint64]*source{}, remoteConsumers: map[uint64]*Consumer{}, outboxes: map[uint32]struct{}{},
		departures: map[uint64]*departure{}, copies: semaphore.NewWeighted(chunksAtOnce * options.Budget.copyChunk()),
	}, nil
}

func openStore(o Options) (*backlog.Store, error) {
	return backlog.Open(o.FS, o.Dir, backlog.Options{Durable: o.Log != nil, BlockSize: o.BlockSize, CacheSize: o.CacheSize, ReadOnly: o.readOnly})
}

// Close waits for disk reads under way, and closes the shard's files.
func (s *Shard) Close() {
	s.lock()
	s.closed = true
	if s.timers.timer != nil {
		s.timers.timer.Stop()
	}
	s.unlock()
	s.blockReaders.Wait()
	s.diskMu.Lock()
	defer s.diskMu.Unlock()
	s.lock()
	defer s.unlock()
	if s.replicated() { // a replica can be removed from a running node, so free its memory
		for _, q := range s.queues {
			s.applyDrop(q)
		}
	}
	s.endPass()
	s.store.Close()
}

// Number returns the shard's number in the catalog.
func (s *Shard) Number() uint32 { return s.options.Number }

func (s *Shard) durable() bool { return s.options.Log != nil }

func (s *Shard) lock() { s.mu.Lock() }

// unlock dispatches and proposes what has built up under the lock, and then releases it. So each consumer, and the
// commit loop, is woken once however much was done.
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
