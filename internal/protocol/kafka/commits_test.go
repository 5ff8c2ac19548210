package kafka

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func TestACommitKeepsItsLeaderEpoch(t *testing.T) {
	s := start(t)
	epochs := []int32{-1, 0, 7}
	s.topic("t", len(epochs))
	var commit kadm.Offsets
	for n, epoch := range epochs {
		commit.AddOffset("t", int32(n), 5, epoch)
	}
	must(t, s.admin().CommitAllOffsets(s.ctx, "g", commit))
	must(t, s.admin(kgo.MaxVersions(eras["0.10"])).CommitAllOffsets(s.ctx, "old", commit))
	s.restart()
	got, err := s.admin().FetchOffsets(s.ctx, "g")
	must(t, err)
	old, err := s.admin().FetchOffsets(s.ctx, "old")
	must(t, err)
	for n, epoch := range epochs {
		if got, old := got["t"][int32(n)], old["t"][int32(n)]; got.LeaderEpoch != epoch || old.LeaderEpoch != -1 || old.At != 5 {
			t.Errorf("the epoch %d comes back as %+v, and from a version that has none as %+v", epoch, got, old)
		}
	}
}
