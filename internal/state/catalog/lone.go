package catalog

import "sync"

// Log makes a lone node's changes durable.
type Log interface {
	// Commit returns after the batch is synced and the catalog's Apply has run on it.
	Commit(batch []byte) error
}

// loneCommitter is the committer of a node that is in no cluster. One of the goroutines that wait writes an entry for them all,
// and what is proposed meanwhile shares the next. Only durable changes are logged, and an entry that has none needs no sync.
// The mutation mutex is all the turn that there is.
type loneCommitter struct {
	catalog   *Catalog
	log       Log
	sequencer func() *Sequencer // made at the first change, when the replay is over

	mu      sync.Mutex
	writing bool
	written sync.Cond
}

// A loneEntry is on its way through the Log. Apply takes its changes as they are, rather than decoding the batch, so that a
// queue is one pointer from Create to Drop.
type loneEntry struct {
	batch   []byte
	changes []change
}

func newLoneCommitter(c *Catalog, log Log) *loneCommitter {
	l := &loneCommitter{catalog: c, log: log, sequencer: sync.OnceValue(c.NewSequencer)}
	l.written.L = &l.mu
	return l
}

func (*loneCommitter) AwaitCatalog() error { return nil }

func (l *loneCommitter) Reserve() (release func(), _ error) {
	l.writeUpTo(l.sequencer().Last())
	return func() {}, nil
}

func (l *loneCommitter) Propose(p *Proposal) (wait func() error) {
	l.sequencer().Admit(p)
	revision := l.sequencer().Last()
	return func() error {
		l.writeUpTo(revision)
		return nil
	}
}

func (l *loneCommitter) writeUpTo(revision uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.catalog.Applied() < revision {
		if l.writing {
			l.written.Wait()
			continue
		}
		l.writing = true
		l.mu.Unlock()
		l.write(l.sequencer().take())
		l.mu.Lock()
		l.writing = false
		l.written.Broadcast()
	}
}

// write commits one entry. Its side effects run here, and so hold up no message in the commit loop.
func (l *loneCommitter) write(proposals []*Proposal, revision uint64) {
	c := l.catalog
	var entry loneEntry
	for _, p := range proposals {
		entry.batch = appendChanges(entry.batch, p.changes[:p.durable]...)
		entry.changes = append(entry.changes, p.changes...)
	}
	effects := c.sideEffectsOf(entry.changes)
	remnants := effects.takeRemnants() // their backlogs belong to the old queues until this entry is durable
	for _, q := range remnants {
		c.applyPoliciesTo(q)
	}
	c.prepare(effects)
	var err error
	if entry.batch == nil {
		c.apply(entry.changes)
	} else {
		c.loneEntry.Store(&entry)
		err = l.log.Commit(entry.batch)
		c.loneEntry.Store(nil)
	}
	if err == nil {
		for _, q := range remnants {
			c.queues.Create(q)
		}
		c.finish(effects)
	} else {
		c.drop(effects.created)
	}
	for _, p := range proposals {
		if err == nil {
			p.outcome.Store(&outcome{applied: p.changes})
		} else {
			p.outcome.Store(&outcome{err: err})
		}
	}
	c.applied.Store(revision)
}
