package shard

import (
	"errors"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/record"
)

// MaxCommittedOffsets is for each stream.
const MaxCommittedOffsets = 10_000

// ErrTooManyOffsets refuses one more than MaxCommittedOffsets.
var ErrTooManyOffsets = errors.New("the partition has the offsets of too many groups")

// A CommittedOffset is how far a group of consumers has come in a stream. It lasts until it is removed, or
// the stream is.
type CommittedOffset struct {
	Stream uint64
	Group  string
	// Offset is the next that the group is to read. What a negative one means is the clients' business.
	Offset   int64
	Metadata string
	Time     int64
	Removed  bool
}

// Removal gives what CommitOffsets takes to remove a bookmark.
func (b CommittedOffset) Removal() CommittedOffset {
	return CommittedOffset{Stream: b.Stream, Group: b.Group, Removed: true}
}

// CommitOffsets returns once they are on disk, as one entry of the log. It gives an error for each,
// which is nil if that was set.
func (s *Shard) CommitOffsets(bookmarks []CommittedOffset) (refusals []error, err error) {
	refusals = make([]error, len(bookmarks))
	s.lock()
	for i, b := range bookmarks {
		if q, err := s.find(b.Stream); err != nil {
			refusals[i] = err
		} else if _, known := q.bookmarks[b.Group]; !known && !b.Removed && len(q.bookmarks) >= MaxCommittedOffsets {
			refusals[i] = ErrTooManyOffsets
		} else {
			b.Time = s.now()
			s.records = appendBookmark(s.records, b)
		}
	}
	return refusals, s.unlockAndSync()
}

func appendBookmark(batch []byte, b CommittedOffset) []byte {
	start := len(batch)
	kind, offset := kindBookmark, uint64(b.Offset)+1
	switch {
	case b.Removed:
		offset = 0
	case b.Offset < 0:
		kind, offset = kindNegativeBookmark, uint64(-b.Offset)
	}
	batch = record.AppendNumbers(batch, kind, b.Stream, offset, uint64(b.Time))
	return record.End(record.AppendBytes(record.AppendBytes(batch, b.Group), b.Metadata), start)
}

func (s *Shard) applyBookmark(kind record.Kind, q *liveQueue, fields *record.Reader) error {
	offset := fields.Uint()
	b := CommittedOffset{Offset: int64(offset - 1), Time: int64(fields.Uint()), Group: fields.Text(), Metadata: fields.Text()}
	if kind == kindNegativeBookmark {
		b.Offset = -int64(offset)
	}
	switch {
	case q == nil:
	case kind == kindBookmark && b.Offset < 0:
		s.removeBookmark(q, b.Group)
	default:
		if q.bookmarks == nil {
			q.bookmarks = map[string]CommittedOffset{}
		}
		if s.groups[b.Group] == nil {
			s.groups[b.Group] = map[*liveQueue]struct{}{}
		}
		b.Stream = q.id
		q.bookmarks[b.Group], s.groups[b.Group][q] = b, struct{}{}
	}
	return fields.Done()
}

func (s *Shard) removeBookmark(q *liveQueue, group string) {
	delete(q.bookmarks, group)
	delete(s.groups[group], q)
	if len(s.groups[group]) == 0 {
		delete(s.groups, group)
	}
}

// A OffsetListing is the bookmarks that were asked for, in no order.
type OffsetListing struct {
	Offsets []CommittedOffset
	// Away are the queues that the shard cannot answer for, since they have left it or not yet arrived.
	Away []uint64
}

// ListOffsets gives the bookmarks that some groups have in some streams. For either, none means all. Groups
// of one name in different vhosts have them in different streams.
func (s *Shard) ListOffsets(groups []string, streams []uint64) (survey OffsetListing, _ error) {
	s.lock()
	defer s.unlock()
	if s.follows() {
		return survey, ErrElsewhere
	}
	served := func(id uint64) *liveQueue {
		q, err := s.find(id)
		if errors.Is(err, ErrElsewhere) {
			survey.Away = append(survey.Away, id)
		}
		return q
	}
	for _, id := range streams {
		if q := served(id); q != nil {
			survey.Offsets = q.appendBookmarks(survey.Offsets, groups)
		}
	}
	if len(streams) > 0 {
		return survey, nil
	}
	if len(groups) == 0 {
		groups = slices.Collect(maps.Keys(s.groups))
	}
	for _, group := range groups {
		for q := range s.groups[group] {
			survey.Offsets = append(survey.Offsets, q.bookmarks[group])
		}
	}
	if s.replicated() {
		for id, q := range s.queues {
			if !q.live {
				served(id)
			}
		}
	}
	return survey, nil
}

func (q *liveQueue) appendBookmarks(to []CommittedOffset, groups []string) []CommittedOffset {
	if len(groups) == 0 {
		return slices.AppendSeq(to, maps.Values(q.bookmarks))
	}
	for _, group := range groups {
		if b, found := q.bookmarks[group]; found {
			to = append(to, b)
		}
	}
	return to
}
