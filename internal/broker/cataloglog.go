package broker

import (
	"sync"

	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/state/catalog"
	"github.com/usagi-mq/usagi/internal/state/shard"
)

// catalogLog joins the catalog to its Raft group: it is the catalog's log and the group's machine.
type catalogLog struct {
	catalog *catalog.Catalog
	host    *raftgroup.Host
	stopped <-chan struct{}

	proposing sync.Mutex
	pending   []raftgroup.Proposal

	applying       sync.Mutex // keeps a snapshot and its position together
	applied, saved raftgroup.EntryID
}

func (d *catalogLog) Commit(batch []byte) error {
	applied := make(chan struct{})
	d.proposing.Lock()
	d.pending = append(d.pending, raftgroup.Proposal{Data: batch, Context: applied})
	d.proposing.Unlock()
	d.host.Wake()
	select {
	case <-applied:
		return nil
	case <-d.stopped:
		return shard.ErrStopped
	}
}

func (d *catalogLog) Proposals(to []raftgroup.Proposal) []raftgroup.Proposal {
	d.proposing.Lock()
	defer d.proposing.Unlock()
	to, d.pending = append(to, d.pending...), nil
	return to
}

func (d *catalogLog) Restore(at raftgroup.EntryID, snapshot []byte) error {
	d.applied, d.saved = at, at
	return d.catalog.Apply(snapshot)
}

func (d *catalogLog) Apply(entry raftgroup.Entry) error {
	d.applying.Lock()
	defer d.applying.Unlock()
	if err := d.catalog.Apply(entry.Data); err != nil {
		return err
	}
	d.applied = entry.EntryID
	if applied, ours := entry.Context.(chan struct{}); ours {
		close(applied)
	}
	return nil
}

func (d *catalogLog) Checkpoint(save raftgroup.Save) error {
	d.applying.Lock()
	applied := d.applied
	if applied == d.saved {
		d.applying.Unlock()
		return nil
	}
	snapshot := d.catalog.Snapshot()
	d.applying.Unlock()
	err := save(applied, snapshot)
	if err == nil {
		d.saved = applied
	}
	return err
}
