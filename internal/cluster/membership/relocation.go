package membership

import (
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A queue that is being relocated is on disk twice until it has arrived. So a relocation begins only if the copy fits above
// every node's disk alarm, and is undone if one is raised all the same. Under a memory alarm it only stands still, as
// publishers do. The queue is served where it is meanwhile.

const (
	// smallCopy is the size up to which a queue may be copied under an alarm.
	smallCopy = 1 << 20
	// copyOverhead bounds what a copy takes in the log and the outbox, beyond its own size.
	copyOverhead = 128 << 20
	// roomRetry is the mean wait of a relocation that has had no room.
	roomRetry = 2 * time.Second
)

var (
	errNoRoom = errors.New("some node's disk has no room for a second copy")
	errAlarm  = errors.New("some node has an alarm")
)

// diskForCopy is what the copy of so many bytes may come to take.
func diskForCopy(size int64) int64 { return size + min(2*size, copyOverhead) }

// An attempt is one call of relocate, which runs in a goroutine of its own.
type attempt struct {
	placement catalog.Placement
	reserved  atomic.Int64 // the disk that its copy may take, while it runs
	ended     atomic.Bool
	arrived   bool // set before ended
}

// runRelocator copies the relocating queues of the shards that this node leads to their new shards, and changes each one's
// placement in the catalog as soon as it has arrived.
func (n *Node) runRelocator() {
	n.diskWarnings.Interval = n.warnings.Interval
	for attempts := map[uint64]*attempt{}; n.await(n.wakeRelocator); {
		n.finishAttempts(attempts)
		n.beginAttempts(attempts)
	}
}

func (n *Node) beginAttempts(attempts map[uint64]*attempt) {
	spare, _ := n.options.Headroom()
	for _, a := range attempts {
		spare -= a.reserved.Load()
	}
	for _, q := range n.Relocating() {
		a := &attempt{placement: q.Placement()}
		s := n.Shard(a.placement.Shard)
		if attempts[q.ID] != nil || a.placement.To == 0 || s == nil || !s.Leading() {
			continue
		}
		attempts[q.ID] = a
		size := s.Uncopied(q.ID)
		fits := diskForCopy(size) <= spare
		if fits {
			spare -= diskForCopy(size)
			a.reserved.Store(diskForCopy(size))
		}
		n.workers.Go(func() {
			err := n.relocate(s, q, a.placement, size, fits)
			a.reserved.Store(0)
			if errors.Is(err, errNoRoom) {
				clock.Pause(n.life, rand.N(2*roomRetry)) // at random, so that shards whose copies do not fit together take turns
			} else if err != nil {
				clock.Pause(n.life, retryEvery)
			}
			a.arrived = err == nil
			a.ended.Store(true)
			notify.Signal(n.wakeRelocator)
		})
	}
}

// finishAttempts forgets those that have ended, and tells the catalog of the queues that have arrived. What fails is tried again.
func (n *Node) finishAttempts(attempts map[uint64]*attempt) {
	arrived := map[uint64]catalog.Placement{}
	for id, a := range attempts {
		if a.ended.Load() {
			delete(attempts, id)
			if a.arrived {
				arrived[id] = a.placement
			}
		}
	}
	if len(arrived) == 0 {
		return
	}
	err := n.catalog.Place(n.Relocating(), func(q *catalog.Queue, p catalog.Placement) catalog.Placement {
		if p.To != 0 && arrived[q.ID].Relocation == p.Relocation {
			return catalog.Placement{Shard: p.To, Relocation: p.Relocation}
		}
		return p
	})
	if err != nil {
		clock.Pause(n.life, pollEvery)
	}
}

// relocate takes a queue of a size in bytes to its new shard. fits says that the caller has found room for the copy.
func (n *Node) relocate(s *shard.Shard, q *catalog.Queue, p catalog.Placement, size int64, fits bool) error {
	mayCopy := func(bytes int) error {
		admitted := n.options.AdmitCopy(bytes)
		spare, work := n.options.Headroom()
		switch {
		case size <= smallCopy && diskForCopy(size) <= work:
			return nil
		case !fits || spare <= 0:
			return errNoRoom
		case !admitted:
			return errAlarm
		}
		return nil
	}
	err := s.Relocate(n.life, q.ID, p.To, p.Relocation, mayCopy)
	if !errors.Is(err, errNoRoom) {
		return err
	}
	n.diskWarnings.Do(func() {
		n.options.Logger.Warn("a queue waits for disk space to be relocated", "vhost", q.Vhost, "queue", q.Name, "bytes", size, "cause", err)
	})
	_ = s.CancelRelocation(q.ID) // or else the next try does it
	return err
}

// Owner returns the [shard.Definition.Owner] of a durable queue, or nil if it has been deleted.
func (n *Node) Owner(id uint64) any { return n.directory.Owner(id) }
