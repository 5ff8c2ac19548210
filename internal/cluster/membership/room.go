package membership

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/usagi-mq/usagi/internal/base/clock"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// A queue that moves is on disk twice until it has arrived. So a move begins only if the copy fits above every node's
// disk alarm, and is undone if that is raised all the same, since its consumers may be what would end it.

const (
	// smallCopy is so little that it may go on under an alarm.
	smallCopy = 1 << 20
	// copyOverhead bounds what a copy takes in the log and the outbox, beyond its own size.
	copyOverhead = 128 << 20
	// roomRetry is the mean wait of a move that has had no room.
	roomRetry = 2 * time.Second
)

var errNoRoom = errors.New("some node's disk has no room for a second copy")

// diskForCopy is what the copy of so many bytes may come to take.
func diskForCopy(size int64) int64 { return size + min(2*size, copyOverhead) }

// leave takes a queue of so many bytes to its new shard, if the caller has found that it fits.
func (n *Node) leave(s *shard.Shard, q *catalog.Queue, p catalog.Placement, size int64, fits bool) error {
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
	n.roomComplaints.Do(func() {
		n.options.Logger.Warn("a queue waits to be moved", "vhost", q.Vhost, "queue", q.Name, "bytes", size, "cause", err)
	})
	_ = s.CancelRelocation(q.ID) // or else the next try does it
	return err
}

// awaitRoom waits at random, so that moves from several shards that do not fit together take turns.
func awaitRoom(ctx context.Context) { clock.Pause(ctx, rand.N(2*roomRetry)) }
