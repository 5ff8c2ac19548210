package membership

import (
	"context"
	"sync"
	"time"

	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
)

// catalogMachine is the state machine of the catalog's Raft group. A change such as a policy over many queues takes a while to
// apply, for which its replica must not count as stuck, so Apply only queues entries for another goroutine.
type catalogMachine struct {
	*Node
	wake chan struct{}

	mu       sync.Mutex
	started  bool
	queued   []raftgroup.Entry
	advanced notify.Event // the catalog has changed

	applyMu        sync.Mutex // keeps a snapshot and its position together
	applied, saved raftgroup.EntryID
}

// Proposals makes one entry of all that has been admitted since the last, which need not have been committed.
func (m *catalogMachine) Proposals(to []raftgroup.Proposal) []raftgroup.Proposal {
	if sequencer := m.leaderState.Load().sequencer.Load(); sequencer != nil {
		if entry := sequencer.NextEntry(); entry != nil {
			to = append(to, raftgroup.Proposal{Data: entry})
		}
	}
	return to
}

func (m *catalogMachine) Restore(at raftgroup.EntryID, snapshot []byte) error {
	m.applied, m.saved = at, at
	return m.catalog.Apply(snapshot)
}

func (m *catalogMachine) Apply(entry raftgroup.Entry) error {
	m.mu.Lock()
	m.queued = append(m.queued, entry)
	started := m.started
	m.mu.Unlock()
	if !started {
		return m.catchUp()
	}
	notify.Signal(m.wake)
	return nil
}

func (m *catalogMachine) run() {
	for m.await(m.wake) {
		if err := m.catchUp(); err != nil {
			m.options.Fail(err)
		}
	}
}

// catchUp applies all that has been committed.
func (m *catalogMachine) catchUp() error { return m.catchUpThen(func() error { return nil }) }

// catchUpThen applies all that has been committed, and then runs do before anything more is applied.
func (m *catalogMachine) catchUpThen(do func() error) error {
	m.applyMu.Lock()
	defer m.applyMu.Unlock()
	m.mu.Lock()
	entries := m.queued
	m.mu.Unlock()
	revision := m.catalog.Applied()
	for _, entry := range entries {
		if err := m.catalog.Apply(entry.Data); err != nil {
			return err
		}
		m.mu.Lock()
		m.queued[0], m.queued, m.applied = raftgroup.Entry{}, m.queued[1:], entry.EntryID
		m.mu.Unlock()
	}
	if err := do(); err != nil || m.catalog.Applied() == revision {
		return err
	}
	err := m.readLayout()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.revision.Store(m.catalog.Applied())
	m.advanced.Broadcast()
	return err
}

// AwaitRevision returns once this node has applied the catalog up to a revision.
func (n *Node) AwaitRevision(ctx context.Context, revision uint64) error {
	for m := n.machine; n.revision.Load() < revision; {
		m.mu.Lock()
		advanced := m.advanced.Next()
		m.mu.Unlock()
		if n.revision.Load() >= revision {
			break
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (m *catalogMachine) Checkpoint(save raftgroup.Save) error {
	var applied raftgroup.EntryID
	var snapshot []byte
	err := m.catchUpThen(func() error {
		applied = m.applied
		if applied != m.saved {
			snapshot = m.catalog.Snapshot()
		}
		return nil
	})
	if err == nil && snapshot != nil {
		err = save(applied, snapshot)
		if err == nil {
			m.saved = applied
		}
	}
	return err
}

func (m *catalogMachine) Pin() (*raftgroup.Snapshot, error) {
	pinned := &raftgroup.Snapshot{Release: func() {}}
	return pinned, m.catchUpThen(func() error {
		pinned.Applied, pinned.State = m.applied, m.catalog.Snapshot()
		return nil
	})
}

func (m *catalogMachine) Replace(at raftgroup.EntryID, state []byte, moveIn func() error) error {
	if err := moveIn(); err != nil {
		return err
	}
	return m.catchUpThen(func() error {
		m.applied, m.saved = at, at
		return m.catalog.Replace(state)
	})
}

// Lead starts from the last leader's view, so that no node looks down only because it has not reported yet.
func (m *catalogMachine) Lead() {
	state := &leaderState{since: time.Now(), turn: make(chan struct{}, 1), reports: map[uint64]receivedReport{}, queuesDeleted: map[uint64]bool{}}
	state.life, state.end = context.WithCancel(m.life)
	m.Node.mu.Lock()
	for node, s := range m.view {
		state.reports[node] = receivedReport{s.Report, m.viewedAt.Add(-s.Silence)}
	}
	m.Node.mu.Unlock()
	m.leaderState.Store(state)
}

func (m *catalogMachine) Follow() { m.leaderState.Swap(nil).end() }
