package shard

import (
	"errors"
	"maps"
	"slices"

	"github.com/usagi-mq/usagi/internal/record"
)

// MaxBookmarks is for each stream.
const MaxBookmarks = 10_000

// ErrBookmarks refuses one more than MaxBookmarks.
var ErrBookmarks = errors.New("the partition has the offsets of too many groups")

// A Bookmark is how far a group of consumers has come in a stream. It lasts until it is removed, or
// the stream is.
type Bookmark struct {
	Stream uint64
	Group  string
	// Offset is the next that the group is to read. A negative one removes the bookmark.
	Offset   int64
	Metadata string
	Time     int64
}

// SetBookmarks returns once they are on disk, as one entry of the log. It gives an error for each,
// which is nil if that was set.
func (s *Shard) SetBookmarks(bookmarks []Bookmark) (refusals []error, err error) {
	refusals = make([]error, len(bookmarks))
	s.lock()
	for i, b := range bookmarks {
		if q, err := s.find(b.Stream); err != nil {
			refusals[i] = err
		} else if _, known := q.bookmarks[b.Group]; !known && b.Offset >= 0 && len(q.bookmarks) >= MaxBookmarks {
			refusals[i] = ErrBookmarks
		} else {
			b.Time = s.now()
			s.records = appendBookmark(s.records, b)
		}
	}
	return refusals, s.unlockAndSync()
}

func appendBookmark(batch []byte, b Bookmark) []byte {
	start := len(batch)
	batch = record.AppendNumbers(batch, kindBookmark, b.Stream, uint64(max(b.Offset, -1))+1, uint64(b.Time))
	return record.End(record.AppendBytes(record.AppendBytes(batch, b.Group), b.Metadata), start)
}

func (s *Shard) applyBookmark(q *liveQueue, fields *record.Reader) error {
	b := Bookmark{Offset: int64(fields.Uint() - 1), Time: int64(fields.Uint()), Group: fields.Text(), Metadata: fields.Text()}
	switch {
	case q == nil:
	case b.Offset < 0:
		s.removeBookmark(q, b.Group)
	default:
		if q.bookmarks == nil {
			q.bookmarks = map[string]Bookmark{}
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
	if delete(s.groups[group], q); len(s.groups[group]) == 0 {
		delete(s.groups, group)
	}
}

// BookmarksIn gives those of a stream, in no order.
func (s *Shard) BookmarksIn(stream uint64) []Bookmark {
	s.lock()
	defer s.unlock()
	if q := s.lookup(stream); q != nil {
		return slices.Collect(maps.Values(q.bookmarks))
	}
	return nil
}

// BookmarksOf gives those of a group, in no order. Groups of one name in different vhosts have them
// in different streams.
func (s *Shard) BookmarksOf(group string) (bookmarks []Bookmark) {
	s.lock()
	defer s.unlock()
	for q := range s.groups[group] {
		bookmarks = append(bookmarks, q.bookmarks[group])
	}
	return bookmarks
}

// Groups lists those that have any bookmark, in no order.
func (s *Shard) Groups() []string {
	s.lock()
	defer s.unlock()
	return slices.Collect(maps.Keys(s.groups))
}
