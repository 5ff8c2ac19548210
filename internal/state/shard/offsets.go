package shard

import (
	"errors"
	"maps"
	"math"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// MaxCommittedOffsets is how many groups may have a committed offset in one stream.
const MaxCommittedOffsets = 10_000

// ErrTooManyOffsets refuses one more than MaxCommittedOffsets.
var ErrTooManyOffsets = errors.New("the partition has the offsets of too many groups")

// A CommittedOffset is how far a consumer group has read in a stream. It lasts until it, or the stream, is removed.
type CommittedOffset struct {
	Stream uint64
	Group  string
	// Offset is the next that the group is to read. What a negative one means is the clients' business.
	Offset   int64
	Metadata string
	Time     int64
	Removed  bool
	Pending  bool // it is in a transaction that has not ended
	// LeaderEpoch is that of the last record read, if HasLeaderEpoch is set.
	LeaderEpoch    int32
	HasLeaderEpoch bool
}

// Removal returns the value that makes CommitOffsets remove this committed offset.
func (b CommittedOffset) Removal() CommittedOffset {
	return CommittedOffset{Stream: b.Stream, Group: b.Group, Removed: true}
}

// CommitOffsets returns once the offsets are on disk, as one log entry. refusals has an error, or nil, for each.
func (s *Shard) CommitOffsets(offsets []CommittedOffset) (refusals []error, err error) {
	refusals = make([]error, len(offsets))
	s.lock()
	for i, b := range offsets {
		if q, err := s.find(b.Stream); err != nil {
			refusals[i] = err
		} else if !b.Removed && !q.hasRoomFor(b.Group) {
			refusals[i] = ErrTooManyOffsets
		} else {
			b.Time = s.now()
			s.records = appendOffset(s.records, b)
		}
	}
	return refusals, s.unlockAndSync()
}

func (q *streamState) hasRoomFor(group string) bool {
	_, known := q.offsets[group]
	return known || len(q.offsets) < MaxCommittedOffsets
}

func appendOffset(batch []byte, b CommittedOffset) []byte {
	start := len(batch)
	kind, offset := kindOffset, uint64(b.Offset)+1
	switch {
	case b.Removed:
		offset = 0
	case b.Offset < 0:
		kind, offset = kindNegativeOffset, uint64(-b.Offset)
	}
	batch = record.AppendNumbers(batch, kind, b.Stream, offset, uint64(b.Time))
	batch = record.AppendBytes(record.AppendBytes(batch, b.Group), b.Metadata)
	if b.HasLeaderEpoch {
		batch = record.AppendUint(batch, uint64(uint32(b.LeaderEpoch)))
	}
	return record.End(batch, start)
}

func readOffset(kind record.Kind, fields *record.Reader) CommittedOffset {
	offset := fields.Uint()
	b := CommittedOffset{Offset: int64(offset - 1), Time: int64(fields.Uint()), Group: fields.Text(), Metadata: fields.Text()}
	if fields.Len() > 0 {
		b.LeaderEpoch, b.HasLeaderEpoch = int32(fields.UpTo(math.MaxUint32)), true
	}
	if kind == kindNegativeOffset {
		b.Offset = -int64(offset)
	}
	b.Removed = kind == kindOffset && b.Offset < 0
	return b
}

func (s *Shard) applyOffset(kind record.Kind, q *liveQueue, fields *record.Reader) error {
	b := readOffset(kind, fields)
	if q == nil {
		return fields.Done()
	}
	for _, open := range q.enlisted { // the later commit wins
		delete(open.offsets, b.Group)
	}
	if b.Removed {
		s.removeOffset(q, b.Group)
	} else {
		s.setOffset(q, b)
	}
	return fields.Done()
}

func (s *Shard) setOffset(q *liveQueue, b CommittedOffset) {
	if q.offsets == nil {
		q.offsets = map[string]CommittedOffset{}
	}
	if s.streamsByGroup[b.Group] == nil {
		s.streamsByGroup[b.Group] = map[uint64]struct{}{}
	}
	b.Stream, b.Pending = q.id, false
	q.offsets[b.Group], s.streamsByGroup[b.Group][q.id] = b, struct{}{}
}

func (s *Shard) removeOffset(q *liveQueue, group string) {
	delete(q.offsets, group)
	delete(s.streamsByGroup[group], q.id)
	if len(s.streamsByGroup[group]) == 0 {
		delete(s.streamsByGroup, group)
	}
}

// An OffsetListing is the result of ListOffsets, in no order.
type OffsetListing struct {
	Offsets []CommittedOffset
	// Pending are those that open transactions are to commit.
	Pending []CommittedOffset
	// Away are the queues that the shard cannot answer for, since they have left it or not yet arrived.
	Away []uint64
}

// ListOffsets returns the committed offsets of some groups in some streams. An empty list means all. Groups of the same
// name in different vhosts are told apart by their streams.
func (s *Shard) ListOffsets(groups []string, streams []uint64) (listing OffsetListing, _ error) {
	s.lock()
	defer s.unlock()
	if s.follows() {
		return listing, ErrElsewhere
	}
	served := func(id uint64) *liveQueue {
		q, err := s.find(id)
		if errors.Is(err, ErrElsewhere) {
			listing.Away = append(listing.Away, id)
		}
		return q
	}
	for _, id := range streams {
		if q := served(id); q != nil {
			listing.Offsets, listing.Pending = q.offsetsOf(listing.Offsets, groups), q.pendingOffsetsOf(listing.Pending, groups)
		}
	}
	if len(streams) > 0 {
		return listing, nil
	}
	for id := range s.enlistedStreams {
		listing.Pending = s.queues[id].pendingOffsetsOf(listing.Pending, groups)
	}
	if len(groups) == 0 {
		groups = slices.Collect(maps.Keys(s.streamsByGroup))
	}
	for _, group := range groups {
		for id := range s.streamsByGroup[group] {
			listing.Offsets = append(listing.Offsets, s.queues[id].offsets[group])
		}
	}
	if s.replicated() {
		for id, q := range s.queues {
			if !q.serving {
				served(id)
			}
		}
	}
	return listing, nil
}

func (q *streamState) offsetsOf(to []CommittedOffset, groups []string) []CommittedOffset {
	if len(groups) == 0 {
		return slices.AppendSeq(to, maps.Values(q.offsets))
	}
	for _, group := range groups {
		if b, found := q.offsets[group]; found {
			to = append(to, b)
		}
	}
	return to
}
