package membership

import (
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A queue that is being relocated is on disk twice until it has arrived. So a relocation begins only if the copy fits
// above every node's disk alarm. It is undone if an alarm is raised all the same, since the queue's consumers, which
// wait for the copy, may be what would end the alarm.

const (
	// smallCopy is the size up to which a queue may be copied under an alarm.
	smallCopy = 1 << 20
	// copyOverhead bounds what a copy takes in the log and the outbox, beyond its own size.
	copyOverhead = 128 << 20
	// roomRetry is the mean wait of a relocation that has had no room.
	roomRetry = 2 * time.Second
)

var errNoRoom = errors.New("some node's disk has no room for a second copy")

// diskForCopy is what the copy of so many bytes may come to take.
func diskForCopy(size int64) int64 { return size + min(2*size, copyOverhead) }

// runRelocator copies the relocating queues of the shards that this node leads to their new shards, and then changes their
// placements in the catalog.
func (n *Node) runRelocator() {
	n.diskWarnings.Interval = n.warnings.Interval
	for n.await(n.wakeRelocator) {
		var left sync.Map // the number of each finished relocation, by queue
		var copies sync.WaitGroup
		var ours []*catalog.Queue
		var noRoom atomic.Bool
		spare, _ := n.options.Headroom()
		for _, q := range n.Relocating() {
			p := q.Placement()
			if s := n.Shard(p.Shard); p.To != 0 && s != nil && s.Leading() {
				ours = append(ours, q)
				size := s.Uncopied(q.ID)
				fits := diskForCopy(size) <= spare
				if fits {
					spare -= diskForCopy(size)
				}
				copies.Go(func() {
					switch err := n.relocate(s, q, p, size, fits); {
					case err == nil:
						left.Store(q, p.Relocation)
					case errors.Is(err, errNoRoom):
						noRoom.Store(true)
					}
				})
			}
		}
		copies.Wait()
		if len(ours) == 0 {
			continue
		}
		_ = n.catalog.Place(ours, func(q *catalog.Queue, p catalog.Placement) catalog.Placement { // what fails is tried again
			if finished, _ := left.Load(q); finished == p.Relocation && p.To != 0 {
				return catalog.Placement{Shard: p.To, Relocation: p.Relocation}
			}
			return p
		})
		if noRoom.Load() {
			clock.Pause(n.life, rand.N(2*roomRetry)) // at random, so that shards whose copies do not fit together take turns
		}
		if clock.Pause(n.life, pollEvery) {
			notify.Signal(n.wakeRelocator)
		}
	}
}

// relocate takes a queue of a size in bytes to its new shard. fits says that the caller has found room for the copy.
func (n *Node) relocate(s *shard.Shard, q *catalog.Queue, p catalog.Placement, size int64, fits bool) error {
	mayCopy := func() error {
		spare, work := n.options.Headroom()
		if fits && spare > 0 || size <= smallCopy && diskForCopy(size) <= work {
			return nil
		}
		return errNoRoom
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
