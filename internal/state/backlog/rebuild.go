package backlog

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/storage/pack"
)

// Rebuild has what an empty read-only store needs to rebuild itself from its packs, when its manifest is lost.
type Rebuild struct {
	// ExtentLimits returns a lane's limits, which are zero unless it is a stream.
	ExtentLimits func(Key) ExtentLimits
	// Measure returns how many offsets a stream's message takes, and its timestamp.
	Measure func(message.Stored) (span uint64, stamp int64)
	// Damaged is called for each pack that cannot be read to its end. If it returns an error, the rebuilding stops.
	Damaged func(error) error
}

// Rebuild loads every message that is in a pack, since only the manifest knew which of them had been removed.
func (s *Store) Rebuild(r Rebuild) error {
	ids, err := s.dir.List()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	unused := map[*extent]uint64{}
	for _, id := range ids {
		s.files[id] = &packFile{id: id}
		blocks, fault := s.dir.Scan(id, maxPositions)
		for _, found := range slices.Backward(blocks) {
			fault = errors.Join(fault, s.adoptBlock(found, r, unused))
		}
		if fault != nil {
			if err := r.Damaged(fault); err != nil {
				return err
			}
		}
	}
	for _, q := range s.queues {
		if q.IsStream() {
			q.keepLastRun(unused)
		}
	}
	return nil
}

// adoptBlock makes an extent of a block. That replaces any extent with the same positions, which is older, and was
// compacted into this one or removed. In a stream, skew holds just this extent's part until keepLastRun sums it.
func (s *Store) adoptBlock(found pack.Found, r Rebuild, unused map[*extent]uint64) error {
	block, err := s.dir.Read(found.Location, found.Span)
	if err != nil {
		return err
	}
	defer block.Recycle()
	q := s.Create(Key{found.Queue, found.Lane})
	q.ExtentLimits = r.ExtentLimits(q.Key)
	e := &extent{first: found.First, count: int32(found.Count)}
	e.skew, unused[e] = -found.Unused, found.Unused // the unused positions have no offsets
	for index := range found.Count {
		m, _ := block.At(index)
		if len(m) < message.MinOverhead {
			e.dead.add(index, index+1)
			continue
		}
		e.live, e.stored, e.weight = e.live+1, e.stored+1, e.weight+int32(len(m))
		if !q.IsStream() {
			q.Expiring = q.Expiring || message.Stored(m).HasTTL()
		} else {
			span, stamp := r.Measure(m)
			e.skew, e.stamp, e.newest = e.skew+span-1, max(e.stamp, stamp), max(e.newest, message.Stored(m).Time())
		}
	}
	if e.live == 0 {
		return nil
	}
	lo := q.search(e.first)
	hi := lo
	for ; hi < len(q.extents) && q.extents[hi].first < e.end()+found.Unused; hi++ {
		s.discard(q.extents[hi])
	}
	s.place(e, found.Location)
	q.extents, q.next = slices.Replace(q.extents, lo, hi, e), max(q.next, e.end())
	return nil
}

// keepLastRun keeps only a stream's last unbroken run of positions, since retention had dropped all before a break.
func (q *Queue) keepLastRun(unused map[*extent]uint64) {
	if q.Empty() {
		return
	}
	first := len(q.extents) - 1
	for first > 0 && q.extents[first].live == q.extents[first].count && q.extents[first-1].end()+unused[q.extents[first-1]] == q.extents[first].first {
		first--
	}
	q.Remove(Range{0, q.extents[first].first})
	var soFar streamIndex
	for _, e := range q.extents {
		e.skew, q.skew = q.skew, q.skew+e.skew
		e.newest, e.stampSoFar = max(e.newest, soFar.newest), max(e.stamp, soFar.stampSoFar)
		soFar, q.next, q.Bytes = e.streamIndex, e.end()+unused[e], q.Bytes+int64(e.weight)
	}
}
