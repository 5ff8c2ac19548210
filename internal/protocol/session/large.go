package session

import (
	"time"

	"github.com/usagi-mq/usagi/internal/base/bufferquota"
	"github.com/usagi-mq/usagi/internal/protocol/sockio"
)

// largeDeliveries is the memory that a session has reserved from the node's buffer quota, for large
// messages in its output. The output lock guards it.
type largeDeliveries struct {
	unwritten []reservation
	waiting   sockio.WaitList // consumers whose next message has found no room
	review    *time.Timer
}

type reservation struct {
	*bufferquota.Reservation
	until uint64 // it is released when the output's BytesWritten reaches this, which leaves out small frames ahead of it
}

// reserveLocked tries to reserve memory for bytes that are about to be appended to the output.
func (s *Session) reserveLocked(bytes int) bool {
	s.releaseWrittenLocked()
	granted := s.publisher.broker.BufferQuota().Try(bytes, s.holder())
	s.keepUntilWrittenLocked(granted, bytes)
	return granted != nil
}

// reserveForGet waits for room if a queue's messages are large, since a get cannot be declined once its size is known.
func (s *Session) reserveForGet(queue string) (*bufferquota.Reservation, error) {
	if size := s.Client().MeanSize(queue); size >= bufferquota.Bulk {
		return s.publisher.broker.BufferQuota().Await(s.conn.Context(), size, s.holder())
	}
	return nil, nil
}

func (s *Session) holder() bufferquota.Holder {
	return bufferquota.Holder{Timeout: bufferquota.BulkTimeout, Evict: func() { s.conn.Interrupt(sockio.Hangup{Cause: bufferquota.ErrEvicted}) }}
}

// keepUntilWrittenLocked has a reservation released once so many more bytes are written. Even for a nil one it
// starts reviewLarge, which resumes whoever was refused.
func (s *Session) keepUntilWrittenLocked(granted *bufferquota.Reservation, bytes int) {
	l := &s.large
	if l.review == nil {
		l.review = time.AfterFunc(bufferquota.BulkReview, s.reviewLarge)
	}
	if granted == nil {
		return
	}
	from := s.out.BytesWritten()
	if len(l.unwritten) > 0 {
		from = l.unwritten[len(l.unwritten)-1].until
	}
	l.unwritten = append(l.unwritten, reservation{granted, from + uint64(bytes)})
}

func (s *Session) releaseWrittenLocked() {
	l := &s.large
	for len(l.unwritten) > 0 && (l.unwritten[0].until <= s.out.BytesWritten() || s.out.Idle()) {
		l.unwritten[0].Release()
		l.unwritten = l.unwritten[1:]
	}
}

// reviewLarge releases what has been written, and resumes the waiting consumers. It repeats for as long as there is
// either a reservation or a waiter, even after the connection's end.
func (s *Session) reviewLarge() {
	s.out.Lock()
	defer s.out.Unlock()
	l := &s.large
	s.releaseWrittenLocked()
	l.waiting.Resume(s.out, l.waiting.Len(), func() bool { return true }) // each asks for room, and may come back
	if len(l.unwritten) > 0 || l.waiting.Len() > 0 {
		l.review.Reset(bufferquota.BulkReview)
	} else {
		l.review = nil
	}
}
