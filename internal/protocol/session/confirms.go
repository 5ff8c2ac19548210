package session

import (
	"slices"

	"github.com/usagi-mq/usagi/internal/base/counters"
	"github.com/usagi-mq/usagi/internal/broker"
)

// A Confirmer appends a protocol's confirms to the output, whose lock is held. Publishes are numbered from
// one, and each is covered by exactly one call, in order.
type Confirmer interface {
	// AppendAck says that the publishes from first to last are in their queues, the persistent ones on disk.
	AppendAck(first, last uint64)
	// AppendNack says that some queue did not take a publish.
	AppendNack(number uint64)
}

// A confirm waits for seq to be committed, and then covers the publishes up to the number upTo.
type confirm struct {
	seq       broker.PublishSeq
	publishes *Publishes
	upTo      uint64
}

// StartConfirms has later publishes confirmed. Close must follow.
func (q *Publishes) StartConfirms(confirmer Confirmer) {
	s := q.session
	s.out.Lock()
	defer s.out.Unlock()
	if s.confirming == nil {
		s.confirming = map[uint16]*Publishes{}
	}
	s.confirming[q.id], q.confirmer = q, confirmer
}

// Confirms reports whether StartConfirms has been called. Any other goroutine than the reader needs the output lock.
func (q *Publishes) Confirms() bool { return q.confirmer != nil }

// Close lets another Publishes have its id. It follows a [Session.Barrier], so that no confirm is still to come.
func (q *Publishes) Close() {
	q.session.out.Lock()
	defer q.session.out.Unlock()
	delete(q.session.confirming, q.id)
}

// confirmAt records the sequence of the batch that was just submitted, and which of its publishes were refused.
func (s *Session) confirmAt(seq broker.PublishSeq, refused []uint64) {
	s.out.Lock()
	defer s.out.Unlock()
	s.recordRefusedLocked(refused)
	for _, q := range s.publishing {
		q.shareCountsLocked()
		if q.confirmer != nil {
			s.confirms = append(s.confirms, confirm{seq, q, q.numbered})
		}
	}
	s.Client().CountPublished(&s.uncounted)
	s.uncounted = counters.Published{}
	clear(s.publishing)
	s.publishing = s.publishing[:0]
	s.sendConfirmsLocked() // it may be committed already, or have needed no commit
}

// recordRefusedLocked marks publishes to be nacked. It ignores repeats, since several queues may refuse one message.
func (s *Session) recordRefusedLocked(tokens []uint64) {
	for _, token := range tokens {
		if q, number := s.confirming[uint16(token>>numberBits)], token&(1<<numberBits-1); q != nil {
			if i, known := slices.BinarySearch(q.refused, number); !known {
				q.refused = slices.Insert(q.refused, i, number)
			}
		}
	}
}

// sendConfirms is called by the broker when more is committed.
func (s *Session) sendConfirms() {
	s.out.Lock()
	defer s.out.Unlock()
	s.sendConfirmsLocked()
}

// sendConfirmsLocked sends one ack for all the publishes of a run that fall due together.
func (s *Session) sendConfirmsLocked() {
	committed, due := s.Client().Committed(), 0
	s.recordRefusedLocked(s.Client().Refused())
	for ; due < len(s.confirms) && s.confirms[due].seq <= committed; due++ {
		q, upTo := s.confirms[due].publishes, s.confirms[due].upTo
		// In order, since clients take an ack of several publishes to cover even one that was nacked ahead of it.
		for ; len(q.refused) > 0 && q.refused[0] <= upTo; q.refused = q.refused[1:] {
			q.confirmable = q.refused[0] - 1
			q.ackLocked()
			q.confirmer.AppendNack(q.refused[0])
			q.confirmed = q.refused[0]
		}
		q.confirmable = upTo
	}
	for _, confirm := range s.confirms[:due] {
		confirm.publishes.ackLocked()
	}
	if due > 0 {
		s.confirms = slices.Delete(s.confirms, 0, due)
		s.out.Flush()
	}
}

func (q *Publishes) ackLocked() {
	if q.confirmable > q.confirmed {
		q.confirmer.AppendAck(q.confirmed+1, q.confirmable)
		q.traffic[counters.Confirm] += q.confirmable - q.confirmed
		q.confirmed = q.confirmable
	}
}
