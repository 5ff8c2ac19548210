package shard

import (
	"errors"
	"testing"

	"github.com/usagi-mq/usagi/internal/replication/raftgroup"
	"github.com/usagi-mq/usagi/internal/storage/vfs/crashfs"
)

func TestALeaderHasOnlyTheGroupMembersThatWereCommitted(t *testing.T) {
	s := newDurable(t, crashfs.New())
	defer s.Close()
	s.options.Directory = new(Directory)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	lead := func() GroupStore {
		s.Lead()
		m, err := s.GroupStore()
		must(err)
		return m
	}
	kept, later := GroupName{"/", "kept"}, GroupName{"/", "later"}
	must(s.Apply(raftgroup.Entry{Data: appendGroupMembers(nil, kept, []byte("committed"))}))
	snapshot, err := s.Pin()
	must(err)
	snapshot.Release()
	must(s.Apply(raftgroup.Entry{Data: appendGroupMembers(nil, later, []byte("not in the snapshot"))}))

	former := lead()
	former.Set(kept, nil)
	if former.Get(kept) != nil {
		t.Error("a group that has become empty could be loaded again before its removal is committed")
	}
	s.Follow()
	must(s.Replace(snapshot.Applied, snapshot.State, func() error { return nil }))

	present := lead()
	former.Set(kept, []byte("too late"))
	if state := present.Get(kept); string(state) != "committed" || len(present.Names()) != 1 || present == former {
		t.Errorf("the next leader has %q, among %v", state, present.Names())
	}
	if err := former.Sync(); !errors.Is(err, ErrElsewhere) {
		t.Errorf("the former leader's sync gives %v", err)
	}
}
