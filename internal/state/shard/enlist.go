package shard

import (
	"cmp"
	"errors"
	"math"
	"slices"

	"github.com/usagi-mq/usagi/internal/format/kafkabatch"
	"github.com/usagi-mq/usagi/internal/format/message"
	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/state/backlog"
	"github.com/usagi-mq/usagi/internal/storage/pack"
)

// A stream takes part in a Kafka transaction from when the coordinator enlists it until the coordinator ends that. Only
// meanwhile does it take the producer's batches and offsets, so a producer that has been fenced can leave nothing open. A
// producer's transactions are numbered, which makes a repeated or late request of the coordinator harmless.

// ErrNotEnlisted refuses a batch that is part of a transaction which the stream is not, or the other way round.
var ErrNotEnlisted = errors.New("the batch does not belong to its producer's open transaction in this partition")

// A Producer is one life of a Kafka producer. A later epoch fences the earlier ones.
type Producer struct {
	ID    int64
	Epoch int16
}

// A TransactionRef identifies one transaction.
type TransactionRef struct {
	Producer
	Number uint64 // rises with each of the producer's transactions, whatever its epoch
}

// anyNumber is that of a transaction whose beginning a salvage has found lost.
const anyNumber = 0

// transactionState is what a stream knows of transactions.
type transactionState struct {
	enlisted map[int64]*enlistment // by producer
	aborted  abortedIndex
	// openFrom is one more than the first offset of any open transaction, or zero.
	openFrom uint64
	// blankAtEnd counts the offsets after the last committed record.
	blankAtEnd uint64
}

// An enlistment is a stream's part in an open transaction.
type enlistment struct {
	TransactionRef
	records backlog.Range              // the offsets from its first record to its last
	offsets map[string]CommittedOffset // by group
}

func (e *enlistment) hasRecords() bool { return e.records.From < e.records.To }

// stable is the offset below which every transaction in a stream has ended.
func (l *lane) stable() uint64 {
	if l.owner.openFrom == 0 {
		return l.End().Offset
	}
	return max(l.owner.openFrom-1, l.First())
}

// A Step is what the coordinator asks of one stream for a transaction: to enlist, perhaps with an offset to commit, or to end.
type Step struct {
	Stream uint64
	TransactionRef
	Offset      *CommittedOffset
	End, Commit bool
}

// TakeSteps returns once the steps are on disk, as one log entry. refusals has an error, or nil, for each.
func (s *Shard) TakeSteps(steps []Step) (refusals []error, err error) {
	refusals = make([]error, len(steps))
	s.lock()
	for i, step := range steps {
		switch q, err := s.find(step.Stream); {
		case err != nil && step.End: // a deletion that has begun may yet fail, so only the catalog can say that it is gone
			refusals[i] = ErrElsewhere
		case err != nil:
			refusals[i] = err
		case step.End:
			s.records = appendEnd(s.records, step, s.now())
		case step.Offset == nil:
			s.records = appendEnlistment(s.records, q.id, &enlistment{TransactionRef: step.TransactionRef})
		case !q.hasRoomForPending(step.Offset.Group):
			refusals[i] = ErrTooManyOffsets
		default:
			offset := *step.Offset
			offset.Time = s.now()
			s.records = appendEnlistment(s.records, q.id, &enlistment{TransactionRef: step.TransactionRef, offsets: map[string]CommittedOffset{offset.Group: offset}})
		}
	}
	return refusals, s.unlockAndSync()
}

func (q *streamState) hasRoomForPending(group string) bool {
	var pending int
	for _, open := range q.enlisted {
		pending += len(open.offsets)
	}
	if _, known := q.offsets[group]; known {
		return pending < MaxCommittedOffsets
	}
	return pending+len(q.offsets) < MaxCommittedOffsets
}

// Enlistments lists the open transactions of the streams that are served here.
func (s *Shard) Enlistments() (open []Step) {
	s.lock()
	defer s.unlock()
	for id := range s.enlistedStreams {
		if q, err := s.find(id); err == nil {
			for _, e := range q.enlisted {
				open = append(open, Step{Stream: id, TransactionRef: e.TransactionRef})
			}
		}
	}
	return open
}

// enlistmentFor returns the open transaction that a batch belongs to, or nil if it belongs to none.
func (s *Shard) enlistmentFor(q *liveQueue, batch kafkabatch.Batch) (*enlistment, error) {
	id, epoch, _ := batch.Producer()
	open := q.enlisted[id]
	switch p := q.producers[id]; {
	case open == nil && !batch.IsTransactional():
		return nil, nil
	case s.afterLogGap && open == nil:
		return s.enlist(q, TransactionRef{Producer{id, epoch}, anyNumber}), nil
	case s.afterLogGap:
		return open, nil
	case open != nil && epoch < open.Epoch, p != nil && epoch < p.epoch:
		return nil, ErrFenced
	case open == nil || epoch > open.Epoch || !batch.IsTransactional():
		return nil, ErrNotEnlisted
	}
	return open, nil
}

func (q *liveQueue) appendInTransaction(open *enlistment, stored message.Stored, shared *pack.Shared) {
	l, blank := q.streamLane(), q.blankAtEnd
	if !open.hasRecords() {
		open.records.From = l.End().Offset
		q.openFrom = cmp.Or(q.openFrom, open.records.From+1)
	}
	l.appendToStream(stored, shared)
	open.records.To, q.blankAtEnd = l.End().Offset, blank+kafkabatch.Span(stored)
}

func (s *Shard) enlist(q *liveQueue, ref TransactionRef) *enlistment {
	if q.enlisted == nil {
		q.enlisted, s.enlistedStreams[q.id] = map[int64]*enlistment{}, struct{}{}
	}
	q.enlisted[ref.ID] = &enlistment{TransactionRef: ref}
	return q.enlisted[ref.ID]
}

// discharge undoes enlist.
func (s *Shard) discharge(q *liveQueue, open *enlistment) {
	delete(q.enlisted, open.ID)
	if len(q.enlisted) == 0 {
		q.enlisted = nil
		delete(s.enlistedStreams, q.id)
	}
	q.findOpenFrom()
}

func (s *Shard) applyEnlist(q *liveQueue, fields *record.Reader) {
	ref, records := readTransactionRef(fields), backlog.Range{From: fields.Uint(), To: fields.Uint()}
	switch open := q.enlisted[ref.ID]; {
	case open != nil && open.Number == anyNumber:
		open.TransactionRef = ref
		return
	case open != nil && open.Number >= ref.Number:
		return
	case open != nil: // it was enlisted late, after its end
		s.end(q, open, false, q.streamLane().LatestArrival())
	}
	open := s.enlist(q, ref)
	open.records = records
	if open.hasRecords() {
		q.openFrom = earliest(q.openFrom, records.From+1)
	}
}

func (q *transactionState) findOpenFrom() {
	q.openFrom = 0
	for _, open := range q.enlisted {
		if open.hasRecords() {
			q.openFrom = earliest(q.openFrom, open.records.From+1)
		}
	}
}

func (q *liveQueue) applyPendingOffset(fields *record.Reader) error {
	open, number := q.enlisted[int64(fields.Uint())], fields.Uint()
	kind, payload, _, err := record.Next(fields.Take(fields.Len()))
	if err != nil || open == nil || open.Number != number {
		return err
	}
	if open.offsets == nil {
		open.offsets = map[string]CommittedOffset{}
	}
	inner := record.NewReader(payload)
	stream := inner.Uint()
	offset := readOffset(kind, &inner)
	offset.Stream, offset.Pending = stream, true
	open.offsets[offset.Group] = offset
	return inner.Done()
}

func (s *Shard) applyEndTransaction(q *liveQueue, fields *record.Reader) {
	ref, commit, now := readTransactionRef(fields), fields.Bool(), int64(fields.Uint())
	open := q.enlisted[ref.ID]
	if open == nil || open.Number != ref.Number && open.Number != anyNumber {
		return
	}
	if ref.Epoch > open.Epoch { // the coordinator has fenced the producer
		if q.producers[ref.ID] == nil {
			q.forgetProducers(now)
		}
		*q.addProducer(ref.ID), open.Epoch = producer{epoch: ref.Epoch, seen: now}, ref.Epoch
	}
	s.end(q, open, commit, now)
}

// end commits or aborts a stream's part in a transaction. A marker follows its records, if it has any.
func (s *Shard) end(q *liveQueue, open *enlistment, commit bool, now int64) {
	s.discharge(q, open)
	for _, offset := range open.offsets {
		if commit {
			s.setOffset(q, offset)
		}
	}
	if !open.hasRecords() {
		return
	}
	l, blank := q.streamLane(), q.blankAtEnd+1
	l.appendToStream(kafkabatch.Marker(open.ID, open.Epoch, commit, now), nil)
	if commit {
		blank = min(blank, l.End().Offset-open.records.To)
	} else {
		q.addAborted(open, l.End().Offset-1)
		s.watchForCleaning(q)
	}
	q.blankAtEnd = blank
	s.wake(q)
}

func (q *transactionState) pendingOffsetsOf(to []CommittedOffset, groups []string) []CommittedOffset {
	for _, open := range q.enlisted {
		for group, offset := range open.offsets {
			if len(groups) == 0 || slices.Contains(groups, group) {
				to = append(to, offset)
			}
		}
	}
	return to
}

func readTransactionRef(fields *record.Reader) TransactionRef {
	return TransactionRef{readProducer(fields), fields.Uint()}
}

func readProducer(fields *record.Reader) Producer {
	return Producer{int64(fields.Uint()), int16(fields.UpTo(math.MaxInt16))}
}

func appendEnd(b []byte, step Step, now int64) []byte {
	start := len(b)
	b = record.AppendNumbers(b, kindEndTransaction, step.Stream, uint64(step.ID), uint64(step.Epoch), step.Number)
	return record.End(record.AppendUint(record.AppendBool(b, step.Commit), uint64(now)), start)
}

func appendEnlistment(b []byte, stream uint64, e *enlistment) []byte {
	b = record.AppendNumbers(b, kindEnlist, stream, uint64(e.ID), uint64(e.Epoch), e.Number, e.records.From, e.records.To)
	for _, offset := range e.offsets {
		start := len(b)
		b = record.End(appendOffset(record.AppendNumbers(b, kindPendingOffset, stream, uint64(e.ID), e.Number), offset), start)
	}
	return b
}

func (q *liveQueue) appendEnlistments(image []byte) []byte {
	for _, e := range q.enlisted {
		image = appendEnlistment(image, q.id, e)
	}
	return image
}
