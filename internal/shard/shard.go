package shard

import (
	"errors"
	"log/slog"
	"sync"

	"github.com/usagi-mq/usagi/internal/queue"
	"github.com/usagi-mq/usagi/internal/replica"
	"github.com/usagi-mq/usagi/internal/vfs"
)

// The reasons for which a shard refuses a request.
var (
	ErrNoQueue   = errors.New("no such queue")
	ErrInUse     = errors.New("in use")
	ErrNotEmpty  = errors.New("not empty")
	ErrExclusive = errors.New("in exclusive use")
	ErrStopped   = errors.New("the node has stopped")
)

// Log is told when a durable shard has proposals.
type Log interface {
	Wake()
	WakeSoon()
}

// Options configure a Shard.
type Options struct {
	FS  vfs.FS
	Dir string // for its packs
	Log Log    // nil for the local shard

	Budget               *Budget
	BlockSize, CacheSize int

	Logger  *slog.Logger
	Fail    func(error)     // is told of damage, and must stop the node
	Stopped <-chan struct{} // is closed once nothing more will be committed
}

// Shard holds queues.
type Shard struct {
	options Options
	loaders sync.WaitGroup

	mu       sync.Mutex
	store    *queue.Store
	queues   map[uint64]*liveQueue
	recent   *liveQueue // the one last looked up
	started  bool       // recovery is over
	closed   bool
	applied  replica.Position
	saved    replica.Position // by the last checkpoint
	arrivals uint64           // counts consumers
	charged  int              // the dirty bytes that the budget knows of

	proposals
	loads

	woken    []*liveQueue // to dispatch at unlock
	served   []*Consumer  // to flush at unlock
	targets  []target     // scratch for apply
	ranges   []queue.Range
	delivery Delivery
}

// New returns a shard. A durable one is then recovered by its replica; both need Start.
func New(options Options) (*Shard, error) {
	store, err := queue.Open(options.FS, options.Dir, queue.Options{
		Durable: options.Log != nil, BlockSize: options.BlockSize, CacheSize: options.CacheSize,
	})
	if err != nil {
		return nil, err
	}
	return &Shard{options: options, store: store, queues: map[uint64]*liveQueue{}}, nil
}

// Start ends recovery. The queues that should exist are given with their settings. A crash may
// have come between the catalog's record of a queue and the shard's, and the catalog is right.
func (s *Shard) Start(wanted map[uint64]Settings) {
	s.lock()
	defer s.unlock()
	s.started = true
	for id, q := range s.queues {
		q.backlog.Rewind()
		q.lease = q.backlog.Taken()
		if _, ok := wanted[id]; !ok {
			s.dropQueue(q)
		}
	}
	for id, settings := range wanted {
		s.createQueue(id, settings)
	}
}

// Close waits for reads under way and lets go of the shard's files.
func (s *Shard) Close() {
	s.lock()
	s.closed = true
	s.unlock()
	s.loaders.Wait()
	s.store.Close()
}

func (s *Shard) durable() bool { return s.options.Log != nil }

func (s *Shard) lock() { s.mu.Lock() }

// unlock finishes what the locked section began, so that each party is woken once for all of it.
func (s *Shard) unlock() {
	s.dispatchWoken()
	if dirty := s.store.Dirty(); dirty != s.charged {
		s.options.Budget.addDirty(dirty - s.charged)
		s.charged = dirty
	}
	urgency := s.urgency
	s.urgency = nothingNew
	s.mu.Unlock()
	switch urgency {
	case awaited:
		s.options.Log.Wake()
	case background:
		s.options.Log.WakeSoon()
	}
}
