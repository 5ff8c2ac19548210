package shard

import (
	"slices"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/usagi-mq/usagi/internal/format/record"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
)

// ownEntry is the size from which records become a log entry by themselves, rather than being copied into the open
// proposal under the lock.
const ownEntry = 32 << 10

// proposals are the records of a durable shard that are on their way to the log.
type proposals struct {
	pending   []*proposal // not yet taken by the commit loop
	taken     []*proposal // and not yet applied
	newest    *proposal   // nil if everything is committed
	committed uint64      // the number of the last proposal applied
	urgency   urgency     // how soon unlock is to wake the commit loop
	gathering []byte      // the open proposal's records; the buffer is reused
	postponed []byte      // see postponeRecord
	scratch   [64]byte
}

type proposal struct {
	number  uint64
	records []byte
	open    bool // takes more records
	pooled  bool // records was a batch's buffer, and goes back to the pool once it is applied
	weight  int  // charged to the budget
	waiters []func(error)

	appends  []*Appended
	admitted []pendingCount
	held     []*lane // the lanes of held messages that it adds to
}

type urgency uint8

const (
	nothingNew urgency = iota
	background
	awaited
)

// propose copies records into the open proposal, all into the same one.
func (s *Shard) propose(records ...[]byte) {
	s.proposePostponed()
	if s.newest == nil || !s.newest.open || len(s.gathering) >= 8*ownEntry {
		s.proposeEntry(nil)
		s.newest.open = true
	}
	for _, some := range records {
		s.gathering = append(s.gathering, some...)
	}
	s.urgency = max(s.urgency, background)
}

// mostPostponed is the size at which postponed records are proposed, so that few dropped queues stay in memory.
const mostPostponed = 2 << 10

// postponeRecord logs that an empty queue has come or gone, which the catalog would tell the shard again after a crash. The record
// keeps its place in the log, but waits for another or for the next tick, so that a churn of queues is not replicated twice over.
func (s *Shard) postponeRecord(kind record.Kind, id uint64) {
	if len(s.records) > 0 || len(s.postponed) >= mostPostponed {
		s.records = record.AppendNumbers(s.records, kind, id)
	} else {
		s.postponed = record.AppendNumbers(s.postponed, kind, id)
	}
}

func (s *Shard) proposePostponed() {
	if records := s.postponed; records != nil {
		s.postponed = nil
		s.propose(records)
	}
}

// closeProposal moves the gathered records into the open proposal, if there is one.
func (s *Shard) closeProposal() {
	if p := s.newest; p != nil && p.open {
		p.records, p.open = slices.Clone(s.gathering), false
		s.gathering = s.gathering[:0]
		if cap(s.gathering) > pooledBatch {
			s.gathering = nil
		}
	}
}

// proposeGathered proposes the records that have built up under the lock so far.
func (s *Shard) proposeGathered() {
	s.finishRemovals()
	if len(s.records) > 0 {
		s.propose(s.records)
	}
	s.records = s.records[:0]
	if cap(s.records) > pooledBatch {
		s.records = nil
	}
}

// proposeEntry makes a proposal of records that nobody will change again.
func (s *Shard) proposeEntry(records []byte) {
	s.proposePostponed()
	number := s.committed + 1
	s.closeProposal()
	if s.newest != nil {
		number = s.newest.number + 1
	}
	s.newest = &proposal{number: number, records: records}
	s.pending = append(s.pending, s.newest)
}

// Proposals hands the commit loop what has been proposed since it last asked.
func (s *Shard) Proposals(to []raftgroup.Proposal) []raftgroup.Proposal {
	s.lock()
	defer s.unlock()
	s.closeProposal()
	for _, p := range s.pending {
		to = append(to, raftgroup.Proposal{Data: p.records, Context: p})
	}
	s.taken = append(s.taken, s.pending...)
	clear(s.pending)
	s.pending = s.pending[:0]
	return to
}

// await calls done once the newest proposal is committed, or has been abandoned.
func (s *Shard) await(done func(error)) {
	s.newest.waiters = append(s.newest.waiters, done)
	s.urgency = awaited
}

func (s *Shard) complete(p *proposal) {
	s.committed, s.taken = p.number, slices.Delete(s.taken, 0, 1)
	if s.newest == p {
		s.newest = nil
	}
	s.options.Budget.uncommitted.add(-p.weight)
	releasePending(p.admitted)
	if p.pooled {
		pool.Put(p.records)
	}
	for _, l := range p.held {
		s.retire(l) // it is empty if all its messages were refused or duplicates
	}
	for _, done := range p.waiters {
		done(nil)
	}
}

// abandonProposals fails everything that is on its way to the log, when the shard stops leading.
func (s *Shard) abandonProposals() {
	for _, p := range slices.Concat(s.taken, s.pending) {
		s.options.Budget.uncommitted.add(-p.weight)
		abandon(p.appends, p.waiters...)
	}
	s.proposals = proposals{committed: s.committed}
}

func abandon(appends []*Appended, waiters ...func(error)) {
	for _, outcome := range appends {
		outcome.Err = ErrElsewhere
	}
	for _, done := range waiters {
		done(ErrElsewhere)
	}
}

// Sync returns once everything proposed so far is committed.
func (s *Shard) Sync() error {
	s.lock()
	return s.unlockAndSync()
}

// syncLocked is Sync for a caller that holds the lock and goes on to use q. It releases the lock meanwhile.
func (s *Shard) syncLocked(q *liveQueue) error {
	err := s.unlockAndSync()
	s.lock()
	if q.replaced {
		return ErrElsewhere
	}
	return err
}

func (s *Shard) unlockAndSync() error {
	if s.follows() {
		s.unlock()
		return ErrElsewhere
	}
	s.proposePostponed()
	s.proposeGathered()
	if s.newest == nil {
		s.unlock()
		return nil
	}
	outcome := make(chan error, 1)
	s.await(func(err error) { outcome <- err })
	s.unlock()
	select {
	case err := <-outcome:
		return err
	case <-s.options.Stopped:
		return ErrStopped
	}
}
