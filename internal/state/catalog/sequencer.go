package catalog

import "sync"

// A Sequencer puts proposals in order, and gathers them into entries of the log, each of which makes one revision. There is one
// on a lone node, and one for each term of a cluster's leader.
//
// It admits a proposal unless that conflicts with one of a revision after its base, whether or not that one has been committed
// yet. So nothing waits for an earlier entry, and the proposals of one entry are independent of each other. A proposal
// conflicts with itself, and so may safely be sent twice. A Sequencer is safe for concurrent use.
type Sequencer struct {
	mu          sync.Mutex
	open        []*Proposal // those of the next entry
	last        uint64      // the revision of the last proposal that was admitted
	lastQueueID uint64

	oldestBase      uint64 // what came up to this revision was broad, or is no longer remembered
	recent, earlier map[objectKey]touches
	recentSince     uint64 // earlier has nothing after this revision
}

// touches has the last revisions that used and that altered an object.
type touches struct{ used, altered uint64 }

// A Sequencer remembers at least so many keys and revisions. A plan that is older than both must be made again.
const rememberedKeys, rememberedRevisions = 1024, 256

// NewSequencer returns a Sequencer whose entries follow the present state. No other's entry may be still to come.
func (c *Catalog) NewSequencer() *Sequencer {
	revision := c.Applied()
	s := &Sequencer{last: revision, oldestBase: revision, recentSince: revision, recent: map[objectKey]touches{}}
	c.read(func() { s.lastQueueID = c.state.highestQueueID() })
	return s
}

// Last is the revision that will have all that has been admitted so far.
func (s *Sequencer) Last() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last
}

// Admit adds a proposal to the next entry and gives ids to its new queues, unless it conflicts. Its planner learns which by
// applying the log up to Last.
func (s *Sequencer) Admit(p *Proposal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conflictsLocked(p) {
		return
	}
	if len(s.open) == 0 {
		s.last++
	}
	s.open = append(s.open, p)
	for _, ch := range p.changes {
		if q := createdBy(ch); q != nil && q.ID == 0 { // a remnant has one
			s.lastQueueID++
			q.ID = s.lastQueueID
		}
	}
	if p.broad {
		s.oldestBase = s.last
	}
	for _, key := range p.uses {
		s.recent[key] = touches{s.last, s.touchesLocked(key).altered}
	}
	for _, key := range p.alters {
		s.recent[key] = touches{s.last, s.last}
	}
}

func (s *Sequencer) conflictsLocked(p *Proposal) bool {
	if p.base == s.last {
		return false
	}
	if p.base < s.oldestBase || p.broad || p.maxQueueID != 0 && s.lastQueueID >= p.maxQueueID {
		return true
	}
	for _, key := range p.uses {
		if s.touchesLocked(key).altered > p.base {
			return true
		}
	}
	for _, key := range p.alters {
		if s.touchesLocked(key).used > p.base {
			return true
		}
	}
	return false
}

func (s *Sequencer) touchesLocked(key objectKey) touches {
	if t, found := s.recent[key]; found {
		return t
	}
	return s.earlier[key]
}

// take ends the next entry, and returns its proposals, if it has any.
func (s *Sequencer) take() (proposals []*Proposal, revision uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	proposals, s.open = s.open, nil
	if len(s.recent) >= rememberedKeys && s.last-s.recentSince >= rememberedRevisions {
		s.oldestBase = max(s.oldestBase, s.recentSince)
		s.earlier, s.recent, s.recentSince = s.recent, make(map[objectKey]touches, rememberedKeys), s.last
	}
	return proposals, s.last
}

// NextEntry returns the next entry of a cluster's log, or nil if nothing has been admitted since the last. Each proposal's
// changes follow a stamp with its nonce.
func (s *Sequencer) NextEntry() (entry []byte) {
	proposals, revision := s.take()
	for _, p := range proposals {
		entry = appendChanges(appendChanges(entry, &stamp{revision, p.nonce}), p.changes...)
	}
	return entry
}
