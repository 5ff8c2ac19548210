package raftgroup

import (
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/raft/v3/raftpb"
)

func TestAHugeEntryIsNotSentAgainAtEveryHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var w peerLink
		for i, step := range []struct {
			after       time.Duration
			term, index uint64
			size        int
			repeats     bool
		}{
			{0, 1, 7, hugeEntry, false},
			{tickEvery, 1, 7, hugeEntry, true},
			{repeatAfter, 1, 7, hugeEntry, false},
			{0, 2, 7, hugeEntry, false},
			{0, 2, 8, hugeEntry, false},
			{0, 2, 9, hugeEntry - 1, false},
			{0, 2, 9, hugeEntry - 1, false},
		} {
			time.Sleep(step.after)
			m := &raftpb.Message{Term: &step.term, Index: &step.index, Entries: []*raftpb.Entry{{Data: make([]byte, step.size)}}}
			if got := w.repeats(1, m); got != step.repeats {
				t.Errorf("step %d is taken for a repeat: %v", i, got)
			}
		}
	})
}
