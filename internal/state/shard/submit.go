package shard

import "github.com/usagi-mq/usagi/internal/format/record"

// Submit carries out a batch and resets it. What it changes durably is one entry of the log. If
// its messages must wait for that, waiting is true, and done is called once they are in their
// queues, or with ErrElsewhere; such calls come in the order of submission. Nobody waits for a
// settlement: use Sync.
//
// refused lists the tokens of the messages that a full queue turned away, in order.
func (s *Shard) Submit(b *Batch, done func(error)) (waiting bool, refused []uint64) {
	if b.Empty() {
		return false, nil
	}
	defer b.Reset()
	var entry []byte
	if b.persistent && len(b.guards) == 0 {
		entry = b.entry(s.replicated()) // any copy is made outside the lock
	}

	s.lock()
	defer s.unlock()
	s.awaitUnsealed(b)
	// A move from an earlier leadership must fail: its message is ready again, and would end up in two places.
	if s.replicated() && (!s.started || b.Settles() && b.settlements[0].consumer.queue.replaced) {
		abandon(b.appends, done)
		return true, nil
	}
	var v verdict
	if len(b.guards) > 0 {
		if b.Mode == Atomic {
			refused = s.wouldRefuse(b)
			if refused != nil {
				return false, refused
			}
		}
		v = s.checkGuards(b)
	}
	s.settle(b.settlements, &v)
	s.finishRemovals()

	if logged := s.listTargetLanes(b) || b.persistent || b.Mode == Atomic && len(s.records) > 0 || v.followsLog; !logged {
		s.enqueueAtOnce(b, v)
		return false, v.refused
	}
	if entry == nil {
		entry = b.entry(s.replicated())
	}
	s.proposeBatch(b, entry, v)
	s.await(done)
	return true, v.refused
}

// listTargetLanes puts the lanes of a batch's messages in s.targetLanes, and reports whether an uncommitted proposal
// enqueues to any of them.
func (s *Shard) listTargetLanes(b *Batch) (awaited bool) {
	s.targetLanes = s.targetLanes[:0]
	for _, t := range b.targets {
		if l := s.lane(t.Key); l != nil {
			s.targetLanes = append(s.targetLanes, l)
			awaited = awaited || l.lastProposal > s.committed
			if t.Downgraded {
				l.owner.recent.Downgraded = s.now()
			}
		}
	}
	return awaited
}

// enqueueAtOnce applies a batch of transient messages with nothing ahead of them in the log.
func (s *Shard) enqueueAtOnce(b *Batch, v verdict) {
	if err := s.apply(b.records, b.unpooled); err != nil {
		s.options.Fail(err)
	}
	for _, l := range s.targetLanes {
		l.unlogged = true
		s.retire(l) // it is empty if all its messages were refused or duplicates
	}
	releasePending(v.admitted)
}

// proposeBatch proposes a batch's messages together with the records of its settlements.
func (s *Shard) proposeBatch(b *Batch, entry []byte, v verdict) {
	for _, l := range s.targetLanes {
		if l.unlogged {
			l.unlogged = false
			s.propose(record.AppendNumbers(s.scratch[:0], kindAdvance, l.Key.Queue, l.Lane, l.Next()))
		}
	}
	if entry != nil {
		s.proposeEntry(append(entry, s.records...))
	} else {
		s.propose(b.records, s.records)
	}
	s.records = s.records[:0]

	p := s.newest
	if entry != nil && !s.replicated() && !b.unpooled {
		p.pooled, b.records, b.weight = true, nil, max(b.weight, cap(entry))
	}
	for _, l := range s.targetLanes {
		if l.lastProposal != p.number && l.held() {
			p.held = append(p.held, l)
		}
		l.lastProposal = p.number
	}
	p.admitted = append(p.admitted, v.admitted...)
	p.appends = append(p.appends, b.appends...)
	p.weight += b.weight
	s.options.Budget.uncommitted.add(b.weight)
}
