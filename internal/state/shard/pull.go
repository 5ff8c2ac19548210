package shard

import (
	"errors"
	"math"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/state/backlog"
)

// A reader that pulls from a stream, as a Kafka fetch does, keeps its own offset. It reads on its own goroutine,
// bypassing the cache and without the lock, so however much it replays it holds up nobody.

// ErrOutOfRange means that a stream has dropped an offset, or has not reached it.
var ErrOutOfRange = errors.New("the offset is out of range")

// Bounds are a stream's offsets, from First up to, but without, Next. No transaction is open below Stable.
type Bounds struct{ First, Stable, Next uint64 }

func (l *lane) bounds() Bounds { return Bounds{l.First(), l.stable(), l.End().Offset} }

func (s *Shard) stream(id uint64) (*lane, error) {
	q, err := s.find(id)
	if err != nil {
		return nil, err
	}
	return q.streamLane(), nil
}

// Bounds returns a stream's range of offsets.
func (s *Shard) Bounds(id uint64) (Bounds, error) {
	s.lock()
	defer s.unlock()
	l, err := s.stream(id)
	if err != nil {
		return Bounds{}, err
	}
	return l.bounds(), nil
}

// Read visits a stream's messages, from the one that contains offset, until visit returns false or it reaches what was
// the end at the start. A message is valid only during its visit.
func (s *Shard) Read(id, offset uint64, visit func(offset uint64, m message.Stored) (more bool)) (Bounds, error) {
	return s.read(id, offset, false, visit)
}

// ReadCommitted is Read up to Bounds.Stable, with a gap in the place of each batch that was aborted.
func (s *Shard) ReadCommitted(id, offset uint64, visit func(offset uint64, m message.Stored) (more bool)) (Bounds, error) {
	return s.read(id, offset, true, visit)
}

func (s *Shard) read(id, offset uint64, committed bool, visit func(offset uint64, m message.Stored) (more bool)) (Bounds, error) {
	s.lock()
	defer s.unlock()
	l, err := s.stream(id)
	if err != nil {
		return Bounds{}, err
	}
	bounds := l.bounds()
	if offset < bounds.First || offset > bounds.Next {
		return bounds, ErrOutOfRange
	}
	end := bounds.Next
	if committed {
		end = bounds.Stable
	}
	for more := true; more && offset < end && offset >= l.First(); {
		at, aborted := l.locate(offset), l.owner.aborted // which goes with the block as it is now
		peek := l.PlanPeek(backlog.Range{From: at.Position, To: math.MaxUint64}, false)
		s.unlock()
		err := peek.RunBriefly()
		for i := 0; err == nil && more && i < len(peek.Items) && at.Offset < end; i++ {
			m := message.Stored(peek.Items[i].Message)
			next := at.After(kafkabatch.Span(m))
			if next.Offset > offset {
				if committed && aborted.has(at.Offset, m) {
					m = kafkabatch.Gap(next.Offset-at.Offset, m.Time())
				}
				more, offset = visit(at.Offset, m), next.Offset
			}
			at = next
		}
		peek.Close()
		s.lock()
		if l.owner.replaced { // a snapshot may have replaced its files meanwhile
			return bounds, ErrElsewhere
		} else if err != nil {
			err = s.checkReadError(peek, err)
			if err != nil {
				return bounds, err
			}
		}
	}
	return bounds, nil
}

// locate is Seek, made exact if that needs no disk read.
func (l *lane) locate(offset uint64) backlog.Place {
	at := l.Seek(offset)
	for at.Offset < offset && l.IsDirty(at.Position) {
		next := at.After(kafkabatch.Span(l.Read(at.Position)))
		if next.Offset > offset {
			break
		}
		at = next
	}
	return at
}

// maxPrefetches is how many of a shard's prefetches may be under way.
const maxPrefetches = 8

// Prefetch says that a reader will soon want about so many bytes of a stream from an offset on, so that the disk works while the
// reader does. It does not wait.
func (s *Shard) Prefetch(id, offset uint64, bytes int) {
	s.lock()
	defer s.unlock()
	l, err := s.stream(id)
	if err != nil || s.closed || s.prefetches == maxPrefetches {
		return
	}
	if prefetch := l.PlanPrefetch(l.Seek(offset).Position, bytes); prefetch != nil {
		s.prefetches++
		s.blockReaders.Go(func() {
			prefetch.Run()
			s.lock()
			defer s.unlock()
			s.prefetches--
		})
	}
}

// Pulled adds to a stream's statistics n messages that were sent to a reader.
func (s *Shard) Pulled(id uint64, n int) {
	s.lock()
	defer s.unlock()
	if q := s.lookup(id); q != nil {
		q.traffic[counters.DeliverNoAck] += uint64(n)
	}
}

// LatestStamp stands for the latest timestamp that a stream has.
const LatestStamp = -1

// FindStamp returns a stream's first record whose timestamp is time or later, if any. That normally reads one block.
func (s *Shard) FindStamp(id uint64, time int64) (offset uint64, stamp int64, found bool, err error) {
	for from := uint64(0); !found; {
		s.lock()
		l, err := s.stream(id)
		var within backlog.Range
		if err == nil {
			if time == LatestStamp {
				time = l.LatestStamp()
			}
			within = l.Stamped(time, max(from, l.First()))
		}
		s.unlock()
		if within.From == within.To {
			return 0, 0, false, err
		}
		var fault error
		_, err = s.Read(id, within.From, func(at uint64, m message.Stored) bool {
			found = !kafkabatch.IsBlank(m) && kafkabatch.LatestTimestamp(m) >= time
			if found {
				offset, stamp, fault = kafkabatch.FirstFrom(m, time)
				offset = max(at+offset, within.From) // the batch's first records may have been deleted
			}
			from = at + kafkabatch.Span(m)
			return !found && from < within.To
		})
		err = errors.Join(err, fault)
		if err != nil && !errors.Is(err, ErrOutOfRange) { // retention may have come between
			return 0, 0, false, err
		}
	}
	return offset, stamp, true, nil
}
