package shard

import (
	"math"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
)

// offlineBlock is the size of the blocks that are made away from a running node.
const offlineBlock = 256 << 10

// An Offline shard reads another's files and changes none. It is a follower that never leads, used by one goroutine.
type Offline struct {
	shard *Shard
	// These are nil unless log entries have been lost; see loggap.go.
	trustedBelow, trustedOffsets map[*lane]uint64
	queues                       map[uint64]Definition
}

// noLog is the Log of a shard that proposes nothing.
type noLog struct{}

func (noLog) Wake()     {}
func (noLog) WakeSoon() {}

// OpenOffline opens a shard from its state, as found in a manifest or a snapshot, and the directory of its packs.
func OpenOffline(files vfs.FS, dir string, state []byte) (*Offline, error) {
	s, err := New(Options{
		FS: files, Dir: dir, Log: noLog{}, Directory: new(Directory), Budget: NewBudget(math.MaxInt64 / 2), BlockSize: offlineBlock,
		Fail: func(error) {}, readOnly: true, // whoever meets damage is given the error
	})
	if err != nil {
		return nil, err
	}
	return &Offline{shard: s}, s.Restore(raftgroup.EntryID{}, state)
}

// Close closes its files.
func (o *Offline) Close() { o.shard.store.Close() }

// Messages counts the messages of each queue, except queues that have left or are still arriving.
func (o *Offline) Messages() map[uint64]int { return o.shard.countStored() }

func (s *Shard) countStored() map[uint64]int {
	counts := map[uint64]int{}
	for id, q := range s.queues {
		if id < firstOutbox && !q.relocation.arriving && q.relocation.stage != relocated {
			for _, l := range q.allLanes() {
				counts[id] += l.Stored()
			}
		}
	}
	return counts
}

// Drop removes a queue from memory, so that Export leaves it out.
func (o *Offline) Drop(id uint64) {
	if q := o.shard.queues[id]; q != nil {
		o.shard.applyDrop(q)
	}
}

// IsStream says whether the log has made a queue a stream.
func (o *Offline) IsStream(id uint64) bool { return o.shard.queues[id].streamLane().IsStream() }

// IsOutbox says whether an id belongs to an outbox rather than a queue.
func IsOutbox(id uint64) bool { return id >= firstOutbox }

// DiskUsage estimates what Export will write; see [backlog.Store.DiskUsage].
func (o *Offline) DiskUsage() (packs int, bytes int64) { return o.shard.store.DiskUsage() }

// Export copies the messages into new packs, and returns the state that goes with them. It fills in x.Gap itself.
// Afterwards the shard can only be counted and closed.
func (o *Offline) Export(x backlog.Export) (state []byte, _ error) {
	x.Gap = kafkabatch.Gap
	if err := o.shard.store.Export(x); err != nil {
		return nil, err
	}
	if o.trustedBelow != nil {
		for backlog := range o.shard.store.Queues() {
			backlog.Mark = backlog.Next() // any may have been delivered
		}
	}
	// A group member that carried on with a restored node would read from its own offset, perhaps past the copy's end.
	o.shard.groupMembers = groupMembers{}
	o.shard.abandonTransactions()
	image := o.shard.capture()
	return image.Bytes(), nil
}
