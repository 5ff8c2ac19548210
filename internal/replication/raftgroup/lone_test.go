package raftgroup_test

import (
	"log/slog"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/storage/vfs"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

// A counter is a machine that only counts its entries.
type counter struct {
	pending     []raftgroup.Proposal
	beforeApply func()
	applied     raftgroup.EntryID
	count       int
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
	return save(c.applied, []byte(strconv.Itoa(c.count)))
}

func TestALoneNodeKeepsTheLogOfWhatItHasYetToApply(t *testing.T) {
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
	const entries = 100
	disk := crashfs.New()
	host, c := open(disk)
	for range entries {
		c.pending = append(c.pending, raftgroup.Proposal{Data: make([]byte, 1024)})
	}
	c.beforeApply = func() { // when one sync has filled several of the log's files
		c.beforeApply = nil
		must(host.Checkpoint())
	}
	stopped := make(chan struct{})
	close(stopped)
	must(host.Run(stopped))

	again, recovered := open(disk.Crash(rand.New(rand.NewPCG(1, 2))))
	_ = host.Close() // its disk has lost its power
	if c.count != entries || recovered.count != entries {
		t.Errorf("of %d entries, %d were applied and %d recovered", entries, c.count, recovered.count)
	}
	must(again.Close())
}
