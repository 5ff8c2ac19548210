package membership

import (
	"context"
	"sync"

	"github.com/usagi-mq/usagi/internal/base/notify"
	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
)

// definitions is the machine of the catalog's group. A change such as a policy over many queues takes a
// while to apply, and the commit loop must go on with its heartbeats, so entries are only queued there.
type definitions struct {
	*Node
	arrived chan struct{}

	mu       sync.Mutex
	started  bool
	pending  []raftgroup.Proposal
	queued   []raftgroup.Entry
	advanced chan struct{} // is closed when the catalog next changes; nil unless somebody waits for that

	applying       sync.Mutex // keeps a snapshot and its position together
	applied, saved raftgroup.Position
}

func (d *definitions) propose(batch []byte) {
	d.mu.Lock()
	d.pending = append(d.pending, raftgroup.Proposal{Data: batch})
	d.mu.Unlock()
	d.host.Wake()
}

func (d *definitions) Proposals(to []raftgroup.Proposal) []raftgroup.Proposal {
	d.mu.Lock()
	defer d.mu.Unlock()
	to, d.pending = append(to, d.pending...), nil
	return to
}

func (d *definitions) Restore(at raftgroup.Position, snapshot []byte) error {
	d.applied, d.saved = at, at
	return d.catalog.Apply(snapshot)
}

func (d *definitions) Apply(entry raftgroup.Entry) error {
	d.mu.Lock()
	d.queued = append(d.queued, entry)
	started := d.started
	d.mu.Unlock()
	if !started {
		return d.catchUp()
	}
	notify.Signal(d.arrived)
	return nil
}

func (d *definitions) run() {
	for d.await(d.arrived) {
		if err := d.catchUp(); err != nil {
			d.options.Fail(err)
		}
	}
}

// catchUp applies all that has been committed.
func (d *definitions) catchUp() error { return d.caughtUp(func() error { return nil }) }

// caughtUp does so, and then runs do before any more is.
func (d *definitions) caughtUp(do func() error) error {
	d.applying.Lock()
	defer d.applying.Unlock()
	d.mu.Lock()
	entries := d.queued
	d.mu.Unlock()
	revision := d.catalog.Applied()
	for _, entry := range entries {
		if err := d.catalog.Apply(entry.Data); err != nil {
			return err
		}
		d.mu.Lock()
		d.queued[0], d.queued, d.applied = raftgroup.Entry{}, d.queued[1:], entry.Position
		d.mu.Unlock()
	}
	if err := do(); err != nil || d.catalog.Applied() == revision {
		return err
	}
	err := d.readLayout()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.revision.Store(d.catalog.Applied())
	if d.advanced != nil {
		close(d.advanced)
		d.advanced = nil
	}
	return err
}

// AwaitRevision returns once this node has applied the catalog so far.
func (n *Node) AwaitRevision(ctx context.Context, revision uint64) error {
	for d := n.definitions; n.revision.Load() < revision; {
		d.mu.Lock()
		if d.advanced == nil {
			d.advanced = make(chan struct{})
		}
		advanced := d.advanced
		d.mu.Unlock()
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

func (d *definitions) Checkpoint(save raftgroup.Save) error {
	var applied raftgroup.Position
	var snapshot []byte
	err := d.caughtUp(func() error {
		applied = d.applied
		if applied != d.saved {
			snapshot = d.catalog.Snapshot()
		}
		return nil
	})
	if err == nil && snapshot != nil {
		err = save(applied, snapshot)
		if err == nil {
			d.saved = applied
		}
	}
	return err
}

func (d *definitions) Pin() (*raftgroup.Snapshot, error) {
	pinned := &raftgroup.Snapshot{Release: func() {}}
	return pinned, d.caughtUp(func() error {
		pinned.Applied, pinned.State = d.applied, d.catalog.Snapshot()
		return nil
	})
}

func (d *definitions) Replace(at raftgroup.Position, state []byte, moveIn func() error) error {
	if err := moveIn(); err != nil {
		return err
	}
	return d.caughtUp(func() error {
		d.applied, d.saved = at, at
		return d.catalog.Replace(state)
	})
}

func (d *definitions) Lead() { d.takeOffice() }

func (d *definitions) Follow() {
	d.office.Swap(nil).end()
	d.mu.Lock()
	defer d.mu.Unlock()
	d.pending = nil
}
