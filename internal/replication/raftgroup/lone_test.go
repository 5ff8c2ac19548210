package raftgroup_test

import (
	"log/slog"
	"math/rand/v2"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// A counter is a machine that only counts its entries.
type counter struct {
	pending                []raftgroup.Proposal
	beforeApply, afterSave func()
	applied                raftgroup.EntryID
	count                  int
}

func (c *counter) Proposals(to []raftgroup.Proposal) []raftgroup.Proposal {
	to, c.pending = append(to, c.pending...), nil
	return to
}

func (c *counter) Restore(at raftgroup.EntryID, state []byte) error {
	c.applied = at
	c.count, _ = strconv.Atoi(string(state)) // a new one has none
	return nil
}

func (c *counter) Apply(e raftgroup.Entry) error {
	if c.beforeApply != nil {
		c.beforeApply()
	}
	c.applied, c.count = e.EntryID, c.count+min(len(e.Data), 1)
	return nil
}

func (c *counter) Checkpoint(save raftgroup.Save) error {
	defer c.afterSave()
	return save(c.applied, []byte(strconv.Itoa(c.count)))
}

func TestALoneNodeKeepsTheLogOfWhatItHasYetToApply(t *testing.T) {
	synctest.Test(t, checkpointBeforeApplying)
}

// checkpointBeforeApplying saves the machine between a sync and the applying of its entry, and releases the log only after the next
// entry has begun a new file.
func checkpointBeforeApplying(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	open := func(disk vfs.FS) (*raftgroup.Host, *counter) {
		host := raftgroup.NewHost(raftgroup.Options{
			FS: disk, LogDir: "/log", Logger: slog.New(slog.DiscardHandler), SegmentSize: 16 << 10, CheckpointEvery: 1 << 20,
		})
		c := new(counter)
		must(disk.MkdirAll("/shard"))
		must(host.Recover(raftgroup.Group{Shard: 1, Self: raftgroup.First, Founders: []raftgroup.ID{raftgroup.First}, Manifest: "/shard/manifest", Machine: c}))
		return host, c
	}
	const entries = 2
	disk := crashfs.New()
	host, c := open(disk)
	stopped, saved, release, checkpointed := make(chan struct{}), make(chan struct{}), make(chan struct{}), make(chan error)
	close(stopped)
	c.afterSave = func() {
		close(saved)
		<-release
	}
	c.beforeApply = func() {
		c.beforeApply = nil
		go func() { checkpointed <- host.Checkpoint() }()
		<-saved
	}
	for range entries {
		synctest.Wait() // for the log's next file
		c.pending = []raftgroup.Proposal{{Data: make([]byte, 10<<10)}}
		must(host.Run(stopped))
	}
	close(release)
	must(<-checkpointed)

	again, recovered := open(disk.Crash(rand.New(rand.NewPCG(1, 2))))
	_ = host.Close() // its disk has lost its power
	if c.count != entries || recovered.count != entries {
		t.Errorf("of %d entries, %d were applied and %d recovered", entries, c.count, recovered.count)
	}
	must(again.Close())
}
